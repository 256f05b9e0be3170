"""Finds how a model is quantized, in the JSON files beside its weights."""

import copy
import math
import time
from pathlib import Path
from typing import Any, NamedTuple

from ..json_files import field, read_json

# Files that older tools wrote instead of a section of config.json, and the method each implies.
SIDE_FILES = {
    "quantize_config.json": "gptq",
    "quant_config.json": "awq",
    "hf_quant_config.json": "modelopt",
}
SECTIONS = ("quantization_config", "compression_config")
# Mistral's own files have this in place of config.json.
PARAMS = "params.json"

_ACTIVATIONS = (
    *("input_activations", "output_activations", "kv_cache_scheme", "kv_cache_quant_algo"),
    *("activation_scheme", "activation_scale_ub", "activation", "static_kv_dtype"),
)
# These leave the stored weights' values as they are, but change what the model does with them.
_TRANSFORMS = ("transform_config", "rotation", "rotation_config", "adapter", "moe_sparsity_config")
# The keys, in any tool's settings, that say nothing of what stored codes mean.
_DESCRIPTIVE = {
    "who wrote it": """quant_method method version meta producer provider autoround_version
        model_name_or_path model_file_base_name global_compression_ratio""",
    "which layers were chosen, as their tensors also show": """modules_to_not_convert
        modules_to_convert ignored_layers ignore exclude_modules lm_head block_name_to_quantize
        modules_in_block_to_quantize to_quant_block_names module_name_preceding_first_block
        quant_block_list supported_types""",
    "how the codes were searched for": """dataset tokenizer pad_token_id batch_size model_seqlen
        seqlen nsamples iters lr amp damp_percent damp_auto_increment true_sequential static_groups
        act_group_aware mse minmax_lr enable_minmax_tuning enable_quanted_input use_quant_input
        enable_norm_bias_tuning gradient_accumulate_steps train_bs low_gpu_mem_usage
        cache_block_outputs scale_dtype observer observer_kwargs""",
    "how the model is run": """backend use_exllama disable_exllama exllama_config use_cuda_fp16
        max_input_length do_fuse fuse_max_seq_len modules_to_fuse dequantize run_compressed
        use_optimized_inference act_bits act_data_type act_group_size act_sym act_dynamic
        static_kv_granularity static_attention_dtype static_attention_granularity""",
}
_HARMLESS = {*_ACTIVATIONS, *_TRANSFORMS, *" ".join(_DESCRIPTIVE.values()).split()}


class Settings(NamedTuple):
    method: str
    options: dict[str, Any]
    # Whether the options are just a section of config.json.
    is_standard: bool


def check_keys(settings: dict[str, Any], known: str, **choices: tuple[object, ...]) -> None:
    """Refuses a key that is set and not understood, and a value that is not among its choices."""
    choices = {"data_type": ("int",), **choices}
    for key, value in settings.items():
        if value is None or value in ({}, []):
            continue
        if key in choices:
            if (value.lower() if isinstance(value, str) else value) not in choices[key]:
                raise ValueError(f"the setting {key!r} is {value!r:.80}, which is not supported")
        elif key not in _HARMLESS and key not in known.split():
            raise ValueError(f"the setting {key!r:.80} is unknown, and could change the weights")


def activations(settings: dict[str, Any]) -> list[str]:
    groups = settings.get("config_groups")
    parts = [settings, *(groups.values() if isinstance(groups, dict) else ())]
    return [key for key in _ACTIVATIONS if any(type(p) is dict and p.get(key) for p in parts)]


def transforms(settings: dict[str, Any]) -> list[str]:
    return [key for key in _TRANSFORMS if settings.get(key)]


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


def _from_mistral(section: dict[str, Any]) -> dict[str, Any]:
    check_keys(
        section,
        "qscheme_act block_size_out block_size_in use_ue8m0_for_qscales",
        qformat_weight=("fp8_e4m3",),
        qscheme_weight=("tensor", "block"),
    )
    tile = [section.get("block_size_out"), section.get("block_size_in")]
    has_blocks = str(section.get("qscheme_weight")).lower() == "block"
    return {"quant_method": "fp8", "weight_block_size": tile if has_blocks else None}


def _section(config: dict[str, Any]) -> dict[str, Any]:
    own = config.get("quantization")
    if isinstance(own, dict) and "bits" in own:
        return {**own, "quant_method": "mlx"}
    if isinstance(own, dict) and "qformat_weight" in own:
        return _from_mistral(own)
    if isinstance(own, dict) and "quant_method" in own:
        return own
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


def find(folder: Path, has_codes: bool) -> Settings | None:
    """None for a model that says nothing of quantization."""
    settings = standard = _section(read_json(folder / "config.json"))
    method = field(settings, "quant_method", str, "").lower()
    # Beside plain weights, any other file of settings is left from an earlier model.
    for name, implied in SIDE_FILES.items() if has_codes else ():
        if method in ("", implied) and (side := read_json(folder / name)):
            settings = {**field(side, "quantization", dict, side), **settings}
            method = field(settings, "quant_method", str, implied).lower()
    if has_codes and not settings:
        settings = _section(read_json(folder / PARAMS))
        method = field(settings, "quant_method", str, "").lower()
    if not settings:
        return None
    is_standard = settings is standard and bool(method)
    return Settings(method or _implied_method(settings) or "unnamed", settings, is_standard)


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
