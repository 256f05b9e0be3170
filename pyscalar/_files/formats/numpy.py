"""NumPy's .npy, and the zip archive of them, .npz. Nothing is ever unpickled."""

import io
import re
import tokenize
import zipfile
from collections.abc import Callable
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

from ... import _core
from ..._core import Tensor
from ..checkpoint import Checkpoint, Entry, Progress
from ..contents import HEAD_BYTES, Contents, Request, count_elements
from . import zip
from .format import Format, Metadata, Tensors, Writer, cannot_hold

_MAGIC = b"\x93NUMPY"
_MAX_NAME_BYTES = 65_000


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


# ---- Reading ----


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


def _element_type(what: str, stored: np.dtype[Any], request: Request) -> np.dtype[Any]:
    given = request.dtype
    if not _is_void(stored):
        if stored.kind not in "biufc" or stored.type in (np.longdouble, np.clongdouble):
            raise ValueError(f"{what} holds {stored}, which is not a dtype of a Tensor")
        return stored
    if given is None and request.raw and stored.itemsize in (1, 2, 4, 8):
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


def _tensor(array: _Array, dtype: np.dtype[Any], data: Callable[[], Tensor]) -> Tensor:
    return _core.as_tensor(array.over(data(), dtype))


def _strings(array: _Array, data: Callable[[], Tensor]) -> Any:
    return array.over(data(), array.dtype).tolist()


def _read_npy(contents: Contents) -> Tensor:
    array = _read_header("the array", contents.head)
    dtype = _element_type("the array", array.dtype, contents.request)
    contents.require(array.end, "the array")
    return _tensor(array, dtype, partial(contents.take, 0, array.end))


def _read_npz(contents: Contents) -> Checkpoint:
    archive = zip.open_archive(contents)
    entries: dict[str, Entry] = {}
    texts: dict[str, Callable[[], Any]] = {}
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        if name in entries:
            raise ValueError(f"the name {name!r} is repeated")
        data = zip.member_reader(contents, archive, member)
        head = zip.read_member(archive, member, HEAD_BYTES)
        if not head.startswith(_MAGIC):
            raise ValueError(f"this zip archive is no .npz: {member.filename!r} is not an array")
        array = _read_header(repr(name), head)
        if array.end > member.file_size:
            raise ValueError(
                f"{name!r} is truncated: it needs {array.end:,} bytes, but has {member.file_size:,}"
            )
        if array.dtype.kind in "SU" and array.dtype.itemsize:
            texts[name] = partial(_strings, array, data)
            continue
        dtype = _element_type(repr(name), array.dtype, contents.request)
        read, nbytes = partial(_tensor, array, dtype, data), array.end - array.start
        entries[name] = Entry(
            array.shape, _core.dtype(dtype.name), read, nbytes, check=contents.check
        )
    return Checkpoint(entries, lambda: {name: read() for name, read in texts.items()})


# ---- Writing ----


def _check(suffix: str, tensors: Tensors, _: Metadata) -> None:
    if suffix == ".npy" and len(tensors) != 1:
        raise ValueError(f".npy holds one array, but there are {len(tensors)}; use .npz")
    for name, entry in tensors.items():
        # NumPy would save the types of ml_dtypes as void, and so lose which they are.
        if entry.dtype.dtype.isbuiltin != 1:
            raise cannot_hold(name, entry.dtype, suffix)
        if "\0" in name or len(name.encode()) > _MAX_NAME_BYTES:
            raise ValueError(f"{suffix} cannot hold the name {name!r:.80}")


def _write_npy(file: IO[bytes], tensors: Tensors, _: Metadata, progress: Progress) -> None:
    (entry,) = tensors.values()
    header = {"descr": entry.dtype.dtype.str, "fortran_order": False, "shape": entry.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for chunk in entry.chunks(progress):
        file.write(chunk.data)


def _write_npz(file: IO[bytes], tensors: Tensors, _: Metadata, progress: Progress) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, entry in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_npy(member, {name: entry}, {}, progress)


NPY = Format(
    ".npy",
    (".npy",),
    lambda contents: contents.head.startswith(_MAGIC),
    _read_npy,
    Writer(partial(_check, ".npy"), _write_npy, holds_names=False),
    options=("dtype",),
)
NPZ = Format(
    ".npz",
    (".npz",),
    zip.recognizes,
    _read_npz,
    Writer(partial(_check, ".npz"), _write_npz),
    options=("dtype",),
)
