"""What stands behind a QuantizedTensor: its stored parts, and which elements share a scale."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from .. import _core
from .._core import Tensor
from .schemes import Scheme

Block = int | tuple[int, ...] | None

PLAINLY = _core.CastOptions(None, "default", None)
WHOLE = sys.maxsize  # the length of a block that takes all of an axis


class Slices:
    """Part of a tensor: the first index along each axis, and the step."""

    def __init__(self, starts: Sequence[int], steps: Sequence[int]) -> None:
        self.starts, self.steps = starts, steps


class Storage:
    """QuantizedTensor's members of the same names say what these mean."""

    scheme: Scheme
    dtype: _core.dtype
    shape: tuple[int, ...]
    axis: int | None = None
    block: Block = None
    global_scale: Tensor | None = None
    bias: Tensor | None = None
    groups: Tensor | None = None

    def nbytes(self) -> int:
        raise NotImplementedError

    def data(self) -> Tensor:
        raise NotImplementedError

    def scale(self) -> Tensor | None:
        return None

    def zero_point(self) -> Tensor | None:
        return None

    def decode(self, target: Tensor, options: _core.CastOptions, slices: Slices | None) -> None:
        """Writes the values, or part of them, to `target`."""
        raise NotImplementedError

    def pickled(self) -> tuple[Any, ...]:
        """A kind that _pickle.py reads, and its fields."""
        raise NotImplementedError


class Grouping:
    """Which elements of a shape share a scale, according to a checked `axis` and `block`."""

    def __init__(self, shape: tuple[int, ...], axis: int | None, block: Block) -> None:
        self.axis, self.block, axes = axis, block, range(len(shape))
        # Along each axis, how many elements a group has, and how many groups there are.
        if block is None:
            self.lengths = tuple(1 if a == axis else WHOLE for a in axes)
            self.counts = tuple(shape[a] if a == axis else 1 for a in axes)
            self.scale_shape: tuple[int, ...] = () if axis is None else (shape[axis],)
            return
        if isinstance(block, tuple):
            self.lengths = (1,) * (len(shape) - len(block)) + block
        else:
            self.lengths = tuple(block if a == axis else 1 for a in axes)
        self.counts = self.scale_shape = count_blocks(shape, self.lengths)


# Working one out takes longer than quantizing a small tensor, and a program has few.
grouping = lru_cache(256)(Grouping)


def count_blocks(shape: Sequence[int], blocks: Sequence[int]) -> tuple[int, ...]:
    return tuple(-(-n // block) for n, block in zip(shape, blocks, strict=True))


def reshaped(t: Tensor, shape: Sequence[int], dtype: object = None) -> Tensor:
    """The same bytes in row-major order, with another shape and perhaps another dtype."""
    return _core.from_bytes(_core.row_major(t), t.dtype if dtype is None else dtype, shape)


def stored_bytes(*parts: Tensor | None) -> int:
    return sum(-(-part.size * part.dtype.bits // 8) for part in parts if part is not None)


def require_codes(dtype: _core.dtype) -> None:
    if dtype.kind not in "iu" and (dtype.kind != "f" or dtype.bits > 8):
        raise TypeError(
            f"quantized data must be integers or floats of 8 bits or fewer, not {dtype}"
        )
