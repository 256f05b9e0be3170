"""Opens any file as named tensors, and chooses among them."""

import argparse
import math
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from .. import _core
from .._core import Tensor
from .._files import Checkpoint, Literal, Snapshot, load, loading
from .._files.contents import Contents, Request
from .._files.formats import registry
from .._files.formats.xla.modules import elision_note
from .output import note


class LoneArray(Checkpoint):
    """A file of one array, which has no name there and is given one here."""


def _literals_in(
    x: Literal | Snapshot | None, name: str = "literal"
) -> Iterator[tuple[str, Literal]]:
    """The arrays and tokens, under names such as literal.0 and arguments.1."""
    if isinstance(x, Snapshot):
        yield from _literals_in(Literal._tuple(x.arguments), "arguments")
        yield from _literals_in(x.result, "result")
    elif x is not None and x.elements is not None:
        for i, element in enumerate(x.elements):
            yield from _literals_in(element, f"{name}.{i}")
    elif x is not None:
        yield name, x


def _as_checkpoint(loaded: Checkpoint | Tensor | Literal | Snapshot) -> Checkpoint:
    if isinstance(loaded, Checkpoint):
        return loaded
    if isinstance(loaded, Tensor):
        return LoneArray({"array": loaded})
    arrays = {name: x._array() for name, x in _literals_in(loaded) if x.dtype}
    return LoneArray(arrays) if isinstance(loaded, Literal) and loaded.dtype else Checkpoint(arrays)


def _dump_sizes(dtype: _core.dtype, count: int) -> tuple[int, int]:
    """The bytes that `count` elements take unpacked, and packed."""
    return count * dtype.itemsize, -(-count * dtype.bits // 8)


def _read_dump(contents: Contents, dtype: _core.dtype, shape: tuple[int, ...] | None) -> Tensor:
    """Sub-byte elements may have a byte each or be packed, and the file's size tells which."""
    if dtype.bits < 8 and shape is None:
        raise ValueError(f"a raw dump of {dtype} needs --shape, to tell whether it is packed")
    size = contents.size
    needed, if_packed = _dump_sizes(
        dtype, size // dtype.itemsize if shape is None else math.prod(shape)
    )
    if size not in (needed, if_packed):
        what = "whole elements" if shape is None else f"the {needed:,} of shape {shape}"
        raise ValueError(f"the file has {size:,} bytes, which are not {what} in {dtype}")
    return _core.frombuffer(contents.take(0, size), dtype, shape, packed=size < needed)


def _read(path: str, args: argparse.Namespace, may_have_format: bool) -> Any:
    file = sys.stdin.buffer if path == "-" else path
    form, dtype = registry.by_suffix(path), args.raw_dtype
    if dtype is None or os.path.isdir(path) or (form and "dtype" not in form.options):
        return load(file, index=args.index, raw=args.raw, variant=args.variant)
    contents = loading.contents_of(file, Request(args.index, args.raw, dtype if form else None))
    fits = args.shape is not None and contents.size in _dump_sizes(dtype, math.prod(args.shape))
    if form or (may_have_format and not fits and registry.by_content(contents)):
        return loading.read(contents)
    return _read_dump(contents, dtype, args.shape)


def open_tensors(path: str, args: argparse.Namespace, may_have_format: bool = False) -> Checkpoint:
    """With --raw-dtype, a file whose suffix names no format is a raw dump.

    If it `may_have_format`, as either file of a diff may, its content decides, unless it has just
    the size that --shape gives.
    """
    if args.shape is not None and args.raw_dtype is None:
        raise ValueError("--shape describes a raw dump, and needs --raw-dtype")
    try:
        checkpoint = _as_checkpoint(_read(path, args, may_have_format))
    except ValueError as error:
        cause = str(error).removeprefix(f"{Path(path).name!r}: ")
        if "no format" in cause:
            cause += "; if it is a raw dump, give --raw-dtype and --shape"
        raise ValueError(f"{path}: {cause}") from None
    if left_out := elision_note(checkpoint):
        note(f"{path}: {left_out}")
    return checkpoint


def elided(checkpoint: Checkpoint) -> list[str]:
    """The constants whose values a module left out."""
    return checkpoint.metadata["elided"] if elision_note(checkpoint) else []


def _matching(names: Collection[str], patterns: Sequence[str], flag: str) -> set[str]:
    """The names that match any pattern. A pattern that matches none gets a note."""
    matches: set[str] = set()
    for pattern in patterns:
        found = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
        is_only_include = flag == "--include" and len(patterns) == 1  # which `choose` refuses
        if not found and not is_only_include:
            note(f"{flag} {pattern!r} matches no tensor")
        matches |= found
    return matches


def choose(names: Collection[str], args: argparse.Namespace) -> dict[str, None]:
    """The names that --include and --exclude leave, in order."""
    included = _matching(names, args.include, "--include") if args.include else names
    excluded = _matching(names, args.exclude, "--exclude")
    chosen = dict.fromkeys(name for name in names if name in included and name not in excluded)
    if names and not chosen:
        example = next(iter(names))
        raise ValueError(f"the patterns leave no tensor; they match whole names, like {example!r}")
    return chosen
