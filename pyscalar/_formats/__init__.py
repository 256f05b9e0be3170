"""Float formats as values, and rounding to them."""

from collections.abc import Sequence
from typing import Literal

from .. import _core
from .._core import CastOptions, FloatFormat, Tensor

__all__ = ["FloatFormat", "float_format", "tf32"]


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
        x = _core.as_tensor(x)
        dtype = _core.float32 if x.is_quantized else x.dtype
    return _core.rounded(x, format, dtype, options, *chunk)
