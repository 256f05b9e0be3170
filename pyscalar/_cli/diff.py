"""pyscalar diff."""

import argparse
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from .._compare import Comparison, Comparisons, compare_by
from .._compare.driver import judge_fully
from .._compare.measure.case import Case
from .._compare.measure.outcome import Outcome
from .._compare.report.views import worst_first
from .._compare.request import Request
from .._display.table import printable
from .._files import Checkpoint
from .._files.checkpoint import Entry
from .._files.matching import Matches
from .._files.matching.arranging import Arrangement, arrange, by_name
from .._files.matching.content import BY_CONTENT
from .arguments import add_input_options
from .inputs import LoneArray, choose, elided, open_tensors
from .output import Result, as_json, progress_bar

SUMMARY = "compare two files, and say where and why they differ"
DESCRIPTION = """\
Compare the tensors of two files by name, and print the errors and their likely causes. If one is
a port of the other, such as a GGUF file or an ONNX model, its renaming and rearranging are undone.

An element passes if it is at most --ulps steps from the expected value rounded to ACTUAL's dtype,
or if |actual - expected| <= ulp_error * gap + atol + rtol * |expected|, where gap is that dtype's
spacing there. With --min-snr a whole tensor may pass, unless it is seen to hold another's values
or to be misarranged. The exit status is 0 if all pass; 1 if any fails, a name is missing or a shape
differs; and 2 on an error."""
EXAMPLES = """\
examples:
  pyscalar diff kernel.npy reference.npy --ulps 1
  pyscalar diff Qwen3-8B-AWQ/ Qwen3-8B/ --include "*.mlp.*"
  pyscalar diff smollm2-Q4_K_M.gguf SmolLM2/ --min-snr 15
  pyscalar diff out.bin reference.npy --raw-dtype bfloat16 --shape 128,64 --json"""

# Finding causes takes several times as long as comparing, so it stops after this many elements.
# It stops sooner if every error is what quantizing explains.
MOST_EXPLAINED = 1 << 26

_TOLERANCES = [
    ("ulps", int, "N", "steps between representable values"),
    ("ulp_error", float, "E", "error in units of the last place; nearest rounding is within 0.5"),
    ("atol", float, "A", "absolute error"),
    ("rtol", float, "R", "error relative to the expected value"),
]


def decibels(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("actual", metavar="ACTUAL", help="the file or model's folder to check")
    parser.add_argument("expected", metavar="EXPECTED", help="the reference")
    parser.add_argument("--json", action="store_true", help="print JSON")
    group = parser.add_argument_group("tolerances (0 by default)")
    for name, kind, metavar, text in _TOLERANCES:
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, type=kind, default=0, metavar=metavar, help=text)
    group.add_argument(
        "--min-snr", type=decibels, metavar="DB", help="pass a tensor whose snr_db is at least this"
    )
    group.add_argument(
        "--equal-nan",
        action="store_true",
        default=None,
        help="pass a tensor that is all NaN in both files",
    )
    add_input_options(parser, "compare")


def _arranged(actual: Checkpoint, expected: Checkpoint, args: argparse.Namespace) -> Arrangement:
    """A lone array takes the name of the other file's only chosen tensor."""
    named = [side for side in (actual, expected) if not isinstance(side, LoneArray)]
    if len(named) == 2 and actual.keys() != expected.keys() and not args.raw:
        arrangement = arrange(actual, expected, trusts_names=True)
        arrangement.keep(choose(dict.fromkeys([*expected, *arrangement.unexpected]), args))
        return arrangement
    names = choose({name: None for side in named or [actual] for name in side}, args)

    def entries(side: Checkpoint) -> dict[str, Entry]:
        if not isinstance(side, LoneArray):
            return {name: entry for name, entry in side._entries.items() if name in names}
        (entry,) = side._entries.values()
        return dict.fromkeys(names if len(names) == 1 else side, entry)

    return by_name(Checkpoint(entries(actual)), Checkpoint(entries(expected)))


def _some(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(printable, names[:most])) + more


class _Diff:
    """Takes the figures of every pair, and then reads the worst again for their causes."""

    def __init__(self, arrangement: Arrangement, request: Request, min_snr: float | None) -> None:
        self._matches, self._request, self._min_snr = Matches(arrangement), request, min_snr
        self._sides = self._matches, arrangement.expected
        total = sum(arrangement.expected._entries[name].size for name in self._matches)
        with progress_bar("comparing", total) as advance:

            def measure(case: Case) -> Outcome:
                advance(math.prod(case.shape))
                return case.measure()

            results: Comparisons = compare_by(*self._sides, request, measure)
        self.results, self.names = results, list(map(str, worst_first(results._outcomes())))
        inexact = [name for name in self.names if not results[name]]

        # Where noise is expected, or a converter has been at work, a fault has to stand out.
        self._is_port = any(name != how for name, how in self._matches.how.items())
        noisy = {name for name in inexact if min_snr is not None or arrangement.is_quantized(name)}
        suspects = [
            name
            for name in inexact
            if (self._is_port or name in noisy)
            and arrangement.is_far_worse(name, results[name].snr_db)
        ]
        self.faults = self._matches.explain(*suspects) if suspects else {}
        self.far_worse = [name for name in suspects if name in noisy]
        self._noise = set(filter(arrangement.is_quantized, noisy)).difference(suspects)
        self.failed = [
            name
            for name in inexact
            if min_snr is None or not results[name].snr_db >= min_snr or name in self.faults
        ]
        self.passed = not (
            self.failed or results.missing or results.unexpected or results.incomparable
        )

    def _in_full(self, name: str) -> Comparison:
        actual, expected = (side[name] for side in self._sides)
        result: Comparison = compare_by(actual, expected, self._request, judge_fully)
        return result

    def _causes(self) -> dict[str, dict[str, str]]:
        """For each of the worst tensors, a sentence for each tag."""
        names = [name for name in self.failed if name not in self.faults]
        sizes = [self.results[name].size for name in names]
        most = MOST_EXPLAINED // 16 if self._noise.issuperset(names) else MOST_EXPLAINED
        count = max(1, sum(total <= most for total in itertools.accumulate(sizes)))
        causes = {}
        with progress_bar("finding causes", sum(sizes[:count])) as advance:
            for name in names[:count]:
                result = self._in_full(name)
                causes[name] = dict(zip(result.causes, result.explanations, strict=True))
                advance(result.size)
        return causes

    def to_dict(self) -> dict[str, object]:
        tags: dict[Hashable, list[str] | None] = dict.fromkeys(self.failed)
        tags.update((name, list(causes)) for name, causes in self._causes().items())
        results = self.results
        tensors: dict[str, dict[str, object]] = {
            name: {**results[name].to_dict(), "causes": tags.get(name, [])} for name in self.names
        }
        for name in self.names if self._is_port else ():
            tensors[name]["how"] = self._matches.how[name]
        for name, fault in self.faults.items():
            tensors[name]["fault"] = fault
        for name in self.far_worse:
            tensors[name]["far_worse"] = True
        return {
            "passed": self.passed,
            "tensors": tensors,
            "missing": results.missing,
            "unexpected": results.unexpected,
            "incomparable": results.incomparable,
        }

    def _table(self) -> str:
        table = self.results._table()
        if self._min_snr is not None:
            verdict = (
                f"{len(self.failed)} of {len(self.names)} tensors fail at {self._min_snr:g} dB"
            )
            others = "".join(table.heading.partition(",")[1:])
            table = table._replace(heading=verdict + others)
        return str(table.text())

    def lines(self) -> Iterator[str]:
        yield self._table()
        if guessed := [n for n, how in self._matches.how.items() if how.endswith(BY_CONTENT)]:
            yield f"{_some(guessed)}: paired by content, since no name says which is which"
        names_by_fault = defaultdict(list)
        for name, fault in self.faults.items():
            names_by_fault[fault].append(name)
        for fault, names in names_by_fault.items():
            yield f"{_some(names)}: {printable(fault)}"
        if marked := [name for name in self.far_worse if name not in self.faults]:
            yield f"{_some(marked, 10)}: far worse than its scheme or dtype explains"
        if (
            len(self.names) == len(self.failed) == 1
            and not self.results[self.names[0]]._outcome.storage
        ):
            yield f"\n{printable(self.names[0])}: {self._in_full(self.names[0])}"
            return
        causes, names_by_cause = self._causes(), defaultdict(list)
        for name, sentences in causes.items():
            for sentence in sentences.values():
                names_by_cause[sentence].append(name)
        for sentence, names in names_by_cause.items():
            yield f"{_some(names)}: {sentence}"
        if len(causes) + len(self.faults) < len(self.failed):
            yield f"Causes were sought in the worst {len(causes)} only; --include picks others."


def run(args: argparse.Namespace) -> Result:
    if args.actual == args.expected == "-":
        raise ValueError("only one of the two files can be standard input")
    actual = open_tensors(args.actual, args, may_have_format=True)
    expected = open_tensors(args.expected, args, may_have_format=True)
    tolerances = {name: getattr(args, name) for name, *_ in _TOLERANCES}
    request = Request(equal_nan=args.equal_nan, **tolerances)
    diff = _Diff(_arranged(actual, expected, args), request, args.min_snr)
    status = 0 if diff.passed else 1
    if args.json:
        left_out = list(dict.fromkeys(elided(actual) + elided(expected)))
        return status, [as_json({**diff.to_dict(), "elided": left_out})]
    return status, diff.lines()
