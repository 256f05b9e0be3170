"""Judging a result, against the assertions of torch and NumPy."""

import contextlib
from functools import partial

import ml_dtypes
import numpy as np
import torch
from timing import duration, interleaved, print_table

import pyscalar as ps

SIDE = 4096
TOLERANCES = {"rtol": 1e-2, "atol": 1e-5}


def failing(actual: object, expected: object) -> None:
    with contextlib.suppress(AssertionError):
        ps.testing.assert_close(actual, expected)


def comparisons(rounds: int = 7) -> None:
    expected = np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32)
    actual = expected.astype(ml_dtypes.bfloat16)
    truncated = ps.astype(expected, "bfloat16", rounding="toward_zero")
    columns, slack = np.asfortranarray(expected), np.full_like(expected, 1e-5)
    torch_actual, torch_expected = ps.as_tensor(actual).torch(), torch.from_numpy(expected)
    check = ps.testing.assert_close

    # Both peers need one dtype, so they widen first.
    peers = {
        "torch.testing.assert_close": lambda: torch.testing.assert_close(
            torch_actual.float(), torch_expected, **TOLERANCES
        ),
        "np.testing.assert_allclose": lambda: np.testing.assert_allclose(
            actual.astype(np.float32), expected, **TOLERANCES
        ),
    }
    ours = {
        "assert_close, rtol and atol": partial(check, actual, expected, **TOLERANCES),
        "assert_close, ulps=1": partial(check, truncated, expected, ulps=1),
        "assert_close, a tensor atol": partial(check, actual, expected, ulp_error=0.5, atol=slack),
        "assert_close, expected column-major": partial(check, actual, columns, **TOLERANCES),
        "compare": partial(ps.compare, actual, expected),
        "compare, half mismatching": partial(ps.compare, truncated, expected),
        "describe": partial(ps.describe, expected),
        "assert_close, failing, with causes": partial(failing, truncated, expected),
    }
    times = interleaved(peers | ours, rounds)
    fastest_peer = min(times[name] for name in peers)
    print_table(
        f"Judging bfloat16 against float32, {SIDE}²",
        ("call", "time", "speed-up over the faster peer"),
        ((name, duration(time), f"{fastest_peer / time:.1f}") for name, time in times.items()),
    )
