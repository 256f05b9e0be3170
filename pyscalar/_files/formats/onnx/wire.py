"""Parses an ONNX proto, but leaves its large tensors' bytes where they lie in the file."""

from collections.abc import Iterator
from typing import Any, NamedTuple

# In place of its raw_data, a large tensor gets this key of external_data, with the bytes' offset
# and length in the model's own file. No path holds this character, so it also names that file.
THIS_FILE = "\0"

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type
_SMALL_BYTES = 1024  # a message of fewer is left as it is
_MAX_DEPTH = 100  # as in the protobuf library
_DAMAGED = "the file is truncated, or is not an ONNX proto"


class Record(NamedTuple):
    number: int
    is_delimited: bool
    start: int
    payload: int  # where that starts
    end: int


def _read_varint(data: memoryview, at: int, end: int) -> tuple[int, int]:
    value = 0
    for i in range(at, min(at + 10, end)):
        value |= (data[i] & 0x7F) << 7 * (i - at)
        if data[i] < 0x80:
            return value, i + 1
    raise ValueError(_DAMAGED)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def records(data: memoryview, at: int, end: int) -> Iterator[Record]:
    while at < end:
        tag, payload = _read_varint(data, at, end)
        if tag & 7 == _VARINT:
            after = _read_varint(data, payload, end)[1]
        elif tag & 7 == _DELIMITED:
            length, payload = _read_varint(data, payload, end)
            after = payload + length
        else:
            after = payload + _FIXED_BYTES.get(tag & 7, end)
        if tag < 8 or after > end:
            raise ValueError(_DAMAGED)
        yield Record(tag >> 3, tag & 7 == _DELIMITED, at, payload, after)
        at = after


def _as_external(record: Record) -> bytes:
    """Fields of a TensorProto that point to this record's payload."""
    import onnx

    proto = onnx.TensorProto()
    proto.external_data.add(key=THIS_FILE, value=f"{record.payload} {record.end - record.payload}")
    return bytes(proto.SerializeToString())


def _without_bulk(schema: Any, data: memoryview, start: int, end: int, depth: int) -> bytes:
    if depth > _MAX_DEPTH:
        raise ValueError("its graphs are nested too deeply")
    pieces: list[bytes | memoryview] = []
    for record in records(data, start, end):
        is_large = record.is_delimited and record.end - record.payload >= _SMALL_BYTES
        field = schema.fields_by_number.get(record.number) if is_large else None
        if field is not None and field.message_type is not None:
            inner = _without_bulk(field.message_type, data, record.payload, record.end, depth + 1)
            pieces += _varint(record.number << 3 | _DELIMITED), _varint(len(inner)), inner
        elif field is not None and field.name == "raw_data":
            pieces.append(_as_external(record))
        else:
            pieces.append(data[record.start : record.end])
    return b"".join(pieces)


def parse(message_type: Any, data: memoryview) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return message_type.FromString(
            _without_bulk(message_type.DESCRIPTOR, data, 0, len(data), 0)
        )
    except DecodeError:
        raise ValueError(_DAMAGED) from None
