"""The verdict and the message of assert_close."""

from __future__ import annotations

from .._display.table import printable
from .case import Case, ShapeError
from .causes import find_causes
from .report import heading, mismatch_lines, wrapped
from .rule import Request
from .sources import StackSource
from .trees import Flaw, Leaf, naming, path_text, walk

# In a nest, this many failures get a whole report, and the others their heading.
_IN_FULL = 3


def _failure(leaf: Leaf, request: Request, in_full: bool) -> list[str]:
    """The lines that report on one pair of tensors, if it fails."""
    try:
        case = Case(leaf.actual, leaf.expected, request)
    except (ShapeError, AssertionError) as error:
        return [str(error)]
    if not case.count_mismatches():
        return []
    lines = wrapped(heading(case))
    if isinstance(case.actual, StackSource):
        items = sorted({x.position[0] for x in case.figures.worst})
        paths = ", ".join(path_text((*leaf.path, item)) for item in items)
        lines += wrapped(f"the list is read as one tensor; its worst elements are in {paths}")
    return [*lines, *mismatch_lines(case, find_causes(case))] if in_full else lines


def failure_message(actual: object, expected: object, request: Request, msg: object) -> str | None:
    """None if all is well."""
    lines: list[str] = []
    n_seen = n_failed = n_reported = 0
    is_nest = False
    for step in walk(actual, expected):
        if isinstance(step, Flaw):
            found = [step.text]
        else:
            with naming(step.path):
                found = _failure(step, request, n_reported < _IN_FULL)
            n_reported += len(found) > 1
        n_seen, n_failed, is_nest = n_seen + 1, n_failed + bool(found), bool(step.path)
        lines += (
            [f"{path_text(step.path)}:", *(f"  {x}" for x in found)] if found and is_nest else found
        )
    if not n_failed:
        return None
    if is_nest:
        lines.insert(0, f"{n_failed} of {n_seen} entries fail")
    if msg is not None:
        lines[:0] = map(printable, str(msg).split("\n"))
    return "\n".join(lines)
