"""The form with no command, which prints every array in a file or saves them all."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import _core
from .._display.table import printable
from .._display.text import values_text
from .._files import saving
from .._files.convert import cast_later, is_quantized
from .._files.xla.literal import Literal, Snapshot
from .._files.xla.modules import elision_note
from .inputs import as_checkpoint, literals_in, load_path
from .output import note, print_lines

_SUFFIXES = (".npy", ".npz", ".safetensors")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pyscalar",
        description="Print the arrays in a file, or save them as .npy, .npz or .safetensors.",
        epilog='For the commands show, diff and convert, see "pyscalar --help".',
    )
    parser.add_argument("file", metavar="FILE", help="a file of tensors; - for standard input")
    parser.add_argument("--dtype", metavar="D", help="convert every array to this dtype")
    parser.add_argument(
        "--index", type=int, metavar="N", help="the partition, if there are several"
    )
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, help="save instead of printing")
    return parser


def takes(argv: list[str]) -> bool:
    return not {"-h", "--help"} & {*argv} and not _parser().parse_known_args(argv)[1]


def _lines(loaded: Any, dtype: _core.dtype | None) -> Iterator[str]:
    tensors = as_checkpoint(loaded)
    if isinstance(loaded, Literal | Snapshot):
        shapes = {name: x._shape_text() for name, x in literals_in(loaded)}
    else:
        shapes = {
            name: f"{entry.kind}[{','.join(map(str, entry.shape))}]"
            for name, entry in tensors._entries.items()
        }
    for name, shape in shapes.items():
        yield f"{printable(name)}: {shape}" + (f" as {dtype}" if dtype and name in tensors else "")
        if name in tensors:
            yield values_text(_core.from_literal(tensors[name], dtype) if dtype else tensors[name])
    if not shapes:
        yield "no literals"


def _save(loaded: Any, dtype: _core.dtype | None, path: Path) -> None:
    tensors = {}
    for name, entry in as_checkpoint(loaded)._entries.items():
        own = _core.dtype("float32" if is_quantized(entry) else entry.kind)
        if dtype and own.kind == "c" and dtype.kind not in "cb":
            note(f"converting {name} to {dtype} discards its imaginary part")
        tensors[name] = cast_later(name, entry, dtype or own, _core.CastOptions())
    if not tensors:
        raise ValueError("the file holds no arrays to save")
    saving.write(path, tensors)


def main(argv: list[str]) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.output and args.output.suffix.lower() not in _SUFFIXES:
        parser.error(f"OUT must end in one of {', '.join(_SUFFIXES)}")
    try:
        dtype = None if args.dtype is None else _core.dtype(args.dtype)
        loaded = load_path(args.file, index=args.index)
        if left_out := elision_note(loaded):
            note(left_out)
        if args.output:
            _save(loaded, dtype, args.output)
        else:
            print_lines(_lines(loaded, dtype))
    except (OSError, ValueError, TypeError, ImportError, MemoryError) as error:
        note(str(error))
        return 1
    return 0
