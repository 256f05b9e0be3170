"""MLX: codes in uint32 words, with scales and biases, or with the scales of MX and NVFP4."""

from typing import Any

from ..._quant.schemes import SCHEMES, find_scheme
from ..json_files import field
from .model import WIDE_FLOATS, Model, decoding, reshaped

# The bits and the group size of each mode, where the settings do not say.
_DEFAULTS = {"affine": (4, 64), "mxfp4": (4, 32), "mxfp8": (8, 32), "nvfp4": (4, 16)}


def _define(model: Model, module: str, settings: dict[str, Any]) -> None:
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


def gather(model: Model, settings: dict[str, Any]) -> None:
    for module in model.prefixes(".scales"):
        own = settings.get(module)
        with decoding(f"{module}.weight"):
            _define(model, module, own if isinstance(own, dict) else settings)
