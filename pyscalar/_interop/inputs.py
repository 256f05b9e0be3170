"""Turns whatever the extension does not read by itself into a Tensor or a plain NumPy array."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import CastOptions, Tensor
from .._tensors.indirect import TensorHolder, dense, on_host
from .library import Framework
from .numbers import flatten, from_nested
from .protocols import from_protocols, is_from, plain_array
from .registry import library_of

_PLAIN = (bool, int, float, complex)


def as_source(x: Any, lasting: bool = False) -> Tensor | NDArray[Any]:
    """`x` as one of the two things that the extension reads. Library.read explains `lasting`."""
    if isinstance(x, TensorHolder):
        return x._array()
    if isinstance(x, np.ndarray | np.generic):
        return plain_array(x)
    if isinstance(x, _PLAIN):
        return _core.scalar_to_tensor(x)
    if isinstance(x, list | tuple):
        return from_nested(x, None, CastOptions())
    library = library_of(x)
    return library.read(x, lasting) if library else from_protocols(x)


def as_target(x: Any) -> Tensor | NDArray[Any]:
    """A Tensor or plain array through which a write reaches `x`."""
    if library := library_of(x):
        library.refuse_if_traced(x)
        reason = library.why_not_writable(x)
    elif isinstance(x, (*_PLAIN, list, tuple, np.generic)):
        reason = f"a {type(x).__name__}"
    else:
        reason = None
    if reason:
        raise ValueError(f"the target cannot be written in place: it is {reason}")
    if library:
        return library.read_for_writing(x)
    if isinstance(x, TensorHolder | np.ndarray):
        return as_source(x)
    return from_protocols(x, in_place=True)


def mark_written(x: Any) -> None:
    if library := library_of(x):
        library.mark_written(x)


def _declared_size(x: Any) -> int | None:
    if library := library_of(x):
        library.refuse_if_traced(x)
    shape = library.shape_of(x) if library else getattr(x, "shape", None)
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
    if library_of(x):
        quantized = getattr(x, "is_quantized", False)
        weak = weak_arrays and getattr(x, "weak_type", False)
        return "float32" if quantized else x.dtype, x.ndim, bool(weak)
    t = _core.borrow(x)
    return "float32" if t.is_quantized else t.dtype, t.ndim, t.is_wrapped_number


def dtype_of(x: Any) -> _core.dtype:
    """The dtype of the values of a tensor-like, which for an array of a library are not read."""
    return _core.dtype(promotion_facts(x, False)[0])


def to_array(t: Tensor, dtype: Any, copy: bool | None) -> NDArray[Any]:
    """Tensor.__array__ with arguments. A cast between two of our dtypes rounds once."""
    host = on_host(t)
    if copy is False and host is not t:
        raise ValueError(f"a Tensor on {t.device} cannot reach NumPy without a copy")
    if dtype is not None and copy is not False and dtype != t.dtype and dtype in _core.dtypes:
        host, copy = _core.from_literal(host, dtype), None
    return np.array(host.numpy(), dtype=dtype, copy=copy)


def _widened(x: Any) -> Any:
    """An array of an ml_dtypes type as one of NumPy's own, with the same values.

    NumPy would otherwise compare float4 with int8, say, by narrowing both to float4.
    """
    if x.dtype.isbuiltin != 2 or x.dtype not in _core.dtypes:
        return x
    exact = {"i": "int8", "u": "uint8", "f": "float32", "c": "complex64"}
    wide = _core.astype(np.asarray(x), exact[_core.dtype(x.dtype).kind])
    return np.ma.array(wide, mask=x.mask) if is_from(x, "numpy.ma", "MaskedArray") else wide


def equals(t: Tensor, other: Any, equal: bool) -> Any:
    values = dense(t).numpy()
    if isinstance(other, Tensor | TensorHolder) or isinstance(library_of(other), Framework):
        other = dense(other).numpy()
    if isinstance(other, np.ndarray | np.generic):
        other = _widened(other)
    if not isinstance(other, _PLAIN):
        values = _widened(values)
    return values == other if equal else values != other
