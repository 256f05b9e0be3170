"""Nested lists and integers of any size."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core


def split_integer(n: int) -> tuple[bool, int, int, int, int, str]:
    """The fields of the core's ps_real for an integer past 64 bits, and its text for messages."""
    magnitude, bits = abs(n), n.bit_length()
    dropped = max(bits - 128, 0)
    top = magnitude >> dropped << max(128 - bits, 0) | (magnitude % (1 << dropped) != 0)
    text = str(int(n)) if bits <= 256 else f"of {bits} bits"
    return n < 0, min(bits - 1, 1 << 20), top >> 64, top % 2**64, n % 2**64, text


def flatten(nested: object) -> tuple[list[Any], tuple[int, ...], list[Any]]:
    """The numbers and whole arrays in row-major order, the shape, and a sample of each kind."""
    return _core.find_leaves(nested)


def _inferred_dtype(samples: list[Any]) -> np.dtype[Any] | _core.dtype:
    """What NumPy would infer for a list with these numbers, and with arrays of these dtypes."""
    if len(samples) == 1 and isinstance(samples[0], _core.dtype):
        return samples[0]
    numbers = [np.zeros((), x)[()] if isinstance(x, _core.dtype) else x for x in samples]
    dtype = np.array(numbers).dtype
    if dtype == np.dtype(object):
        raise TypeError(
            "NumPy infers dtype object for this list, as it does for an integer past 64 bits; "
            "give from_literal a dtype"
        )
    return dtype


def from_nested(nested: object, dtype: object, options: _core.CastOptions) -> _core.Tensor:
    """Converts each element of a list from its own exact value."""
    leaves, shape, samples = flatten(nested)
    target = _inferred_dtype(samples) if dtype is None else dtype
    return _core.from_leaves(leaves, shape, target, options)
