"""Names faults in a kernel's arithmetic, by running its reference again with each of them.

A fault is named only if it predicts nearly all of a sample within the allowance, and if a chance
fit that good is out of the question.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._formats import tf32
from ..measure.outcome import Outcome
from ..measure.rule import Values, rounded
from ..measure.verdict import ReferenceCase
from .evidence import Cause, Mask
from .sums import Range, Sums, is_telling, narrow_accumulator, ranges_that_fit

_AT_RANDOM, _MISMATCHES, _MOST_TERMS = 1024, 128, 1 << 21
# Only the last sums of a function are looked into, and their indices are found a digit at a time.
_LAST_SUMS, _BASE = 4, 256

# What rounded inputs or a narrow accumulator can look like.
_MIMICS = {"scaled", "offset", "saturated", "unwritten", "via_float16", "via_bfloat16", "via_tf32"}
_FORMATS = {"TF32": tf32, "float16": _core.float16, "bfloat16": _core.bfloat16}


class Sample(NamedTuple):
    actual: Values
    value: Values
    allowed: Values  # with the last rounding
    half_gap: Values
    replay: Callable[..., tuple[Values, list[str]]]

    def fits(self, predicted: Values) -> bool:
        close = abs(self.actual - predicted) <= self.allowed
        wrong = abs(self.actual - self.value) > self.allowed
        return bool(close.mean() >= 0.99 and close[wrong].mean() >= 0.9)

    def is_explained_by(self, predicted: Values) -> bool:
        close = abs(self.actual - predicted) <= self.allowed
        return self.fits(predicted) and is_telling(self.actual - self.value, self.allowed, close)


# ---- Inputs that were rounded ----


def _rounded_inputs(sample: Sample) -> Cause | None:
    inputs: list[Values] = []

    def note(number: int, x: Values) -> Values:
        inputs.append(x)
        return x

    has_products = "product" in sample.replay(alter=note)[1]

    def places(change: Callable[[Values], Values]) -> Iterator[tuple[str, dict[str, Any]]]:
        changed = [i for i, x in enumerate(inputs) if (change(x) != x).any()]
        for i in changed if 1 < len(changed) <= 4 else ():
            yield f"Float input {i} looks", {"alter": lambda n, x, i=i: change(x) if n == i else x}
        if changed:
            yield "The inputs look", {"alter": lambda _, x: change(x)}
        if has_products:
            yield "The inputs of the products look", {"on_factor": change}

    best: tuple[float, str] | None = None
    for (name, format), mode in itertools.product(
        _FORMATS.items(), ("nearest_even", "toward_zero", "nearest_away")
    ):
        for subject, fault in places(partial(rounded, format=format, rounding=mode)):
            predicted = sample.replay(**fault)[0]
            cost = float(np.square((sample.actual - predicted) / sample.allowed).sum())
            if sample.is_explained_by(predicted) and not (best and cost >= 0.8 * best[0]):
                how = "cut" if mode == "toward_zero" else "rounded"
                best = (
                    cost,
                    f"{subject} {how} to {name}, of {format.mantissa_bits + 1} significant bits.",
                )
    return best and Cause("rounded_inputs", best[1])


# ---- From the outputs back to one of the function's sums ----


def _shifted(sample: Sample, number: int, shift: Callable[[Values], Any]) -> Values:
    """The outputs, once something is added to the flattened results of a sum."""

    def change(n: int, totals: Values, terms_of: object) -> None:
        if n == number:
            totals += np.reshape(shift(totals.ravel()), totals.shape)

    return sample.replay(on_sum=change)[0]


_Sources = tuple[NDArray[np.int64], Values, Mask, int]


def _sources(sample: Sample, number: int) -> _Sources:
    """For each output: the result of the sum that it follows, its slope, and whether it follows
    only that one; and the number of results. The sum is nudged to spell out its indices."""
    seen: list[Values] = []

    def nudge(totals: Values, place: int = 0) -> Values:
        sizes = np.nan_to_num(abs(totals), posinf=0)
        seen.append(2**-22 * (sizes + np.median(sizes)))
        digits = np.arange(len(totals)) // place % _BASE if place else 0
        return seen[0] * (1 + digits / _BASE)

    unit = _shifted(sample, number, nudge) - sample.value
    index, is_sure, place, size = np.zeros(len(unit)), unit != 0, 1, len(seen[0])
    while place < size:
        digit = (
            (_shifted(sample, number, partial(nudge, place=place)) - sample.value) / unit - 1
        ) * _BASE
        is_sure &= abs(digit - np.rint(digit)) < 0.05
        index, place = index + place * np.rint(digit), place * _BASE
    is_sure &= (index >= 0) & (index < size)
    at = np.where(is_sure, index, 0).astype(np.int64)
    return at, unit / seen[0][at], is_sure, size


def _fits_with_terms(sample: Sample, number: int, sources: _Sources, found: Range) -> bool:
    """Of a flat output, it is not known which sum it follows."""
    at, is_sloped = np.unique(sources[0]), sources[1] != 0

    def change(n: int, totals: Values, terms_of: Callable[[Any], Values]) -> None:
        if n == number:
            extra = [terms_of(some)[:, found.terms].sum(1) for some in np.array_split(at, 32)]
            totals.flat[at] += found.sign * np.concatenate(extra)

    return sample.fits(np.where(is_sloped, sample.replay(on_sum=change)[0], sample.actual))


def _observed(sample: Sample, number: int, kind: str, sources: _Sources) -> Sums | None:
    """What the kernel must have had for a sum, if all else is right."""
    at, slopes, is_sure, size = sources
    # An output that is flat or was clamped to zero tells little.
    is_sure = is_sure & (sample.actual != 0)
    if is_sure.mean() < 1 / 8:
        return None
    is_sure &= abs(slopes) >= np.quantile(abs(slopes[is_sure]), 0.75) / 2
    clearest = np.flatnonzero(is_sure)[
        np.argsort((sample.allowed / abs(slopes))[is_sure], kind="stable")
    ]
    chosen = np.sort(clearest[np.unique(at[clearest], return_index=True)[1]])
    at, slopes = at[chosen], slopes[chosen]
    actual, allowed = sample.actual[chosen], sample.allowed[chosen]

    errors, outputs = np.zeros(len(at)), sample.value[chosen]

    def spread(totals: Values) -> Any:
        return np.bincount(at, errors, size)

    for _ in range(10):  # the secant method
        if (is_found := abs(actual - outputs) <= allowed / 64).all():
            break
        steps = np.where(is_found, 0, (actual - outputs) / slopes)
        errors[:] += steps
        reached = _shifted(sample, number, spread)[chosen]
        is_lost = ~np.isfinite(reached)  # as past zero under a logarithm, so it goes half as far
        errors[is_lost] -= steps[is_lost]
        slopes = np.select([is_lost, is_found], [2 * slopes, slopes], (reached - outputs) / steps)
        outputs = np.where(is_lost, outputs, reached)
    kept = np.flatnonzero((abs(actual - outputs) <= allowed) & (abs(slopes) > 0))
    if len(kept) < max(len(at) / 2, 1):
        return None
    found: list[Values] = []

    def take(n: int, totals: Values, terms_of: Callable[[Any], Values]) -> None:
        if n == number:
            most = max(_MOST_TERMS // (terms_of(at[:1]).shape[1] or 1), 16)
            found.append(terms_of(at[kept[:most]]))

    sample.replay(on_sum=take)
    if not found:
        return None
    kept = kept[: len(found[0])]
    scales = abs(slopes[kept])
    return Sums(
        kind, found[0], errors[kept], allowed[kept] / scales, sample.half_gap[chosen][kept] / scales
    )


def _sample_of(case: ReferenceCase, outcome: Outcome) -> Sample:
    pairs, generator = outcome.profile.sample()[0], np.random.default_rng(0)
    wrong = generator.permutation(pairs["index"][pairs["mismatch"] != 0])[:_MISMATCHES]
    others = generator.choice(outcome.size, min(outcome.size, _AT_RANDOM), replace=False)
    at = generator.permutation(np.union1d(wrong, others))
    actual, value, allowed = case.sample(at)
    known = np.isfinite(actual - value)
    at, actual, value, allowed = (x[known] for x in (at, actual, value, allowed))
    half_gap = case.rule.gap(np.maximum(abs(actual), abs(value))) / 2
    return Sample(
        actual, value, allowed + half_gap, half_gap, partial(case.reference._replay.values, at)
    )


def with_arithmetic(case: ReferenceCase, outcome: Outcome, causes: list[Cause]) -> list[Cause]:
    """Takes the causes that the values alone suggest. Lost terms can look like a factor or a
    rounding, so a fault in the arithmetic replaces them, and one that may be there drops them."""
    if case.reference._replay is None or case.reference.shape != case.shape:
        return causes
    sample = _sample_of(case, outcome)
    again, kinds = sample.replay()
    if not (abs(sample.actual - sample.value) > sample.allowed).any():
        # The mismatches are infinities or NaNs, which a sum's overflow would give as well.
        return [cause for cause in causes if not (kinds and cause.tag.startswith("via_"))]
    # The inputs may have changed since, or the function may draw random numbers.
    if not (abs(again - sample.value) <= sample.allowed / 64).all():
        return causes
    sample, observed = sample._replace(value=again), []
    for number in reversed(range(len(kinds))[-_LAST_SUMS:]):
        sources = _sources(sample, number)
        sums = _observed(sample, number, kinds[number], sources)
        if sums and sums.terms.shape[1] > 1 and (abs(sums.errors) > sums.allowed).any():
            observed.append(sums)
            for found in ranges_that_fit(sums):
                if not _fits_with_terms(sample, number, sources, found):
                    causes = [cause for cause in causes if cause.tag not in ("scaled", "offset")]
                elif found.cause:
                    return [found.cause]
                else:
                    causes = []
    if not {cause.tag for cause in causes} <= _MIMICS:
        return causes
    fault = _rounded_inputs(sample) or next(filter(None, map(narrow_accumulator, observed)), None)
    # Where nothing is summed, rounding the input and rounding the result can be one and the same.
    return causes if not fault else [fault] if kinds else [fault, *causes]
