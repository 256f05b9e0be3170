"""Opens XLA's files by their content. Their names mislead, and none has a magic number."""

import io
import mmap
import os
import re
from typing import BinaryIO

import numpy as np

from ... import _core
from ..checkpoint import Checkpoint
from . import wire
from .foreign import refuse_foreign
from .literal import Literal, Snapshot
from .modules import read_text_module
from .partitions import pick

Loaded = Literal | Snapshot | Checkpoint

_HEAD_BYTES = 4096
_MAPPED_FROM_BYTES = 1 << 20
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
# An argument or a result, perhaps inside an iteration, that starts with a shape's element type.
_RUN_HLO_MODULE = rb"(?:\x0a%b)?[\x12\x1a]%b\x0a%b\x10" % (_VARINT, _VARINT, _VARINT)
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


def _load_text(data: memoryview, index: int | None) -> Loaded:
    if language := _core.module_language(data):
        return pick([read_text_module(data, language)], index)
    field = re.match(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*)*+(\w+)\s*[:{<]", data)
    if not field or field[1] in (b"dense", b"dense_resource", b"sparse", b"opaque"):
        return pick([Literal._from_tree(_core.parse_text(data))], index)
    return _load_text_proto(str(data, "utf-8-sig"), field[1].decode(), index)


def _text(file: BinaryIO, size: int) -> memoryview:
    """Fresh memory costs more than decoding hex does, so a large file is mapped, not copied."""
    if size < _MAPPED_FROM_BYTES or not isinstance(getattr(file, "raw", None), io.FileIO):
        return memoryview(file.read())
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[file.tell() :]


def _contents(file: BinaryIO, size: int) -> memoryview:
    """A copy, since the arrays of a proto are views of it."""
    data = np.empty(size, np.uint8).data  # NumPy asks for huge pages, which read faster
    return data[: file.readinto(data)].toreadonly()  # type: ignore[attr-defined]


def _load_binary(file: BinaryIO, head: bytes, size: int, index: int | None) -> Loaded:
    from . import proto, serialized, snapshots

    # In a shape, the element type (0x10) comes first; in a module, the name (0x0a).
    if re.match(rb"(?s)...\0\0\0\0\0\x10", head):
        return pick([Literal._from_tree(serialized.read_serialized(_contents(file, size)))], index)
    first_field = re.match(rb"(?s)\x0a%b(.)" % _VARINT, head)
    if not first_field and (stream := re.match(rb"(%b)\x0a%b\x0a" % (_VARINT, _VARINT), head)):
        return snapshots.read_stream(stream[1], _contents(file, size), index)
    if re.match(_RUN_HLO_MODULE, head):
        raise ValueError("pyscalar does not read run_hlo_module's files of literals")
    wire.check_size(size)
    data = wire.as_bytes(_contents(file, size))
    if first_field and first_field[1] == b"\x0a":
        return snapshots.read_either(data, index)
    if re.match(rb"\x0a%b[A-Za-z_][ -~]*\x12" % _VARINT, head):
        return pick([snapshots.read_module(data)], index)
    try:
        literal = Literal._from_tree(proto.read_literal(data))
    except ValueError as error:
        if first_field:
            raise
        raise ValueError(f"the file starts like no format that pyscalar reads ({error})") from None
    return pick([literal], index)


def load(file: BinaryIO, *, index: int | None) -> Loaded:
    """Reads a seekable file from where it stands. `index` picks among several partitions."""
    start, head = file.tell(), file.read(_HEAD_BYTES)
    size = file.seek(0, os.SEEK_END) - start
    file.seek(start)
    if not head:
        raise ValueError("the file is empty")
    refuse_foreign(head)
    if re.search(rb"[\x00-\x08\x0e-\x1f]", head):
        return _load_binary(file, head, size, index)
    return _load_text(_text(file, size), index)
