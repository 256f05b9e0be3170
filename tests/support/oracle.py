"""The cast rules in exact rational arithmetic. Facts on the formats come from ml_dtypes."""

import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from support import INTEGERS, PARTS

E8M0 = "float8_e8m0fnu"


class Format(NamedTuple):
    """The arguments of pyscalar.float_format. It stands wherever a float dtype's name does."""

    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: str = "ieee"
    subnormals: bool = True

    def value(self, code):
        field, fraction = divmod(code, 2**self.mantissa_bits)
        significand = (field > 0) + Fraction(fraction, 2**self.mantissa_bits)
        return significand * Fraction(2) ** (max(field, 1) - self.bias)

    @property
    def largest_code(self):
        reserved = {"ieee": 2**self.mantissa_bits, "fn": 1, "p3109": 1}.get(self.specials, 0)
        return 2 ** (self.exponent_bits + self.mantissa_bits) - 1 - reserved


@cache
def float_format(name):
    """Mantissa bits, the smallest normal exponent, the largest value, and what specials survive."""
    if isinstance(name, Format):
        return (
            name.mantissa_bits,
            1 - name.bias,
            float(name.value(name.largest_code)),
            name.specials in ("ieee", "p3109"),
            name.specials != "finite" and (name.specials != "ieee" or name.mantissa_bits > 0),
            name.specials not in ("fnuz", "p3109"),
        )
    info = ml_dtypes.finfo(name)
    inf, nan, zero = np.array([np.inf, np.nan, -0.0], np.float32).astype(name).astype(np.float64)
    lowest = math.frexp(float(info.smallest_normal))[1] - 1
    return (
        info.nmant,
        lowest,
        float(info.max),
        inf == np.inf,
        np.isnan(nan),
        zero == 0 and np.signbit(zero),
    )


def _inward(mode, negative):
    return mode in ("toward_zero", "toward_positive" if negative else "toward_negative")


def _whole(magnitude, mode, negative):
    if mode == "nearest_even":
        return round(magnitude)
    if mode == "nearest_away":
        return math.floor(magnitude + Fraction(1, 2))
    return math.floor(magnitude) if _inward(mode, negative) else math.ceil(magnitude)


def _to_float(x, name, mode, saturate):
    mantissa, lowest, largest, has_inf, has_nan, signed_zero = float_format(name)
    if x != x:
        return (math.nan, True) if has_nan else (0.0, False)
    negative = x < 0 or (x == 0 and math.copysign(1, x) < 0)
    sign = -1.0 if negative else 1.0
    if name == E8M0 and x <= 0:
        return (2.0**-127 if saturate else math.nan), False
    beyond = largest if saturate else math.inf if has_inf else math.nan if has_nan else largest
    if abs(x) == math.inf:
        return sign * beyond, has_inf
    magnitude = abs(Fraction(x))
    exponent = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    exponent -= magnitude < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, lowest) - mantissa)
    # A tie goes to the even code, which counts the steps of the binades below too.
    below = 0 if name == E8M0 else max(exponent - lowest, 0) << mantissa
    rounded = max(_whole(magnitude / step + below, mode, negative) - below, name == E8M0) * step
    if isinstance(name, Format) and not name.subnormals and rounded < Fraction(2) ** lowest:
        rounded = 0
    if rounded > largest:
        return sign * (largest if _inward(mode, negative) else beyond), False
    return (sign * float(rounded) if rounded or signed_zero else 0.0), True


def _to_integer(x, name, mode, saturate):
    info = ml_dtypes.iinfo(name)
    low, high = int(info.min), int(info.max)
    if x != x:
        return 0, False
    whole = (
        x if abs(x) == math.inf else _whole(abs(Fraction(x)), mode, x < 0) * (-1 if x < 0 else 1)
    )
    fits = low <= whole <= high
    if isinstance(x, int) and not saturate:
        return (whole - low) % (high - low + 1) + low, fits
    return min(max(whole, low), high), fits


def cast(x, name, mode=None, saturate=False):
    """What an int, float or Fraction becomes in a real dtype, and whether it fits."""
    if name == "bool":
        return x != 0, True
    if name in INTEGERS:
        return _to_integer(x, name, mode or "toward_zero", saturate)
    return _to_float(x, name, mode or "nearest_even", saturate)


def reals(array):
    """The exact values of an array as a flat list, complex numbers as two each."""
    array = np.ascontiguousarray(array).ravel()
    name = PARTS.get(array.dtype.name, array.dtype.name)
    wide = (
        np.uint64 if name == "uint64" else np.int64 if name in ("bool", *INTEGERS) else np.float64
    )
    with np.errstate(invalid="ignore"):
        return array.view(name).astype(wide).tolist()


def landmarks(name):
    """Values where a dtype's rounding changes: representable ones, and the ties beside them."""
    if name == "bool":
        return [Fraction(1)]
    if name in INTEGERS:
        info = ml_dtypes.iinfo(name)
        return [
            abs(int(n)) + Fraction(k, 2) for n in (0, 2, info.min, info.max) for k in (-1, 0, 1, 2)
        ]
    mantissa, lowest, largest = float_format(name)[:3]
    top = math.frexp(largest)[1] - 1
    marks = [Fraction(2) ** (lowest - mantissa) * Fraction(k, 2) for k in (1, 2, 3)]
    for exponent in {lowest, 0, min(top, 26), min(top, 61)}:
        marks += [Fraction(2) ** exponent * (1 + Fraction(k, 2 << mantissa)) for k in (0, 1, 3)]
    return marks + [Fraction(largest) + k * Fraction(2) ** (top - mantissa - 1) for k in (0, 1, 2)]


@cache
def boundary_inputs(source, target):
    """Elements of the real dtype `source` on and beside the boundaries of `target`."""
    if source == "bool":
        return np.array([False, True])
    marks = [sign * mark for mark in landmarks(target) for sign in (1, -1)]
    values = [
        cast(mark, source, "toward_zero", True)[0] for mark in [*marks, -(2**1100), 2**1100, 0]
    ]
    if source in INTEGERS:
        near = np.array(values, np.uint64 if source[0] == "u" else np.int64).astype(source)
        bits = ml_dtypes.iinfo(source).bits
    else:
        near = np.array([*values, -0.0, math.inf, -math.inf, math.nan]).astype(source)
        bits = ml_dtypes.finfo(source).bits
    codes = near.view(f"u{near.itemsize}")
    return np.unique(np.concatenate([codes - 1, codes, codes + 1]) & (2**bits - 1)).view(source)
