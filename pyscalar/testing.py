"""Assertions and helpers for checking low-precision results, from any framework."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _core
from ._tensors.indirect import Overflow, Rounding, dense

__all__ = ["all_values", "assert_close", "hard_cases", "ulp_distance"]


def ulp_distance(a: object, b: object) -> np.ndarray[Any, np.dtype[np.uint64]]:
    """The representable steps between two tensor-likes of one dtype and shape, as uint64.

    The two zeros are 0 apart, and so are two NaNs. A NaN and a number are 2**64 - 1 apart.
    Complex numbers are as far apart as their more distant parts.
    """
    return _core.ulp_distance(_core.row_major(dense(a)), _core.row_major(dense(b))).numpy()


def all_values(dtype: object) -> np.ndarray[Any, Any]:
    """Every bit pattern of a dtype of up to 16 bits, in the order of the patterns."""
    element = _core.dtype(dtype)
    if element.bits > 16:
        raise ValueError(
            f"all_values takes a dtype of up to 16 bits, and {element} has {element.bits}"
        )
    count = 2 if element.kind == "b" else 1 << element.bits
    return np.arange(count, dtype=f"u{element.itemsize}").view(element.dtype)


def hard_cases(source: object, target: object) -> np.ndarray[Any, Any]:
    """The `source` values on which a cast to `target` goes wrong first, as a NumPy array.

    They are every tie of the target with its two neighbours, both zeros, the edges of the subnormal
    and the finite ranges, the infinities and NaN, as far as the source has them. `target` is a
    dtype or a float_format. Raises ValueError if it has more than 16 bits.
    """
    from ._compare.hard_cases import find_hard_cases

    return find_hard_cases(source, target)


def assert_close(
    actual: object,
    expected: object,
    *,
    ulps: int | Mapping[Any, Any] = 0,
    rounding: Rounding | None = None,
    overflow: Overflow = "raise",
    ulp_error: float | Mapping[Any, Any] = 0,
    atol: object = 0,
    rtol: object = 0,
    dtype: object = None,
    equal_nan: bool | None = None,
    signed_zeros: bool = False,
    broadcast: bool = False,
    msg: str | None = None,
) -> None:
    """Assert that `actual` is close to `expected`: two tensor-likes, or two nests of mappings,
    lists and tuples that hold them.

    An element passes if it is within `ulps` steps of `expected` rounded once to the working format,
    or if abs(actual - expected) <= ulp_error * gap + atol + rtol * abs(expected), where gap is the
    format's spacing at `expected`. An infinity or a NaN matches only itself.

    rounding: how `expected` is rounded. A fraction expected of an integer fails unless this,
        `ulp_error`, `atol` or `rtol` covers it.
    overflow: what an expected value out of the format's range becomes. With 'raise', it fails.
    atol, rtol: a number, or a tensor-like that broadcasts to the shape of `actual`. For mappings,
        any tolerance may be a mapping too, and a name that it lacks gets none.
    dtype: the working format, a dtype or a float_format. By default it is the dtype of `actual`, or
        float32 if that is quantized. An actual value that it cannot hold fails.
    equal_nan: if false, every NaN fails. Unless it is true, several expected values that are
        all NaN fail, since they check nothing.
    signed_zeros: if true, the two zeros differ.
    broadcast: if true, `expected` may broadcast to the shape of `actual`.
    msg: the first line of a failure's message.

    Raises AssertionError with the worst elements, where they lie, the causes found and the smallest
    tolerances that would pass. A negative tolerance raises ValueError.
    """
    __tracebackhide__ = True
    from ._compare.report.assertion import failure_message
    from ._compare.request import Request

    request = Request(
        ulps=ulps,
        rounding=rounding,
        overflow=overflow,
        ulp_error=ulp_error,
        atol=atol,
        rtol=rtol,
        dtype=dtype,
        equal_nan=equal_nan,
        signed_zeros=signed_zeros,
        broadcast=broadcast,
    )
    if message := failure_message(actual, expected, request, msg):
        raise AssertionError(message)
