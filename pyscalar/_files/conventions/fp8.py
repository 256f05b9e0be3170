"""FP8 as DeepSeek, transformers and vLLM store it. The scale multiplies, whatever its name."""

import math
from typing import Any

from ..._quant.schemes import SCHEMES, Scheme
from ..checkpoint import Entry
from ..json_files import is_counts
from .model import E8M0, FLOAT8, WIDE_FLOATS, Model, decoding, module_of

# With `expert_dtype: fp4`, these hold pairs of float4, in blocks of 32.
_FLOAT4_STORAGE = ("int8", "float4_e2m1fn")
_DEFAULT_TILE = (128, 128)


def _scale_name(model: Model, name: str) -> str | None:
    module = module_of(name)
    names = (f"{name}_scale_inv", f"{name}_scale", f"{module}.scale", f"{module}.qscale_weight")
    return next((name for name in names if name in model.stored), None)


def scheme_of(scale: Entry, shape: tuple[int, ...]) -> Scheme:
    """That of float8 codes of this shape that are not scaled by blocks."""
    return SCHEMES["fp8" if math.prod(scale.shape) <= math.prod(shape[:-2]) else "fp8_channel"]


def _tile(settings: dict[str, Any], shape: tuple[int, ...], scale: Entry) -> tuple[int, ...] | None:
    if scale.shape in ((), (1,)):
        return None
    tile = settings.get("weight_block_size")
    if tile is not None:
        if not is_counts(tile) or len(tile) != 2 or not all(tile):
            raise ValueError(f"weight_block_size must be two positive integers, not {tile!r:.80}")
        return tuple(tile)
    if len(shape) == 3 and scale.shape == (shape[0], 2, 1) and shape[1] % 2 == 0:
        return shape[1] // 2, shape[2]  # experts' fused gate and up halves, with a scale each
    per_tensor_or_row = math.prod(scale.shape) in (1, math.prod(shape[:-2]), math.prod(shape[:-1]))
    return None if per_tensor_or_row or "weight_block_size" in settings else _DEFAULT_TILE


def gather(model: Model, settings: dict[str, Any]) -> None:
    for name, codes in model.stored.items():
        if codes.kind not in (*FLOAT8, *_FLOAT4_STORAGE):
            continue
        if (scale_name := _scale_name(model, name)) is None:
            continue
        with decoding(name):
            scale = model.claim(scale_name, *WIDE_FLOATS, *E8M0)
            if codes.kind in _FLOAT4_STORAGE:
                model.define(name, name, "fp4", scale, scheme=SCHEMES["mxfp4"], block=32)
            elif (tile := _tile(settings, codes.shape, scale)) is None:
                model.define(name, name, "plain", scale, scheme=scheme_of(scale, codes.shape))
            elif tile == (1, 32) and scale.kind in E8M0:
                model.define(name, name, "plain", scale, scheme=SCHEMES["mxfp8"], block=32)
            else:
                model.define(name, name, "plain", scale, scheme=SCHEMES["fp8_block"], block=tile)
