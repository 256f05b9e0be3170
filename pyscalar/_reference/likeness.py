"""Equal terms round alike, so their errors add up linearly. This finds how often that happens."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from . import DEVIATIONS
from .estimate import Array

# A rounding error is spread evenly within its limit, so its deviation is this share of that.
EVEN = 1 / math.sqrt(3)
# The errors of this few terms stay within the deviations allowed, even if they all agree.
FEW_TERMS = 12


def sampled_pairs(n: int) -> tuple[Array, Array]:
    """Pairs of distinct positions among `n`, enough to find the repeats that matter."""
    count, generator = max(min(n, 128), n // 8), np.random.default_rng(n)
    first = np.sort(generator.permutation(n)[:count])
    return first, (first + generator.integers(1, n, count)) % n


def likeness(first: Array, second: Array, step: Any) -> Array:
    """The chance that two terms err alike, from pairs along the last axis.

    They do if they are equal, or lie within a `step` of rounding of each other more often than a
    smooth spread would have it. Terms under a step are left out.
    """
    apart = abs(first - second)
    apart[abs(first) <= step] = np.inf
    near = np.count_nonzero(apart <= step, -1)
    beside = np.count_nonzero(apart <= 2 * step, -1) - near
    equal = np.count_nonzero(apart == 0, -1)
    return np.asarray(np.maximum(equal, near - beside - 2 * np.sqrt(beside)) / first.shape[-1])


def coherent(chance: Any, limit: float) -> Any:
    """The bound on errors that agree by this chance, in units of the sum of their deviations."""
    return np.minimum(DEVIATIONS * np.sqrt(chance), limit)
