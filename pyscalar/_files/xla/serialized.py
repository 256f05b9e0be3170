"""The form of xla::Literal::Serialize: a length, a ShapeProto, and raw elements."""

import math
from typing import Any

import numpy as np

from ... import _core
from .literal import Literal
from .proto import array_dtype, array_literal, check_nesting, parse
from .schema import TUPLE


class Cursor:
    """Hands out consecutive pieces of a buffer."""

    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def take(self, n_bytes: int, what: str) -> memoryview:
        if not 0 <= n_bytes <= len(self.rest):
            raise ValueError(
                f"truncated: {what} needs {n_bytes} bytes, but {len(self.rest)} remain"
            )
        piece, self.rest = self.rest[:n_bytes], self.rest[n_bytes:]
        return piece

    def finish(self) -> None:
        if self.rest:
            raise ValueError(f"too many values: {len(self.rest)} bytes follow the last literal")


def _leaves(shape: Any, cursor: Cursor, depth: int) -> Literal:
    if shape.element_type == TUPLE:
        check_nesting(depth)
        return Literal._tuple([_leaves(inner, cursor, depth + 1) for inner in shape.tuple_shapes])
    dtype, count, sizes = array_dtype(shape), math.prod(shape.dimensions), []
    if any(shape.is_dynamic_dimension):
        sizes = np.frombuffer(
            cursor.take(4 * len(shape.dimensions), "a dynamic shape"), "<i4"
        ).tolist()
    bits = 1 if dtype.kind == "b" else dtype.bits if dtype.bits < 6 else 8 * dtype.itemsize
    data: object = cursor.take(-(-count * bits // 8), f"an array of {count} elements")
    if dtype.kind == "b":
        data = _core.from_bytes(_core.as_tensor(data), _core.uint1, count, True)
    return array_literal(shape, data, sizes, packed=dtype.bits < 6)


def read_serialized(data: memoryview) -> Literal:
    cursor = Cursor(data)
    length = int.from_bytes(cursor.take(8, "the shape's length"), "little")
    literal = _leaves(parse("Shape", cursor.take(length, "the shape")), cursor, 0)
    cursor.finish()
    return literal
