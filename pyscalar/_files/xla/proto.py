"""Between Literal and xla.LiteralProto."""

import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ... import _core
from .files import VARINT
from .literal import Literal, xla_facts
from .schema import NUMBERS, OPAQUE, TOKEN, TUPLE, VARINTS, XLA_DTYPES, message_class

# isort: split
# schema explains a missing protobuf, so it comes first.
from google.protobuf import text_format
from google.protobuf.message import DecodeError, EncodeError
from google.protobuf.unknown_fields import UnknownFieldSet

MAX_BYTES = 2**31 - 1
MAX_RANK = MAX_NESTING = 64
_IN_PLACE_FROM_BYTES = 1 << 16

_BY_NUMBER = {number: dtype for (_, number, _), dtype in XLA_DTYPES.items()}
_T = TypeVar("_T")


class _UnpackedNumbersError(ValueError):
    """Data that the bulk schema does not see: numbers one to a record, or else something wrong."""


def check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(f"a proto of {n_bytes} bytes is past the limit of 2 GiB")


def parse(name: str, data: Any, *, bulk: bool = True) -> Any:
    check_size(len(data))
    try:
        return message_class(name, bulk=bulk).FromString(data)
    except DecodeError as error:
        raise ValueError(
            f"not an XLA proto, or one that is truncated or nested past the limit of {MAX_NESTING}"
        ) from error


def read(name: str, data: Any, convert: Callable[[Any], _T]) -> _T:
    """Parses a message that holds literals, and converts it."""
    try:
        return convert(parse(name, data))
    except _UnpackedNumbersError:
        return convert(parse(name, parse(name, data, bulk=False).SerializeToString()))


def text_to_binary(name: str, text: str) -> bytes:
    try:
        message = text_format.Parse(
            text, message_class(name, bulk=False)(), allow_unknown_field=True
        )
        binary: bytes = message.SerializeToString()
    except text_format.ParseError as error:
        place = f"line {error.GetLine()}, column {error.GetColumn()}: " if error.GetLine() else ""
        cause = str(error).split(" : ", 1)[-1]
        raise ValueError(f"{place}bad text proto: {cause[-200:]}") from None
    except (RecursionError, EncodeError):
        raise ValueError(f"the text proto is nested past the limit of {MAX_NESTING}") from None
    return binary


# ---- Reading ----


def array_dtype(shape: Any) -> _core.dtype:
    """Checks an array's ShapeProto, and returns its dtype."""
    if shape.element_type not in _BY_NUMBER:
        raise ValueError(f"unknown element type {shape.element_type}")
    rank = len(shape.dimensions)
    if rank > MAX_RANK:
        raise ValueError(f"rank {rank} is past the limit of {MAX_RANK}")
    if min(shape.dimensions, default=0) < 0:
        raise ValueError(f"shape {tuple(shape.dimensions)} has a negative dimension")
    if len(shape.is_dynamic_dimension) not in (0, rank):
        raise ValueError(f"is_dynamic_dimension does not have one flag for each of {rank} axes")
    if not shape.HasField("layout"):
        raise ValueError("bad layout: the shape has none")
    if any(shape.layout.dim_level_types):
        raise ValueError("bad layout: sparse literals are not supported")
    return _BY_NUMBER[shape.element_type]


def array_literal(shape: Any, data: object, sizes: list[int], *, packed: bool = False) -> Literal:
    """An array from a checked ShapeProto, the elements that fill its bounds, and any true sizes."""
    bounds, order = tuple(shape.dimensions), tuple(shape.layout.minor_to_major)
    literal = Literal(data, _BY_NUMBER[shape.element_type], bounds, order, packed=packed)
    if sizes and any(shape.is_dynamic_dimension):
        live = [
            n if dynamic else bound
            for n, bound, dynamic in zip(sizes, bounds, shape.is_dynamic_dimension, strict=False)
        ]
        if len(sizes) != len(bounds) or not all(
            0 <= n <= b for n, b in zip(live, bounds, strict=True)
        ):
            raise ValueError(f"dynamic sizes {tuple(sizes[:65])} do not fit the bounds {bounds}")
        literal = Literal.from_array(np.asarray(literal)[tuple(map(slice, live))], order)
    literal._shape_proto = shape.SerializeToString()
    return literal


def _elements_of(message: Any, dtype: _core.dtype) -> object:
    name, _, number = xla_facts(dtype)
    data, count = getattr(message, f"{name}s"), math.prod(message.shape.dimensions)
    if name in NUMBERS:
        if any(field.field_number == number for field in UnknownFieldSet(message)):
            raise _UnpackedNumbersError(f"the {name} data has a record of the wrong wire type")
        data = b"".join(data)
    smallest = count if name in VARINTS else count * dtype.itemsize
    if len(data) < smallest or (len(data) > smallest and name not in VARINTS):
        raise ValueError(
            f"too {'few' if len(data) < smallest else 'many'} values: "
            f"{name}{list(message.shape.dimensions)} needs {count}, "
            f"but the data has {len(data)} bytes"
        )
    if name not in VARINTS:
        return data
    flat = _core.empty(dtype, count)
    _core.decode_varints(flat, data)
    return flat


def check_nesting(depth: int) -> None:
    if depth == MAX_NESTING:
        raise ValueError(f"tuples are nested past the limit of {MAX_NESTING}")


def _essence(shape: Any) -> tuple[Any, ...]:
    return (
        shape.element_type,
        shape.dimensions,
        shape.layout.minor_to_major,
        [*map(_essence, shape.tuple_shapes)],
    )


def literal_from(message: Any, depth: int = 0) -> Literal:
    shape = message.shape
    if not message.HasField("shape"):
        raise ValueError("not an XLA literal: the proto has no shape")
    if shape.element_type in (TOKEN, OPAQUE):
        return Literal._bare("token" if shape.element_type == TOKEN else "opaque")
    if shape.element_type == TUPLE:
        check_nesting(depth)
        held = message.tuple_literals
        if [_essence(element.shape) for element in held] != [*map(_essence, shape.tuple_shapes)]:
            raise ValueError(
                f"the {len(held)} elements of a tuple do not match "
                f"the {len(shape.tuple_shapes)} in its shape"
            )
        return Literal._tuple([literal_from(element, depth + 1) for element in held])
    dtype = array_dtype(shape)
    if shape.layout.element_size_in_bits not in (0, 8 * dtype.itemsize):
        raise ValueError("bad layout: a literal proto cannot set element_size_in_bits")
    return array_literal(shape, _elements_of(message, dtype), list(message.dynamic_sizes))


def read_varint(data: bytes) -> int:
    value = _core.empty(_core.uint64, ())
    _core.decode_varints(value, data)
    return int(value)


def _array_in_place(data: memoryview) -> Literal | None:
    """Views a large array's elements where they lie, if the proto is just what XLA writes for its
    shape: the shape, and then one record with all of them. protobuf would copy them twice."""
    start = re.match(rb"\x0a(%b)" % VARINT, data[:16].tobytes())
    if not start or len(data) < _IN_PLACE_FROM_BYTES:
        return None
    shape_end = start.end() + read_varint(start[1])
    shape = parse("Literal", data[:shape_end]).shape
    dtype = _BY_NUMBER.get(shape.element_type)
    if dtype is None or xla_facts(dtype)[0] in VARINTS or shape.layout.element_size_in_bits:
        return None
    n_bytes = min(math.prod(shape.dimensions[:MAX_RANK]) * array_dtype(shape).itemsize, MAX_BYTES)
    record = _core.encode_varints(_core.as_tensor([xla_facts(dtype)[2] << 3 | 2, n_bytes]))
    elements = data[shape_end + len(record) :]
    if data[shape_end:][: len(record)] != record or len(elements) != n_bytes:
        return None
    return array_literal(shape, elements, [])


def read_literal(data: bytes | memoryview) -> Literal:
    """The result may view `data`, which therefore must not change."""
    if not data:
        raise ValueError("not an XLA literal: the proto is empty")
    check_size(len(data))
    return _array_in_place(memoryview(data).toreadonly()) or read("Literal", data, literal_from)


# ---- Writing ----


def _write_array(message: Any, literal: Literal) -> None:
    t, shape = literal._array(), message.shape
    name, number, _ = xla_facts(t.dtype)
    if literal._shape_proto is not None:
        shape.MergeFromString(literal._shape_proto)
        shape.layout.ClearField("element_size_in_bits")
    else:
        shape.element_type = number
        shape.dimensions.extend(t.shape)
        shape.is_dynamic_dimension.extend([False] * t.ndim)
        shape.layout.minor_to_major.extend(literal.minor_to_major)
        shape.layout.tail_padding_alignment_in_elements = 1
    check_size(math.prod(shape.dimensions) * (1 if name in VARINTS else t.dtype.itemsize))
    if any(shape.is_dynamic_dimension):
        message.dynamic_sizes.extend(t.shape)
        padded = np.zeros(tuple(shape.dimensions), t.dtype.dtype)
        _core.from_literal(t, out=padded[tuple(map(slice, t.shape))])
        literal = Literal.from_array(padded, literal.minor_to_major)
    physical = literal._physical()
    data = _core.encode_varints(physical) if name in VARINTS else physical.tobytes()
    check_size(len(data))
    if name not in NUMBERS:
        setattr(message, f"{name}s", data)
    elif data:
        getattr(message, f"{name}s").append(data)


def _write(message: Any, literal: Literal) -> None:
    if literal.elements is not None:
        message.shape.element_type = TUPLE
        for element in literal.elements:
            _write(inner := message.tuple_literals.add(), element)
            message.shape.tuple_shapes.append(inner.shape)
    elif literal.dtype is None:
        message.shape.element_type = TOKEN if literal._kind == "token" else OPAQUE
    else:
        _write_array(message, literal)


def write_literal(literal: Literal) -> bytes:
    _write(message := message_class("Literal")(), literal)
    try:
        data: bytes = message.SerializeToString()
    except EncodeError as error:
        raise ValueError("the proto is past the limit of 2 GiB") from error
    check_size(len(data))
    return data
