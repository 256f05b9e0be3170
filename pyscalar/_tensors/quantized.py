"""Quantized tensors: affine, and OCP microscaling."""

from __future__ import annotations

import operator
import sys
from typing import TYPE_CHECKING

from . import _core
from ._core import Tensor
from ._hollow import HollowTensor, dense, on_host

if TYPE_CHECKING:
    from ._core import _Options, _QuantizedParts, _Rounding

_MX_ELEMENTS = ("float8_e4m3fn", "float8_e5m2", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn")

TORCH_STORAGE = {
    "torch.qint8": "int8",
    "torch.quint8": "uint8",
    "torch.qint32": "int32",
    "torch.quint4x2": "uint4",
    "torch.quint2x4": "uint2",
}


class QuantizedTensor(HollowTensor):
    """A Tensor of its data's dtype, whose values are (data - zero_point) * scale in float32."""

    _parts: _QuantizedParts

    @property
    def is_quantized(self) -> bool:
        return True

    @property
    def data(self) -> Tensor:
        """The stored integers or small floats."""
        return self._parts[0]

    @property
    def scale(self) -> Tensor:
        """One scale, one for each channel, or one for each block."""
        return self._parts[1]

    @property
    def zero_point(self) -> Tensor:
        """The data that stands for zero: one value, or one for each scale."""
        return self._parts[2]

    @property
    def axis(self) -> int | None:
        """The axis that the scale varies along, counted from 0, or None."""
        return self._parts[3] if self._parts[3] >= 0 else None

    @property
    def block(self) -> int | None:
        """How many elements along `axis` share a scale, or None."""
        return self._parts[4] or None

    def dequantize(self) -> Tensor:
        """The values as a dense float32 Tensor."""
        return _core.from_literal(self)

    def _write(self, target: Tensor, options: _Options) -> None:
        _core.dequantize(target, self._parts, options)


def _axis_and_block(axis: int | None, block: int | None, ndim: int) -> tuple[int, int]:
    """In the core's terms: -1 for no axis, and 0 for no block."""
    if block is not None and operator.index(block) < 1:
        raise ValueError(f"block must be at least 1, not {block}")
    if axis is None and block is None:
        return -1, 0
    axis = -1 if axis is None else operator.index(axis)
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis {axis} is out of range for a tensor of rank {ndim}")
    return axis % ndim, min(operator.index(block or 0), sys.maxsize)


def _wrap(parts: _QuantizedParts) -> QuantizedTensor:
    _core.quantized_check(parts)
    t = QuantizedTensor(parts[0].dtype, parts[0].shape, False)
    t._parts = parts
    return t


def quantized_tensor(
    data: object,
    scale: object,
    zero_point: object = 0,
    *,
    axis: int | None = None,
    block: int | None = None,
) -> QuantizedTensor:
    """Wrap integer or small-float `data` whose values are (data - zero_point) * scale.

    With no `axis` there is one scale. With `axis` alone, `scale` has one for each index along it.
    With `block`, `scale` has the shape of `data` with `axis` (by default the last) divided by
    `block`, rounded up. Only block scales may be NaN, zero or negative.
    """
    stored = on_host(data)
    scales, zeros = _core.row_major(dense(scale)), _core.row_major(dense(zero_point))
    return _wrap((stored, scales, zeros, *_axis_and_block(axis, block, stored.ndim)))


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
    axis, block = _axis_and_block(axis, operator.index(block), source.ndim)
    blocks = list(source.shape)
    blocks[axis] = -(-blocks[axis] // block)
    data, scale = _core.empty(element, source.shape), _core.empty(_core.float8_e8m0fnu, blocks)
    t = _wrap((data, scale, _core.scalar_to_tensor(0), axis, block))
    options: _Options = (rounding, "saturate", seed)
    _core.quantize_blocks(t._parts, _core.row_major(source), scale_rule == "rceil", options)
    return t
