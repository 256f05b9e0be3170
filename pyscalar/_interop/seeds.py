"""From whatever `seed` may be to the integer that stochastic rounding uses."""

import operator
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from .protocols import is_from
from .registry import candidates


def is_generator(seed: object) -> bool:
    numpys = is_from(seed, "numpy.random", "Generator", "RandomState")
    return numpys or is_from(seed, "torch", "Generator")


def _seed_source(seed: Any) -> Callable[[], int] | None:
    if seed is None:
        return lambda: int.from_bytes(os.urandom(8))
    if is_from(seed, "numpy.random", "Generator"):
        return lambda: int(seed.integers(2**64, dtype=np.uint64))
    if is_from(seed, "numpy.random", "RandomState"):
        return lambda: int(seed.randint(2**64, dtype=np.uint64))
    return next(filter(None, (library.seed_source(seed) for library in candidates(seed))), None)


def seed_from(seed: Any, needed: bool) -> int:
    """Draws from a generator only if the seed is `needed`, but checks its type either way."""
    if draw := _seed_source(seed):
        return draw() if needed else 0
    try:
        return operator.index(seed)
    except TypeError:
        raise TypeError(
            "seed must be an integer, a NumPy or torch generator, or a JAX key, "
            f"not {type(seed).__name__}"
        ) from None
