"""pyscalar diff."""

import argparse
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

from .._compare import compare
from .._compare.showing import comparisons_table
from .._display.table import printable
from .._files import Checkpoint
from .._files.checkpoint import Entry
from .arguments import add_input_options
from .inputs import LoneArray, choose, elided, open_tensors
from .output import Result, as_json, progress_bar

SUMMARY = "compare two files, and say where and why they differ"
DESCRIPTION = """\
Compare the tensors of two files by name, and print the errors and their likely causes.

An element passes if it is at most --ulps steps from the expected value rounded to ACTUAL's dtype,
or if |actual - expected| <= ulp_error * gap + atol + rtol * |expected|, where gap is that dtype's
spacing there. The exit status is 0 if all pass; 1 if any fails, a name is missing or a shape
differs; and 2 on an error."""
EXAMPLES = """\
examples:
  pyscalar diff kernel.npy reference.npy --ulps 1
  pyscalar diff Qwen3-8B-AWQ/ Qwen3-8B/ --include "*.mlp.*"
  pyscalar diff out.bin reference.npy --raw-dtype bfloat16 --shape 128,64 --json"""

# Finding causes takes about ten times as long as comparing, so it stops after this many elements.
MOST_EXPLAINED = 1 << 26

_Entries = dict[str, Entry]

_TOLERANCES = [
    ("ulps", int, "N", "steps between representable values"),
    ("ulp_error", float, "E", "error in units of the last place; nearest rounding is within 0.5"),
    ("atol", float, "A", "absolute error"),
    ("rtol", float, "R", "error relative to the expected value"),
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("actual", metavar="ACTUAL", help="the file or model's folder to check")
    parser.add_argument("expected", metavar="EXPECTED", help="the reference")
    parser.add_argument("--json", action="store_true", help="print JSON")
    group = parser.add_argument_group("tolerances (0 by default)")
    for name, kind, metavar, text in _TOLERANCES:
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, type=kind, default=0, metavar=metavar, help=text)
    add_input_options(parser, "compare")


def _paired(
    actual: Checkpoint, expected: Checkpoint, args: argparse.Namespace
) -> tuple[_Entries, _Entries]:
    """The chosen entries of each file. A lone array takes the name of the other's only one."""
    named = [side for side in (actual, expected) if not isinstance(side, LoneArray)] or [actual]
    names = choose({name: None for side in named for name in side}, args)

    def entries(side: Checkpoint) -> _Entries:
        if not isinstance(side, LoneArray):
            return {name: entry for name, entry in side._entries.items() if name in names}
        (entry,) = side._entries.values()
        return dict.fromkeys(names if len(names) == 1 else side, entry)

    return entries(actual), entries(expected)


class _Diff:
    """Compares a pair at a time and keeps only the figures, so memory does not grow."""

    def __init__(self, actual: _Entries, expected: _Entries, tolerances: dict[str, Any]) -> None:
        self._actual, self._expected, self._tolerances = actual, expected, tolerances
        self.sizes = {name: math.prod(e.shape) for name, e in actual.items() if name in expected}
        self.missing = [name for name in expected if name not in actual]
        self.unexpected = [name for name in actual if name not in expected]
        self.incomparable: dict[Hashable, str] = {}
        figures = {}
        with progress_bar("comparing", sum(self.sizes.values())) as advance:
            for name, size in self.sizes.items():
                results = self._compare(name)
                figures.update(results.to_dict())
                self.incomparable.update(results.incomparable)
                advance(size)
        self.table = comparisons_table(figures, self.missing, self.unexpected, self.incomparable)
        self.failed = [str(name) for name, row in self.table.entries.items() if row["mismatches"]]
        self.passed = not (self.failed or self.missing or self.unexpected or self.incomparable)

    def _compare(self, name: str) -> Any:
        pair = ({name: side[name].read()} for side in (self._actual, self._expected))
        return compare(*pair, **self._tolerances)

    def _causes(self) -> dict[str, dict[str, str]]:
        """For each of the worst tensors, a sentence for each tag."""
        totals = itertools.accumulate(self.sizes[name] for name in self.failed)
        worst = self.failed[: max(1, sum(total <= MOST_EXPLAINED for total in totals))]
        causes = {}
        with progress_bar("finding causes", sum(self.sizes[name] for name in worst)) as advance:
            for name in worst:
                result = self._compare(name)[name]
                causes[name] = dict(zip(result.causes, result.explanations, strict=True))
                advance(self.sizes[name])
        return causes

    def to_dict(self) -> dict[str, object]:
        tags: dict[Hashable, list[str] | None] = dict.fromkeys(self.failed)
        tags.update((name, list(causes)) for name, causes in self._causes().items())
        rows = self.table.entries.items()
        return {
            "passed": self.passed,
            "tensors": {name: {**row, "causes": tags.get(name, [])} for name, row in rows},
            "missing": self.missing,
            "unexpected": self.unexpected,
            "incomparable": self.incomparable,
        }

    def lines(self) -> Iterator[str]:
        yield self.table.text()
        if len(self.sizes) == len(self.failed) == 1:
            (name,) = self.failed
            yield f"\n{printable(name)}: {self._compare(name)[name]}"
            return
        causes, names_by_cause = self._causes(), defaultdict(list)
        for name, sentences in causes.items():
            for sentence in sentences.values():
                names_by_cause[sentence].append(printable(name))
        for sentence, names in names_by_cause.items():
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            yield f"{', '.join(names[:3])}{more}: {sentence}"
        if len(causes) < len(self.failed):
            yield f"Causes were sought in the worst {len(causes)} only; --include picks others."


def run(args: argparse.Namespace) -> Result:
    if args.actual == args.expected == "-":
        raise ValueError("only one of the two files can be standard input")
    actual = open_tensors(args.actual, args, may_have_format=True)
    expected = open_tensors(args.expected, args, may_have_format=True)
    tolerances = {name: getattr(args, name) for name, *_ in _TOLERANCES}
    diff = _Diff(*_paired(actual, expected, args), tolerances)
    status = 0 if diff.passed else 1
    if args.json:
        left_out = list(dict.fromkeys(elided(actual) + elided(expected)))
        return status, [as_json({**diff.to_dict(), "elided": left_out})]
    return status, diff.lines()
