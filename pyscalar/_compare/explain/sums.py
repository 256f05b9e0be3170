"""Tells from a sum's terms and its errors which terms it lost or repeated, or in what it added."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..measure.rule import Values
from .evidence import Cause, Mask

# A fit must be less likely than 2**-_BITS by chance, on at least this many distinct errors.
_BITS, _WITNESSES = 14, 3
# The best range must beat any other account by this much, as chi squared.
_MARGIN = 12
# A kernel adds each part in its own order, which now and then changes a rounding.
_MOSTLY = 0.6
_GRID, _SIMULATED, _MOST_STEPS = 512, 48, 1 << 13


class Sums(NamedTuple):
    """Some results of one sum."""

    kind: str
    terms: Values  # a row for each
    errors: Values
    allowed: Values
    resolution: Values  # what the output's last rounding alone hides

    def only(self, rows: Any) -> Sums:
        return Sums(self.kind, *(part[rows] for part in self[1:]))


def is_telling(errors: Values, allowed: Values, fits: Mask, more_bits: float = 0) -> bool:
    """Whether enough errors were predicted, each to within a small part of its size."""
    hits = fits & (abs(errors) > allowed)
    distinct = np.unique(errors[hits], return_index=True)[1]
    bits = (1 + np.log2(abs(errors) / allowed)[hits][distinct]).sum()
    return bool(len(distinct) >= _WITNESSES and bits >= _BITS + more_bits)


# ---- A range of terms ----


def _best_range(prefixes: Values, target: Values) -> tuple[int, int, float, float]:
    """The range whose sums are nearest the target, its squared distance, and the next best one.

    `prefixes` has a row for each sum up to an index. The ranges between points of a grid and the
    short ones are tried first, and then each end of the best moves freely.
    """
    n = len(prefixes) - 1
    squares, along = np.einsum("ks,ks->k", prefixes, prefixes), prefixes @ target
    grid = np.unique(np.linspace(0, n, _GRID + 1).astype(int))
    coarse = squares[grid][:, None] + squares[grid] - 2 * prefixes[grid] @ prefixes[grid].T
    coarse += 2 * (along[grid][:, None] - along[grid]) + target @ target
    coarse[np.tril_indices(len(grid))] = np.inf
    costs: dict[tuple[int, int], float] = {}

    def note(starts: Any, stops: Any) -> None:
        found = squares[starts] + squares[stops] - 2 * np.vecdot(prefixes[starts], prefixes[stops])
        found += 2 * (along[starts] - along[stops]) + target @ target
        starts, stops = np.broadcast_arrays(np.arange(n + 1)[starts], np.arange(n + 1)[stops])
        for i in np.argsort(found)[:3]:  # again, without that formula's cancellation
            miss = prefixes[stops[i]] - prefixes[starts[i]] - target
            costs[int(starts[i]), int(stops[i])] = miss @ miss

    start, stop = grid[[*np.unravel_index(coarse.argmin(), coarse.shape)]]
    note([start], [stop])
    for length in (1, 2, 3, 4, 8, 16, 32, 64):
        if length < n:
            note(np.s_[:-length], np.s_[length:])
    for _ in range(2):
        start, stop = min(costs, key=costs.__getitem__)
        note(np.s_[:stop], [stop])
        start, stop = min(costs, key=costs.__getitem__)
        note([start], np.s_[start + 1 :])
    first, second = sorted(costs, key=costs.__getitem__)[:2]
    return *first, costs[first], costs[second]


def _plain_misfit(s: Sums) -> Values:
    """What is left of the errors after one factor, or one offset. Terms of one sign make those look
    like other faults."""
    target = s.errors / s.allowed
    lines = s.terms.sum(1) / s.allowed, 1 / s.allowed
    misfits = [target - x * np.nan_to_num(x @ target / (x @ x)) for x in lines]
    return min(misfits, key=lambda misfit: float(misfit @ misfit)) * s.allowed


class Range(NamedTuple):
    """Terms that fit the errors at least as well as a factor or an offset does."""

    sign: int
    terms: slice
    cause: Cause | None  # unless other accounts fit about as well


def ranges_that_fit(s: Sums) -> Iterator[Range]:
    s = s.only(np.unique(s.errors, return_index=True)[1])  # equal sums are one witness
    count, n = s.terms.shape
    prefixes = np.zeros((n + 1, count))
    np.cumsum((s.terms / s.allowed[:, None]).T, 0, out=prefixes[1:])
    target = s.errors / s.allowed
    if not np.isfinite(prefixes[-1] + target).all():
        return
    otherwise = np.square(_plain_misfit(s) / s.allowed).sum()
    for sign, tag, how in ((-1, "missing_terms", "left out"), (1, "repeated_terms", "added twice")):
        start, stop, cost, rival = _best_range(prefixes, sign * target)
        fits = abs(prefixes[stop] - prefixes[start] - sign * target) <= 1.5
        margin = _MARGIN * cost / count + 1
        if fits.mean() < 0.9 or cost > otherwise + margin:
            continue
        is_clear = min(rival, otherwise) > cost + margin and is_telling(
            s.errors, s.allowed, fits, np.log2(n)
        )
        which = f"k = {start}" if stop - start == 1 else f"k from {start} to {stop - 1}"
        sentence = f"The {s.kind}'s terms [{start}:{stop}] of {n} look {how}: {which}."
        yield Range(sign, slice(start, stop), Cause(tag, sentence) if is_clear else None)


# ---- A narrow accumulator ----


def _narrow_sums(terms: Values, dtype: Any) -> Iterator[tuple[str, Values]]:
    """The usual ways to add in a format, each with a few words."""
    n = terms.shape[1]
    lengths = {1 << i for i in range(n.bit_length())} | {-(-n // parts) for parts in (2, 3, 4, 8)}
    for length in sorted(length for length in lengths if length < n):
        parts = np.add.reduceat(terms, range(0, n, length), 1).astype(np.float32)
        words = f" after every {length} terms" if length > 1 else ""
        yield words, np.add.accumulate(parts.astype(dtype), 1, dtype)[:, -1]
        if length >= 16:
            yield words, parts.astype(dtype).astype(float).sum(1)
        if parts.shape[1] <= _MOST_STEPS:
            total = np.zeros(len(terms), dtype)
            for part in parts.T:
                total = (total + part).astype(dtype)
            yield words, total
    for halves in (False, True):
        level = np.pad(terms, ((0, 0), (0, (1 << (n - 1).bit_length()) - n))).astype(dtype)
        while level.shape[1] > 1:
            level = np.add(*(np.split(level, 2, 1) if halves else (level[:, ::2], level[:, 1::2])))
        yield " by pairs", level[:, 0]


def _format_of_grid(s: Sums) -> list[str]:
    """In any order, the sums are values of the format, and are several roundings off."""
    totals, n = s.terms.sum(1), s.terms.shape[1]
    found, size = totals + s.errors, np.sqrt(np.square(totals) + np.square(s.terms).sum(1))
    for format in (_core.bfloat16, _core.float16):  # the second holds the first's usual values
        gaps = np.ldexp(format.eps, np.frexp(found)[1] - 1)
        visible = s.resolution < gaps / 16
        nearest = found.astype(format.dtype).astype(float)
        on_grid = abs(nearest - found) <= gaps / 8
        if len(np.unique(nearest[visible])) >= 12 and on_grid[visible].mean() >= 0.98:
            falls_short = (abs(found) < abs(totals)).mean() > 0.98 and n * format.eps > 1
            is_plausible = falls_short or np.median(abs(s.errors) / size) < format.eps * n**0.5 / 4
            return [format.name] if is_plausible and np.median(abs(s.errors) / gaps) > 0.75 else []
    return []


def _best_account(s: Sums, format: _core.dtype) -> tuple[float, str]:
    """The share of the sums that one way of adding in a format predicts, and that way."""
    exact, wrong = s.terms.sum(1), abs(s.errors) > s.allowed
    found, misfit, best = exact + s.errors, _plain_misfit(s), (0.0, "")
    once = abs(exact.astype(format.dtype).astype(float) - found) <= s.allowed
    # Errors of a step or so are often matched by chance.
    least = _MOSTLY if np.median((abs(s.errors) / s.allowed)[wrong]) > 4 else 0.9
    for words, totals in _narrow_sums(s.terms, format.dtype):
        fits = abs(totals.astype(float) - found) <= s.allowed
        share = min(fits.mean(), fits[wrong].mean())
        if share < least or share <= best[0] or fits.mean() <= once.mean():
            continue
        # A sum stops growing at a power of two, however alike the results are.
        stuck = (abs(np.frexp(totals.astype(float))[0]) == 0.5) & (abs(s.errors) > 8 * s.allowed)
        stuck &= abs(found) * format.eps > np.median(abs(s.terms), 1) / 2
        if stuck.all() or is_telling(misfit, s.allowed, fits & ~once):
            best = share, format.name + words
    return best


def narrow_accumulator(s: Sums) -> Cause | None:
    wrong = np.flatnonzero(abs(s.errors) > s.allowed)
    some = s.only(np.union1d(wrong[:_SIMULATED], np.arange(len(s.errors))[:_SIMULATED]))
    accounts = [_best_account(some, format) for format in (_core.float16, _core.bfloat16)]
    ways = [way for share, way in accounts if way and share == max(accounts)[0]]
    ways = ways or _format_of_grid(s)
    sentence = f"The {s.kind} looks accumulated in {', or in '.join(ways)}."
    return Cause("narrow_accumulator", sentence) if ways else None
