"""Finds the records of a binary proto where they lie.

The protobuf library would copy a record twice on its way to Python. So messages that hold bulk
data are split here into views, which are uint8 Tensors, and only small ones go to the library.
"""

import numpy as np

from .... import _core
from ...._core import Tensor

MAX_BYTES = 2**31 - 1

VARINT, DELIMITED = 0, 2  # two of the wire types

# What `_core.split_message` gives: the payloads of a message's records, by tag.
Records = dict[int, list[Tensor]]


def tag(number: int, wire_type: int = DELIMITED) -> int:
    return number << 3 | wire_type


def check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(f"a proto of {n_bytes} bytes is past the limit of 2 GiB")


def as_bytes(data: bytes | memoryview) -> Tensor:
    return _core.as_tensor(np.frombuffer(data, np.uint8))


def joined(records: list[Tensor] | None) -> Tensor:
    """The value of a message or a packed field, which may be split over several records."""
    if records and len(records) == 1:
        return records[0]
    return as_bytes(b"".join([record.tobytes() for record in records or ()]))


def read_varint(data: Tensor) -> int:
    value = _core.empty(_core.uint64, ())
    _core.decode_varints(value, data)
    return int(value)


def integer(records: Records, number: int) -> int:
    found = records.get(tag(number, VARINT))
    return read_varint(found[-1]) if found else 0


def record(number: int, *pieces: bytes) -> list[bytes]:
    """The pieces of a length-delimited record."""
    head = np.array([tag(number), sum(map(len, pieces))])
    return [_core.encode_varints(_core.as_tensor(head)), *pieces]
