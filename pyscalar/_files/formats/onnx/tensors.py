"""A TensorProto's elements: in raw bytes, in a typed field, or in a file beside the model."""

from typing import Any

import numpy as np

from .... import _core
from ...._core import Tensor
from ...._tensors.sparse import sparse_coo_tensor
from ...checkpoint import Entry
from ...contents import Contents, count_elements
from ...shards import check_inside
from .wire import THIS_FILE

STRING = 8
_EXTERNAL = 1
# By TensorProto.DataType.
_DTYPES = {
    **{1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64"},
    **{9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64"},
    **{14: "complex64", 15: "complex128", 16: "bfloat16"},
    **{17: "float8_e4m3fn", 18: "float8_e4m3fnuz", 19: "float8_e5m2", 20: "float8_e5m2fnuz"},
    **{21: "uint4", 22: "int4", 23: "float4_e2m1fn", 24: "float8_e8m0fnu", 25: "uint2", 26: "int2"},
    **{27: "float6_e2m3fn", 28: "float6_e3m2fn"},
}
# The typed field of each dtype, and what it holds. The others have bits or bytes in int32_data.
_FIELDS = {
    "float32": ("float_data", "f4"),
    "complex64": ("float_data", "f4"),
    "float64": ("double_data", "f8"),
    "complex128": ("double_data", "f8"),
    "int64": ("int64_data", "i8"),
    "uint32": ("uint64_data", "u4"),
    "uint64": ("uint64_data", "u8"),
}


def _require_bytes(name: str, found: int, needed: int) -> None:
    if found != needed:
        raise ValueError(f"{name!r} has {found:,} bytes of data, but its shape needs {needed:,}")


def _typed_bytes(proto: Any, name: str, dtype: _core.dtype) -> bytes:
    field, stored = _FIELDS.get(dtype.name, ("int32_data", f"u{dtype.itemsize}"))
    if field.startswith(("float", "double", "int64")):
        return np.array(getattr(proto, field), stored).tobytes()
    wide = np.array(getattr(proto, field), "i8" if field == "int32_data" else "u8")
    narrow = wide.astype(stored)
    if not np.all((wide == narrow) | (wide == narrow.view(f"i{narrow.itemsize}"))):
        raise ValueError(f"{name!r} has a value in {field} that {dtype} cannot hold")
    return narrow.tobytes()


class TensorReader:
    """Checks each tensor of one file against its data."""

    def __init__(self, contents: Contents) -> None:
        self._files = {THIS_FILE: contents}

    def _file(self, name: str, location: str) -> Contents:
        if location in self._files:
            return self._files[location]
        model = self._files[THIS_FILE]
        outside = ValueError(f"the data of {name!r} is in {location!r:.200}, outside its folder")
        try:
            check_inside(location)
        except ValueError:
            raise outside from None
        if model.path is None:
            raise ValueError(f"the data of {name!r} is in another file; open the model by its path")
        path = model.path.parent / location
        # In a hub's cache, both files are links into one other folder.
        folders = model.path.parent.resolve(), model.path.resolve().parent
        if path.is_file() and not any(map(path.resolve().is_relative_to, folders)):
            raise outside
        self._files[location] = model.request.open_shard(path)
        return self._files[location]

    def _mapped(self, name: str, nbytes: int, location: str, offset: str, length: str) -> Entry:
        contents = self._file(name, location)
        if not (offset.isdecimal() and length.isdecimal()):
            raise ValueError(
                f"{name!r} has the offset {offset!r:.40} and the length {length!r:.40}"
            )
        _require_bytes(name, int(length), nbytes)
        contents.require(int(offset) + nbytes, repr(name))
        return contents.entry(_core.uint8, (nbytes,), int(offset))

    def entry(self, proto: Any, name: str) -> Entry:
        if proto.data_type not in _DTYPES:
            kind = "strings" if proto.data_type == STRING else f"the unknown type {proto.data_type}"
            raise ValueError(f"{name!r} holds {kind}")
        dtype, shape = _core.dtype(_DTYPES[proto.data_type]), tuple(proto.dims)
        if min(shape, default=0) < 0 or proto.HasField("segment"):
            raise ValueError(f"{name!r} is a segment, or has the negative shape {shape!r:.200}")
        size, is_packed = count_elements(repr(name), shape, dtype.itemsize), True
        nbytes = -(-size * dtype.bits // 8)
        place = {entry.key: str(entry.value) for entry in proto.external_data}
        if proto.data_location == _EXTERNAL:
            span = place.get("offset", "0"), place.get("length", str(nbytes))
            stored = self._mapped(name, nbytes, place.get("location", ""), *span)
        elif THIS_FILE in place:
            stored = self._mapped(name, nbytes, THIS_FILE, *place[THIS_FILE].partition(" ")[::2])
        else:
            is_raw = proto.HasField("raw_data")
            data = proto.raw_data if is_raw else _typed_bytes(proto, name, dtype)
            is_packed = is_raw or dtype.bits != 6
            _require_bytes(name, len(data), nbytes if is_packed else size)
            stored = Entry.of(_core.as_tensor(np.frombuffer(data, np.uint8)))

        def read() -> Tensor:
            return _core.from_bytes(stored.read(), dtype, shape, is_packed)

        return Entry(shape, dtype, read, nbytes, check=stored.check)

    def sparse_entry(self, proto: Any, name: str) -> Entry:
        values, indices = self.entry(proto.values, name), self.entry(proto.indices, name)
        shape = tuple(proto.dims)
        fits = indices.shape in (values.shape, (*values.shape, len(shape)))
        if (
            not fits
            or len(values.shape) != 1
            or indices.dtype.kind != "i"
            or min(shape, default=0) < 1
        ):
            raise ValueError(
                f"the indices and values of {name!r} do not fit the shape {shape!r:.200}"
            )
        count_elements(repr(name), shape, values.dtype.itemsize)

        def read() -> Tensor:
            at = indices.read().numpy()
            rows = np.array(np.unravel_index(at, shape)) if at.ndim == 1 else at.T
            return sparse_coo_tensor(rows, values.read(), shape)

        return Entry(shape, values.dtype, read, values.nbytes + indices.nbytes, check=values.check)
