"""Calls neither follow nor change the caller's floating-point environment."""

from functools import partial

import numpy as np
import pytest
from support import LIBM, MODES, ROUNDING_DIRECTIONS

import pyscalar as ps

X = np.random.default_rng(0).normal(size=300)
SINGLE, LARGE = X.astype(np.float32), np.resize(X.astype(np.float32), 1 << 20)
SPARSE = ps.sparse_coo_tensor(np.arange(300)[None] % 50, X, (50,))
CALLS = {
    **{mode: partial(ps.from_literal, SINGLE, "float16", rounding=mode) for mode in MODES},
    "on the pool": partial(ps.from_literal, LARGE, "float16", rounding="toward_negative"),
    "two steps": partial(ps.from_literal, X, "bfloat16", rounding="toward_positive"),
    "raise": partial(ps.from_literal, LARGE, "float8_e4m3fn", overflow="raise"),
    "list": partial(ps.from_literal, [X, X.tolist()], "float32"),
    "dense": partial(ps.from_literal, SPARSE),
    "coalesce": lambda: SPARSE.coalesce().values,
    "sparse item": lambda: ps.as_tensor(ps.item(SPARSE, 7)),
}


def modes_in_force():
    """The C library's mode, which on x86 is the x87 unit's, and what additions really do."""
    one, tiny = np.float64([1, -1, 1]), np.float64([2**-60, -(2**-60), -(2**-60)])
    return LIBM.fegetround(), (one + tiny).tolist()


@pytest.mark.parametrize("direction", ROUNDING_DIRECTIONS)
@pytest.mark.parametrize("name", CALLS)
def test_the_callers_rounding_direction_is_ignored_and_kept(name, direction):
    expected = CALLS[name]().tobytes()
    assert LIBM.fesetround(direction) == 0
    try:
        before = modes_in_force()
        result = CALLS[name]()
        after = modes_in_force()
    finally:
        LIBM.fesetround(0)
    assert after == before != modes_in_force()
    assert result.tobytes() == expected
