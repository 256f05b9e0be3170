"""Zip archives, which hold both .npz and torch's files."""

import io
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ... import _core
from ..._core import Tensor
from ..contents import Contents, check_count

_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the two fields after it
_BEST_DEFLATE_RATIO = 1032
_PIECE_BYTES = 1 << 18


class _File(io.RawIOBase):
    """`Contents` as a file. Unlike the path, it stays the same if the file is replaced."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._contents.size)[whence]
        if position < 0:
            raise OSError("an offset lies before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        data = self._contents.read(self._position, self._contents.size if size < 0 else size)
        self._position += len(data)
        return data


@contextmanager
def _bad_archive() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise ValueError(f"the zip archive is truncated or corrupt: {error}") from None


def recognizes(contents: Contents) -> bool:
    return contents.head.startswith((b"PK\3\4", b"PK\5\6"))


def open_archive(contents: Contents) -> zipfile.ZipFile:
    with _bad_archive():
        archive = zipfile.ZipFile(_File(contents))
    check_count(len(archive.infolist()))
    return archive


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, nbytes: int) -> bytes:
    with _bad_archive(), archive.open(member) as file:
        return file.read(nbytes)


def _inflate(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Tensor:
    data = np.empty(member.file_size, np.uint8)
    with _bad_archive(), archive.open(member) as file:
        for start in range(0, data.size, _PIECE_BYTES):
            piece = data[start : start + _PIECE_BYTES]
            if file.readinto(piece) != piece.size:  # type: ignore[attr-defined]
                raise EOFError(f"{member.filename!r} ends early")
    data.flags.writeable = False
    return _core.as_tensor(data)


def member_reader(
    contents: Contents, archive: zipfile.ZipFile, member: zipfile.ZipInfo
) -> Callable[[], Tensor]:
    """Checks a member's sizes. The result gives its bytes, once their CRC has been checked."""
    what = repr(member.filename)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{what} is compressed by a method that NumPy does not use")
    stored = member.compress_type == zipfile.ZIP_STORED
    if member.header_offset < 0 or member.file_size > member.compress_size * (
        1 if stored else _BEST_DEFLATE_RATIO
    ):
        raise ValueError(f"the zip archive is corrupt: {what} has an impossible size or offset")
    start = member.header_offset + _LOCAL_HEADER.size
    contents.require(start, what)
    start += sum(_LOCAL_HEADER.unpack(contents.read(member.header_offset, _LOCAL_HEADER.size)))
    contents.require(start + member.compress_size, what)

    def read_stored() -> Tensor:
        data = contents.take(start, member.file_size)
        if zlib.crc32(data) != member.CRC:
            raise ValueError(f"the zip archive is corrupt: {what} has a wrong CRC-32")
        return data

    return read_stored if stored else lambda: _inflate(archive, member)
