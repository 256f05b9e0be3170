"""Finds how a model is quantized, in the JSON files beside its weights."""

from pathlib import Path
from typing import Any

from ..folders import is_placeholder
from ..json_files import field, read_json

# Files that older tools wrote instead of a section of config.json, and the method each implies.
SIDE_FILES = {
    "quantize_config.json": "gptq",
    "quant_config.json": "awq",
    "hf_quant_config.json": "modelopt",
}
SECTIONS = ("quantization_config", "compression_config")


def _read(path: Path) -> dict[str, Any]:
    if path.is_symlink() and not path.exists() and not is_placeholder(path):
        raise ValueError(f"{path.name} is a link to nothing; is the download complete?")
    return read_json(path) if path.is_file() else {}


def _section(config: dict[str, Any]) -> dict[str, Any]:
    mlx = config.get("quantization")
    if isinstance(mlx, dict) and "bits" in mlx:
        return {**mlx, "quant_method": "mlx"}
    for key in SECTIONS:
        if section := field(config, key, dict, {}):
            return section
    text_config = config.get("text_config")
    return _section(text_config) if isinstance(text_config, dict) else {}


def _implied_method(settings: dict[str, Any]) -> str | None:
    if "load_in_8bit" in settings or "load_in_4bit" in settings:
        return "bitsandbytes"
    if "quant_algo" in settings:
        return "modelopt"
    if "config_groups" in settings or "sparsity_config" in settings:
        return "compressed-tensors"
    return "mlx" if settings.keys() >= {"bits", "group_size"} else None


def find(folder: Path) -> tuple[str, dict[str, Any]] | None:
    """The method and its settings, or None for a model that says nothing of quantization."""
    settings = _section(_read(folder / "config.json"))
    method = field(settings, "quant_method", str, "").lower()
    for name, implied in SIDE_FILES.items():
        if method in ("", implied) and (side := _read(folder / name)):
            settings = {**field(side, "quantization", dict, side), **settings}
            method = field(settings, "quant_method", str, implied).lower()
    if not settings:
        return None
    return method or _implied_method(settings) or "unnamed", settings
