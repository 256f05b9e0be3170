"""Sparse tensors in coordinate form, and those that are borrowed in another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from .._core import Tensor
from .indirect import IndirectTensor, dense, slices

if TYPE_CHECKING:
    from numpy.typing import NDArray

_INDEX_DTYPES = ({_core.int32}, {_core.int64})


class Parts(NamedTuple):
    """What the core reads. All the Tensors are row-major."""

    indices: Any  # int64 coordinates, or a tuple with a Tensor for each sparse axis
    values: Tensor
    shape: tuple[int, ...]
    is_coalesced: bool
    compressed_axis: int = -1


class SparseTensor(IndirectTensor):
    """A Tensor that stores some entries and is zero elsewhere. See sparse_coo_tensor."""

    _parts: Parts

    @property
    def is_sparse(self) -> bool:
        return True

    @property
    def indices(self) -> Tensor:
        """Each entry's position: int64, of shape (sparse axes, nnz)."""
        if isinstance(self._parts.indices, tuple):
            self._parts = _with_coordinates(self._parts)._parts
        indices: Tensor = self._parts.indices
        return indices

    @property
    def values(self) -> Tensor:
        """The entries, of shape (nnz, dense axes...)."""
        return self._parts.values

    @property
    def nnz(self) -> int:
        """The number of entries."""
        return self.values.shape[0]

    @property
    def is_coalesced(self) -> bool:
        """Whether the entries are known to be sorted and distinct."""
        return self._parts.is_coalesced

    def coalesce(self) -> SparseTensor:
        """The same tensor with its entries sorted and the duplicates summed.

        Floats sum exactly and round once, integers wrap, and booleans combine by "or".
        """
        if self.is_coalesced:
            return self
        return _from_parts(*_core.sparse_coalesce(self._parts), self.shape, True)

    def _sparse_part(self, ranges: tuple[range, ...]) -> SparseTensor:
        """The entries on these ranges, none of them empty. A coalesced tensor is searched for
        them, and any other is read through."""
        indices, values = self.indices.numpy(), self.values.numpy()
        outer, inner = ranges[: len(indices)], ranges[len(indices) :]
        if self.is_coalesced:
            span = _span_of_sorted(indices, outer)
            indices, values = indices[:, span], values[span]
        entries, positions = _entries_within(indices, outer)
        key: tuple[Any, ...] = (entries, *slices(inner))
        kept = _core.row_major(_core.as_tensor(values[key]))
        return _from_parts(_core.as_tensor(positions), kept, tuple(map(len, ranges)), False)

    def _part(self, ranges: tuple[range, ...]) -> Tensor:
        if not all(ranges):
            return _core.empty(self.dtype, tuple(map(len, ranges)))
        return _core.from_literal(self._sparse_part(ranges))

    def _item_at(self, position: tuple[int, ...]) -> Any:
        return self._sparse_part(tuple(range(i, i + 1) for i in position))._item()

    def _item(self) -> Any:
        return _core.sparse_item(self._parts)

    def _write(self, target: Tensor, options: _core.CastOptions) -> None:
        _core.sparse_to_dense(target, self._parts, options)


def _with_coordinates(parts: Parts) -> SparseTensor:
    indices = _core.sparse_coordinates(parts)
    return sparse_coo_tensor(indices, parts.values, parts.shape, is_coalesced=parts.is_coalesced)


def from_axes(
    axes: Iterable[object],
    values: object,
    shape: tuple[int, ...],
    lasting: bool,
    compressed_axis: int = -1,
    is_coalesced: bool = False,
) -> SparseTensor:
    """A SparseTensor from an array of indices for each sparse axis, as SciPy and torch store them.

    A compressed axis has index pointers instead. Library.read explains `lasting`.
    """
    indices = tuple(map(_core.row_major, map(_core.as_tensor, axes)))
    if {along.dtype for along in indices} not in _INDEX_DTYPES:
        indices = tuple(map(_as_int64, indices))
    entries = _core.row_major(_core.as_tensor(values))
    t = SparseTensor(entries.dtype, shape, False)
    t._parts = Parts(indices, entries, t.shape, is_coalesced, compressed_axis)
    # For the length of one call, the core reads the indices as they are stored.
    return _with_coordinates(t._parts) if lasting else t


def _as_int64(indices: Tensor) -> Tensor:
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, not {indices.dtype}")
    if indices.dtype is _core.int64:
        return _core.row_major(indices)
    return _core.from_literal(indices, _core.int64, overflow="saturate")


def _span_of_sorted(indices: NDArray[np.int64], ranges: Sequence[range]) -> slice:
    """The entries, which are in row-major order, from the first corner of a box to its last."""
    start, stop = 0, indices.shape[1]
    for along, r in zip(indices, ranges, strict=True):
        low, high = sorted((r[0], r[-1]))
        start, stop = start + along[start:stop].searchsorted([low, high + 1])
        if low != high:
            break
    return slice(start, stop)


def _entries_within(
    indices: NDArray[np.int64], ranges: Sequence[range]
) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """The numbers of the entries that lie on these ranges, and their positions along them."""
    inside = np.ones(indices.shape[1], bool)
    for along, r in zip(indices, ranges, strict=True):
        low, high = sorted((r[0], r[-1]))
        inside &= (along >= low) & (along <= high)
        if len(r) > 1 and abs(r.step) > 1:
            inside[inside] = (along[inside] - low) % abs(r.step) == 0
    entries = np.flatnonzero(inside)
    positions = indices.take(entries, axis=1)
    for along, r in zip(positions, ranges, strict=True):
        along -= r.start
        if len(r) > 1 and r.step != 1:
            along //= r.step
    return entries, positions


def _from_parts(
    indices: Tensor, values: Tensor, shape: Sequence[int], is_coalesced: bool
) -> SparseTensor:
    """A SparseTensor of row-major parts, whose indices are not checked here."""
    t = SparseTensor(values.dtype, shape, False)
    t._parts = Parts(indices, values, t.shape, is_coalesced)
    return t


def sparse_coo_tensor(
    indices: object, values: object, shape: Sequence[int], *, is_coalesced: bool = False
) -> SparseTensor:
    """A sparse Tensor, as in torch: `values[k]` stands at `indices[:, k]`, and duplicates add up.

    `indices` may cover only the first axes, and then each value is a slice over the others.
    `is_coalesced` promises that the entries are in row-major order and that no index repeats.
    The result shares the memory of row-major `values`, and of row-major int64 `indices`.

    Raises ValueError for an index outside `shape`, for parts whose shapes disagree, or if
    `is_coalesced` is set but untrue. Raises TypeError if the indices are not integers.
    """
    positions, entries = dense(_core.as_tensor(indices)), dense(_core.as_tensor(values))
    coalesced = bool(is_coalesced) or entries.shape[:1] in ((0,), (1,))
    t = _from_parts(_as_int64(positions), _core.row_major(entries), shape, coalesced)
    _core.sparse_check(t._parts)
    return t
