"""Assertions and helpers for checking low-precision results, from any framework."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._core import Tensor
from ._tensors.indirect import dense

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._core import _Overflow, _Rounding

__all__ = ["all_values", "assert_close", "ulp_distance"]


def ulp_distance(a: object, b: object) -> NDArray[np.uint64]:
    """The representable steps between two tensor-likes of one dtype and shape, as uint64.

    The two zeros are 0 apart, and so are two NaNs. A NaN and a number are 2**64 - 1 apart.
    Complex numbers are as far apart as their more distant parts.
    """
    return _core.ulp_distance(_core.row_major(dense(a)), _core.row_major(dense(b))).numpy()


def all_values(dtype: object) -> NDArray[Any]:
    """Every bit pattern of a dtype of up to 16 bits, in the order of the patterns."""
    element = _core.dtype(dtype)
    if element.bits > 16:
        raise ValueError(
            f"all_values takes a dtype of up to 16 bits, and {element} has {element.bits}"
        )
    count = 2 if element.kind == "b" else 1 << element.bits
    return np.arange(count, dtype=f"u{element.itemsize}").view(element.dtype)


def _rounded(
    expected: object, dtype: _core.dtype, rounding: _Rounding | None, overflow: _Overflow
) -> Tensor:
    """`expected` in `dtype`. Raises AssertionError for a value that no result could equal."""
    __tracebackhide__ = True
    if not isinstance(expected, list | tuple | int):
        expected = dense(expected)
    # Any number casts to bool, but only 0 and 1 are among its values.
    holder = _core.uint1 if dtype.kind == "b" and overflow == "raise" else dtype
    try:
        result = _core.from_literal(expected, holder, rounding=rounding, overflow=overflow)
    except (OverflowError, TypeError) as error:
        if "cannot be converted" not in str(error):
            raise
        hint = "; pass overflow= to say what it becomes"
        raise AssertionError(
            f"the expected {str(error).replace(holder.name, dtype.name)}{hint}"
        ) from None
    if holder.kind in "iu" and rounding is None:
        down, up = (
            _core.from_literal(expected, holder, rounding=mode, overflow="saturate")
            for mode in ("toward_negative", "toward_positive")
        )
        if len(fractions := np.argwhere(ulp_distance(down, up))):
            index = tuple(fractions[0].tolist())
            value = _core.from_literal(expected, "complex128").numpy()[index].real
            raise AssertionError(
                f"the expected value {value} at index {index} is a fraction, which {dtype} "
                "cannot hold; pass rounding= to say what it becomes"
            )
    return result if holder is dtype else _core.from_literal(result, dtype)


def assert_close(
    actual: object,
    expected: object,
    *,
    ulps: int = 0,
    rounding: _Rounding | None = None,
    overflow: _Overflow = "raise",
) -> None:
    """Assert that `actual` is within `ulps` steps of `expected`, rounded once to its dtype.

    The shapes must match. An expected value that the dtype cannot hold fails, unless `overflow`
    says what it becomes; so does a fraction expected of an integer, unless `rounding` does.
    """
    __tracebackhide__ = True
    if operator.index(ulps) < 0:
        raise ValueError(f"ulps must not be negative, but is {ulps}")
    got = dense(actual)
    wanted = _rounded(expected, got.dtype, rounding, overflow)
    if got.shape != wanted.shape:
        raise AssertionError(f"the shapes differ: actual {got.shape}, expected {wanted.shape}")
    distances = ulp_distance(got, wanted)
    if distances.size and int(distances.max()) > ulps:
        from ._compare.report import mismatch_report

        raise AssertionError(mismatch_report(got, wanted, distances, ulps))
