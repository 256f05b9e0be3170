"""NVIDIA's ModelOpt. One model may mix algorithms, so a weight's dtypes say which it has."""

from typing import Any

from ..._quant.schemes import SCHEMES
from ..json_files import field
from .fp8 import scheme_of
from .model import WIDE_FLOATS, Model, decoding, module_of, reshaped
from .settings import check_keys

# The others also rescale a layer's input or add a low-rank part, or have no decoder here.
_ALGORITHMS = {
    *("FP8", "FP8_PER_CHANNEL_PER_TOKEN", "FP8_PB_WO", "MXFP8", "W8A16"),
    *("NVFP4", "W4A16_NVFP4", "W4A8_NVFP4_FP8", "MXFP4", "W4A16_MXFP4", "W4A8_MXFP4_FP8"),
}
_KEYS = "quant_algo group_size quantized_layers config_groups quant_type"


def _check_keys(settings: dict[str, Any]) -> None:
    check_keys(settings, _KEYS, has_zero_point=(False,), pre_quant_scale=(False,))


def _algorithm(settings: dict[str, Any]) -> str:
    algorithm = field(settings, "quant_algo", str).upper()
    if algorithm not in _ALGORITHMS:
        raise ValueError(f"the ModelOpt algorithm {algorithm!r:.80} is not supported")
    _check_keys(settings)
    return algorithm


def _settings_for(module: str, settings: dict[str, Any]) -> dict[str, Any]:
    """A mixed model lists its layers, or the modules that hold them."""
    layers = field(settings, "quantized_layers", dict, {})
    while module and module not in layers:
        module = module.rpartition(".")[0]
    return field(layers, module, dict, settings)


def _define(model: Model, name: str, settings: dict[str, Any]) -> None:
    algorithm, scale_name = _algorithm(settings), f"{name}_scale"
    options: dict[str, Any]
    if "NVFP4" in algorithm:
        model.claim(name, "uint8")
        layout, scale = "fp4", model.claim(scale_name, "float8_e4m3fn")
        options = {
            "scheme": SCHEMES["nvfp4_modelopt"],
            "block": field(settings, "group_size", int, 16),
            "global_scale": model.claim(f"{name}_scale_2", *WIDE_FLOATS),
        }
    elif "MXFP4" in algorithm:
        model.claim(name, "uint8")
        layout, scale = "fp4", model.claim(scale_name, "uint8")
        options = {"scheme": SCHEMES["mxfp4"], "block": field(settings, "group_size", int, 32)}
    elif algorithm == "MXFP8":
        model.claim(name, "float8_e4m3fn")
        layout, scale = "plain", model.claim(scale_name, "uint8")
        options = {"scheme": SCHEMES["mxfp8"], "block": 32}
    else:
        codes = model.claim(name, "int8" if algorithm == "W8A16" else "float8_e4m3fn")
        layout, scale = "plain", model.claim(scale_name, *WIDE_FLOATS)
        options = {"scheme": scheme_of(scale, codes.shape)}
        if algorithm == "W8A16":
            options = {"scheme": SCHEMES["int8_channel"]}
        elif algorithm == "FP8_PB_WO":
            side = field(settings, "group_size", int, 128)
            options = {"scheme": SCHEMES["fp8_block"], "block": (side, side)}
            if scale.shape[1::2] == (1, 1):
                scale = reshaped(scale, scale.shape[::2])
    model.define(name, name, layout, scale, **options)


def _define_fused_experts(model: Model, name: str) -> None:
    """These are stored as (experts, in, out), so scales that vary within one run another way."""
    codes, scale = model.stored[name], model.claim(f"{name}_weight_scale")
    if codes.kind != "float8_e4m3fn" or scheme_of(scale, codes.shape).block != "tensor":
        raise ValueError("ModelOpt's fused experts are supported only as FP8 with a scale each")
    model.define(name, name, "plain", scale, scheme=SCHEMES["fp8"])


def gather(model: Model, settings: dict[str, Any]) -> None:
    if settings.get("quant_algo") not in (None, "MIXED_PRECISION"):
        _algorithm(settings)
    _check_keys(settings)
    for name in model.stored:
        with decoding(name):
            if f"{name}_weight_scale" in model.stored:
                _define_fused_experts(model, name)
            elif name.endswith("weight") and f"{name}_scale" in model.stored:
                _define(model, name, _settings_for(module_of(name), settings))
