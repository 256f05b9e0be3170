"""The base of tensors whose elements are not one strided block of CPU memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from .._core import (
    CastOptions,
    Tensor,
    borrow,
    convert,
    from_bytes,
    from_literal,
    row_major,
    scalar_to_tensor,
)

Rounding = Literal[
    "nearest_even",
    "nearest_away",
    "toward_zero",
    "toward_positive",
    "toward_negative",
    "stochastic",
]
Overflow = Literal["default", "saturate", "raise"]
Seed = Any  # an integer, a NumPy or torch generator, a JAX key, or None
# By kind, the dtype of NumPy's own that holds every value of the ml_dtypes types.
NUMPY_DTYPES = {"i": "int8", "u": "uint8", "f": "float32", "c": "complex64"}


def boxes(shape: Sequence[int], limit: int) -> Iterator[tuple[range, ...]]:
    """Covers a shape in row-major order with parts of up to `limit` elements, as `_part` takes."""
    whole = tuple(map(range, shape))
    if math.prod(shape) <= limit:
        yield whole
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= limit)
    step = limit // math.prod(shape[axis + 1 :])
    for outer in itertools.product(*whole[:axis]):
        singles = [range(i, i + 1) for i in outer]
        for start in whole[axis][::step]:
            yield (*singles, whole[axis][start : start + step], *whole[axis + 1 :])


def slices(ranges: Sequence[range]) -> tuple[slice, ...]:
    """The key that picks these ranges of indices."""
    return tuple(
        slice(r.start, r.stop if r.stop >= 0 else None, r.step) if r else slice(0) for r in ranges
    )


class IndirectTensor(Tensor):
    """Has a dtype and a shape. The extension calls these members for anything more."""

    @property
    def _refusal(self) -> str:
        """Why its memory cannot be exported."""
        kind = "sparse" if self.is_sparse else "quantized"
        return f"a {kind} Tensor has no plain memory; use pyscalar.from_literal to make it dense"

    @property
    def strides(self) -> tuple[int, ...]:
        raise AttributeError(self._refusal)

    def _host(self) -> Tensor:
        """The same elements in CPU memory, where they exist as such."""
        raise TypeError(self._refusal)

    def _values(self) -> Tensor:
        """The values as a dense Tensor."""
        return from_literal(self)

    def _part(self, ranges: tuple[range, ...]) -> Tensor:
        """The dense values at one range of indices along each axis. The rank stays the same."""
        return self._values()[slices(ranges)]

    def _selected(self, ranges: tuple[range, ...], shape: tuple[int, ...]) -> Tensor:
        """The result of indexing: that part, with axes of length 1 dropped or added."""
        part = row_major(self._part(ranges))
        return from_bytes(part, part.dtype, shape)

    def _transposed(self) -> Tensor:
        return self._values().T

    def _item_at(self, position: tuple[int, ...]) -> Any:
        return self._part(tuple(range(i, i + 1) for i in position)).item()

    def _item(self) -> Any:
        return self._values().item()

    def _write(self, target: Tensor, options: CastOptions) -> None:
        convert(target, self._host(), options)


class TensorHolder:
    """An object of this package that is not a Tensor, but holds one."""

    def _array(self) -> Tensor:
        raise NotImplementedError

    def _holding(self, t: Tensor) -> Any:
        """An object like this one, which holds `t` instead."""
        raise NotImplementedError


def dense(x: object) -> Tensor:
    """The values of any tensor-like in CPU memory, copied only if they are not there already.

    A torch tensor is only borrowed: whoever keeps the result must pass `as_tensor(x)`.
    """
    t = scalar_to_tensor(x) if type(x) is float or type(x) is int else borrow(x)
    return t._values() if isinstance(t, IndirectTensor) else t


def on_host(x: object) -> Tensor:
    """As `dense`, but a sparse or quantized tensor is refused."""
    t = borrow(x)
    return t._host() if isinstance(t, IndirectTensor) else t
