"""Tensor-likes as the comparisons read them: in place where possible, else a piece at a time."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._core import Tensor
from ..._interop.protocols import is_from
from ..._quant.tensor import QuantizedTensor
from ..._tensors.indirect import IndirectTensor, slices
from ..._tensors.sparse import SparseTensor

Box = tuple[range, ...]
# Gives the values in a box, as a dense Tensor or a NumPy array of the same rank.
Reader = Callable[[Box], Any]

PIECE_BYTES = 1 << 20


def _native(dtype: np.dtype[Any]) -> _core.dtype:
    return _core.as_tensor(np.empty(0, dtype)).dtype


class Storage(NamedTuple):
    """Of a quantized tensor."""

    scheme: str
    nbytes: int


class IncomparableError(ValueError):
    """Two tensors cannot be paired up."""


class Operand:
    """The values of one tensor-like."""

    shape: tuple[int, ...]
    dtype: _core.dtype
    piece_size = sys.maxsize  # the most elements to read at once
    storage: Storage | None = None

    def open(self) -> Reader:
        """A reader, which must not outlive the call that asked for it."""
        raise NotImplementedError


class SwappedOperand(Operand):
    """A NumPy array in the other byte order, which the extension reads but a Tensor would copy."""

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self._array, self.shape, self.dtype = array, array.shape, _native(array.dtype)

    def open(self) -> Reader:
        return lambda box: self._array[slices(box)] if box else self._array


class TensorOperand(Operand):
    """Anything that makes one Tensor."""

    def __init__(self, x: object) -> None:
        self._tensor = t = _core.borrow(x)
        self.shape, self.dtype = t.shape, _core.float32 if t.is_quantized else t.dtype
        if isinstance(t, QuantizedTensor):
            self.storage = Storage(t.scheme, t.nbytes)
        if isinstance(t, IndirectTensor):
            self.piece_size = PIECE_BYTES // self.dtype.itemsize

    def open(self) -> Reader:
        t: Tensor = self._tensor
        if isinstance(t, SparseTensor):
            t = t.coalesce()  # so that a piece need not look at every entry
        if isinstance(t, IndirectTensor):
            return t._part
        return lambda box: t if tuple(map(len, box)) == t.shape else t[slices(box)]


class StackOperand(Operand):
    """A list of tensors of one shape and dtype, which is one tensor with a further axis."""

    def __init__(self, items: Sequence[Operand]) -> None:
        self._items = items
        self.shape, self.dtype = (len(items), *items[0].shape), items[0].dtype
        self.piece_size = PIECE_BYTES // self.dtype.itemsize

    def open(self) -> Reader:
        readers = [item.open() for item in self._items]
        return lambda box: _core.from_literal([readers[i](box[1:]) for i in box[0]], self.dtype)


class DaskOperand(Operand):
    """A Dask array. Its chunks are read by the tasks that reduce them."""

    def __init__(self, array: Any) -> None:
        if any(map(math.isnan, array.shape)):
            array = array.copy().compute_chunk_sizes()
        self.array = array
        self.shape, self.dtype = tuple(map(int, array.shape)), _native(array.dtype)


def is_dask(x: object) -> bool:
    return is_from(x, "dask.array", "Array")


def array_operand(x: object) -> Operand:
    """The operand for a tensor-like that is not a list."""
    if is_dask(x):
        return DaskOperand(x)
    if type(x) is np.ndarray and not x.dtype.isnative:
        return SwappedOperand(x)
    return TensorOperand(x)
