"""Writes .npy and .npz: NumPy's header, and then the data a piece at a time."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np

from .pending import Pending, Progress
from .refusals import cannot_hold

_MAX_NAME_BYTES = 65_000


def check(tensors: Mapping[str, Pending], suffix: str) -> None:
    for name, tensor in tensors.items():
        # NumPy would save the types of ml_dtypes as void, and so lose which they are.
        if tensor.scheme is None and tensor.dtype.dtype.isbuiltin != 1:
            raise cannot_hold(name, tensor.dtype, suffix)
        if "\0" in name or len(name.encode()) > _MAX_NAME_BYTES:
            raise ValueError(f"{suffix} cannot hold the name {name!r:.80}")


def _write_array(file: IO[bytes], tensor: Pending, progress: Progress) -> None:
    header = {"descr": tensor.dtype.dtype.str, "fortran_order": False, "shape": tensor.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for chunk in tensor.chunks(progress):
        file.write(chunk.data)


def write_npy(path: Path, tensor: Pending, progress: Progress) -> None:
    with path.open("wb") as file:
        _write_array(file, tensor, progress)


def write_npz(path: Path, tensors: Mapping[str, Pending], progress: Progress) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, tensor in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                _write_array(file, tensor, progress)
