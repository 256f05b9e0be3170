"""Tells files apart by their content, and opens each with its reader."""

import io
import os
import re
import stat
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

from .. import _core
from .._core import Tensor
from . import conventions, folders
from .checkpoint import Checkpoint
from .containers import gguf, numpy, safetensors, shards, torch, zip
from .containers.contents import HEAD_BYTES, Contents, naming
from .downloads import check_downloaded, stand_in
from .json_files import read_json
from .xla import files as xla

# A JSON object, in any encoding. No file of XLA's begins with a brace.
_JSON = re.compile(rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*\{[\s\0]*["}]')

_FORMATS: dict[str, Callable[[bytes], object]] = {
    "safetensors": safetensors.recognizes,
    "gguf": gguf.recognizes,
    "npy": numpy.recognizes,
    "zip": zip.recognizes,
    "torch": torch.recognizes,
    "index": _JSON.match,
    "stand-in": stand_in,
}
# Where no format's content is found, the name tells whose complaint the user needs to hear.
_SUFFIXES = {
    ".safetensors": "safetensors",
    ".gguf": "gguf",
    ".npy": "npy",
    ".npz": "zip",
    ".pt": "torch",
    ".pth": "torch",
    ".json": "index",
}


def _format_of(head: bytes) -> str | None:
    return next((name for name, recognizes in _FORMATS.items() if recognizes(head)), None)


def _read_shard(path: Path) -> Checkpoint:
    contents = Contents.of_shard(path)
    with naming(path):
        check_downloaded(head := contents.head())
        is_torch = _format_of(head) in ("zip", "torch")
        shard = torch.read(contents) if is_torch else safetensors.read(contents)
        if not isinstance(shard, Checkpoint):
            raise ValueError("a shard must hold named tensors")
    return shard


def _read_shards(
    folder: Path, names: Iterable[str], index: dict[str, str] | None = None
) -> Checkpoint:
    parts = {name: _read_shard(folder / name) for name in sorted(set(names))}
    entries = shards.merge({name: part._entries for name, part in parts.items()}, index)
    return Checkpoint(entries, {k: v for part in parts.values() for k, v in part.metadata.items()})


def _read_index(path: Path | None) -> Checkpoint:
    if path is None:
        raise ValueError("a shard index must be opened by its path, so that its shards are found")
    index = shards.weight_map(read_json(path, "the shard index"))
    return _read_shards(path.parent, index.values(), index)


def _refuse_dtype(dtype: _core.dtype | None) -> None:
    if dtype is not None:
        raise ValueError(
            "dtype= is only for the void dtypes of .npy and .npz files; from_literal converts"
        )


def _read(
    contents: Contents, form: str, raw: bool, dtype: _core.dtype | None
) -> Checkpoint | Tensor:
    check_downloaded(contents.head())
    if form == "npy":
        return numpy.read_npy(contents, dtype, raw)
    if form == "zip" and not torch.recognizes_archive(archive := zip.open_archive(contents)):
        return numpy.read_npz(contents, archive, dtype, raw)
    _refuse_dtype(dtype)
    if form == "gguf":
        return gguf.read(contents, raw)

    stored: Checkpoint | Tensor
    if form == "index":
        stored = _read_index(contents.path)
    else:
        stored = safetensors.read(contents) if form == "safetensors" else torch.read(contents)
    if raw or isinstance(stored, Tensor):
        return stored
    return conventions.decode(stored, contents.path and contents.path.parent)


def _refuse_index(index: int | None) -> None:
    if index is not None:
        raise ValueError("index= picks a partition of an XLA file, and this is not one")


def _load_file(
    file: BinaryIO, path: Path | None, index: int | None, raw: bool, dtype: _core.dtype | None
) -> Any:
    start, head = file.tell(), file.read(HEAD_BYTES)
    file.seek(start)
    form = _format_of(head)
    if form is None:
        try:
            loaded = xla.load(file, index=index)
        except (ValueError, MemoryError):
            if path is None or index is not None or path.suffix.lower() not in _SUFFIXES:
                raise
        else:
            _refuse_dtype(dtype)
            return loaded
        form = _SUFFIXES[path.suffix.lower()]
    _refuse_index(index)
    with naming(path):
        return _read(Contents(file, path), form, raw, dtype)


def _is_pipe(file: io.BufferedIOBase) -> bool:
    """On Windows, a pipe claims that it can seek."""
    raw = getattr(file, "raw", None)
    return isinstance(raw, io.FileIO) and stat.S_ISFIFO(os.fstat(raw.fileno()).st_mode)


def _rewindable(file: Any) -> BinaryIO:
    if isinstance(file, io.BufferedIOBase) and file.seekable() and not _is_pipe(file):
        return file  # type: ignore[return-value]
    if isinstance(file, io.TextIOBase) or isinstance(data := file.read(), str):
        raise TypeError("load needs a file opened in binary mode; for text, use Literal.from_text")
    return io.BytesIO(data)


def _load(file: Any, index: int | None, raw: bool, dtype: _core.dtype | None) -> Any:
    if hasattr(file, "read"):
        return _load_file(_rewindable(file), None, index, raw, dtype)
    if isinstance(file, bytes) and b"\0" in file:
        raise ValueError("load takes bytes as a path; give a file's content as io.BytesIO(data)")
    path = Path(os.fsdecode(file))
    if any(part.startswith(folders.STAGE_PREFIX) for part in path.parts):
        raise ValueError(f"{str(path)!r} was left by a save that did not finish")
    if os.path.isdir(file):
        _refuse_index(index)
        folder = folders.snapshot(path)
        path, *others = folders.weight_files(folder)
        if others or not path.is_file():
            _refuse_dtype(dtype)
            stored = _read_shards(folder, (shard.name for shard in (path, *others)))
            return stored if raw else conventions.decode(stored, folder)
        file = path
    with open(file, "rb") as opened:
        is_regular = stat.S_ISREG(os.fstat(opened.fileno()).st_mode)
        return _load_file(_rewindable(opened), path if is_regular else None, index, raw, dtype)


def load(file: Any, index: int | None, raw: bool, dtype: _core.dtype | None) -> Any:
    callers_error = sys.exception()
    try:
        return _load(file, index, raw, dtype)
    except (ValueError, OSError, ImportError) as refusal:
        # A traceback would keep the file mapped, and Windows would not let a handler replace it.
        error: BaseException | None = refusal
        while error is not None and error is not callers_error:
            traceback.clear_frames(error.__traceback__)
            error = error.__context__
        raise
