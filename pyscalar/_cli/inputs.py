"""Opens any file as named tensors, and chooses among them."""

import argparse
import math
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core
from .._core import Tensor
from .._files import Checkpoint, load
from .._files.xla.literal import Literal, Snapshot
from .._files.xla.modules import elision_note
from .output import note

# The names of a lone array and of a lone literal, which have none in their files.
UNNAMED = ARRAY, LITERAL = "array", "literal"

_NUMPY_SUFFIXES = (".npy", ".npz")


def literals_in(x: Literal | Snapshot | None, name: str = LITERAL) -> Iterator[tuple[str, Literal]]:
    """The arrays and tokens, under names such as literal.0 and arguments.1."""
    if isinstance(x, Snapshot):
        yield from literals_in(Literal._tuple(x.arguments), "arguments")
        yield from literals_in(x.result, "result")
    elif x is not None and x.elements is not None:
        for i, element in enumerate(x.elements):
            yield from literals_in(element, f"{name}.{i}")
    elif x is not None:
        yield name, x


def as_checkpoint(loaded: Checkpoint | Tensor | Literal | Snapshot) -> Checkpoint:
    if isinstance(loaded, Checkpoint):
        return loaded
    if isinstance(loaded, Tensor):
        return Checkpoint({ARRAY: loaded})
    return Checkpoint({name: x._array() for name, x in literals_in(loaded) if x.dtype})


def load_path(path: str, **options: Any) -> Any:
    return load(sys.stdin.buffer if path == "-" else path, **options)


def _read_dump(path: str, dtype: _core.dtype, shape: tuple[int, ...] | None) -> Tensor:
    """Sub-byte elements may have a byte each or be packed, and the file's size tells which."""
    if dtype.bits < 8 and shape is None:
        raise ValueError(f"a raw dump of {dtype} needs --shape, to tell whether it is packed")
    data: Any
    if os.path.isfile(path) and os.path.getsize(path):
        data = np.memmap(path, np.uint8, "r")
    else:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    count = len(data) // dtype.itemsize if shape is None else math.prod(shape)
    needed = count * dtype.itemsize
    if len(data) not in (needed, -(-count * dtype.bits // 8)):
        what = "whole elements" if shape is None else f"the {needed:,} of shape {shape}"
        raise ValueError(f"the file has {len(data):,} bytes, which are not {what} in {dtype}")
    return _core.frombuffer(data, dtype, shape, packed=len(data) < needed)


def _read(path: str, args: argparse.Namespace, may_have_format: bool) -> Any:
    options = {"index": args.index, "raw": args.raw}
    if args.raw_dtype is None:
        return load_path(path, **options)
    if Path(path).suffix.lower() in _NUMPY_SUFFIXES:
        with suppress(ValueError):
            return load_path(path, **options)
        return load_path(path, dtype=args.raw_dtype, **options)
    if os.path.isdir(path) or (may_have_format and Path(path).suffix == ".safetensors"):
        return load_path(path, **options)
    if may_have_format and os.path.isfile(path):
        with suppress(ValueError, ImportError):
            return load_path(path, **options)
    return _read_dump(path, args.raw_dtype, args.shape)


def open_tensors(path: str, args: argparse.Namespace, may_have_format: bool = False) -> Checkpoint:
    """With --raw-dtype the file is a raw dump, unless it `may_have_format` and has one."""
    if args.shape is not None and args.raw_dtype is None:
        raise ValueError("--shape describes a raw dump, and needs --raw-dtype")
    try:
        checkpoint = as_checkpoint(_read(path, args, may_have_format))
    except ValueError as error:
        cause = str(error).removeprefix(f"{Path(path).name!r}: ")
        if Path(path).suffix.lower() in (".bin", ".raw", ".dat") and args.raw_dtype is None:
            cause += "; if it is a raw dump, give --raw-dtype and --shape"
        raise ValueError(f"{path}: {cause}") from None
    if left_out := elision_note(checkpoint):
        note(f"{path}: {left_out}")
    return checkpoint


def is_unnamed(checkpoint: Checkpoint) -> bool:
    return len(checkpoint) == 1 and next(iter(checkpoint)) in UNNAMED


def elided(checkpoint: Checkpoint) -> list[str]:
    """The constants whose values a module left out."""
    return checkpoint.metadata["elided"] if elision_note(checkpoint) else []


def _matching(names: Collection[str], patterns: Sequence[str], flag: str) -> set[str]:
    matching: set[str] = set()
    for pattern in patterns:
        found = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
        if not found and (flag == "--exclude" or len(patterns) > 1):
            note(f"{flag} {pattern!r} matches no tensor")
        matching |= found
    return matching


def choose(names: Collection[str], args: argparse.Namespace) -> dict[str, None]:
    """The names that --include and --exclude leave, in order."""
    included = _matching(names, args.include, "--include") if args.include else names
    excluded = _matching(names, args.exclude, "--exclude")
    chosen = dict.fromkeys(name for name in names if name in included and name not in excluded)
    if names and not chosen:
        example = next(iter(names))
        raise ValueError(f"the patterns leave no tensor; they match whole names, like {example!r}")
    return chosen
