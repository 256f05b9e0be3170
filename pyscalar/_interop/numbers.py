"""Nested lists and integers of any size."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np

from .. import _core
from .._tensors.indirect import dense

_NUMBERS = (int, float, complex, np.generic)
_MAX_RANK = 64
_RAGGED = "the list is ragged: its rows differ in length or depth"


def split_integer(n: int) -> tuple[bool, int, int, int, int, str]:
    """The fields of the core's ps_real for an integer past 64 bits, and its text for messages."""
    magnitude, bits = abs(n), n.bit_length()
    dropped = max(bits - 128, 0)
    top = magnitude >> dropped << max(128 - bits, 0) | (magnitude % (1 << dropped) != 0)
    text = str(int(n)) if bits <= 256 else f"of {bits} bits"
    return n < 0, min(bits - 1, 1 << 20), top >> 64, top % 2**64, n % 2**64, text


def _opened(x: object) -> Any:
    """A number as it is, and anything else as a sequence or a NumPy scalar."""
    return x if isinstance(x, (*_NUMBERS, list, tuple)) else dense(x).numpy()[()]


def flatten(nested: object) -> tuple[tuple[Any, ...], list[int], list[np.dtype[Any]]]:
    """The numbers in row-major order, the shape, and the dtypes of the arrays on the way."""
    shape: list[int] = []
    first = _opened(nested)
    while not isinstance(first, _NUMBERS):
        if len(shape) == _MAX_RANK:
            raise ValueError(f"the list is nested past the limit of {_MAX_RANK}")
        shape.append(len(first))
        if not len(first):
            shape += getattr(first, "shape", ())[1:]
            break
        first = _opened(first[0])

    level: tuple[Any, ...] = (nested,)
    seen: set[np.dtype[Any]] = set()
    for axis, length in enumerate([*shape, None]):
        wanted = _NUMBERS if length is None else (list, tuple)
        if not all(issubclass(kind, wanted) for kind in set(map(type, level))):
            level = tuple(map(_opened, level))
            arrays = [x for x in level if isinstance(x, np.ndarray)]
            seen.update(x.dtype for x in arrays)
            misplaced = any(isinstance(x, _NUMBERS) != (length is None) for x in level)
            if misplaced or any(list(x.shape) != shape[axis:] for x in arrays):
                raise ValueError(_RAGGED)
        if length is not None:
            if set(map(len, level)) - {length}:
                raise ValueError(_RAGGED)
            level = tuple(chain.from_iterable(level))
    return level, shape, list(seen)


def from_nested(nested: object, dtype: object, options: _core.CastOptions) -> _core.Tensor:
    """Converts each element of a list from its own exact value."""
    numbers, shape, array_dtypes = flatten(nested)
    if dtype is None:
        dtype = (
            np.result_type(*array_dtypes)
            if array_dtypes and not numbers
            else np.array(numbers).dtype
        )
        if dtype == np.dtype(object):
            raise TypeError(
                "NumPy infers dtype object for this list, as it does for an integer past 64 bits; "
                "give from_literal a dtype"
            )
    return _core.from_numbers(numbers, shape, dtype, options)
