"""Reads an object of no known library: through the buffer protocol, DLPack or __array__."""

import contextlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import Tensor

_CPU_DEVICES = (1, 3, 11)  # DLPack's plain, CUDA-pinned and ROCm-pinned host memory


def is_from(x: object, module: str, *classes: str) -> bool:
    """Whether `x` is of one of a library's classes. It cannot be if nobody has imported that."""
    library = sys.modules.get(module)
    return library is not None and isinstance(
        x, tuple(getattr(library, name, ()) for name in classes)
    )


def plain_array(x: NDArray[Any] | np.generic) -> NDArray[Any]:
    if is_from(x, "numpy.ma", "MaskedArray") and np.ma.is_masked(x):
        raise ValueError("a masked element has no value; fill the mask first")
    return np.asarray(x)


def _from_dlpack(x: Any) -> Tensor:
    if hasattr(x, "__dlpack_device__") and x.__dlpack_device__()[0] not in _CPU_DEVICES:
        capsule = x.__dlpack__(max_version=(1, 1), dl_device=(1, 0), copy=True)
    else:
        try:
            capsule = x.__dlpack__(max_version=(1, 1))
        except TypeError:  # a producer from before DLPack 1.0
            capsule = x.__dlpack__()
    return _core.from_dlpack(capsule)


def from_protocols(x: Any, copy: bool | None) -> Tensor | NDArray[Any]:
    try:
        buffer = memoryview(x)
    except TypeError:
        pass
    except (BufferError, ValueError):
        if not hasattr(x, "__array__"):
            raise
    else:
        return np.asarray(buffer)
    if type(x).__name__ == "PyCapsule":
        return _core.from_dlpack(x)
    offers_array = hasattr(x, "__array__") or hasattr(x, "__array_interface__")
    if hasattr(x, "__dlpack__"):
        with contextlib.suppress(*([BufferError] if offers_array else [])):
            return _from_dlpack(x)
    if offers_array:
        return plain_array(np.array(x, copy=copy, subok=True))
    raise TypeError(f"expected a tensor-like, not {type(x).__name__}")
