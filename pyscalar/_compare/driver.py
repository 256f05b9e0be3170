"""The one loop behind `compare`, `assert_close` and `pyscalar diff`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from .explain.arithmetic import with_arithmetic
from .explain.causes import find_causes, misplaced_values
from .measure.case import Case
from .measure.operands import IncomparableError
from .measure.outcome import Outcome
from .measure.verdict import ReferenceCase
from .pairing import Flaw, Path, named, walk
from .request import Request

T = TypeVar("T")


def judge_each(
    actual: object, expected: object, request: Request, judge: Callable[[Path, Case], T]
) -> Iterator[tuple[Path, T | Flaw]]:
    """Fetches a pair of tensors at a time, and keeps none, so memory does not grow."""
    for step in walk(actual, expected):
        found: T | Flaw
        try:
            found = step if isinstance(step, Flaw) else judge(step.path, request.case(*step))
        except IncomparableError as error:
            found = Flaw(step.path, "incomparable", str(error))
        except (TypeError, ValueError) as error:
            raise named(step.path, error) from error.__cause__
        yield step.path, found


def _explain_now(case: ReferenceCase, outcome: Outcome) -> None:
    """While the reference's inputs are at hand."""
    with np.errstate(all="ignore"):
        allowed = case.sample(outcome.profile.sample()[0]["index"])[2]
        outcome.allowed = allowed.repeat(1 + case.rule.is_complex)
        outcome.causes = with_arithmetic(case, outcome, find_causes(outcome))


def judge_fully(case: Case) -> Outcome:
    """Also takes, if it fails, all that its causes and its report will need."""
    outcome = case.measure()
    if outcome.figures.counts.mismatches:
        outcome.profile = case.profile(outcome)
        outcome.misplaced = misplaced_values(case, outcome)
        outcome.is_profiled = True
        if isinstance(case, ReferenceCase):
            _explain_now(case, outcome)
    return outcome
