"""Operands on which NumPy's six comparisons give the exact answer.

Left alone, NumPy compares float4 with int8 by narrowing both to float4, rounds a Python number to
the dtype of the array, and rounds a 64-bit integer to float64.
"""

from typing import Any

import numpy as np

from .. import _core
from .._core import Tensor
from .._tensors.indirect import NUMPY_DTYPES, TensorHolder, dense
from .library import Framework
from .protocols import is_from
from .registry import library_of

# The comparison that gives the same answer with its operands swapped.
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def _with_mask_of(x: Any, values: Any) -> Any:
    return np.ma.array(values, mask=x.mask) if is_from(x, "numpy.ma", "MaskedArray") else values


def _in_numpy(x: Any) -> Any:
    """The same values in one of NumPy's own dtypes. What is not numbers stays as it is."""
    if isinstance(x, Tensor | TensorHolder) or isinstance(library_of(x), Framework):
        x = dense(x).numpy()
    elif isinstance(x, bool | float | complex | list | tuple):
        x = np.asarray(x)
    if not isinstance(x, np.ndarray | np.generic):
        return x
    if x.dtype == np.bool_:  # NumPy compares integers of any size with integers alone
        return x.view(np.uint8)
    if x.dtype.isbuiltin != 2 or x.dtype not in _core.dtypes:
        return x
    wide = _core.from_literal(np.asarray(x), NUMPY_DTYPES[_core.dtype(x.dtype).kind])
    return _with_mask_of(x, wide.numpy())


def _kind(x: Any) -> str:
    """NumPy's kind, with "l" for integers that float64 may not hold and "g" for wider floats."""
    if isinstance(x, int):
        return "l"
    if not isinstance(x, np.ndarray | np.generic):
        return "O"
    if x.dtype.char in "gG" and np.finfo(np.longdouble).nmant > 52:
        return "g"
    return "l" if x.dtype.kind in "iu" and x.dtype.itemsize == 8 else x.dtype.kind


def _as_float(integers: Any, comparison: str) -> Any:
    """The float64 values that compare with any float as these integers do, from the left."""
    values = integers if isinstance(integers, int) else np.asarray(integers)
    below = _core.from_literal(values, "float64", rounding="toward_negative").numpy()
    above = _core.from_literal(values, "float64", rounding="toward_positive").numpy()
    if comparison in ("eq", "ne"):
        return _with_mask_of(integers, np.where(below == above, below, np.nan))
    return _with_mask_of(integers, below if comparison in ("lt", "ge") else above)


def exact_operands(comparison: str, a: Any, b: Any) -> tuple[Any, Any]:
    """`comparison` is "eq", "ne", "lt", "le", "gt" or "ge"."""
    a, b = _in_numpy(a), _in_numpy(b)
    kinds = _kind(a) + _kind(b)
    if "c" in kinds and comparison not in ("eq", "ne"):
        raise TypeError("complex numbers have no order")
    if kinds in ("lf", "lc"):
        return _as_float(a, comparison), b
    if kinds in ("fl", "cl"):
        return a, _as_float(b, _MIRRORED[comparison])
    return a, b
