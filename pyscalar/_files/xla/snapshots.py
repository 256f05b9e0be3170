"""XLA's snapshots: a module with the literals of one execution."""

from typing import Any

from .files import NO_DATA, Snapshot, pick
from .proto import literal_from, parse, read, read_varint
from .serialized import Cursor, read_serialized


def _check_version(version: int) -> None:
    if version:
        raise ValueError(f"snapshot version {version} is not supported, only 0")


def read_executed(data: Any, index: int | None) -> Snapshot:
    """An HloSnapshot."""

    def convert(message: Any) -> Snapshot:
        if not message.arguments and not message.HasField("result"):
            raise ValueError(NO_DATA)
        result = literal_from(message.result) if message.HasField("result") else None
        return pick([Snapshot(tuple(map(literal_from, message.arguments)), result)], index)

    return read("Snapshot", data, convert)


def read_unoptimized(data: Any, index: int | None) -> Snapshot:
    """An HloUnoptimizedSnapshot."""

    def convert(message: Any) -> Snapshot:
        _check_version(message.version)
        partition = pick(message.partitions, index)
        if partition.arguments_descriptors:
            raise ValueError("truncated: the snapshot describes arguments that it does not hold")
        return Snapshot(tuple(map(literal_from, partition.arguments)), None)

    return read("Unoptimized", data, convert)


def read_either(data: Any, index: int | None) -> Snapshot:
    # Field 1 is the module itself in one, and a wrapper around it in the other.
    is_module = parse("Dump", data).first.entry_computation_name
    return (read_unoptimized if is_module else read_executed)(data, index)


def read_stream(prefix: bytes, data: memoryview, index: int | None) -> Snapshot:
    """A varint (`prefix`), an HloUnoptimizedSnapshot of that length, and then the arguments."""
    cursor = Cursor(data[len(prefix) :])
    header = parse("Unoptimized", cursor.take(read_varint(prefix), "the snapshot's header"))
    _check_version(header.version)
    partitions = []
    for partition in header.partitions:
        descriptors = partition.arguments_descriptors
        _check_version(max((d.version for d in descriptors), default=0))
        partitions.append([cursor.take(d.argument_size_bytes, "an argument") for d in descriptors])
    cursor.finish()
    return Snapshot(tuple(map(read_serialized, pick(partitions, index))), None)
