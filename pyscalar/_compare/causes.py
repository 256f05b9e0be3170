"""Names the faults behind the mismatches.

A cause is a change to the recipe that makes the actual values from the expected ones: move them,
scale them, round them, then clamp or flush them. A change is accepted if it is right on nearly all
the pairs for which it matters, matching ones included, and on enough distinct mismatches that noise
would not do the same. In the end the whole recipe must predict nearly all pairs, up to noise.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._formats import tf32
from .case import Case
from .evidence import Cause, Evidence, Mask, Values, rounded, same
from .region import find_region

# Where two modes or two detours predict equally well, as on data of one sign, the first is named.
_MODES = {
    "toward_zero": "The values look rounded toward zero, as by dropping low bits.",
    "nearest_away": "Ties look rounded away from zero, and not to even.",
    "toward_positive": "The values look rounded toward positive infinity.",
    "toward_negative": "The values look rounded toward negative infinity.",
}
_DETOURS = (_core.float32, _core.float16, tf32, _core.bfloat16)

# The distinct mismatches that a cause must explain. Noise may well land on the other neighbour,
# but hardly on another element's value, and only by a fault on zero or on one bound.
_ROUNDING_WITNESSES, _MOVING_WITNESSES, _EDGE_WITNESSES = 5, 4, 2
# With this many, a rounding mode is named even if noise makes most of the other mismatches.
_MANY_WITNESSES = 24
# A move or a factor must leave no more than this share of a pair's error.
_LEFT_OVER = 1 / 8


class Finding(NamedTuple):
    causes: list[Cause]
    values: Values  # as the causes leave them


def _shrinks_errors(e: Evidence, before: Values, after: Values, among: Mask) -> bool:
    affected = among & ~same(before, after)
    miss = e.miss(after)
    explained = affected & np.isfinite(miss) & (miss <= _LEFT_OVER * e.miss(before))
    return e.nearly_all(explained, affected) and e.witnesses(explained) >= _MOVING_WITNESSES


# ---- Elements in the wrong place ----


def _moves(
    shape: tuple[int, ...], index: NDArray[np.int64]
) -> Iterator[tuple[Cause, NDArray[np.int64]]]:
    """Each way to misplace elements, with the index from which it takes each of these."""
    columns = shape[-1]
    column = index % columns
    if columns > 1:
        sentence = "Neighbours along the last axis look swapped, as with the wrong nibble order."
        partner = np.where(column ^ 1 < columns, column ^ 1, column)
        yield Cause("swapped_pairs", sentence), index - column + partner
    if len(shape) > 1 and min(shape[-2:]) > 1:
        rows = shape[-2]
        within = index % (rows * columns)
        cause = Cause("transposed", "The last two axes look transposed.")
        yield cause, index - within + within % rows * columns + within // rows
        if rows != columns:
            yield cause, index - within + column * rows + within // columns
    lengths = [length for length in shape if length > 1]
    if len(lengths) > 1 and lengths != list(shape[-2:]):
        cause = Cause("transposed", "The memory looks transposed: read in the other order.")
        for there, back in ("CF", "FC"):
            position = np.unravel_index(index, lengths, there)  # type: ignore[call-overload]
            yield cause, np.ravel_multi_index(position, lengths, order=back)  # type: ignore[call-overload]


def _moved(case: Case, e: Evidence) -> Finding | None:
    moves = list(_moves(case.shape, e.index)) if case.expected.shape else []
    if not moves or e.witnesses(e.everywhere) < _MOVING_WITNESSES:
        return None
    found = case.expected_at(np.concatenate([indices for _, indices in moves]))
    parts = found.view(np.float64).reshape(len(moves), -1, 2)[..., : e.n_parts]
    plain = e.store(e.expected)
    for (cause, _), values in zip(moves, parts.reshape(len(moves), -1), strict=True):
        if _shrinks_errors(e, plain, e.store(values), e.everywhere):
            return Finding([cause], values)
    return None


# ---- Rounding ----


def _rounded_otherwise(e: Evidence, values: Values, among: Mask) -> Finding | None:
    plain = e.store(values)
    wrong = among & ~same(e.actual, plain)
    modes = [mode for mode in _MODES if mode != e.rounding]
    singles = [*((None, mode) for mode in modes), *((detour, None) for detour in _DETOURS)]
    for recipes in (singles, itertools.product(_DETOURS, modes)):
        best, most_hits = None, 0.0
        for detour, mode in recipes:
            predicted = e.store(rounded(values, detour, mode) if detour else values, mode)
            hits, affected = same(e.actual, predicted), among & ~same(predicted, plain)
            if not (e.nearly_all(hits, among) and e.nearly_all(hits, affected)):
                continue
            explains_most = e.total(hits & wrong) >= 0.75 * e.total(wrong)
            if detour and not explains_most:
                continue  # the sample has too few of the matches that could refute it
            needed = _ROUNDING_WITNESSES if explains_most else _MANY_WITNESSES
            if e.total(hits) > most_hits and e.witnesses(hits & affected) >= needed:
                causes = [Cause(mode, _MODES[mode])] if mode else []
                if detour:
                    sentence = f"The values look rounded to {detour.name} on the way."
                    causes.insert(0, Cause(f"via_{detour.name}", sentence))
                best, most_hits = Finding(causes, predicted), e.total(hits)
        if best:
            return best
    return None


# ---- A factor ----


def _fitted_factor(e: Evidence, values: Values, among: Mask) -> float | None:
    """The factor with the fewest digits that fits about as well as any."""
    ratios = e.actual / values
    known = among & np.isfinite(ratios) & np.isfinite(values)
    if not known.any():
        return None
    large = known & (abs(values) >= e.quantile(abs(values), known, 0.5))
    middle = e.quantile(ratios, large, 0.5)
    near = large & (abs(e.actual - middle * values) <= e.noise(e.actual) + e.gap(e.actual))
    mean = float(np.average(ratios[near], weights=e.weight[near])) if near.any() else middle

    def cost(factor: float) -> float:
        miss = np.minimum(e.miss(e.store(factor * values)), e.noise(e.actual))
        return float((e.weight * miss)[known].sum())

    factors = [float(f"{mean:.{digits}g}") for digits in (*range(1, 9), 17)]
    costs = list(map(cost, factors))
    return next((f for f, c in zip(factors, costs, strict=True) if c <= 1.05 * min(costs)), None)


def _scaled(e: Evidence, values: Values, among: Mask) -> Finding | None:
    factor = _fitted_factor(e, values, among)
    # The rounding error of one shared sum, such as a softmax's, is a factor too, but no fault.
    least = min(2**-15, 256 * e.format.eps) if e.format.kind == "f" else 2**-15
    if not factor or abs(factor - 1) < least:
        return None
    predicted = e.store(factor * values)
    if not _shrinks_errors(e, e.store(values), predicted, among):
        return None
    text = f"{factor:.8g}" if abs(factor - 1) > 1e-6 else repr(factor)
    return Finding([Cause("scaled", f"The values look scaled by a factor of {text}.")], predicted)


# ---- The ends of the range ----


def _saturated(e: Evidence, case: Case, values: Values, predicted: Values) -> Finding | None:
    lowest, highest, texts = case.survey.lowest, case.survey.highest, []
    # A format without an infinity overflows to NaN, on either side.
    reach = np.where(np.isnan(predicted), values * np.inf, predicted)
    for sign, bound, end in ((-1, lowest, e.format.min), (1, highest, e.format.max)):
        at_end = bound == float(end)
        margin = 0 if at_end else e.noise(np.full(1, bound))
        beyond, clamped = sign * (reach - bound) > margin, e.actual == bound
        if not e.nearly_all(clamped, beyond) or (lowest == highest and not (at_end and bound)):
            continue
        if e.witnesses(beyond & clamped) >= (1 if at_end and bound else _EDGE_WITNESSES):
            predicted = np.where(sign * (reach - bound) > 0, bound, predicted)
            texts.append(f"{bound:.9g}")
    sentence = f"The values look saturated: clamped at {' and '.join(texts)}."
    return Finding([Cause("saturated", sentence)], predicted) if texts else None


def _flushed(e: Evidence, predicted: Values) -> Finding | None:
    subnormal = (predicted != 0) & (abs(predicted) < e.smallest_normal)
    zero = e.actual == 0
    if not e.nearly_all(zero, subnormal) or e.witnesses(zero & subnormal) < _EDGE_WITNESSES:
        return None
    if e.total(zero & (abs(predicted) >= 2 * e.smallest_normal)) > e.total(subnormal):
        return None  # larger values vanished as well
    cause = Cause("flush_to_zero", "Subnormal results look flushed to zero.")
    return Finding([cause], np.where(subnormal, 0.0, predicted))


def _recipe(case: Case, e: Evidence) -> Finding:
    """The causes that act on every element, and what they predict."""
    causes, values = _moved(case, e) or Finding([], e.expected)
    lowest, highest = case.survey.lowest, case.survey.highest
    # Pairs that a later step may have clamped or flushed say nothing about the earlier ones.
    flushed = (e.actual == 0) & (abs(values) < e.smallest_normal)
    clamped = e.actual == values.clip(lowest, highest)
    unclamped = ~(clamped & ((values < lowest) | (values > highest)))
    inner = (e.actual != lowest) & (e.actual != highest)
    first = _rounded_otherwise(e, values, unclamped & ~flushed) or _scaled(
        e, values, inner & ~flushed
    )
    more, predicted = first or Finding([], e.store(values))
    causes += more
    more, predicted = _saturated(e, case, values, predicted) or Finding([], predicted)
    causes += more
    more, predicted = _flushed(e, predicted) or Finding([], predicted)
    return Finding(causes + more, predicted)


def find_causes(case: Case) -> list[Cause]:
    if not case.figures.counts.mismatches:
        return []
    with np.errstate(all="ignore"):
        e = Evidence(case)
        causes, predicted = _recipe(case, e)
        unexplained = e.miss(predicted) > e.noise(predicted)
        if not e.nearly_all(~unexplained, e.everywhere):
            causes = []
        if causes and e.witnesses(unexplained) < _MOVING_WITNESSES:
            return causes
        return causes + find_region(case, e)
