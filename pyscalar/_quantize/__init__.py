"""Quantizing: affine, and OCP microscaling."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from .. import _core
from .._tensors.indirect import dense
from .._tensors.quantized import (
    TORCH_STORAGE,
    QuantizedTensor,
    axis_and_block,
    quantized_tensor,
    wrap,
)

if TYPE_CHECKING:
    from .._core import _Rounding

__all__ = ["quantize", "quantize_mx"]

_MX_ELEMENTS = ("float8_e4m3fn", "float8_e5m2", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn")


def quantize(
    x: object, dtype: object, scale: object, zero_point: object = 0, *, axis: int | None = None
) -> QuantizedTensor:
    """Quantize as torch does: round(x * (1 / scale) + zero_point) in float32, clamped to `dtype`.

    NaN gives the zero point. A small-float `dtype` is rounded to nearest and saturates.
    """
    source = dense(x)
    data = _core.empty(TORCH_STORAGE.get(repr(dtype), dtype), source.shape)
    t = quantized_tensor(data, scale, zero_point, axis=axis)
    _core.quantize_affine(t._parts, source)
    return t


def quantize_mx(
    x: object,
    dtype: object,
    *,
    axis: int = -1,
    block: int = 32,
    scale_rule: str = "floor",
    rounding: _Rounding | None = None,
    seed: int | None = None,
) -> QuantizedTensor:
    """An OCP microscaling Tensor: saturated `dtype` elements, and a float8_e8m0fnu scale a block.

    `scale_rule` is "floor", the specification's, or "rceil", under which nothing clips.
    The last block may be short. A block with a NaN or an infinity gets a NaN scale.
    """
    element = _core.dtype(dtype)
    if element.name not in _MX_ELEMENTS:
        raise TypeError(f"MX has no {element} elements, only {', '.join(_MX_ELEMENTS)}")
    if scale_rule not in ("floor", "rceil"):
        raise ValueError(f"scale_rule must be one of 'floor', 'rceil', not {scale_rule!r}")
    source = dense(x)
    axis, block = axis_and_block(axis, operator.index(block), source.ndim)
    blocks = list(source.shape)
    blocks[axis] = -(-blocks[axis] // block)
    data, scale = _core.empty(element, source.shape), _core.empty(_core.float8_e8m0fnu, blocks)
    t = wrap((data, scale, _core.scalar_to_tensor(0), axis, block))
    options = _core.CastOptions(rounding, "saturate", seed)
    _core.quantize_blocks(t._parts, _core.row_major(source), scale_rule == "rceil", options)
    return t
