"""Finds how a model is quantized, in the JSON files beside its weights."""

import copy
import math
import time
from pathlib import Path
from typing import Any

from ..json_files import field, read_json

# Files that older tools wrote instead of a section of config.json, and the method each implies.
SIDE_FILES = {
    "quantize_config.json": "gptq",
    "quant_config.json": "awq",
    "hf_quant_config.json": "modelopt",
}
SECTIONS = ("quantization_config", "compression_config")


def _compile(pattern: str) -> Any:
    import regex  # unlike `re`, it can be stopped

    try:
        # Compiling writes counted repeats out, and has no timeout.
        if math.prod(int(n) or 1 for n in regex.findall(r"\{(\d+)", pattern)) > 10_000:
            raise regex.error("it repeats too much")
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"the pattern {pattern!r:.80} is invalid: {error}") from None


class Patterns:
    """A config's regular expressions, which share a limit on their time."""

    SECONDS = 3

    def __init__(self) -> None:
        self._spent = 0.0
        self._compiled: dict[str, Any] = {}

    def add(self, pattern: str) -> str:
        if pattern not in self._compiled:
            self._compiled[pattern] = _compile(pattern)
        return pattern

    def matches(self, pattern: str, name: str) -> bool:
        """Whether the name begins with a match."""
        self.add(pattern)
        start, left = time.thread_time(), max(self.SECONDS - self._spent, 1e-9)
        try:
            found = self._compiled[pattern].match(name, timeout=left)
        except TimeoutError:
            raise ValueError(f"the pattern {pattern!r:.80} takes too long to match") from None
        # Ordinary matches are free, however many layers a model has.
        self._spent += max(time.thread_time() - start - 1e-4, 0)
        return found is not None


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


def find(folder: Path, has_codes: bool) -> tuple[str, dict[str, Any]] | None:
    """The method and its settings, or None for a model that says nothing of quantization."""
    settings = _section(read_json(folder / "config.json"))
    method = field(settings, "quant_method", str, "").lower()
    for name, implied in SIDE_FILES.items():
        # Beside plain weights, such a file is left from an earlier model.
        if has_codes and method in ("", implied) and (side := read_json(folder / name)):
            settings = {**field(side, "quantization", dict, side), **settings}
            method = field(settings, "quant_method", str, implied).lower()
    if not settings:
        return None
    return method or _implied_method(settings) or "unnamed", settings


def side_files_in(folder: Path) -> list[str]:
    return [name for name in SIDE_FILES if (folder / name).is_file()]


def replaced(config: dict[str, Any], section: dict[str, Any] | None) -> dict[str, Any]:
    """The config with another quantization, or with none."""
    config = copy.deepcopy(config)
    for part in (config, config.get("text_config")):
        if isinstance(part, dict):
            for key in ("quantization", *SECTIONS):
                part.pop(key, None)
    return {**config, "quantization_config": section} if section else config
