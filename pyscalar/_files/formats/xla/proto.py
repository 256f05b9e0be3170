"""Between trees and xla.LiteralProto."""

import math

import numpy as np

from .... import _core
from ...._core import Tensor
from . import schema, wire
from .shapes import ArrayShape, Shape, read_shape
from .tree import Array, Tree, physical, xla_facts

_SHAPE, _TUPLE_LITERALS, _DYNAMIC_SIZES = 1, 10, 34
_SHAPE_TAG, _TUPLE_LITERALS_TAG = wire.tag(_SHAPE), wire.tag(_TUPLE_LITERALS)
_TUPLE_SHAPES = 4  # in a ShapeProto

# Smaller arrays are copied, so that they are aligned and do not keep a large file in memory.
_IN_PLACE_FROM_BYTES = 1 << 12


# ---- Reading ----


def _with_packed_numbers(records: wire.Records, data: Tensor, dtype: _core.dtype) -> wire.Records:
    """Repeated numbers may come one to a record, which XLA never writes. protobuf packs them."""
    name, _, number = xla_facts(dtype)

    def unpacked() -> bool:
        return any(tag >> 3 == number and tag & 7 != wire.DELIMITED for tag in records)

    if name in schema.NUMBERS and unpacked():
        repacked = schema.parse("Literal", data.tobytes()).SerializeToString()
        records = _core.split_message(wire.as_bytes(repacked))
        if unpacked():
            raise ValueError(f"the {name} data has a record of the wrong wire type")
    return records


def _elements(records: wire.Records, shape: ArrayShape) -> Tensor:
    name, _, number = xla_facts(shape.dtype)
    found = records.get(wire.tag(number))
    data = found[-1] if found and name not in schema.NUMBERS else wire.joined(found)
    is_varints = name in schema.VARINTS
    smallest = shape.size if is_varints else shape.size * shape.dtype.itemsize
    if data.size < smallest or (data.size > smallest and not is_varints):
        raise ValueError(
            f"too {'few' if data.size < smallest else 'many'} values: "
            f"{name}{list(shape.bounds)} needs {shape.size}, but the data has {data.size} bytes"
        )
    if is_varints:
        flat = _core.empty(shape.dtype, shape.bounds)
        _core.decode_varints(flat, data)
        return flat
    flat = _core.from_bytes(data, shape.dtype, shape.bounds)
    # A copy clears the high bits of sub-byte elements, which XLA ignores and ml_dtypes does not.
    needs_copy = data.size < _IN_PLACE_FROM_BYTES or shape.dtype.bits < 8
    return _core.from_literal(flat) if needs_copy else flat


def _read_array(records: wire.Records, data: Tensor, shape: ArrayShape) -> Array:
    if shape.element_bits not in (0, 8 * shape.dtype.itemsize):
        raise ValueError("bad layout: a literal proto cannot set element_size_in_bits")
    if len(records) > 2 or wire.tag(xla_facts(shape.dtype)[2]) not in records:
        records = _with_packed_numbers(records, data, shape.dtype)
    sizes = schema.parse("Literal", data.tobytes()).dynamic_sizes if shape.dynamic else ()
    return shape.array(_elements(records, shape), list(sizes))


def _agree(a: Shape, b: Shape) -> bool:
    """Whether two shapes match. Labels, such as tiles, may differ."""
    pairs = [(a, b)]
    while pairs:
        a, b = pairs.pop()
        if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
            pairs += zip(a, b, strict=True)
        elif isinstance(a, ArrayShape) and isinstance(b, ArrayShape):
            if (a.dtype, a.bounds, a.order) != (b.dtype, b.bounds, b.order):
                return False
        elif a != b:
            return False
    return True


def _read(data: Tensor, declared: Shape | None) -> Tree:
    """`declared` is what the enclosing tuple's shape says of this literal."""
    records = _core.split_message(data)
    if _SHAPE_TAG not in records:
        raise ValueError("not an XLA literal: the proto has no shape")
    shape = read_shape(wire.joined(records[_SHAPE_TAG]))
    if declared is not None and declared is not shape and not _agree(declared, shape):
        raise ValueError("the elements of a tuple do not match those in its shape")
    if isinstance(shape, ArrayShape):
        return _read_array(records, data, shape)
    if isinstance(shape, str):
        return shape
    held = records.get(_TUPLE_LITERALS_TAG, [])
    if len(held) != len(shape):
        raise ValueError(
            f"the {len(held)} elements of a tuple do not match the {len(shape)} in its shape"
        )
    return [_read(element, inner) for element, inner in zip(held, shape, strict=True)]


def read_literal(data: Tensor) -> Tree:
    """The result may view `data`, which therefore must not change."""
    if not data.size:
        raise ValueError("not an XLA literal: the proto is empty")
    return _read(data, None)


# ---- Writing ----


def _write_array(array: Array) -> tuple[bytes, list[bytes]]:
    t, order, shape_proto = array
    name, element_type, number = xla_facts(t.dtype)
    shape = schema.message_class("Shape")()
    if shape_proto is not None:
        shape.MergeFromString(shape_proto)
        shape.layout.ClearField("element_size_in_bits")
    else:
        shape.element_type = element_type
        shape.dimensions.extend(t.shape)
        shape.is_dynamic_dimension.extend([False] * t.ndim)
        shape.layout.minor_to_major.extend(order)
        shape.layout.tail_padding_alignment_in_elements = 1
    is_varints = name in schema.VARINTS
    wire.check_size(math.prod(shape.dimensions) * (1 if is_varints else t.dtype.itemsize))
    fields = {}
    if any(shape.is_dynamic_dimension):
        fields[_DYNAMIC_SIZES] = _core.encode_varints(_core.as_tensor(t.shape))
        padded = np.zeros(tuple(shape.dimensions), t.dtype.dtype)
        _core.from_literal(t, out=padded[tuple(map(slice, t.shape))])
        t = _core.as_tensor(padded)
    if t.size:
        stored = physical(t, order)
        fields[number] = _core.encode_varints(stored) if is_varints else stored.tobytes()
    pieces = [piece for n in sorted(fields) for piece in wire.record(n, fields[n])]
    return shape.SerializeToString(), pieces


def _write(tree: Tree) -> tuple[bytes, list[bytes]]:
    """A ShapeProto, and the pieces of the LiteralProto's records that follow it."""
    if isinstance(tree, tuple):
        return _write_array(tree)
    element_type = {"token": schema.TOKEN, "opaque": schema.OPAQUE}
    head = schema.message_class("Shape")(
        element_type=element_type[tree] if isinstance(tree, str) else schema.TUPLE
    )
    shape, pieces = [head.SerializeToString()], []
    for element in () if isinstance(tree, str) else tree:
        inner_shape, inner_pieces = _write(element)
        shape += wire.record(_TUPLE_SHAPES, inner_shape)
        pieces += wire.record(_TUPLE_LITERALS, *wire.record(_SHAPE, inner_shape), *inner_pieces)
    return b"".join(shape), pieces


def write_literal(tree: Tree) -> bytes:
    shape, pieces = _write(tree)
    pieces = wire.record(_SHAPE, shape) + pieces
    wire.check_size(sum(map(len, pieces)))
    return b"".join(pieces)
