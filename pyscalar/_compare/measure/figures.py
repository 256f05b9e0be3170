"""The first pass of a comparison: counts, maxima, sums and the worst mismatches."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ... import _core
from .pieces import Corner
from .rule import Rule
from .totals import UNIT_BITS, decibels, quotient, root_of_ratio, total_from

_WORST = 10


class Reason(enum.IntEnum):
    """Why a pair does not match: the core's ps_reason."""

    BY_DISTANCE = 0
    FRACTION = 1
    ZERO_SIGN = 2
    NOT_FINITE = 3
    UNHELD_ACTUAL = 4
    UNHELD_EXPECTED = 5
    LOST_IMAGINARY = 6


def position_of(index: Any, shape: Sequence[int]) -> tuple[Any, ...]:
    """Unravels a row-major index, or an array of them."""
    position = []
    for length in reversed(shape):
        index, at = divmod(index, length)
        position.append(at)
    return tuple(reversed(position))


class Example(NamedTuple):
    """One mismatch. The codes are each part's bits in the working format."""

    position: Corner
    actual: Any
    expected: Any
    ulp_error: float
    used: float
    finite: bool
    reason: int
    distance: int
    actual_codes: tuple[int, int]
    rounded_codes: tuple[int, int]

    @classmethod
    def within(cls, corner: Corner, shape: Sequence[int], index: int, **fields: Any) -> Example:
        """From the core's fields, which index a piece of this shape."""
        return cls(tuple(map(operator.add, corner, position_of(index, shape))), **fields)


class Counts(NamedTuple):
    mismatches: int
    nonfinite: int
    became_zero: int
    misrounded: int
    net_growth: int  # of those, the ones that grew in magnitude, less the ones that shrank


class Maxima(NamedTuple):
    abs: float
    rel: float
    ulp_error: float
    used: float


class Sums(NamedTuple):
    """Totals over the finite pairs."""

    actual_squares: int
    expected_squares: int
    products: int
    error_squares: int


class Figures(NamedTuple):
    """The errors are those of the finite pairs."""

    counts: Counts
    maxima: Maxima
    sums: Sums
    worst: list[Example]
    only_nans: bool  # are expected

    @property
    def relative_rms(self) -> float:
        if not self.sums.expected_squares:
            return math.inf if self.sums.error_squares else 0.0
        return root_of_ratio(self.sums.error_squares, self.sums.expected_squares)

    @property
    def snr_db(self) -> float:
        signal, noise = self.sums.expected_squares, self.sums.error_squares
        return math.inf if not noise else decibels(signal, noise) if signal else -math.inf

    @property
    def cosine(self) -> float:
        actual, expected, products, _ = self.sums
        if not (actual and expected):
            return float(actual == expected)
        magnitude = min(root_of_ratio(products**2, actual * expected), 1.0)
        return -magnitude if products < 0 else magnitude

    @property
    def bias(self) -> float:
        return quotient(self.counts.net_growth, self.counts.misrounded or 1)

    def expected_rms(self, size: int) -> float:
        return root_of_ratio(self.sums.expected_squares, max(size, 1) << UNIT_BITS)


def measure_piece(rule: Rule, corner: Corner, actual: Any, expected: Any, atol: Any) -> Figures:
    found = _core.compare_figures(rule, actual, expected, atol)
    sums = Sums(**{name: total_from(total) for name, total in found["sums"].items()})
    if found["exact_products"]:
        errors = sums.actual_squares - 2 * sums.products + sums.expected_squares
        sums = sums._replace(error_squares=errors)
    worst = [Example.within(corner, actual.shape, **fields) for fields in found["worst"]]
    only_nans = bool(found["only_nans"]) or 0 in actual.shape
    return Figures(Counts(**found["counts"]), Maxima(**found["maxima"]), sums, worst, only_nans)


def merge_figures(a: Figures, b: Figures) -> Figures:
    worst = sorted(a.worst + b.worst, key=lambda x: (x.finite, -x.used, -x.ulp_error, x.position))
    return Figures(
        Counts(*map(operator.add, a.counts, b.counts)),
        Maxima(*map(max, a.maxima, b.maxima)),
        Sums(*map(operator.add, a.sums, b.sums)),
        worst[:_WORST],
        a.only_nans and b.only_nans,
    )
