"""Float formats as values, rounding to them, and the codes and neighbours of floats."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from .. import _core
from .._core import CastOptions, FloatFormat, Tensor
from .._quant.tensor import QuantizedTensor
from .._tensors.indirect import dense

__all__ = ["FloatFormat", "bits", "float_format", "nextafter", "spacing", "tf32"]

_MAY_HOLD_LONG_INTEGERS = (list, tuple, int)


def float_format(
    exponent_bits: int,
    mantissa_bits: int,
    *,
    bias: int | None = None,
    specials: Literal["ieee", "fn", "fnuz", "finite", "p3109"] = "ieee",
    subnormals: bool = True,
) -> FloatFormat:
    """A signed binary floating-point format, for round_to and compare.

    exponent_bits: from 1 to 11.
    mantissa_bits: the stored ones, from 0 to 52.
    bias: by default 2**(exponent_bits - 1) - 1, and one more for 'fnuz' and 'p3109'.
    specials: which codes are not finite numbers.
        'ieee': the top exponent holds the infinities and the NaNs.
        'fn': there is no infinity, and the top code is NaN.
        'fnuz': there is no infinity, and negative zero's code is NaN.
        'p3109': as 'fnuz', but the top code is infinity.
        'finite': there is no infinity and no NaN.
    subnormals: if false, a result that would be subnormal is a zero of its sign.

    The result has a float dtype's facts, such as `max` and `eps`. Raises ValueError for a format
    that has values which float64 lacks, or no finite value but zero.
    """
    return FloatFormat(
        exponent_bits, mantissa_bits, bias=bias, specials=specials, subnormals=subnormals
    )


tf32 = float_format(8, 10)
"""NVIDIA's TensorFloat-32: the range of float32 with the precision of float16."""


def bits(x: object) -> np.ndarray[Any, Any]:
    """The codes that a tensor-like stores, as a new NumPy array of unsigned integers.

    The integers have the item size of `x`, and the unused high bits of a sub-byte element are
    zero. A quantized tensor gives those of its `data`. Raises TypeError for complex128, since
    no integer is that wide.
    """
    t = _core.borrow(x)
    if t.dtype is _core.complex128:
        raise TypeError("no integer has the size of complex128; take the bits of each part")
    stored = t.data if isinstance(t, QuantizedTensor) else t
    return _core.from_literal(stored).numpy().view(f"u{stored.dtype.itemsize}")


def nextafter(x: object, toward: object) -> Any:
    """The next value of the dtype of `x` after each element, in the direction of `toward`.

    x: a tensor-like of any real float dtype.
    toward: a real tensor-like that broadcasts against `x`. As in NumPy, a Python number is first
        rounded to the dtype of `x` if that is one of NumPy's own. Nothing else is narrowed.

    The result is a NumPy array or scalar of that dtype. It is `toward` where the two are equal,
    and NaN where either is. A step past the largest value overflows as a cast does: to infinity,
    else to NaN, else it stays. Raises TypeError for any other dtype.
    """
    start = _floats(x)
    if type(toward) in (int, float):
        is_numpys = start.dtype in (_core.float16, _core.float32)
        toward = _core.from_literal(toward, start.dtype if is_numpys else _core.float64)
    goal = _core.borrow(toward)
    if goal.dtype.kind == "c":
        raise TypeError(f"toward must be real, not {goal.dtype}")
    goal = _core.from_literal(goal, _core.float64)
    starts, goals = np.broadcast_arrays(start.numpy(), goal.numpy())
    directions = goal if goal.size == 1 else _core.row_major(dense(goals))
    return _core.next_values(_core.row_major(dense(starts)), directions).numpy()[()]


def spacing(x: object) -> Any:
    """The gap from each element's magnitude to the next value of its dtype: one ulp.

    `x` is a tensor-like of any real float dtype; any other raises TypeError. The result is a NumPy
    array or scalar of positive float64. The largest value has the gap that lies below it, and an
    infinity or a NaN gives NaN.
    """
    return _core.spacings(_core.row_major(_floats(x))).numpy()[()]


def _floats(x: object) -> Tensor:
    """The dense values of `x`, where a Python integer counts as a float."""
    return _core.from_literal(x, _core.float64) if type(x) is int else dense(x)


def as_format(spec: object) -> FloatFormat | _core.dtype:
    """A FloatFormat as it is, and anything else as the dtype that it names."""
    return spec if isinstance(spec, FloatFormat) else _core.dtype(spec)


def round_values(
    x: object,
    format: object,
    dtype: object,
    options: CastOptions,
    *chunk: Sequence[int],
) -> Tensor:
    """A tensor-like rounded once to a format or a float dtype, as a new CPU Tensor of `dtype`.

    `dtype` may be None for that of `x`. For a part of a larger array, `chunk` is that array's
    shape and the part's first index, on which stochastic rounding and error messages depend.
    """
    if dtype is None:
        like = _core.borrow(x)
        dtype = _core.float32 if like.is_quantized else like.dtype
        x = x if isinstance(x, _MAY_HOLD_LONG_INTEGERS) else like
    if isinstance(x, _MAY_HOLD_LONG_INTEGERS):
        from .numbers import widened

        _core.check_rounding(format, dtype)
        x = widened(x, format, dtype, options)
    return _core.rounded(x, format, dtype, options, *chunk)
