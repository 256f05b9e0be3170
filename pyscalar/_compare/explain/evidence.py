"""A weighted sample of pairs, and the tests that a supposed cause must pass on it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..measure.outcome import Outcome

Values = NDArray[np.float64]
Mask = NDArray[np.bool_]

# The share of elements that counts as nearly all.
NEARLY_ALL = 0.9
# Accumulation noise stays under one step plus this share of the typical magnitude.
NOISE = 2**-6


class Cause(NamedTuple):
    tag: str
    sentence: str


def same(a: Values, b: Values) -> Mask:
    equal: Mask = (a == b) | (np.isnan(a) & np.isnan(b))
    return equal


class Evidence:
    """The parts of a complex pair count as two pairs. NumPy's warnings must be off."""

    def __init__(self, outcome: Outcome) -> None:
        pairs, weights = outcome.profile.sample()
        rule = outcome.rule
        self.format, self.store, self.gap = rule.format, rule.store, rule.gap
        self.n_parts = 2 if outcome.rule.is_complex else 1
        self.index: NDArray[np.int64] = pairs["index"].copy()
        self.actual: Values = pairs["actual"][:, : self.n_parts].ravel()
        self.expected: Values = pairs["expected"][:, : self.n_parts].ravel()
        self.mismatch: Mask = pairs["mismatch"].repeat(self.n_parts) != 0
        self.weight: Values = weights.repeat(self.n_parts)
        self.allowed = outcome.allowed
        self.everywhere: Mask = np.ones(len(self.actual), bool)
        self.rounding = rule.rounding
        self.smallest_normal = self.format.smallest_normal if self.format.kind == "f" else 0.0

        both = np.minimum(abs(self.actual), abs(self.expected))
        known = np.isfinite(both)
        self.typical = float((both * self.weight / self.weight.sum())[known].sum())

    def noise(self, predicted: Values) -> Values:
        """How far a result that is right may lie from each prediction."""
        return self.gap(predicted) + (
            NOISE * self.typical if self.allowed is None else self.allowed
        )

    def miss(self, predicted: Values) -> Values:
        """How far each actual value lies from its prediction."""
        distance = np.nan_to_num(abs(self.actual - predicted), nan=np.inf, posinf=np.inf)
        return np.where(same(self.actual, predicted), 0.0, distance)

    def total(self, chosen: Mask) -> float:
        """About how many pairs of the whole are like the chosen ones."""
        return float(self.weight[chosen].sum())

    def nearly_all(self, chosen: Mask, among: Mask) -> bool:
        return self.total(chosen & among) >= NEARLY_ALL * self.total(among) > 0

    def quantile(self, values: Values, among: Mask, share: float) -> float:
        order = np.argsort(values[among], kind="stable")
        below = np.cumsum(self.weight[among][order])
        return float(values[among][order][np.searchsorted(below, share * below[-1])])

    def witnesses(self, explained: Mask) -> int:
        """Counts distinct mismatches: noise treats equal pairs alike, so those count as one."""
        chosen = explained & self.mismatch
        pairs = np.stack([self.actual[chosen], self.expected[chosen]], axis=1)
        return len(set(pairs.view("V16").ravel().tolist()))
