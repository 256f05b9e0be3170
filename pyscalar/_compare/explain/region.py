"""Finds one box that holds all the errors but noise, such as a kernel's last tile."""

from __future__ import annotations

import math

import numpy as np

from ..measure.figures import position_of
from ..measure.outcome import Outcome
from ..measure.profile import box_text
from .evidence import NOISE, Cause, Evidence

# Errors that fall at random must be less likely than this to fit such a box.
_CHANCE = 1e-3
_FEWEST = 3
# Errors that are not gross must fill this share of their box.
_DENSE = 0.2
# Mismatches outside the box are noise if they are below this, relative to their values, or if they
# are below NOISE and at least this common.
_FAINT, _WIDESPREAD = 2**-14, 0.1
# Inside the box, errors are this many times those outside.
_CONTRAST = 8


def _grade(outcome: Outcome, relative_error: float) -> int:
    return len(outcome.profile.grades) + int(math.log2(relative_error))


def _volume(box: tuple[range, ...]) -> int:
    return math.prod(map(len, box))


def _could_be_chance(outcome: Outcome, box: tuple[range, ...], count: int) -> bool:
    places = math.prod(n - len(span) + 1 for n, span in zip(outcome.shape, box, strict=True))
    log_chance = math.log(places) + count * math.log(_volume(box) / outcome.size)
    return count < _FEWEST or log_chance > math.log(_CHANCE)


def _is_noise_below(outcome: Outcome, grade: int, outside: int) -> bool:
    grades = outcome.profile.grades
    if grades[_grade(outcome, NOISE) : grade].any():
        return False
    return not grades[_grade(outcome, _FAINT) : grade].any() or bool(
        grades[:grade].sum() >= _WIDESPREAD * outside
    )


def _stands_out(outcome: Outcome, e: Evidence, box: tuple[range, ...], count: int) -> bool:
    """Noise is confined to a box too, where the values outside are zeros or much smaller."""
    inside = np.ones(len(e.index), bool)
    for at, span in zip(position_of(e.index, outcome.shape), box, strict=True):
        inside &= (at >= span.start) & (at < span.stop)
    inside = inside.repeat(e.n_parts)
    miss = e.miss(e.store(e.expected))
    relative = np.nan_to_num(miss / abs(e.expected), nan=np.inf, posinf=np.inf)
    wrong = inside & e.mismatch & (miss > 0)
    if not wrong.any():
        return False
    typical = e.quantile(relative, wrong, 0.5)
    is_gross = 2 * outcome.profile.grades[_grade(outcome, NOISE) :].sum() >= count
    others = ~inside & (e.expected != 0) & np.isfinite(e.expected)
    if not others.any():
        return bool(is_gross)
    is_dense = count >= _DENSE * _volume(box)
    return bool(is_gross or is_dense) and typical > _CONTRAST * e.quantile(relative, others, 0.9)


def find_region(outcome: Outcome, e: Evidence) -> list[Cause]:
    if outcome.profile.is_partial:
        return []
    grades, candidates = outcome.profile.grades, []
    # Against a reference no mismatch is noise, so the box must hold them all.
    for grade in np.flatnonzero(grades).tolist()[: None if e.allowed is None else 1]:
        box, count = outcome.profile.box(grade), int(grades[grade:].sum())
        outside = outcome.size - _volume(box)
        is_small = 2 * outside >= outcome.size and not _could_be_chance(outcome, box, count)
        if is_small and _is_noise_below(outcome, grade, outside):
            candidates.append((count, box))
    if not candidates:
        return []
    # The best box holds many errors, and little else.
    count, box = max(candidates, key=lambda found: found[0] ** 2 / _volume(found[1]))
    if not _stands_out(outcome, e, box, count):
        return []
    return [Cause("region", f"All is well outside the region {box_text(box)}.")]
