"""The core's exact sums, and figures from them that no floating-point mode can change."""

import math
from decimal import Context, Decimal

# A total counts units of 2**-UNIT_BITS; see csrc/number/exact.h.
UNIT_BITS = 2304
_DIGITS = Context(prec=40)


def total_from(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


def quotient(numerator: int, denominator: int) -> float:
    """Rounded to nearest. Python divides small integers in hardware, in the caller's mode."""
    try:
        return (numerator << 64) / (denominator << 64)
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf


def _ratio(numerator: int, denominator: int) -> Decimal:
    return _DIGITS.divide(Decimal(numerator), Decimal(denominator))


def root_of_ratio(numerator: int, denominator: int) -> float:
    return quotient(*_DIGITS.sqrt(_ratio(numerator, denominator)).as_integer_ratio())


def decibels(signal: int, noise: int) -> float:
    """The ratio of two positive powers."""
    numerator, denominator = _DIGITS.log10(_ratio(signal, noise)).as_integer_ratio()
    return quotient(10 * numerator, denominator)
