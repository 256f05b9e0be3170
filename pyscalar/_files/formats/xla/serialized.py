"""The form of xla::Literal::Serialize: a length, a ShapeProto, and raw elements."""

import numpy as np

from .... import _core
from .shapes import Shape, read_shape
from .tree import Tree
from .wire import as_bytes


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


def _read(shape: Shape, cursor: Cursor) -> Tree:
    if isinstance(shape, list):
        return [_read(inner, cursor) for inner in shape]
    if isinstance(shape, str):
        raise ValueError(f"a serialized literal cannot hold the type {shape}")
    dtype, count = shape.dtype, shape.size
    sizes = np.frombuffer(cursor.take(4 * len(shape.dynamic), "a dynamic shape"), "<i4").tolist()
    bits = 1 if dtype.kind == "b" else dtype.bits if dtype.bits < 6 else 8 * dtype.itemsize
    data = as_bytes(cursor.take(-(-count * bits // 8), f"an array of {count} elements"))
    if dtype.kind == "b":
        data = _core.from_bytes(data, _core.uint1, count, True)
    return shape.array(_core.from_bytes(data, dtype, shape.bounds, dtype.bits < 6), sizes)


def read_serialized(data: memoryview) -> Tree:
    cursor = Cursor(data)
    length = int.from_bytes(cursor.take(8, "the shape's length"), "little")
    tree = _read(read_shape(as_bytes(cursor.take(length, "the shape"))), cursor)
    cursor.finish()
    return tree
