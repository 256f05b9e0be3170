"""The second pass of a comparison, for reports. csrc/compare/survey.h describes its fields."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .figures import Example
from .pieces import Corner
from .rule import Rule

MAP_SIDE = 48
ERROR_BINS = ("0", "0-0.5", "0.5-1", "1-2", "2-4", "4-16", "16-256", "256+", "NaN or inf")
_STRATUM_SIZE = 1024
_SAMPLED = np.dtype(
    [
        ("index", "i8"),
        ("actual", "f8", 2),
        ("expected", "f8", 2),
        ("rank", "i4"),
        ("mismatch", "i4"),
    ]
)


class Needs(NamedTuple):
    """The smallest tolerances that pass."""

    ulps: int
    ulp_error: float
    atol: float
    rtol: float
    kept_ulp_error: float


class Stratum(NamedTuple):
    """One in 2**lowest_rank of the pairs of one kind; see csrc/compare/sample.h."""

    lowest_rank: int
    pairs: NDArray[Any]


class Survey(NamedTuple):
    histogram: NDArray[np.int64]
    obstacles: NDArray[np.int64]
    grades: NDArray[np.int64]
    map_counts: NDArray[np.int64]
    map_errors: NDArray[np.float32]
    firsts: NDArray[np.int64]  # by grade and axis
    lasts: NDArray[np.int64]
    needs: Needs
    lowest: float
    highest: float
    examples: dict[int, Example]  # the first mismatch with each obstacle
    strata: list[Stratum]

    def box(self, lowest_grade: int = 0) -> tuple[range, ...]:
        """The smallest box around the mismatches from a grade up."""
        firsts, lasts = self.firsts[lowest_grade:].min(0), self.lasts[lowest_grade:].max(0)
        return tuple(map(range, firsts.tolist(), (lasts + 1).tolist()))


def map_cell(shape: Sequence[int]) -> tuple[int, int]:
    """The rows and the columns of a cell of the map."""
    return -(-math.prod(shape[:-1]) // MAP_SIDE), -(-math.prod(shape[-1:]) // MAP_SIDE)


def box_text(box: Sequence[range]) -> str:
    return "[" + ", ".join(f"{span.start}:{span.stop}" for span in box) + "]"


def survey_piece(
    rule: Rule,
    whole: tuple[Corner, float, float],
    corner: Corner,
    actual: Any,
    expected: Any,
    atol: Any = None,
) -> Survey:
    """`whole` is the shape of the whole, its largest error, and the rms of its expected values."""
    arrays, needs, lowest, highest, firsts, strata = _core.compare_survey(
        (rule, actual, expected, atol), whole[0], corner, *whole[1:]
    )
    histogram, obstacles, grades, counts, errors, spans = (
        np.frombuffer(data, kind)
        for data, kind in zip(arrays, ("i8", "i8", "i8", "i8", "f4", "i8"), strict=True)
    )
    spans = spans.reshape(len(grades), len(corner), 2)
    examples = (Example.within(corner, actual.shape, fields) for fields in firsts)
    return Survey(
        histogram,
        obstacles,
        grades,
        counts.reshape(MAP_SIDE, MAP_SIDE),
        errors.reshape(MAP_SIDE, MAP_SIDE),
        spans[..., 0],
        spans[..., 1],
        Needs(*needs),
        lowest,
        highest,
        {example.obstacle: example for example in examples},
        [Stratum(rank, np.frombuffer(data, _SAMPLED)) for rank, data in strata],
    )


def _merge_strata(a: Stratum, b: Stratum) -> Stratum:
    rank, pairs = max(a.lowest_rank, b.lowest_rank), np.concatenate([a.pairs, b.pairs])
    while len(pairs := pairs[pairs["rank"] >= rank]) > _STRATUM_SIZE:
        rank += 1
    return Stratum(rank, pairs)


def merge_surveys(a: Survey, b: Survey) -> Survey:
    last_first = sorted([*a.examples.values(), *b.examples.values()], key=lambda x: x.position)[
        ::-1
    ]
    return Survey(
        a.histogram + b.histogram,
        a.obstacles + b.obstacles,
        a.grades + b.grades,
        a.map_counts + b.map_counts,
        np.maximum(a.map_errors, b.map_errors),
        np.minimum(a.firsts, b.firsts),
        np.maximum(a.lasts, b.lasts),
        Needs._make(map(max, a.needs, b.needs)),
        min(a.lowest, b.lowest),
        max(a.highest, b.highest),
        {example.obstacle: example for example in last_first},
        list(map(_merge_strata, a.strata, b.strata)),
    )
