"""The terms of a comparison in exact fractions, for real values."""

import math
from fractions import Fraction

import ml_dtypes

from support import INTEGERS, oracle

TINIEST = Fraction(1, 2**1074)  # an allowance is a float64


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


def distance(a, e, format, rounding=None, overflow="raise"):
    """In steps from `e` rounded: infinite for a refused fraction, and None if nothing can pass."""
    holder = "uint1" if format == "bool" else format
    rounded, fits = oracle.cast(
        e, holder if overflow == "raise" else format, rounding, overflow == "saturate"
    )
    if (overflow == "raise" and not fits) or not identical(oracle.cast(a, holder)[0], a):
        return None
    if not (math.isfinite(a) and math.isfinite(rounded)):
        return 0 if identical(a, rounded) else None
    is_refused = False
    if is_whole(format) and not rounding and (format != "bool" or overflow == "raise"):
        info = ml_dtypes.iinfo(holder)
        is_refused = int(info.min) < e < int(info.max) and e != int(e)
    return math.inf if is_refused else abs(rank(a, format) - rank(rounded, format))


def ratio(x, limit):
    return Fraction(x) / limit if limit and x != math.inf else math.inf if x else 0


def used(a, e, format, ulps=0, ulp_error=0, atol=0, rtol=0, **cast):
    """The error over the allowance."""
    steps = distance(a, e, format, **cast)
    if steps is None:
        return math.inf
    if not (math.isfinite(a) and math.isfinite(e)):
        return ratio(steps, ulps)
    error = abs(Fraction(a) - Fraction(e))
    slack = Fraction(atol) + Fraction(rtol) * abs(Fraction(e))
    steps_allowed = Fraction(ulp_error) * gap(e, format)
    by_error = ratio(error, round(steps_allowed / TINIEST) * TINIEST + slack)  # as float64 holds it
    if error > steps_allowed + slack:
        by_error = max(by_error, 1 + Fraction(2) ** -52)
    return by_error if by_error <= 1 and not ulps else min(by_error, ratio(steps, ulps))


def matches(a, e, format, **options):
    return used(a, e, format, **options) <= 1


def nearest(x):
    return oracle.cast(x, "float64")[0]


def root(x):
    return nearest(Fraction(math.isqrt(x.numerator * x.denominator << 200), x.denominator << 100))


def figures(actual, expected, format, **tolerances):
    """What `compare(...).to_dict()` should hold of the finite pairs, the indices of the worst
    mismatches, and each mismatch's error over its allowance."""
    pairs = list(zip(oracle.reals(actual), oracle.reals(expected), strict=True))
    finite = {
        i: (Fraction(a), Fraction(e))
        for i, (a, e) in enumerate(pairs)
        if math.isfinite(a) and math.isfinite(e)
    }
    errors = {i: nearest(abs(a - e) / gap(e, format)) for i, (a, e) in finite.items()}
    shares = [used(a, e, format, **tolerances) for a, e in pairs]
    failing = [i for i, share in enumerate(shares) if share > 1]
    both = list(finite.values())
    noise, signal = sum((a - e) ** 2 for a, e in both), sum(e * e for _, e in both)
    product, power = sum(a * e for a, e in both), sum(a * a for a, _ in both)
    growth = [
        (abs(a) > abs(e)) - (abs(a) < abs(e))
        for i, (a, e) in finite.items()
        if distance(*pairs[i], format) != 0 and errors[i] > is_whole(format) / 2
    ]
    found = {
        "size": len(pairs),
        "mismatches": len(failing),
        "max_abs": nearest(max((abs(a - e) for a, e in both), default=0)),
        "max_rel": nearest(max((abs(a / e - 1) for a, e in both if e), default=0)),
        "max_ulp_error": max(errors.values(), default=0),
        "bias": sum(growth) / max(len(growth), 1),
        "tolerance_used": nearest(max(shares, default=0)),
        "became_zero": sum(a == 0 and e != 0 for a, e in pairs),
        "nonfinite": sum(i not in finite and not identical(*p) for i, p in enumerate(pairs)),
    }
    if signal and noise:
        share = noise / signal
        found["relative_rms"] = root(share)
        found["snr_db"] = 10 * (math.log10(share.denominator) - math.log10(share.numerator))
    if signal and power:
        found["cosine"] = root(product**2 / (signal * power)) * (1 if product > 0 else -1)
    failing.sort(key=lambda i: (i in finite, -nearest(shares[i]), -errors.get(i, 0), i))
    return found, failing[:10], {i: nearest(shares[i]) for i in failing}
