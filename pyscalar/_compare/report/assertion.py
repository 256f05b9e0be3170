"""The message of assert_close."""

from __future__ import annotations

from ..driver import judge_each, judge_fully
from ..explain.causes import find_causes
from ..measure.case import Case
from ..measure.operands import StackOperand
from ..pairing import Flaw, Path, path_text
from ..request import Request
from .text import failure_lines, heading, message_lines, wrapped

# In a nest, this many failures get a whole report, and the others their heading.
_IN_FULL = 3


def failure_message(actual: object, expected: object, request: Request, msg: object) -> str | None:
    """None if all is well."""
    failures: list[tuple[Path, list[str]]] = []
    n_in_full = 0

    def report(path: Path, case: Case) -> list[str]:
        nonlocal n_in_full
        if case.plainly_passes():
            return []
        in_full = n_in_full < _IN_FULL
        outcome = judge_fully(case) if in_full else case.measure()
        if outcome.passed:
            return []
        n_in_full += 1
        lines = wrapped(heading(outcome))
        if isinstance(case.actual, StackOperand):
            items = sorted({x.position[0] for x in outcome.figures.worst})
            paths = ", ".join(path_text((*path, item)) for item in items)
            lines += wrapped(f"the list is read as one tensor; its worst elements are in {paths}")
        return [*lines, *failure_lines(outcome, find_causes(outcome))] if in_full else lines

    n_seen = 0
    for path, found in judge_each(actual, expected, request, report):
        n_seen += 1
        if found:
            failures.append((path, [found.text] if isinstance(found, Flaw) else found))
    if not failures:
        return None
    lines = message_lines(msg)
    if not failures[0][0]:
        return "\n".join(lines + failures[0][1])
    lines.append(f"{len(failures)} of {n_seen} entries fail")
    for path, found in failures:
        lines += [f"{path_text(path)}:", *(f"  {line}" for line in found)]
    return "\n".join(lines)
