"""Turns whatever the extension does not read by itself into a Tensor or a plain NumPy array."""

import contextlib
import math
import sys
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._core import Tensor
from ._hollow import dense, on_host
from ._numbers import flatten, from_nested
from ._sparse import from_scipy
from ._xla.literal import Literal

_CPU_DEVICES = (1, 3, 11)  # DLPack's plain, CUDA-pinned and ROCm-pinned host memory
_PLAIN = (bool, int, float, complex)


def is_from(x: object, module: str, *classes: str) -> bool:
    """Whether `x` is of one of a library's classes. It cannot be if nobody has imported that."""
    library = sys.modules.get(module)
    return library is not None and isinstance(
        x, tuple(getattr(library, name, ()) for name in classes)
    )


def is_scipy(x: object) -> bool:
    return is_from(x, "scipy.sparse", "sparray", "spmatrix")


def framework_of(x: object) -> Any:
    """The module of ours that handles a torch or JAX array, or None."""
    if is_from(x, "torch", "Tensor"):
        return import_module("pyscalar._torch")
    if is_from(x, "jax", "Array") or is_from(x, "jax.core", "Tracer"):
        return import_module("pyscalar._jax")
    return None


def _plain_array(x: NDArray[Any] | np.generic) -> NDArray[Any]:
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


def _from_protocols(x: Any, copy: bool | None) -> Tensor | NDArray[Any]:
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
        return _plain_array(np.array(x, copy=copy, subok=True))
    raise TypeError(f"expected a tensor-like, not {type(x).__name__}")


def as_source(x: Any) -> Tensor | NDArray[Any]:
    """`x` as one of the two things that the extension reads."""
    if isinstance(x, Literal):
        return x._array()
    if isinstance(x, np.ndarray | np.generic):
        return _plain_array(x)
    if isinstance(x, _PLAIN):
        return _core.scalar_to_tensor(x)
    if isinstance(x, list | tuple):
        return from_nested(x, None, (None, "default", None))
    if framework := framework_of(x):
        tensor: Tensor = framework.as_tensor(x)
        return tensor
    return from_scipy(x) if is_scipy(x) else _from_protocols(x, None)


def as_target(x: Any) -> Tensor | NDArray[Any]:
    """A Tensor or plain array through which a write reaches `x`."""
    if framework := framework_of(x):
        reason = framework.why_not_writable(x)
    elif isinstance(x, (*_PLAIN, list, tuple, np.generic)) or is_scipy(x):
        reason = f"a {type(x).__name__}"
    elif is_from(x, "dask.array", "Array"):
        reason = "a lazy Dask array"
    else:
        reason = None
    if reason:
        raise ValueError(f"the target cannot be written in place: it is {reason}")
    known = framework or isinstance(x, Literal | np.ndarray)
    return as_source(x) if known else _from_protocols(x, False)


def _declared_size(x: Any) -> int | None:
    if framework := framework_of(x):
        return math.prod(framework.shape_of(x))
    shape = getattr(x, "shape", None)
    known = isinstance(shape, tuple) and all(isinstance(n, int) for n in shape)
    return math.prod(shape) if known else None  # type: ignore[arg-type]


def item(x: Any) -> Any:
    for plain in _PLAIN:
        if isinstance(x, plain):
            return plain(x)  # type: ignore[arg-type]
    if isinstance(x, list | tuple) and len(numbers := flatten(x)[0]) == 1:
        return _core.item(numbers[0])
    size = _declared_size(x)
    if size not in (1, None):
        raise ValueError(f"a Tensor with {size} elements cannot be converted to Scalar")
    return _core.item(as_source(x))


def promotion_facts(x: Any, weak_arrays: bool) -> tuple[object, int, bool]:
    """An operand's dtype and rank, and whether it counts as a number."""
    if framework_of(x) or is_scipy(x) or is_from(x, "dask.array", "Array"):
        quantized = getattr(x, "is_quantized", False)
        weak = weak_arrays and getattr(x, "weak_type", False)
        return "float32" if quantized else x.dtype, x.ndim, bool(weak)
    t = _core.as_tensor(x)
    return "float32" if t.is_quantized else t.dtype, t.ndim, t.is_wrapped_number


def to_array(t: Tensor, dtype: Any, copy: bool | None) -> NDArray[Any]:
    """Tensor.__array__ with arguments. A cast between two of our dtypes rounds once."""
    host = on_host(t)
    if copy is False and host is not t:
        raise ValueError(f"a Tensor on {t.device} cannot reach NumPy without a copy")
    if dtype is not None and copy is not False and dtype != t.dtype and dtype in _core.dtypes:
        host, copy = _core.from_literal(host, dtype), None
    return np.array(host.numpy(), dtype=dtype, copy=copy)


def compare(t: Tensor, other: object, equal: bool) -> Any:
    if isinstance(other, Tensor | Literal) or framework_of(other):
        other = dense(other).numpy()
    values = dense(t).numpy()
    return values == other if equal else values != other
