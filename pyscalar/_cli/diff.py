"""pyscalar diff."""

import argparse
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator

from .._compare import Comparison, Comparisons, compare_by
from .._compare.driver import judge_fully
from .._compare.measure.case import Case
from .._compare.measure.outcome import Outcome
from .._compare.report.views import worst_first
from .._compare.request import Request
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

# Finding causes takes several times as long as comparing, so it stops after this many elements.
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
    group.add_argument(
        "--equal-nan",
        action="store_true",
        default=None,
        help="pass a tensor that is all NaN in both files",
    )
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
    """Takes the figures of every pair, and then reads the worst again for their causes."""

    def __init__(self, actual: _Entries, expected: _Entries, request: Request) -> None:
        self._sides, self._request = (Checkpoint(actual), Checkpoint(expected)), request
        total = sum(math.prod(entry.shape) for name, entry in actual.items() if name in expected)
        with progress_bar("comparing", total) as advance:

            def measure(case: Case) -> Outcome:
                advance(math.prod(case.shape))
                return case.measure()

            self.results: Comparisons = compare_by(*self._sides, request, measure)
        self.names = list(map(str, worst_first(self.results._outcomes())))
        self.failed = [name for name in self.names if not self.results[name]]

    def _in_full(self, name: str) -> Comparison:
        actual, expected = (side[name] for side in self._sides)
        result: Comparison = compare_by(actual, expected, self._request, judge_fully)
        return result

    def _causes(self) -> dict[str, dict[str, str]]:
        """For each of the worst tensors, a sentence for each tag."""
        sizes = [self.results[name].size for name in self.failed]
        count = max(1, sum(total <= MOST_EXPLAINED for total in itertools.accumulate(sizes)))
        causes = {}
        with progress_bar("finding causes", sum(sizes[:count])) as advance:
            for name in self.failed[:count]:
                result = self._in_full(name)
                causes[name] = dict(zip(result.causes, result.explanations, strict=True))
                advance(result.size)
        return causes

    def to_dict(self) -> dict[str, object]:
        tags: dict[Hashable, list[str] | None] = dict.fromkeys(self.failed)
        tags.update((name, list(causes)) for name, causes in self._causes().items())
        results = self.results
        return {
            "passed": results.passed,
            "tensors": {n: {**results[n].to_dict(), "causes": tags.get(n, [])} for n in self.names},
            "missing": results.missing,
            "unexpected": results.unexpected,
            "incomparable": results.incomparable,
        }

    def lines(self) -> Iterator[str]:
        yield str(self.results)
        if (
            len(self.names) == len(self.failed) == 1
            and not self.results[self.names[0]]._outcome.storage
        ):
            yield f"\n{printable(self.names[0])}: {self._in_full(self.names[0])}"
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
    diff = _Diff(*_paired(actual, expected, args), Request(equal_nan=args.equal_nan, **tolerances))
    status = 0 if diff.results.passed else 1
    if args.json:
        left_out = list(dict.fromkeys(elided(actual) + elided(expected)))
        return status, [as_json({**diff.to_dict(), "elided": left_out})]
    return status, diff.lines()
