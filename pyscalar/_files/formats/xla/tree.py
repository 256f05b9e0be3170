"""Literals as plain trees, on which the readers and writers work, and the layouts of arrays."""

import operator
from collections.abc import Iterable
from typing import TypeAlias

from .... import _core
from ...._core import Tensor

MAX_RANK = MAX_NESTING = 64

# The axes from fastest to slowest, which XLA calls minor_to_major.
Order: TypeAlias = tuple[int, ...]
# The values, their order, and the ShapeProto that they were read with, if any.
Array: TypeAlias = tuple[Tensor, Order, bytes | None]
# An array, a tuple's elements, "token" or "opaque".
Tree: TypeAlias = Array | list["Tree"] | str

ROW_MAJOR = [tuple(reversed(range(ndim))) for ndim in range(MAX_RANK + 1)]


def xla_facts(dtype: _core.dtype) -> tuple[str, int, int]:
    """XLA's name, PrimitiveType and LiteralProto field for a dtype."""
    if dtype._xla is None:
        raise TypeError(f"XLA has no element type for {dtype}")
    return dtype._xla


def check_nesting(depth: int) -> None:
    if depth == MAX_NESTING:
        raise ValueError(f"tuples are nested past the limit of {MAX_NESTING}")


def checked_order(minor_to_major: Iterable[int] | None, ndim: int) -> Order:
    if minor_to_major is None:
        return ROW_MAJOR[ndim]
    order = tuple(map(operator.index, minor_to_major))
    if sorted(order) != list(range(ndim)):
        raise ValueError(
            f"bad layout: minor_to_major {order[:65]} is not a permutation of {ndim} axes"
        )
    return order


def physical(t: Tensor, order: Order) -> Tensor:
    """A view with the axes from slowest to fastest."""
    return _core.permute(t, order[::-1])


def _logical(t: Tensor, order: Order) -> Tensor:
    """The inverse of `physical`."""
    return _core.permute(t, [order[::-1].index(axis) for axis in range(len(order))])


def view_in_order(flat: Tensor, order: Order) -> Tensor:
    """A view of a row-major tensor's memory, with the same shape, as if it lay in `order`."""
    if order == ROW_MAJOR[len(order)]:
        return flat
    return _logical(_core.from_bytes(flat, flat.dtype, physical(flat, order).shape), order)


def copy_in_order(t: Tensor, order: Order) -> Tensor:
    return _logical(_core.from_literal(physical(t, order)), order)


def in_order(t: Tensor, order: Order) -> Tensor:
    """The values of a tensor that is either row-major or in `order` already, in `order`."""
    if order == ROW_MAJOR[len(order)]:
        return t
    return _logical(_core.row_major(physical(t, order)), order)
