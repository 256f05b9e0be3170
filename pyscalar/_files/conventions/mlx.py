"""MLX: codes in uint32 words, with scales and biases, or with the scales of MX and NVFP4."""

from collections.abc import Collection
from typing import Any

from ..._quant.schemes import SCHEMES, find_scheme
from ..json_files import field
from .model import WIDE_FLOATS, Model, decoding, reshaped
from .settings import check_keys

# The bits and the group size of each mode, where the settings do not say.
_DEFAULTS = {"affine": (4, 64), "mxfp4": (4, 32), "mxfp8": (8, 32), "nvfp4": (4, 16)}


def _define(model: Model, module: str, settings: dict[str, Any]) -> None:
    check_keys(settings, "bits group_size mode")
    mode = field(settings, "mode", str, "affine")
    if mode not in _DEFAULTS:
        raise ValueError(f"the MLX mode {mode!r:.80} is not supported")
    if f"{module}.global_scale" in model.stored:
        raise ValueError("MLX's global_scale is not supported")
    bits = field(settings, "bits", int, _DEFAULTS[mode][0])
    block = field(settings, "group_size", int, _DEFAULTS[mode][1])
    name = f"{module}.weight"
    codes = model.claim(name, "uint32")

    if mode == "affine":
        scale = model.claim(f"{module}.scales", *WIDE_FLOATS)
        bias = model.claim(f"{module}.biases", *WIDE_FLOATS)
        scheme = find_scheme(f"mlx_int{bits}")
        model.define(name, name, "packed", scale, scheme=scheme, block=block, bias=bias)
        return
    if bits != _DEFAULTS[mode][0]:
        raise ValueError(f"the MLX mode {mode!r} cannot have {bits} bits")
    scale = model.claim(f"{module}.scales", "uint8")
    if mode == "mxfp8" and codes.shape:
        data = reshaped(codes, (*codes.shape[:-1], 4 * codes.shape[-1]), "float8_e4m3fn")
        model.define(name, name, "plain", scale, data=data, scheme=SCHEMES[mode], block=block)
    else:
        model.define(name, name, "fp4", scale, scheme=SCHEMES[mode], block=block)


def _key_for(module: str, overrides: Collection[str], spare: list[str]) -> str | None:
    """A model that was saved from a part of another has its layers under another prefix."""
    if module in overrides:
        return module
    found = [key for key in spare if key.endswith(f".{module}") or module.endswith(f".{key}")]
    if len(found) > 1:
        raise ValueError(f"the settings for both {found[0]!r} and {found[1]!r} could be its own")
    return found[0] if found else None


def gather(model: Model, settings: dict[str, Any]) -> None:
    # A layer has settings of its own, or else true for the common ones, or false for none.
    overrides = {key: own for key, own in settings.items() if isinstance(own, dict | bool)}
    common = {key: value for key, value in settings.items() if key not in overrides}
    check_keys(common, "bits group_size mode")
    spare = [key for key in overrides if f"{key}.weight" not in model.stored]
    used = []
    for module in model.prefixes(".scales"):
        with decoding(f"{module}.weight"):
            used.append(key := _key_for(module, overrides, spare))
            if key in spare and key in used[:-1]:
                raise ValueError(f"the settings for {key!r} could be its own or another layer's")
            if (own := overrides.get(key or "", True)) is False:
                raise ValueError(
                    f"it is quantized, but the settings for {key!r} say that it is not"
                )
            _define(model, module, own if isinstance(own, dict) else common)
    # A key with no dot that names no layer may switch on something that we do not know.
    options = {key: overrides[key] for key in spare if "." not in key and key not in used}
    options = {key: value for key, value in options.items() if value is not False}
    check_keys(options if model.is_whole else {}, "")
    model.require_used([key for key in spare if isinstance(overrides[key], dict)], used)
