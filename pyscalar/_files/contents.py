"""The bytes of a file, and the checks that every container makes of what its header claims."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .. import _core
from .._core import Tensor
from .checkpoint import Entry
from .systems import system

MAX_TENSORS = 1_000_000
MAX_RANK = 64
# This much of a file tells its format, and holds any header of NumPy's.
HEAD_BYTES = 10_240
# A file up to this size is read whole as it is opened.
READ_BYTES = 1 << 20
# From a file up to this size, each tensor is copied, so that nothing can change it afterwards.
COPY_BYTES = 256 << 20

# What a failed download leaves under the name of the file that was wanted.
_STAND_INS = {
    rb"\Z": "empty",
    rb"version https://git-lfs\.github\.com/": "a Git LFS pointer; run `git lfs pull`",
    rb"(?i)\s*<(!doctype html|html)\b": "a web page, not the data; download it again",
}


class MissingShardError(FileNotFoundError, ValueError):
    """A file of a model is not there, which also makes the rest a bad checkpoint."""


def check_downloaded(head: bytes, what: str = "the file") -> None:
    for start, stand_in in _STAND_INS.items():
        if re.match(start, head):
            raise ValueError(f"{what} is {stand_in}")


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _version_at(path: Path) -> tuple[int, int, int] | None:
    with suppress(OSError):
        return _version(os.stat(path))
    return None


class Request:
    """One call of `load`: its options, and the files that it has looked at."""

    def __init__(
        self,
        index: int | None = None,
        raw: bool = False,
        dtype: _core.dtype | None = None,
        variant: str | None = None,
    ) -> None:
        self.index = index
        self.raw = raw
        self.dtype = dtype
        self.variant = variant
        self.is_opening = True
        self.versions: dict[Path, tuple[int, int, int] | None] = {}

    def watch(self, path: Path) -> None:
        """Notes the state of a file that may be read later, and need not exist."""
        self.versions.setdefault(path, _version_at(path))

    def open_shard(self, path: Path) -> Contents:
        if not path.is_file():
            cause = "is a link to nothing" if path.is_symlink() else "is missing"
            raise MissingShardError(f"the shard {str(path)!r} {cause}; is the download complete?")
        with path.open("rb") as file:
            contents = Contents(self, file, path)
        check_downloaded(contents.head)
        return contents

    def finish(self) -> bool:
        """Whether every file is still as it was found, so that all are of one save."""
        self.is_opening = False
        return all(_version_at(path) == version for path, version in self.versions.items())


class Contents:
    """The bytes of a regular file, which has a `path`, or those that a stream gave."""

    def __init__(self, request: Request, file: BinaryIO, path: Path | None = None) -> None:
        self.request = request
        self.path = path
        self._mapping = None
        if path is not None:
            self._place = path.absolute()
            self._version = _version(status := os.fstat(file.fileno()))
            request.versions.setdefault(path, self._version)
        if path is not None and status.st_size > READ_BYTES:
            self.size = status.st_size
            self.head = file.read(HEAD_BYTES)
            self._mapping = _core.map_file(file.fileno(), self.size, system.mapping_companion())
        else:
            self._bytes = file.read()
            self.size = len(self._bytes)
            self.head = self._bytes[:HEAD_BYTES]

    def require(self, end: int, what: str) -> None:
        if end > self.size:
            raise ValueError(
                f"the file is truncated or corrupt: {what} ends at byte {end:,}, "
                f"but the file has {self.size:,}"
            )

    def _is_at_its_path(self) -> bool:
        """A file that was deleted or replaced lives on in its mapping. One overwritten is lost."""
        version = _version_at(self._place)
        if version and version[0] == self._version[0] and version != self._version:
            raise ValueError(f"{str(self.path)!r} has changed since it was opened; load it again")
        return version == self._version

    def check(self) -> None:
        if self._mapping is not None:
            self._is_at_its_path()

    def _view(self, offset: int, nbytes: int) -> Tensor:
        if self._mapping is None:
            return _core.as_tensor(np.frombuffer(self._bytes, np.uint8, nbytes, offset))
        return _core.mapped_bytes(self._mapping, offset, nbytes)

    def view(self) -> memoryview:
        """The whole file, to be parsed at once."""
        self.check()
        return memoryview(self._view(0, self.size))

    def copy(self, offset: int, nbytes: int) -> Tensor:
        """Read-only bytes that never change. Unlike a mapping, a read survives a truncation."""
        if self._mapping is None:
            return self._view(offset, nbytes)
        data, count = np.empty(nbytes, np.uint8), None
        with suppress(OSError), open(self._place, "rb") as file:
            if _version(os.fstat(file.fileno())) == self._version:
                file.seek(offset)
                count = file.readinto(data.data)
        self.check()
        if count != nbytes:
            _core.from_literal(self._view(offset, nbytes), out=data)
        return _core.reinterpret(_core.as_tensor(data), _core.uint8, None, True)

    def read(self, offset: int, nbytes: int) -> bytes:
        """As much of that part as the file has."""
        offset = min(offset, self.size)
        return self.copy(offset, min(nbytes, self.size - offset)).tobytes()

    def take(self, offset: int, nbytes: int) -> Tensor:
        """Bytes for the caller to keep. A view's pages are released with its last user."""
        if self.size <= COPY_BYTES:
            return self.copy(offset, nbytes)
        self.check()
        return self._view(offset, nbytes)

    def _tensor(
        self, dtype: _core.dtype, shape: tuple[int, ...], offset: int, nbytes: int
    ) -> Tensor:
        # Opening builds each quantized weight once, only to check it.
        part = self._view if self.request.is_opening else self.take
        return _core.from_bytes(part(offset, nbytes), dtype, shape, True)

    def entry(self, dtype: _core.dtype, shape: tuple[int, ...], offset: int) -> Entry:
        """A row-major, little-endian tensor, with sub-byte elements packed."""
        nbytes = math.prod(shape) * dtype.bits // 8
        read = partial(self._tensor, dtype, shape, offset, nbytes)
        return Entry(shape, dtype, read, nbytes, None, self.check)


def check_count(count: int, what: str = "tensors") -> None:
    if count > MAX_TENSORS:
        raise ValueError(f"{count:,} {what} are over the limit of a million")


def check_rank(what: str, rank: int) -> None:
    if rank > MAX_RANK:
        raise ValueError(f"{what} has rank {rank:,}, over the limit of {MAX_RANK}")


def count_elements(what: str, shape: tuple[int, ...], itemsize: int) -> int:
    check_rank(what, len(shape))
    count = math.prod(shape)
    if (count or math.prod(filter(None, shape))) * itemsize > sys.maxsize:
        raise ValueError(f"{what} has the shape {shape!r:.200}, whose size overflows")
    return count


@contextmanager
def naming(path: Path | None) -> Iterator[None]:
    """Says which file a ValueError is about."""
    try:
        yield
    except ValueError as error:
        if path is None or isinstance(error, MissingShardError):
            raise
        raise ValueError(f"{path.name!r}: {error}") from error.__cause__
