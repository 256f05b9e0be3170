"""The second pass of a comparison, made if it fails. csrc/compare/profile.h has its fields."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _core
from .figures import Example, Figures
from .pieces import Corner
from .rule import Rule

MAP_SIDE = 48
ERROR_BINS = ("0", "0-0.5", "0.5-1", "1-2", "2-4", "4-16", "16-256", "256+", "NaN or inf")
_GROUP_SIZE = 1024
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


class Group(NamedTuple):
    """One in 2**lowest_rank of the pairs of one kind; see csrc/compare/sample.h."""

    lowest_rank: int
    pairs: NDArray[Any]


class Whole(NamedTuple):
    """What the profile of one piece must know."""

    shape: Corner
    max_abs: float
    rms: float  # of the expected values
    corner: Corner = ()  # of the piece


class Profile(NamedTuple):
    histogram: NDArray[np.int64]
    reasons: NDArray[np.int64]
    grades: NDArray[np.int64]
    map: NDArray[np.int64]
    firsts: NDArray[np.int64]  # by grade and axis
    lasts: NDArray[np.int64]
    needs: Needs
    lowest: float
    highest: float
    examples: dict[int, Example]  # the first mismatch with each reason
    groups: list[Group]
    is_partial: bool = False  # it is of a part that stands for the whole

    def stands_for(self, figures: Figures, shape: Corner) -> bool:
        """Whether this part has errors all over, and missed none that are of another kind."""
        common = np.flatnonzero(self.grades[::-1].cumsum()[::-1] >= 64)
        if not len(common) or figures.counts.nonfinite or self.reasons.any():
            return False
        is_spread = math.prod(map(len, self.box(common[-1]))) > 0.6 * math.prod(shape)
        has_reasons = any(example.reason for example in figures.worst)
        return is_spread and not has_reasons and 4 * self.needs.atol >= figures.maxima.abs

    def sample(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """The sampled pairs in the order of their indices, and how many each stands for."""
        pairs = np.concatenate([group.pairs for group in self.groups])
        weights = np.concatenate([np.full(len(g.pairs), 2.0**g.lowest_rank) for g in self.groups])
        order = np.argsort(pairs["index"])
        return pairs[order], weights[order]

    def box(self, lowest_grade: int = 0) -> tuple[range, ...]:
        """The smallest box around the mismatches from a grade up."""
        firsts, lasts = self.firsts[lowest_grade:].min(0), self.lasts[lowest_grade:].max(0)
        return tuple(map(range, firsts.tolist(), (lasts + 1).tolist()))


def map_cell(shape: Sequence[int]) -> tuple[int, int]:
    """The rows and the columns of a cell of the map."""
    return -(-math.prod(shape[:-1]) // MAP_SIDE), -(-math.prod(shape[-1:]) // MAP_SIDE)


def box_text(box: Sequence[range]) -> str:
    return "[" + ", ".join(f"{span.start}:{span.stop}" for span in box) + "]"


def profile_piece(
    whole: Whole, rule: Rule, corner: Corner, actual: Any, expected: Any, atol: Any
) -> Profile:
    found = _core.compare_profile(rule, actual, expected, atol, whole._replace(corner=corner))
    for name in ("histogram", "reasons", "grades", "map", "spans"):
        found[name] = np.frombuffer(found[name], np.int64)
    spans = found.pop("spans").reshape(len(found["grades"]), len(corner), 2)
    examples = (Example.within(corner, actual.shape, **fields) for fields in found["examples"])
    found.update(
        map=found["map"].reshape(MAP_SIDE, MAP_SIDE),
        needs=Needs(**found["needs"]),
        examples={example.reason: example for example in examples},
        groups=[Group(rank, np.frombuffer(data, _SAMPLED)) for rank, data in found["groups"]],
    )
    return Profile(firsts=spans[..., 0], lasts=spans[..., 1], **found)


def _merge_groups(a: Group, b: Group) -> Group:
    rank, pairs = max(a.lowest_rank, b.lowest_rank), np.concatenate([a.pairs, b.pairs])
    while len(pairs := pairs[pairs["rank"] >= rank]) > _GROUP_SIZE:
        rank += 1
    return Group(rank, pairs)


def merge_profiles(a: Profile, b: Profile) -> Profile:
    examples = sorted([*a.examples.values(), *b.examples.values()], key=lambda x: x.position)
    return Profile(
        a.histogram + b.histogram,
        a.reasons + b.reasons,
        a.grades + b.grades,
        a.map + b.map,
        np.minimum(a.firsts, b.firsts),
        np.maximum(a.lasts, b.lasts),
        Needs._make(map(max, a.needs, b.needs)),
        min(a.lowest, b.lowest),
        max(a.highest, b.highest),
        {example.reason: example for example in reversed(examples)},
        list(map(_merge_groups, a.groups, b.groups)),
    )
