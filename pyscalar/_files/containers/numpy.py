"""NumPy's .npy, and the zip archive of them, .npz. Nothing is ever unpickled."""

import io
import re
import tokenize
import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._core import Tensor
from ..checkpoint import Checkpoint, Entry
from .contents import Contents, count_elements
from .zip import member_reader, read_member

MAGIC = b"\x93NUMPY"
# NumPy refuses a header over 10,000 bytes.
_HEAD_BYTES = 10_240


class _Array(NamedTuple):
    """What a header says. The data runs from byte `start` to `end`."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fortran_order: bool
    start: int
    end: int

    def over(self, data: Tensor, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
        flat = data.numpy()[self.start : self.end].view(dtype)
        return flat.reshape(self.shape, order="F" if self.fortran_order else "C")


def recognizes(head: bytes) -> bool:
    return head.startswith(MAGIC)


def _read_header(what: str, head: bytes) -> _Array:
    # NumPy writes these for float8_e5m2 and complex32, and cannot read them. They become void.
    file = io.BytesIO(re.sub(rb"'<(?:f(1)|c(4))'", rb"'|V\1\2'", head, count=1))
    try:
        version = np.lib.format.read_magic(file)
        if version not in ((1, 0), (2, 0), (3, 0)):
            raise ValueError(f"its version {version[0]}.{version[1]} is unknown")
        if version == (1, 0):
            shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(file)
    except (ValueError, TypeError, SyntaxError, LookupError, tokenize.TokenError) as error:
        raise ValueError(f"the header of {what} is truncated or corrupt: {error}") from None
    if dtype.hasobject:
        raise ValueError(f"{what} holds Python objects, which need pickle and are never read")
    if any(n < 0 or type(n) is not int for n in shape):
        raise ValueError(f"{what} has the invalid shape {shape!r:.80}")
    nbytes = count_elements(what, shape, max(dtype.itemsize, 1)) * dtype.itemsize
    return _Array(dtype, shape, fortran_order, file.tell(), file.tell() + nbytes)


def _is_void(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and dtype.names is None and dtype.subdtype is None


def _element_type(
    what: str, stored: np.dtype[Any], given: _core.dtype | None, raw: bool
) -> np.dtype[Any]:
    if not _is_void(stored):
        if stored.kind not in "biufc" or stored.type in (np.longdouble, np.clongdouble):
            raise ValueError(f"{what} holds {stored}, which is not a dtype of a Tensor")
        return stored
    if given is None and raw and stored.itemsize in (1, 2, 4, 8):
        return np.dtype(f"u{stored.itemsize}")
    if given is None:
        example = {2: "bfloat16", 4: "complex32"}.get(stored.itemsize, "float8_e4m3fn")
        raise ValueError(
            f"{what} has a void dtype of {stored.itemsize} byte(s), as NumPy saves the types of "
            f"ml_dtypes; say which it is, as in dtype={example!r}"
        )
    if given.itemsize != stored.itemsize:
        raise ValueError(
            f"{what} has elements of {stored.itemsize} byte(s), "
            f"but dtype={given.name!r} has {given.itemsize}"
        )
    return given.dtype


def read_npy(contents: Contents, given: _core.dtype | None, raw: bool) -> Tensor:
    array = _read_header("the array", bytes(contents.view(0, _HEAD_BYTES)))
    dtype = _element_type("the array", array.dtype, given, raw)
    if given is not None and dtype.name != given.name:
        raise ValueError(
            f"dtype= names a void dtype, but the file holds {dtype.name}; from_literal converts it"
        )
    contents.require(array.end, "the array")
    return _core.as_tensor(array.over(contents.part(0, array.end), dtype))


def _entry(array: _Array, dtype: np.dtype[Any], data: Callable[[], Tensor], copies: bool) -> Entry:
    nbytes = array.end - array.start
    return Entry(
        array.shape, dtype.name, nbytes, lambda: _core.as_tensor(array.over(data(), dtype)), copies
    )


def _strings(array: _Array, data: Callable[[], Tensor]) -> Any:
    return array.over(data(), array.dtype).tolist()


def read_npz(
    contents: Contents, archive: zipfile.ZipFile, given: _core.dtype | None, raw: bool
) -> Checkpoint:
    entries: dict[str, Entry] = {}
    texts: dict[str, Callable[[], Any]] = {}
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        if name in entries:
            raise ValueError(f"the name {name!r} is repeated")
        data = member_reader(contents, archive, member)
        head = read_member(archive, member, _HEAD_BYTES)
        if not recognizes(head):
            raise ValueError(f"this zip archive is no .npz: {member.filename!r} is not an array")
        array = _read_header(repr(name), head)
        if array.end > member.file_size:
            raise ValueError(
                f"{name!r} is truncated: it needs {array.end:,} bytes, but has {member.file_size:,}"
            )
        if array.dtype.kind in "SU" and array.dtype.itemsize:
            texts[name] = partial(_strings, array, data)
        else:
            dtype = _element_type(repr(name), array.dtype, given, raw)
            entries[name] = _entry(array, dtype, data, member.compress_type != zipfile.ZIP_STORED)
    return Checkpoint(entries, lambda: {name: read() for name, read in texts.items()})
