"""pyscalar diff."""

import argparse
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator

from .._compare import Comparisons, compare
from .._compare.showing import comparisons_table
from .._display.table import printable
from .._files import Checkpoint
from .._files.checkpoint import Entry
from .arguments import add_input_options
from .inputs import choose, elided, is_unnamed, open_tensors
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
  pyscalar diff Qwen3-8B-AWQ/ Qwen3-8B/ --include '*.mlp.*'
  pyscalar diff out.bin reference.npy --raw-dtype bfloat16 --shape 128,64 --json"""

_Entries = dict[str, Entry]

_TOLERANCES = [
    ("ulps", int, "N", "steps between representable values"),
    (
        "ulp_error",
        float,
        "E",
        "error in units of the last place; rounding to nearest is within 0.5",
    ),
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


def _paired(actual: Checkpoint, expected: Checkpoint, args: argparse.Namespace) -> list[_Entries]:
    """The chosen entries of each file. A lone array takes the name of the other's only one."""
    named = [side for side in (actual, expected) if not is_unnamed(side)] or [actual]
    names = choose({name: None for side in named for name in side}, args)

    def entries(side: Checkpoint) -> _Entries:
        if side in named:
            return {name: entry for name, entry in side._entries.items() if name in names}
        (entry,) = side._entries.values()
        return dict.fromkeys(names if len(names) == 1 else side, entry)

    return [entries(actual), entries(expected)]


class _Report:
    """Keeps each comparison's figures and causes, but not its tensors, so memory does not grow."""

    def __init__(self, actual: _Entries, expected: _Entries) -> None:
        self.missing = [name for name in expected if name not in actual]
        self.unexpected = [name for name in actual if name not in expected]
        self.incomparable: dict[Hashable, str] = {}
        self.figures: dict[Hashable, dict[str, float]] = {}
        self.causes: dict[Hashable, dict[str, str]] = {}  # a sentence for each tag
        self.passed = not self.missing and not self.unexpected

    def add(self, results: Comparisons) -> None:
        self.passed &= results.passed
        self.incomparable |= results.incomparable
        self.figures |= results.to_dict()
        for name, result in results.items():
            self.causes[name] = dict(zip(result.causes, result.explanations, strict=True))

    def to_dict(self) -> dict[str, object]:
        return {
            "passed": self.passed,
            "tensors": {n: {**row, "causes": [*self.causes[n]]} for n, row in self.figures.items()},
            "missing": self.missing,
            "unexpected": self.unexpected,
            "incomparable": self.incomparable,
        }

    def lines(self) -> Iterator[str]:
        table = comparisons_table(self.figures, self.missing, self.unexpected, self.incomparable)
        yield table.text()
        names_by_cause = defaultdict(list)
        for name, causes in self.causes.items():
            for sentence in causes.values():
                names_by_cause[sentence].append(printable(name))
        for sentence, names in names_by_cause.items():
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            yield f"{', '.join(names[:3])}{more}: {sentence}"


def run(args: argparse.Namespace) -> Result:
    if args.actual == args.expected == "-":
        raise ValueError("only one of the two files can be standard input")
    files = [
        open_tensors(path, args, may_have_format=True) for path in (args.actual, args.expected)
    ]
    actual, expected = _paired(files[0], files[1], args)
    tolerances = {name: getattr(args, name) for name, *_ in _TOLERANCES}
    sizes = {name: math.prod(entry.shape) for name, entry in actual.items() if name in expected}
    report = _Report(actual, expected)
    details: list[str] = []  # one pair of tensors gets a whole report in place of a row
    with progress_bar("comparing", sum(sizes.values())) as advance:
        for name, size in sizes.items():
            results = compare(
                {name: actual[name].read()}, {name: expected[name].read()}, **tolerances
            )
            report.add(results)
            if len(actual) == len(expected) == 1 and not args.json:
                details = [f"{printable(name)}: {result}" for result in results.values()]
            advance(size)

    status = 0 if report.passed else 1
    if args.json:
        left_out = list(dict.fromkeys(elided(files[0]) + elided(files[1])))
        return status, [as_json({**report.to_dict(), "elided": left_out})]
    return status, details or report.lines()
