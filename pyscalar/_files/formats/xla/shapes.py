"""Reads xla.ShapeProto."""

import functools
import math
from typing import NamedTuple, TypeAlias

from .... import _core
from ...._core import Tensor
from . import schema, wire
from .tree import (
    MAX_RANK,
    Array,
    Order,
    check_nesting,
    checked_order,
    copy_in_order,
    view_in_order,
)

_BY_NUMBER = {number: dtype for (_, number, _), dtype in schema.XLA_DTYPES.items()}
_TUPLE_SHAPES = wire.tag(4)
_MOST_BYTES_CACHED = 256


class ArrayShape(NamedTuple):
    dtype: _core.dtype
    bounds: tuple[int, ...]
    order: Order
    has_layout: bool  # only a tuple's list of its elements may do without
    size: int
    dynamic: tuple[bool, ...]  # a flag for each axis, or nothing if none is dynamic
    element_bits: int  # 0 where the layout does not say
    proto: bytes

    def array(self, flat: Tensor, sizes: list[int]) -> Array:
        """An array from the elements that fill the bounds, as stored, and any true sizes."""
        if not self.has_layout:
            raise ValueError("bad layout: the shape has none")
        values = view_in_order(flat, self.order)
        if sizes and self.dynamic:
            live = [
                n if dynamic else bound
                for n, bound, dynamic in zip(sizes, self.bounds, self.dynamic, strict=False)
            ]
            if len(sizes) != len(self.bounds) or not all(
                0 <= n <= bound for n, bound in zip(live, self.bounds, strict=True)
            ):
                raise ValueError(
                    f"dynamic sizes {tuple(sizes[:65])} do not fit the bounds {self.bounds}"
                )
            part = values.numpy()[tuple(map(slice, live))]
            values = copy_in_order(_core.as_tensor(part), self.order)
        return values, self.order, self.proto


# An array's, a tuple's, "token" or "opaque".
Shape: TypeAlias = ArrayShape | list["Shape"] | str


def _read_leaf(data: bytes) -> ArrayShape | str:
    shape = schema.parse("Shape", data)
    if shape.element_type in (schema.TOKEN, schema.OPAQUE):
        return "token" if shape.element_type == schema.TOKEN else "opaque"
    if not shape.element_type:
        raise ValueError("not an XLA literal, snapshot or module: found no element type")
    if shape.element_type not in _BY_NUMBER:
        raise ValueError(f"unknown element type {shape.element_type}")
    rank = len(shape.dimensions)
    if rank > MAX_RANK:
        raise ValueError(f"rank {rank} is past the limit of {MAX_RANK}")
    bounds = tuple(shape.dimensions)
    if min(bounds, default=0) < 0:
        raise ValueError(f"shape {bounds} has a negative dimension")
    if len(shape.is_dynamic_dimension) not in (0, rank):
        raise ValueError(f"is_dynamic_dimension does not have one flag for each of {rank} axes")
    if any(shape.layout.dim_level_types):
        raise ValueError("bad layout: sparse literals are not supported")
    return ArrayShape(
        _BY_NUMBER[shape.element_type],
        bounds,
        checked_order(shape.layout.minor_to_major if shape.HasField("layout") else None, rank),
        shape.HasField("layout"),
        math.prod(bounds),
        tuple(shape.is_dynamic_dimension) if any(shape.is_dynamic_dimension) else (),
        shape.layout.element_size_in_bits,
        shape.SerializeToString(),
    )


@functools.lru_cache(maxsize=1024)
def _read_short_leaf(data: bytes) -> ArrayShape | str | None:
    """None for a tuple. A file repeats a few shapes, and each costs more than a small array."""
    return None if _is_tuple(_core.split_message(wire.as_bytes(data))) else _read_leaf(data)


def _is_tuple(records: wire.Records) -> bool:
    return wire.integer(records, 2) == schema.TUPLE


def read_shape(data: Tensor, depth: int = 0) -> Shape:
    if data.size <= _MOST_BYTES_CACHED and (leaf := _read_short_leaf(data.tobytes())):
        return leaf
    records = _core.split_message(data)
    if not _is_tuple(records):
        return _read_leaf(data.tobytes())
    check_nesting(depth)
    return [read_shape(inner, depth + 1) for inner in records.get(_TUPLE_SHAPES, ())]
