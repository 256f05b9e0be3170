"""Reads an object of no known library: through the buffer protocol, DLPack or __array__."""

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


def _is_elsewhere(x: Any) -> bool:
    """Whether DLPack says that `x` is not in CPU memory."""
    try:
        return x.__dlpack_device__()[0] not in _CPU_DEVICES
    except Exception:  # it need not say, and the capsule is checked anyway
        return False


def _from_buffer(x: Any, in_place: bool) -> Tensor | NDArray[Any] | None:
    try:
        buffer = memoryview(x)
    except TypeError:
        return None
    array = np.asarray(buffer)
    _core.dtype(array.dtype)  # raises for a format that is not a number's
    return array


def _from_dlpack(x: Any, in_place: bool) -> Tensor | NDArray[Any] | None:
    if type(x).__name__ == "PyCapsule":
        return _core.from_dlpack(x)
    if not hasattr(x, "__dlpack__"):
        return None
    if _is_elsewhere(x):
        return _core.from_dlpack(x.__dlpack__(max_version=(1, 1), dl_device=(1, 0), copy=True))
    try:
        capsule = x.__dlpack__(max_version=(1, 1), **({"copy": False} if in_place else {}))
    except TypeError:  # a producer from before DLPack 1.0
        capsule = x.__dlpack__()
    return _core.from_dlpack(capsule)


def _from_array(x: Any, in_place: bool) -> Tensor | NDArray[Any] | None:
    if not (hasattr(x, "__array__") or hasattr(x, "__array_interface__")):
        return None
    return plain_array(np.array(x, copy=False if in_place else None, subok=True))


def from_protocols(x: Any, in_place: bool = False) -> Tensor | NDArray[Any]:
    """Tries each protocol that `x` offers, and raises the last one's error if all refuse."""
    if in_place and _is_elsewhere(x):
        raise ValueError("the target cannot be written in place: it is on another device")
    refusal: Exception = TypeError(f"expected a tensor-like, not {type(x).__name__}")
    for read in (_from_buffer, _from_dlpack, _from_array):
        try:
            if (values := read(x, in_place)) is not None:
                return values
        except Exception as error:  # libraries refuse with exceptions of every kind
            refusal = error
    if in_place and isinstance(refusal, BufferError):
        raise ValueError(f"the target cannot be written in place: {refusal}") from refusal
    raise refusal
