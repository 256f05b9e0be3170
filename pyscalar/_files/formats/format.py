"""What a file format provides."""

from collections.abc import Callable, Mapping
from typing import IO, Any, NamedTuple

from ... import _core
from ..checkpoint import Entry, Progress
from ..contents import Contents

Tensors = Mapping[str, Entry]
Metadata = Mapping[str, str]


class Writer(NamedTuple):
    # Raises ValueError for whatever the format cannot hold.
    check: Callable[[Tensors, Metadata], None]
    write: Callable[[IO[bytes], Tensors, Metadata, Progress], None]
    holds_names: bool = True
    holds_metadata: bool = False


class Format(NamedTuple):
    name: str
    # These pick the format to write, and whose complaint to give about a file that none recognizes.
    suffixes: tuple[str, ...]
    recognizes: Callable[[Contents], object]
    # Gives a Checkpoint, a Tensor or one of XLA's values. `contents.request` has the options.
    read: Callable[[Contents], Any]
    writer: Writer | None = None
    # Which of load's `index` and `dtype` it takes.
    options: tuple[str, ...] = ()
    # Whether a quantized weight is several tensors, which a config.json beside the file explains.
    has_conventions: bool = False


def cannot_hold(name: str, dtype: _core.dtype, where: str) -> ValueError:
    base = {"f": "float32", "c": "complex64"}.get(dtype.kind, "int8")
    wider = _core.result_type(dtype, base, rules="numpy")
    hint = "complex64" if wider is dtype else wider
    return ValueError(
        f"{where} cannot hold {name!r} as {dtype}; "
        f"convert it first, with from_literal or --dtype {hint}"
    )
