"""Turns whatever the extension does not read by itself into a Tensor or a plain NumPy array."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import CastOptions, Tensor
from .._tensors.indirect import TensorHolder
from .numbers import flatten, from_nested
from .protocols import from_protocols, plain_array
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


def item(x: Any, index: tuple[Any, ...]) -> Any:
    if index:
        library = library_of(x)
        return _core.item(library.read_for_indexing(x) if library else as_source(x), index)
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
