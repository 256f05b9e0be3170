"""Names the faults behind the mismatches.

A cause is a change to the recipe that makes the actual values from the expected ones: move them,
scale or shift them, round them, then clamp or flush them. A change is accepted if it is right on
nearly all the pairs for which it matters, matching ones included, and on enough distinct mismatches
that noise would not do the same. The whole recipe must then predict nearly all pairs, up to noise.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._formats import tf32
from ..measure.case import Case
from ..measure.outcome import Outcome
from ..measure.rule import rounded
from .evidence import Cause, Evidence, Mask, Values, same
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
# With this many, a mode or a number is named even if noise makes most of the other mismatches.
_MANY_WITNESSES = 24
# A move or a factor must leave no more than this share of a pair's error.
_LEFT_OVER = 1 / 8
# Stale values that fill no region must be at least this share of the whole.
_SCATTERED = 1 / 16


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


def misplaced_values(case: Case, outcome: Outcome) -> Values:
    """A row for each move, with the parts of the expected values that it brings to the sample."""
    index = outcome.profile.sample()[0]["index"]
    moves = [indices for _, indices in _moves(case.shape, index)] if case.expected.shape else []
    if not moves or outcome.figures.counts.mismatches < _MOVING_WITNESSES:
        return np.empty((0, 0))
    found = case.values_at(case.expected, np.concatenate(moves)).reshape(len(moves), -1)
    return found.view(np.float64) if case.rule.is_complex else found.real.copy()


def _moved(outcome: Outcome, e: Evidence) -> Finding | None:
    plain = e.store(e.expected)
    for values, (cause, _) in zip(outcome.misplaced, _moves(outcome.shape, e.index), strict=False):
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


# ---- A factor or an offset ----


class Fit(NamedTuple):
    cost: float
    number: float
    predicted: Values


def _fitted(e: Evidence, values: Values, among: Mask, is_factor: bool) -> Fit | None:
    """The number with the fewest digits that fits about as well as any, if that explains much."""
    apply, undo = (np.multiply, np.divide) if is_factor else (np.add, np.subtract)
    each = undo(e.actual, values)
    known = among & np.isfinite(each) & np.isfinite(values)
    if not known.any():
        return None
    # Rounding hides least of a factor in large values, and of an offset in small ones.
    telling = abs(values) if is_factor else -abs(e.actual)
    clear = known & (telling >= e.quantile(telling, known, 0.5))
    middle = e.quantile(each, clear, 0.5)
    near = clear & (abs(e.actual - apply(values, middle)) <= e.noise(e.actual) + e.gap(e.actual))
    mean = float(np.average(each[near], weights=e.weight[near])) if near.any() else middle

    def fit(digits: int) -> Fit:
        number = float(f"{mean:.{digits}g}")
        predicted = e.store(apply(values, number))
        miss = np.minimum(e.miss(predicted), e.noise(e.actual))
        return Fit(float((e.weight * miss)[known].sum()), number, predicted)

    fits = list(map(fit, (*range(1, 9), 17)))
    best = next((f for f in fits if f.cost <= 1.05 * min(other.cost for other in fits)), None)
    if best and e.allowed is not None:  # a reference tells just how well it must fit
        miss = abs(e.actual - apply(values, best.number)) - e.gap(e.actual) / 2
        misfits = known & (miss > e.allowed * max(abs(best.number) * is_factor, 1))
        best = best if e.total(misfits) <= e.total(known) / 500 else None
    if not best or not _shrinks_errors(e, before := e.store(values), best.predicted, among):
        return None
    # Faint noise moves a few values that lie near a tie, and some tiny number moves those too.
    explained = among & e.mismatch & (e.miss(best.predicted) < e.miss(before))
    is_most = 2 * e.total(explained) >= e.total(among & e.mismatch)
    return best if is_most or e.witnesses(explained) >= _MANY_WITNESSES else None


def _scaled_or_offset(e: Evidence, values: Values, among: Mask) -> Finding | None:
    factor, offset = _fitted(e, values, among, True), _fitted(e, values, among, False)
    # The rounding error of one shared sum, such as a softmax's, looks the same, but is no fault.
    least = min(2**-15, 256 * e.format.eps) if e.format.kind == "f" else 2**-15
    # Values that lie close together let both fit, and then one must fit clearly better.
    if factor and (not offset or 2 * factor.cost < offset.cost):
        text = f"{factor.number:.8g}" if abs(factor.number - 1) > 1e-6 else repr(factor.number)
        cause = Cause("scaled", f"The values look scaled by a factor of {text}.")
        is_fault = factor.number and abs(factor.number - 1) >= least
        return Finding([cause], factor.predicted) if is_fault else None
    if offset and (not factor or 2 * offset.cost < factor.cost):
        cause = Cause("offset", f"The values look offset by {offset.number:.8g}.")
        is_fault = abs(offset.number) >= least * e.typical
        return Finding([cause], offset.predicted) if is_fault else None
    return None


# ---- The ends of the range ----


def _saturated(e: Evidence, outcome: Outcome, values: Values, predicted: Values) -> Finding | None:
    lowest, highest, texts = outcome.profile.lowest, outcome.profile.highest, []
    # A format without an infinity overflows to NaN, on either side.
    reach = np.where(np.isnan(predicted), values * np.inf, predicted)
    for sign, bound, end in ((-1, lowest, e.format.min), (1, highest, e.format.max)):
        if not np.isfinite(bound):
            continue
        at_end = bound == float(end)
        margin = 0 if at_end else np.median(e.noise(np.full(1, bound)))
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


def _unwritten(e: Evidence, wrong: Mask, is_region: bool) -> list[Cause]:
    """A NaN or an infinity is not named, since arithmetic spreads those too."""
    if not wrong.any():
        return []
    stale = e.quantile(e.actual, wrong, 0.5)
    found = wrong & (e.actual == stale)
    if not np.isfinite(stale) or not e.nearly_all(found, wrong):
        return []
    if stale and e.allowed is not None and e.nearly_all(found, e.everywhere):
        return []  # a sum in a narrow format gets stuck too
    # One wrong result may be repeated where the expected one is, but it will hardly be zero.
    count = e.witnesses(found) if stale else e.total(found & e.mismatch)
    is_common = is_region or e.total(found) >= _SCATTERED * e.total(e.everywhere)
    if count < _MOVING_WITNESSES or not is_common:
        return []
    held = f"{stale:.9g}" if stale else "zeros"
    return [Cause("unwritten", f"The wrong elements look unwritten: they hold {held}.")]


def _recipe(outcome: Outcome, e: Evidence) -> Finding:
    """The causes that act on every element, and what they predict."""
    causes, values = _moved(outcome, e) or Finding([], e.expected)
    lowest, highest = outcome.profile.lowest, outcome.profile.highest
    # Pairs that a later step may have clamped or flushed say nothing about the earlier ones.
    flushed = (e.actual == 0) & (abs(values) < e.smallest_normal)
    clamped = e.actual == values.clip(lowest, highest)
    unclamped = ~(clamped & ((values < lowest) | (values > highest)))
    inner = (e.actual != lowest) & (e.actual != highest)
    first = _rounded_otherwise(e, values, unclamped & ~flushed) or _scaled_or_offset(
        e, values, inner & ~flushed
    )
    more, predicted = first or Finding([], e.store(values))
    causes += more
    more, predicted = _saturated(e, outcome, values, predicted) or Finding([], predicted)
    causes += more
    more, predicted = _flushed(e, predicted) or Finding([], predicted)
    return Finding(causes + more, predicted)


def find_causes(outcome: Outcome) -> list[Cause]:
    if outcome.causes is not None or not outcome.is_profiled:
        return outcome.causes or []
    with np.errstate(all="ignore"):
        e = Evidence(outcome)
        causes, predicted = _recipe(outcome, e)
        unexplained = e.miss(predicted) > e.noise(predicted)
        if not e.nearly_all(~unexplained, e.everywhere):
            causes, predicted = [], e.store(e.expected)
            unexplained = e.miss(predicted) > e.noise(predicted)
        if causes and e.witnesses(unexplained) < _MOVING_WITNESSES:
            return causes
        region = find_region(outcome, e)
        return causes + _unwritten(e, unexplained, bool(region)) + region
