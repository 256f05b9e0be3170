"""Finds the files that a path stands for, and opens each with the format that recognizes it."""

import io
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import _core
from .._core import Tensor
from . import conventions, folders
from .checkpoint import Checkpoint
from .contents import Contents, Request, check_downloaded, naming
from .formats import index as shard_index
from .formats import registry
from .formats.format import Format

# How often a model is opened before giving up, if a save changes it each time.
_ATTEMPTS = 3
_MISPLACED = {
    "index": "index= picks a partition of an XLA file, and this is not one",
    "dtype": "dtype= is only for the void dtypes of .npy and .npz files; from_literal converts",
}


def contents_of(file: Any, request: Request) -> Contents:
    """Of a binary file object, or of the file or pipe at a path."""
    if not hasattr(file, "read"):
        with open(file, "rb") as opened:
            return Contents(request, opened, Path(file) if os.path.isfile(file) else None)
    if isinstance(file, io.TextIOBase) or isinstance(data := file.read(), str):
        raise TypeError("load needs a file opened in binary mode; for text, use Literal.from_text")
    return Contents(request, io.BytesIO(data))


def _format_of(contents: Contents) -> Format:
    check_downloaded(contents.head)
    form = registry.by_content(contents) or (contents.path and registry.by_suffix(contents.path))
    if not form:
        names = ", ".join(form.name for form in registry.FORMATS)
        raise ValueError(
            f"the file starts with {contents.head[:16]!r}, like no format that pyscalar reads: "
            f"{names}"
        )
    return form


def _check_options(form: Format, request: Request) -> None:
    for option, complaint in _MISPLACED.items():
        if getattr(request, option) is not None and option not in form.options:
            raise ValueError(complaint)


def read(contents: Contents, is_model: bool = False) -> Any:
    """With `is_model`, the file is all that a folder's config.json describes."""
    with naming(contents.path):
        form = _format_of(contents)
        _check_options(form, contents.request)
        stored = form.read(contents)
        if contents.request.raw or not isinstance(stored, Checkpoint) or stored._origin:
            return stored
        if not form.has_conventions and not is_model:
            return stored
        path = contents.path
        is_model = is_model or bool(path and folders.is_whole_model(path))
        return conventions.decode(stored, path and path.parent, is_model)


def _read_folder(folder: Path, request: Request, variant: str | None) -> Any:
    request.watch(folder / folders.CONFIG)
    first, *others = folders.weight_files(folder, variant)
    if not others and first.is_file():
        return read(contents_of(first, request), is_model=True)
    _check_options(shard_index.FORMAT, request)
    stored = shard_index.read_shards(request, folder, (file.name for file in (first, *others)))
    return stored if request.raw else conventions.decode(stored, folder)


def _read_pipeline(folder: Path, names: list[str], request: Request) -> Checkpoint:
    """As in diffusers, a component that lacks the variant gives its default."""
    having = [name for name in names if request.variant in folders.variants_in(folder / name)]
    if request.variant and not having:
        raise ValueError(f"no component of {str(folder)!r} has the variant {request.variant!r}")
    entries = {}
    for name in names:
        part = _read_folder(folder / name, request, request.variant if name in having else None)
        if not isinstance(part, Checkpoint):
            raise ValueError(f"the component {name!r} must hold named tensors")
        entries.update({f"{name}.{key}": entry for key, entry in part._entries.items()})
    return Checkpoint(entries)


def _read_path(path: Path, request: Request) -> Any:
    if any(part.startswith(folders.STAGE_PREFIX) for part in path.parts):
        raise ValueError(f"{str(path)!r} was left by a save that did not finish")
    if not path.is_dir():
        request.watch(path.parent / folders.CONFIG)
        return read(contents_of(folders.current(path), request))
    if names := folders.components(folder := folders.snapshot(path)):
        return _read_pipeline(folder, names, request)
    return _read_folder(folder, request, request.variant)


@contextmanager
def _releasing_files() -> Iterator[None]:
    """A traceback would keep a bad file mapped, and Windows would not let a handler replace it."""
    callers_error = sys.exception()
    try:
        yield
    except (ValueError, OSError, ImportError) as refusal:
        error: BaseException | None = refusal
        while error is not None and error is not callers_error:
            traceback.clear_frames(error.__traceback__)
            error = error.__context__
        raise


def _one_version(file: Any, new_request: Callable[[], Request]) -> Any:
    if isinstance(file, bytes) and b"\0" in file:
        raise ValueError("load takes bytes as a path; give a file's content as io.BytesIO(data)")
    if hasattr(file, "read"):
        return read(contents_of(file, new_request()))
    if not (name := os.fsdecode(file)):
        raise FileNotFoundError("the path is empty")
    for _ in range(_ATTEMPTS):
        loaded = _read_path(Path(name), request := new_request())
        if isinstance(loaded, Checkpoint):
            loaded._files = tuple(request.versions)
        if request.finish():
            return loaded
    raise ValueError(f"{name!r} keeps changing while it is being opened")


def load(
    file: Any,
    index: int | None = None,
    raw: bool = False,
    dtype: _core.dtype | None = None,
    variant: str | None = None,
) -> Any:
    if variant is not None and (hasattr(file, "read") or os.path.isfile(file)):
        raise ValueError("variant= chooses among the files of a folder, and this is one file")
    with _releasing_files():
        loaded = _one_version(file, lambda: Request(index, raw, dtype, variant))
    if dtype is not None and isinstance(loaded, Tensor) and loaded.dtype is not dtype:
        raise ValueError(
            f"dtype= names a void dtype, but the file holds {loaded.dtype}; "
            "from_literal converts it"
        )
    return loaded
