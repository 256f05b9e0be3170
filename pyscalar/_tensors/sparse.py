"""Sparse tensors in coordinate form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _core
from .._core import Tensor
from .indirect import IndirectTensor, dense

if TYPE_CHECKING:
    from .._core import _SparseParts


class SparseTensor(IndirectTensor):
    """A Tensor that stores some entries and is zero elsewhere. See sparse_coo_tensor."""

    _parts: _SparseParts

    @property
    def is_sparse(self) -> bool:
        return True

    @property
    def indices(self) -> Tensor:
        """Each entry's position: int64, of shape (sparse axes, nnz)."""
        return self._parts[0]

    @property
    def values(self) -> Tensor:
        """The entries, of shape (nnz, dense axes...)."""
        return self._parts[1]

    @property
    def nnz(self) -> int:
        """The number of entries."""
        return self.indices.shape[1]

    @property
    def is_coalesced(self) -> bool:
        """Whether the entries are known to be sorted and distinct."""
        return self._parts[3]

    def coalesce(self) -> SparseTensor:
        """The same tensor with its entries sorted and the duplicates summed.

        Floats sum exactly and round once, integers wrap, and booleans combine by "or".
        """
        if self.is_coalesced:
            return self
        return sparse_coo_tensor(*_core.sparse_coalesce(self._parts), self.shape, is_coalesced=True)

    def _item(self) -> Any:
        return _core.sparse_item(self._parts)

    def _write(self, target: Tensor, options: _core.CastOptions) -> None:
        _core.sparse_to_dense(target, self._parts, options)


def sparse_coo_tensor(
    indices: object, values: object, shape: Sequence[int], *, is_coalesced: bool = False
) -> SparseTensor:
    """A sparse Tensor, as in torch: `values[k]` stands at `indices[:, k]`, and duplicates add up.

    `indices` may cover only the first axes, and then each value is a slice over the others.
    Raises ValueError for an index outside `shape`, or if `is_coalesced` is set but untrue.
    """
    positions, entries = dense(indices), _core.row_major(dense(values))
    if positions.size and positions.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, not {positions.dtype}")
    if positions.dtype is not _core.int64:
        positions = _core.from_literal(positions, _core.int64, overflow="saturate")
    t = SparseTensor(entries.dtype, shape, False)
    coalesced = bool(is_coalesced) or entries.shape[:1] in ((0,), (1,))
    t._parts = (_core.row_major(positions), entries, t.shape, coalesced)
    _core.sparse_check(t._parts)
    return t
