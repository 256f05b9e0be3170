"""A comparison with a Reference. Besides each element, it judges the whole, on a sample."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._reference import Reference
from .case import Case
from .operands import Operand, array_operand
from .outcome import Outcome
from .rule import Rule, Values

_SAMPLE, _SAMPLED_COLUMNS = 1 << 16, 1 << 10
# The mean error that any right kernel may have, in units of the noise, and how many standard
# errors chance may add.
_LEAN, _CHANCE = 0.1, 4.0
# The same for the mean square. A rounding is at most 1, and about 0.54 on smooth data.
_SQUARES = 1.0
# Noise under this share of the values comes from the kernel's own additions. Where the inputs have
# few values, those round alike in every element, so half of it may lean.
_FINE = 2**-16
# A check says nothing if the allowance hides this share of the values.
_SWAMPED = 0.75


def _spread(n: int, most: int) -> NDArray[np.int64]:
    count = min(n, most)
    return np.arange(count) * n // count


def _chance(z: Values, counted: NDArray[np.bool_]) -> float:
    """How far the mean of a matrix may stray, if its rows or its columns err together."""
    n = np.count_nonzero(counted)
    limits = [_CHANCE / math.sqrt(n)]
    centred = np.where(counted, z - z[counted].mean(), 0)
    for axis in (0, 1):
        if (groups := np.count_nonzero(counted.any(axis))) >= 8:
            limits.append((_CHANCE + 30 / groups) * np.linalg.norm(centred.sum(axis)) / n)
    # With few rows, what each shares cannot be measured.
    rows = np.count_nonzero(counted.any(1))
    return float(max(limits) + (0.3 / math.sqrt(rows) if rows < 8 else 0))


def _excess(
    z: Values, rounding: Values, allowed: Values, counted: NDArray[np.bool_]
) -> tuple[float, str]:
    """The mean square error beyond correct rounding's. A rounding on the way that was
    not allowed, beside one that was, shows only here. A row or a column may be one draw."""
    draws = min(np.count_nonzero(counted.any(axis)) for axis in (0, 1))
    ratio = float((z * z - rounding * rounding)[counted].sum() / np.square(allowed[counted]).sum())
    limit = _SQUARES + _CHANCE / math.sqrt(draws)
    text = f"the mean square error is {ratio:.2g} times the noise's, and {limit:.2g} is allowed"
    return ratio / limit, text


def _judge_whole(
    rule: Rule, actual: Values, value: Values, noise: Values, bound: Values
) -> tuple[float, str]:
    """The lean or the mean square over its limit, and a sentence. Equal values count once."""
    scale = np.hypot(noise, rule.gap(value) / math.sqrt(12))
    nearest = rule.store(value)
    counted = np.zeros(value.shape, bool)
    counted.flat[np.unique(value, return_index=True)[1]] = True
    counted &= np.isfinite(actual - nearest) & (value != 0) & (bound < 2 * scale)
    found = (0.0, "")
    if not counted.any():
        return found
    if np.median((noise / abs(value))[counted]) < _FINE:
        bound = bound + noise / 2
    elif np.median((noise / scale)[counted]) > 0.5:
        parts = actual - value, nearest - value, noise + bound
        z, rounding, allowed = (part / scale for part in parts)
        found = _excess(z, rounding, allowed, counted)
    for sign, ways in ((np.sign(value), ("toward zero", "away from zero")), (1, ("down", "up"))):
        # Values that crowd together round one way without noise, and around themselves with it.
        z, unrounded = (sign * (actual - target) / scale for target in (nearest, value))
        mean = float(np.median([z[counted].mean(), unrounded[counted].mean(), 0]))
        limit = _LEAN + float((bound / scale)[counted].mean()) + _chance(z, counted)
        if abs(mean) / limit > found[0]:
            text = f"by {abs(mean):.2g} times their noise on average, and {limit:.2g} is allowed"
            found = abs(mean) / limit, f"the errors lean {ways[mean > 0]}, {text}"
    return found[0], found[1] if found[0] > 1 else ""


def _is_swamped(value: Values, error: Values) -> bool:
    """Values that are nothing beside those that can be checked do not count."""
    checked = error < abs(value) / 2
    negligible = max(abs(value[checked]).max(initial=0) / 1024, 2.0**-100)
    hidden = np.count_nonzero(~checked & (error > negligible))
    return bool(hidden > _SWAMPED * (hidden + np.count_nonzero(checked)))


class ReferenceCase(Case):
    """The tolerances that were given add to the reference's error and to the last rounding."""

    def __init__(
        self,
        actual: Operand,
        expected: Reference,
        rule: Rule,
        tolerances: Mapping[str, Operand],
        format_name: str,
        broadcast: bool,
    ) -> None:
        self._given = rule, tolerances
        last = 0.5 if rule.options.rounding in (None, "nearest_even", "nearest_away") else 1
        rule = rule._replace(ulp_error=rule.ulp_error + rule.ulps + last, ulps=0)
        super().__init__(actual, expected.value, rule, tolerances, format_name, broadcast)
        self._adopt(expected)

    def _adopt(self, reference: Reference) -> None:
        self.reference, self._error = reference, reference.error
        self.expected = array_operand(reference.value)
        self.tolerances = {**self._given[1], "error": array_operand(self._error)}

    def _take(self, x: NDArray[Any], at: NDArray[np.int64]) -> Values:
        return np.broadcast_to(x, self.shape).flat[at].astype(np.float64)

    def _given_at(self, at: NDArray[np.int64], value: Values) -> Any:
        rule, tensors = self._given
        each: dict[str, Any] = {"atol": rule.atol, "rtol": rule.rtol}
        each |= {name: self.values_at(t, at).real for name, t in tensors.items()}
        return (
            (rule.ulp_error + rule.ulps) * rule.gap(value)
            + each["atol"]
            + each["rtol"] * abs(value)
        )

    def sample(self, at: NDArray[np.int64]) -> tuple[Values, Values, Values]:
        """At some flat indices: both values, and the error allowed before the last rounding."""
        value = self._take(self.reference.value, at)
        allowed = self._take(self._error, at) + self._given_at(at, value)
        return self.values_at(self.actual, at).real, value, allowed

    def _objection(self) -> tuple[float, str]:
        width = self.shape[-1] if self.shape else 1
        height = math.prod(self.shape[:-1])
        if not height * width:
            return 0.0, ""
        columns = _spread(width, max(_SAMPLED_COLUMNS, _SAMPLE // height))
        grid = _spread(height, _SAMPLE // len(columns))[:, None] * width + columns
        at, reference = grid.ravel(), self.reference
        value, noise, bound = (
            self._take(x, at) for x in (reference.value, reference._noise, reference._bound)
        )
        if _is_swamped(value, self._take(self._error, at)):
            return math.inf, (
                "these inputs cannot test the kernel: the error that a right one could have swamps "
                "the values"
            )
        parts = (
            self.values_at(self.actual, at).real,
            value,
            noise,
            bound + self._given_at(at, value),
        )
        return _judge_whole(self.rule, *(part.reshape(grid.shape) for part in parts))

    def plainly_passes(self) -> bool:
        with np.errstate(all="ignore"):
            return super().plainly_passes() and not self._objection()[1]

    def _measure_once(self) -> Outcome:
        outcome = Case.measure(self)
        with np.errstate(all="ignore"):
            used, objection = self._objection()
        figures = outcome.figures
        if used == math.inf or not figures.counts.mismatches:
            maxima = figures.maxima._replace(used=max(figures.maxima.used, used))
            outcome.figures, outcome.objection = figures._replace(maxima=maxima), objection
        return outcome

    def measure(self) -> Outcome:
        """Against the variant of the reference that fits best."""
        best, chosen = self._measure_once(), self.reference
        for variant in chosen._replay.variants() if chosen._replay and not best.passed else ():
            self._adopt(variant)
            outcome = self._measure_once()
            if outcome.passed:
                return outcome
            if outcome.figures.sums.error_squares < best.figures.sums.error_squares:
                best, chosen = outcome, variant
        if chosen is not self.reference:
            self._adopt(chosen)
        return best
