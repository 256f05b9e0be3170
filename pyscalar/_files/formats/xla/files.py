"""Opens XLA's files by their content. Their names mislead, and none has a magic number."""

import re
from contextlib import suppress

from .... import _core
from ...checkpoint import Checkpoint
from ...contents import Contents
from ..format import Format
from . import wire
from .literal import Literal, Snapshot
from .modules import read_text_module
from .partitions import pick

Loaded = Literal | Snapshot | Checkpoint

_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_BYTECODE = b"ML\xefR"
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
# In a shape, the element type (0x10) comes first; in a module, the name (0x0a).
_SERIALIZED = re.compile(rb"(?s)...\0\0\0\0\0\x10")
_LITERAL = re.compile(rb"\x0a%b\x10" % _VARINT)
_SNAPSHOT = re.compile(rb"\x0a%b\x0a" % _VARINT)
_STREAM = re.compile(rb"(?!\x0a)(%b)\x0a%b\x0a" % (_VARINT, _VARINT))
_MODULE = re.compile(rb"\x0a%b[A-Za-z_][ -~]*\x12" % _VARINT)

_SPACE = rb"(?s)(?:\xef\xbb\xbf)?(?:\s|#[^\n]*|//[^\n]*|/\*.*?\*/)*+"
_TEXT_PROTOS = {"hlo": "Snapshot", "hlo_module": "Unoptimized", "name": "Module"}
_TEXT_PROTO = re.compile(
    _SPACE + rb"(hlo|hlo_module|name|shape|tuple_literals|preds|(?:[sufc]|bf)\d\w*s)\s*[:{<]"
)
# A tuple, a shape, an attribute or an operation, perhaps after the name that it is given.
_VALUE = re.compile(
    _SPACE + rb'(?:ROOT\s+)?(?:%?[\w.$-]+\s*=\s*)?(?:\(|\w+\s*[\[<]|token|opaque|"?\w+\.[cC]onst)'
)


def _recognizes(contents: Contents) -> object:
    head = contents.head
    if not _BINARY.search(head):
        text = contents.view()
        return _core.module_language(text) or _TEXT_PROTO.match(text) or _VALUE.match(text)
    starts = (_SERIALIZED, _LITERAL, _SNAPSHOT, _STREAM, _MODULE)
    if head.startswith(_BYTECODE) or any(start.match(head) for start in starts):
        return True
    with suppress(ValueError):  # a literal's fields may come in any order
        shape = _core.split_message(wire.as_bytes(contents.view())).get(wire.tag(1))
        return shape and wire.integer(_core.split_message(wire.joined(shape)), 2)
    return False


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
    if field := _TEXT_PROTO.match(data):
        return _load_text_proto(str(data, "utf-8-sig"), field[1].decode(), index)
    return pick([Literal._from_tree(_core.parse_text(data))], index)


def _load_binary(contents: Contents, index: int | None) -> Loaded:
    from . import proto, serialized, snapshots

    head, is_serialized = contents.head, _SERIALIZED.match(contents.head)
    stream = _STREAM.match(head)
    if not is_serialized and not stream:
        wire.check_size(contents.size)
    data = contents.copy(0, contents.size)  # the arrays of a proto are views of this
    if is_serialized:
        return pick([Literal._from_tree(serialized.read_serialized(memoryview(data)))], index)
    if stream:
        return snapshots.read_stream(stream[1], memoryview(data), index)
    if _SNAPSHOT.match(head):
        return snapshots.read_either(data, index)
    if _MODULE.match(head):
        return pick([snapshots.read_module(data)], index)
    return pick([Literal._from_tree(proto.read_literal(data))], index)


def _read(contents: Contents) -> Loaded:
    if contents.head.startswith(_BYTECODE):
        raise ValueError(
            "pyscalar does not read MLIR bytecode; print the module as text, with "
            "lowered.as_text() or exported.mlir_module() in JAX, or with stablehlo-opt"
        )
    if _BINARY.search(contents.head):
        return _load_binary(contents, contents.request.index)
    return _load_text(contents.view(), contents.request.index)


FORMAT = Format("XLA's files", (), _recognizes, _read, options=("index",))
