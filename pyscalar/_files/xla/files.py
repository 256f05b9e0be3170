"""Opens XLA's files by their content. Their names mislead, and none has a magic number."""

from __future__ import annotations

import io
import operator
import os
import re
from collections.abc import Sequence
from typing import BinaryIO, TypeVar

import numpy as np

from .literal import Literal

_T = TypeVar("_T")

NO_DATA = (
    "this is an HLO module with no data in it; to dump arguments and results too, "
    "add --xla_dump_hlo_snapshots to XLA_FLAGS"
)

_HEAD_BYTES = 4096
VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_TEXT_PROTOS = {"shape": "Literal", "hlo": "Snapshot", "hlo_module": "Unoptimized"}


class Snapshot:
    """The literals of one execution: `arguments`, and `result`, which is None if not recorded."""

    __module__ = "pyscalar"

    def __init__(self, arguments: tuple[Literal, ...], result: Literal | None) -> None:
        self.arguments = arguments
        self.result = result

    def __repr__(self) -> str:
        return f"Snapshot(arguments={self.arguments}, result={self.result})"


def pick(partitions: Sequence[_T], index: int | None) -> _T:
    count = len(partitions)
    if not count:
        raise ValueError(NO_DATA)
    if index is None and count > 1:
        raise ValueError(
            f"the file holds {count} partitions; choose one with index=0 to {count - 1}"
        )
    if not -count <= (index or 0) < count:
        raise ValueError(f"index {index} is out of range: the file holds {count} partition(s)")
    return partitions[index or 0]


def _load_text(data: bytes, index: int | None) -> Literal | Snapshot:
    start = re.match(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*)*+(\w+)\s*(:?\s*[{<]|:)?", data)
    word = start[1].decode() if start else ""
    if word == "HloModule":
        raise ValueError(NO_DATA)
    if not start or not start[2]:
        return pick([Literal.from_text(data)], index)
    if word in ("iterations", "arguments"):
        raise ValueError("run_hlo_module's files are not supported")
    if word == "name":
        raise ValueError(NO_DATA)

    from . import proto, snapshots

    name = _TEXT_PROTOS.get(word, "Literal")
    binary = proto.text_to_binary(name, data.decode("utf-8-sig"))
    if name == "Literal":
        return pick([proto.read_literal(binary)], index)
    return (snapshots.read_executed if name == "Snapshot" else snapshots.read_unoptimized)(
        binary, index
    )


def _load_binary(file: BinaryIO, head: bytes, size: int, index: int | None) -> Literal | Snapshot:
    from . import proto, serialized, snapshots

    def contents() -> memoryview:
        data = np.empty(size, np.uint8).data  # NumPy asks for huge pages, which read faster
        return data[: file.readinto(data)]  # type: ignore[attr-defined]

    # In a shape, the element type (0x10) comes first; in a module, the name (0x0a).
    if re.match(rb"(?s)...\0\0\0\0\0\x10", head):
        return pick([serialized.read_serialized(contents())], index)
    first_field = re.match(rb"(?s)\x0a" + VARINT + rb"(.)", head)
    if not first_field and (stream := re.match(rb"(%b)\x0a%b\x0a" % (VARINT, VARINT), head)):
        return snapshots.read_stream(stream[1], contents(), index)
    proto.check_size(size)
    if first_field and first_field[1] == b"\x0a":
        return snapshots.read_either(contents(), index)
    if re.match(rb"(?s)\x0a.[A-Za-z_][\w.-]*\x12.[A-Za-z_]", head):
        raise ValueError(NO_DATA)
    return pick([proto.read_literal(contents())], index)


def _load(file: BinaryIO, index: int | None) -> Literal | Snapshot:
    if not isinstance(file, io.BufferedIOBase) or not file.seekable():
        if isinstance(data := file.read(), str):
            raise TypeError(
                "load needs a file opened in binary mode; for text, use Literal.from_text"
            )
        file = io.BytesIO(data)
    start, head = file.tell(), file.read(_HEAD_BYTES)
    size = file.seek(0, os.SEEK_END) - start
    file.seek(start)
    if not head:
        raise ValueError("the file is empty")
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) and b"\0" in head[2:4]:
        raise ValueError("the file is UTF-16 text; save it as UTF-8")
    if re.search(rb"[\x00-\x08\x0e-\x1f]", head):
        return _load_binary(file, head, size, index)
    return _load_text(file.read(), index)


def load(
    file: str | bytes | os.PathLike[str] | BinaryIO, *, index: int | None = None
) -> Literal | Snapshot:
    """Read a literal or a snapshot that XLA wrote, from a path or a binary file object.

    The content decides the format: binary or text protos, literal text, or a serialized literal.
    `index` picks among several partitions. Raises ValueError, with the cause, for anything else.
    """
    index = None if index is None else operator.index(index)
    if hasattr(file, "read"):
        return _load(file, index)  # type: ignore[arg-type]
    with open(os.fspath(file), "rb") as opened:
        return _load(opened, index)
