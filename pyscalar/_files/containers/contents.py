"""The bytes of a file, and the checks that every container makes of what its header claims."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ... import _core
from ..._core import Tensor
from ..checkpoint import Entry
from ..systems import system

MAX_TENSORS = 1_000_000
MAX_RANK = 64
# This much of a file tells its format.
HEAD_BYTES = 4096


class MissingShardError(FileNotFoundError, ValueError):
    """A file of a model is not there, which also makes the rest a bad checkpoint."""


class Contents:
    """A mapped file, or the bytes that a stream gave. Only the first has a `path`."""

    def __init__(self, file: BinaryIO, path: Path | None = None) -> None:
        self.path = path
        self.size = os.fstat(file.fileno()).st_size if path else 0
        self._mapping = None
        if self.size:
            self._mapping = _core.map_file(file.fileno(), self.size, system.mapping_companion())
        else:
            self._bytes = file.read()
            self.size = len(self._bytes)

    @classmethod
    def of_shard(cls, path: Path) -> Contents:
        if not path.is_file():
            cause = "is a link to nothing" if path.is_symlink() else "is missing"
            raise MissingShardError(f"the shard {str(path)!r} {cause}; is the download complete?")
        with path.open("rb") as file:
            return cls(file, path)

    def require(self, end: int, what: str) -> None:
        if end > self.size:
            raise ValueError(
                f"the file is truncated or corrupt: {what} ends at byte {end:,}, "
                f"but the file has {self.size:,}"
            )

    def part(self, offset: int, nbytes: int) -> Tensor:
        """A read-only uint8 view. A mapped file's pages are released with its last user."""
        if self._mapping is None:
            return _core.as_tensor(np.frombuffer(self._bytes, np.uint8, nbytes, offset))
        return _core.mapped_bytes(self._mapping, offset, nbytes)

    def view(self, offset: int, nbytes: int) -> memoryview:
        """As much of that part as the file has."""
        offset = min(offset, self.size)
        return memoryview(self.part(offset, min(nbytes, self.size - offset)))

    def head(self) -> bytes:
        return bytes(self.view(0, HEAD_BYTES))

    def entry(self, dtype: _core.dtype, shape: tuple[int, ...], offset: int) -> Entry:
        """A row-major, little-endian tensor, with sub-byte elements packed."""
        nbytes = math.prod(shape) * dtype.bits // 8

        def read() -> Tensor:
            return _core.from_bytes(self.part(offset, nbytes), dtype, shape, True)

        return Entry(shape, dtype.name, nbytes, read, copies=dtype.bits < 8)


def check_count(count: int, what: str = "tensors") -> None:
    if count > MAX_TENSORS:
        raise ValueError(f"{count:,} {what} are over the limit of a million")


def check_rank(what: str, rank: int) -> None:
    if rank > MAX_RANK:
        raise ValueError(f"{what} has rank {rank:,}, over the limit of {MAX_RANK}")


def count_elements(what: str, shape: tuple[int, ...], itemsize: int) -> int:
    check_rank(what, len(shape))
    if math.prod(filter(None, shape)) * itemsize > sys.maxsize:
        raise ValueError(f"{what} has the shape {shape!r:.200}, whose size overflows")
    return math.prod(shape)


@contextmanager
def naming(path: Path | None) -> Iterator[None]:
    """Says which file a ValueError is about."""
    try:
        yield
    except ValueError as error:
        if path is None or isinstance(error, MissingShardError):
            raise
        raise ValueError(f"{path.name!r}: {error}") from error.__cause__
