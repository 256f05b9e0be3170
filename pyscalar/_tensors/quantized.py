"""Quantized tensors: affine, and OCP microscaling."""

from __future__ import annotations

import operator
import sys
from typing import TYPE_CHECKING

from .. import _core
from .._core import Tensor
from .indirect import IndirectTensor, dense, on_host

if TYPE_CHECKING:
    from .._core import _QuantizedParts

TORCH_STORAGE = {
    "torch.qint8": "int8",
    "torch.quint8": "uint8",
    "torch.qint32": "int32",
    "torch.quint4x2": "uint4",
    "torch.quint2x4": "uint2",
}


class QuantizedTensor(IndirectTensor):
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

    def _write(self, target: Tensor, options: _core.CastOptions) -> None:
        _core.dequantize(target, self._parts, options)


def axis_and_block(axis: int | None, block: int | None, ndim: int) -> tuple[int, int]:
    """In the core's terms: -1 for no axis, and 0 for no block."""
    if block is not None and operator.index(block) < 1:
        raise ValueError(f"block must be at least 1, not {block}")
    if axis is None and block is None:
        return -1, 0
    axis = -1 if axis is None else operator.index(axis)
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis {axis} is out of range for a tensor of rank {ndim}")
    return axis % ndim, min(operator.index(block or 0), sys.maxsize)


def wrap(parts: _QuantizedParts) -> QuantizedTensor:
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
    return wrap((stored, scales, zeros, *axis_and_block(axis, block, stored.ndim)))
