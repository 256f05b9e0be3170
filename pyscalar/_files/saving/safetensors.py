"""Writes a safetensors file with the safetensors library.

The library takes the addresses of all of a file's tensors at once. Those that are not in memory
as they must be written wait in a temporary file, which is then mapped.
"""

import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ... import _core
from ..containers.safetensors import DTYPES
from ..json_files import MAX_HEADER_BYTES
from ..systems import system
from .pending import Pending, Progress, as_bytes
from .refusals import cannot_hold

# The library reads float6, but does not write it.
_WRITABLE = {name for name in DTYPES.values() if not name.startswith("float6_")}
# This much waits in memory before the temporary file is used.
_MEMORY_BYTES = 64 << 20
# The header of a tensor, but for its name and its shape, at most.
_ENTRY_BYTES = 80


def _library() -> Any:
    try:
        import safetensors
    except ImportError as error:
        raise ImportError("this format needs a package: pip install safetensors") from error
    return safetensors


def check(tensors: Mapping[str, Pending], metadata: Mapping[str, str]) -> None:
    _library()
    for key, value in metadata.items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise ValueError(
                f".safetensors holds only strings as metadata, not {key!r:.80}: {value!r:.80}"
            )
    if "__metadata__" in tensors:
        raise ValueError(".safetensors keeps the name '__metadata__' for itself")
    for name, tensor in tensors.items():
        if tensor.scheme is not None:
            continue
        if tensor.dtype.name not in _WRITABLE:
            raise cannot_hold(name, tensor.dtype, ".safetensors")
        if tensor.dtype.bits == 4 and (not tensor.shape or tensor.shape[-1] % 2):
            raise ValueError(
                f".safetensors cannot hold {name!r}, of shape {tensor.shape}: "
                "float4 is written in pairs along the last axis; "
                "convert it first, with from_literal or --dtype float32"
            )
    described = [dict(metadata), {name: tensor.shape for name, tensor in tensors.items()}]
    header_bytes = len(json.dumps(described, ensure_ascii=False).encode())
    if header_bytes + _ENTRY_BYTES * len(tensors) > MAX_HEADER_BYTES:
        raise ValueError("the names and the metadata are over the limit of 100 MB for a header")


class Shard:
    """The tensors of one file, gathered until it is written."""

    def __init__(self, stage: Path) -> None:
        self._stage = stage
        self._spool: Any = None
        self._memory_bytes = 0
        # Each tensor's bytes, or their offset in the temporary file.
        self._data: dict[str, np.ndarray[Any, Any] | int] = {}
        self._tensors: dict[str, tuple[_core.dtype, tuple[int, ...], int]] = {}
        self.nbytes = 0

    def __enter__(self) -> "Shard":
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()

    def _clear(self) -> None:
        spool, self._spool = self._spool, None
        self._data, self._tensors = {}, {}
        self._memory_bytes = self.nbytes = 0
        if spool:
            spool.close()

    def add(self, name: str, tensor: Pending, progress: Progress) -> None:
        self._tensors[name] = tensor.dtype, tensor.shape, tensor.nbytes
        self.nbytes += tensor.nbytes
        if (t := tensor.in_place()) is not None:
            self._data[name] = as_bytes(t)
            progress(tensor.size)
        elif not tensor.nbytes or self._memory_bytes + tensor.nbytes <= _MEMORY_BYTES:
            self._memory_bytes += tensor.nbytes
            self._data[name] = data = np.empty(tensor.nbytes, np.uint8)
            start = 0
            for chunk in tensor.chunks(progress):
                data[start : start + chunk.size] = chunk
                start += chunk.size
        else:
            self._spool = self._spool or tempfile.TemporaryFile(dir=self._stage)  # noqa: SIM115
            self._data[name] = self._spool.tell()
            for chunk in tensor.chunks(progress):
                self._spool.write(chunk)

    def _specs(self, library: Any) -> dict[str, Any]:
        if self._spool:
            self._spool.flush()
            mapping = _core.map_file(self._spool.fileno(), self._spool.tell())
        specs = {}
        for name, (dtype, shape, nbytes) in self._tensors.items():
            data = self._data[name]
            if isinstance(data, int):
                # A spec holds only the address, so the view is kept here.
                data = self._data[name] = _core.mapped_bytes(mapping, data, nbytes).numpy()
            in_pairs = dtype.bits == 4
            specs[name] = library.TensorSpec(
                dtype="float4_e2m1fn_x2" if in_pairs else dtype.name,
                shape=(*shape[:-1], shape[-1] // 2) if in_pairs else shape,
                data_ptr=data.ctypes.data,
                data_len=nbytes,
            )
        return specs

    def write(self, path: Path, metadata: Mapping[str, str]) -> None:
        """Writes the file, and is then empty."""
        library = _library()
        path.touch()
        mode = path.stat().st_mode  # by the umask, which the library does not heed
        try:
            library.serialize_file(self._specs(library), path, dict(metadata) or None)
        except library.SafetensorError as error:
            if number := re.search(r"os error (\d+)", str(error)):
                raise system.error_of(int(number[1])) from error
            raise OSError(str(error)) from error
        path.chmod(mode)
        self._clear()
