"""A few values of a tensor, which are enough to tell it from all others."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._core import Tensor

Sample = NDArray[np.float64]

_SIZE = 256
_MOST_SEARCHED = 32  # of a sample's values, where there are many samples
_MANY = 512


def values(t: Tensor) -> Sample:
    """As float64 whose squares can be summed."""
    wide = _core.from_literal(t, _core.complex128 if t.dtype.kind == "c" else _core.float64)
    real = wide.numpy().real
    return real if (np.abs(real) < 1e100).all() else np.nan_to_num(real).clip(-1e100, 1e100)


def spread(length: int, count: int) -> slice:
    """At most `count` evenly spaced indices."""
    step = max((length - 1) // max(count - 1, 1), 1)
    return slice(0, step * count, step) if count > 1 else slice(0, 1)


def sample(t: Tensor) -> Sample:
    """A wide matrix gives values of its first and last rows, which no rotary order moves."""
    key: list[slice] = []
    room = _SIZE
    for length in reversed(t.shape):
        most = 2 if len(key) == 1 and t.shape[-1] >= 16 else min(room, _SIZE // 2)
        key.insert(0, spread(length, most))
        room = max(room // max(min(length, most), 1), 1)
    return values(t[tuple(key)]).ravel()


def distance(a: Sample, b: Sample) -> float:
    return float(np.square(a - b).sum())


def resembles(a: Sample, b: Sample) -> bool:
    """Whether they differ by no more than coarse quantization, or for a few values, rounding."""
    if not b.size:
        return False
    variation = distance(b, np.asarray(b.mean())) if b.size >= 16 else 0
    return distance(a, b) <= max(variation / 4, 2e-5 * float(np.square(b).sum()))


def nearest(queries: Sequence[Sample], keys: Sequence[Sample]) -> list[int]:
    """For each query, the place of the key that is nearest to it."""
    columns = spread(keys[0].size, _MOST_SEARCHED if len(keys) > _MANY else _SIZE)
    points = np.array(keys)[:, columns]
    centre = np.median(points, axis=0)  # or norms' weights, all near 1, would cancel
    points -= centre
    halves = np.square(points).sum(axis=1) / 2
    found: list[int] = []
    for start in range(0, len(queries), 64):
        block = np.array(queries[start : start + 64])[:, columns] - centre
        found += (block @ points.T - halves).argmax(axis=1).tolist()
    return found
