"""Opens XLA's files by their content. Their names mislead, and none has a magic number."""

import io
import operator
import os
import re
from typing import BinaryIO

import numpy as np

from ..checkpoint import Checkpoint
from . import wire
from .literal import Literal
from .literal import Snapshot as Snapshot
from .modules import EMPTY_MODULE
from .partitions import pick

Loaded = Literal | Snapshot | Checkpoint

_HEAD_BYTES = 4096
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_TEXT_PROTOS = {"hlo": "Snapshot", "hlo_module": "Unoptimized", "name": "Module"}


def _load_text_proto(text: str, first_field: str, index: int | None) -> Loaded:
    from . import proto, schema, snapshots

    name = _TEXT_PROTOS.get(first_field, "Literal")
    data = wire.as_bytes(schema.text_to_binary(name, text))
    if name == "Unoptimized":
        return snapshots.read_unoptimized(data, index)
    if name == "Snapshot":
        return pick([snapshots.read_executed(data)], index)
    if name == "Module":
        return pick([snapshots.read_module(data)], index)
    return pick([Literal._from_tree(proto.read_literal(data))], index)


def _load_text(data: bytes, index: int | None) -> Loaded:
    start = re.match(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*)*+(\w+)\s*(:?\s*[{<]|:)?", data)
    word = start[1].decode() if start else ""
    if word == "HloModule":
        raise ValueError(EMPTY_MODULE)
    if not start or not start[2]:
        return pick([Literal.from_text(data)], index)
    if word in ("iterations", "arguments"):
        raise ValueError("run_hlo_module's files are not supported")
    return _load_text_proto(data.decode("utf-8-sig"), word, index)


def _load_binary(file: BinaryIO, head: bytes, size: int, index: int | None) -> Loaded:
    from . import proto, serialized, snapshots

    def contents() -> memoryview:
        data = np.empty(size, np.uint8).data  # NumPy asks for huge pages, which read faster
        return data[: file.readinto(data)]  # type: ignore[attr-defined]

    # In a shape, the element type (0x10) comes first; in a module, the name (0x0a).
    if re.match(rb"(?s)...\0\0\0\0\0\x10", head):
        return pick([Literal._from_tree(serialized.read_serialized(contents()))], index)
    first_field = re.match(rb"(?s)\x0a%b(.)" % _VARINT, head)
    if not first_field and (stream := re.match(rb"(%b)\x0a%b\x0a" % (_VARINT, _VARINT), head)):
        return snapshots.read_stream(stream[1], contents(), index)
    wire.check_size(size)
    data = wire.as_bytes(contents().toreadonly())
    if first_field and first_field[1] == b"\x0a":
        return snapshots.read_either(data, index)
    if re.match(rb"\x0a%b[A-Za-z_][ -~]*\x12" % _VARINT, head):
        return pick([snapshots.read_module(data)], index)
    return pick([Literal._from_tree(proto.read_literal(data))], index)


def _load(file: BinaryIO, index: int | None) -> Loaded:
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


def load(file: str | bytes | os.PathLike[str] | BinaryIO, *, index: int | None = None) -> Loaded:
    """Read a literal or a snapshot that XLA wrote, from a path or a binary file object.

    The content decides the format: binary or text protos, literal text, or a serialized literal.
    `index` picks among several partitions. Raises ValueError, with the cause, for anything else.
    """
    index = None if index is None else operator.index(index)
    if hasattr(file, "read"):
        return _load(file, index)  # type: ignore[arg-type]
    with open(os.fspath(file), "rb") as opened:
        return _load(opened, index)
