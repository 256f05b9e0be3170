"""XLA's protos that hold a module: alone, or in a snapshot with the literals of one execution."""

from collections.abc import Iterator

from .... import _core
from ...._core import Tensor
from ...checkpoint import Checkpoint
from . import schema, wire
from .literal import Literal, Snapshot
from .modules import EMPTY_MODULE, Constant, checkpoint_of
from .partitions import pick
from .proto import read_literal
from .serialized import Cursor, read_serialized


def _field(records: wire.Records, number: int) -> list[Tensor]:
    return records.get(wire.tag(number), [])


def _text(records: wire.Records, number: int) -> str:
    found = _field(records, number)
    return found[-1].tobytes().decode(errors="replace") if found else ""


def _literal(data: Tensor) -> Literal:
    return Literal._from_tree(read_literal(data))


def _check_version(version: int) -> None:
    if version:
        raise ValueError(f"snapshot version {version} is not supported, only 0")


def _constants(computations: list[Tensor]) -> Iterator[Constant]:
    for computation in map(_core.split_message, computations):
        function = _text(computation, 1)
        for instruction in map(_core.split_message, _field(computation, 2)):
            if _text(instruction, 2) == "constant":
                literal = _field(instruction, 8)
                tree = read_literal(wire.joined(literal)) if literal else None
                yield function, _text(instruction, 1), tree


def read_module(data: Tensor) -> Checkpoint:
    """An HloModuleProto."""
    computations = _field(_core.split_message(data), 3)
    if not computations:
        raise ValueError(EMPTY_MODULE)
    return checkpoint_of(_constants(computations), "hlo")


def read_executed(data: Tensor) -> Snapshot:
    """An HloSnapshot."""
    records = _core.split_message(data)
    arguments, result = _field(records, 2), _field(records, 3)
    if not arguments and not result:
        raise ValueError(EMPTY_MODULE)
    return Snapshot(
        tuple(map(_literal, arguments)), _literal(wire.joined(result)) if result else None
    )


def read_unoptimized(data: Tensor, index: int | None) -> Snapshot | Checkpoint:
    """An HloUnoptimizedSnapshot, or an HloProto, which looks like one with no partitions."""
    records = _core.split_message(data)
    _check_version(wire.integer(records, 3))
    if not (partitions := _field(records, 2)):
        return pick([read_module(wire.joined(_field(records, 1)))], index)
    inputs = _core.split_message(pick(partitions, index))
    if _field(inputs, 2):
        raise ValueError("truncated: the snapshot describes arguments that it does not hold")
    return Snapshot(tuple(map(_literal, _field(inputs, 1))), None)


def read_either(data: Tensor, index: int | None) -> Snapshot | Checkpoint:
    # Field 1 is the module itself in one, and in the other a wrapper, which has no field 2.
    first = wire.joined(_field(_core.split_message(data), 1))
    if _field(_core.split_message(first), 2):
        return read_unoptimized(data, index)
    return pick([read_executed(data)], index)


def read_stream(prefix: bytes, data: memoryview, index: int | None) -> Snapshot:
    """A varint (`prefix`), an HloUnoptimizedSnapshot of that length, and then the arguments."""
    cursor = Cursor(data[len(prefix) :])
    length = wire.read_varint(wire.as_bytes(prefix))
    header = _core.split_message(wire.as_bytes(cursor.take(length, "the snapshot's header")))
    _check_version(wire.integer(header, 3))
    partitions = []
    for inputs in _field(header, 2):
        descriptors = schema.parse("Inputs", inputs.tobytes()).arguments_descriptors
        _check_version(max((d.version for d in descriptors), default=0))
        partitions.append([cursor.take(d.argument_size_bytes, "an argument") for d in descriptors])
    cursor.finish()
    if not partitions:
        raise ValueError(EMPTY_MODULE)
    trees = map(read_serialized, pick(partitions, index))
    return Snapshot(tuple(map(Literal._from_tree, trees)), None)
