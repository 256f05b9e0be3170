"""The terms of a comparison in exact fractions, for real values."""

import math
from fractions import Fraction

import ml_dtypes

from support import INTEGERS, oracle


def is_whole(format):
    return format == "bool" or format in INTEGERS


def binade(x):
    x = abs(Fraction(x))
    exponent = x.numerator.bit_length() - x.denominator.bit_length()
    return exponent - (x < Fraction(2) ** exponent)


def gap(x, format):
    if is_whole(format):
        return 1
    mantissa, lowest, largest = oracle.float_format(format)[:3]
    exponent = max(min(binade(x), binade(largest)), lowest) if x else lowest
    return Fraction(2) ** (exponent - mantissa)


def rank(x, format):
    """Counts the format's values from zero to `x`."""
    if is_whole(format) or not x:
        return int(x)
    mantissa, lowest = oracle.float_format(format)[:2]
    steps = abs(Fraction(x)) / gap(x, format) + (max(binade(x) - lowest, 0) << mantissa)
    if not getattr(format, "subnormals", True):
        steps -= 2**mantissa - 1
    return steps if x > 0 else -steps


def identical(a, e):
    return a == e or (a != a and e != e)


def matches(a, e, format, ulps=0, ulp_error=0, atol=0, rtol=0, rounding=None, overflow="raise"):
    holder = "uint1" if format == "bool" else format
    rounded, fits = oracle.cast(
        e, holder if overflow == "raise" else format, rounding, overflow == "saturate"
    )
    if (overflow == "raise" and not fits) or not identical(oracle.cast(a, holder)[0], a):
        return False
    if not (math.isfinite(a) and math.isfinite(rounded)):
        return identical(a, rounded)
    is_refused = False
    if is_whole(format) and not rounding and (format != "bool" or overflow == "raise"):
        info = ml_dtypes.iinfo(holder)
        is_refused = int(info.min) < e < int(info.max) and e != int(e)
    if not is_refused and abs(rank(a, format) - rank(rounded, format)) <= ulps:
        return True
    if not math.isfinite(e):
        return False
    allowed = Fraction(ulp_error) * gap(e, format) + Fraction(atol)
    return abs(Fraction(a) - Fraction(e)) <= allowed + Fraction(rtol) * abs(Fraction(e))


def nearest(x):
    return oracle.cast(x, "float64")[0]


def root(x):
    return nearest(Fraction(math.isqrt(x.numerator * x.denominator << 200), x.denominator << 100))


def figures(actual, expected, format, **tolerances):
    """What `compare(...).to_dict()` should hold, and the indices of the worst mismatches."""
    pairs = list(zip(oracle.reals(actual), oracle.reals(expected), strict=True))
    finite = {
        i: (Fraction(a), Fraction(e))
        for i, (a, e) in enumerate(pairs)
        if math.isfinite(a) and math.isfinite(e)
    }
    errors = {i: nearest(abs(a - e) / gap(e, format)) for i, (a, e) in finite.items()}
    failing = [i for i, (a, e) in enumerate(pairs) if not matches(a, e, format, **tolerances)]
    both = list(finite.values())
    noise, signal = sum((a - e) ** 2 for a, e in both), sum(e * e for _, e in both)
    product, power = sum(a * e for a, e in both), sum(a * a for a, _ in both)
    growth = [(abs(a) > abs(e)) - (abs(a) < abs(e)) for a, e in both if a != e]
    found = {
        "size": len(pairs),
        "mismatches": len(failing),
        "max_abs": nearest(max((abs(a - e) for a, e in both), default=0)),
        "max_rel": nearest(max((abs(a / e - 1) for a, e in both if e), default=0)),
        "max_ulp_error": max(errors.values(), default=0),
        "bias": sum(growth) / max(len(growth), 1),
        "became_zero": sum(a == 0 and e != 0 for a, e in pairs),
        "nonfinite": sum(i not in finite and not identical(*p) for i, p in enumerate(pairs)),
    }
    if signal and noise:
        ratio = noise / signal
        found["relative_rms"] = root(ratio)
        found["snr_db"] = 10 * (math.log10(ratio.denominator) - math.log10(ratio.numerator))
    if signal and power:
        found["cosine"] = root(product**2 / (signal * power)) * (1 if product > 0 else -1)
    return found, sorted(failing, key=lambda i: (i in finite, -errors.get(i, 0), i))[:10]
