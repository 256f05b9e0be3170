"""Comparisons as text. Lines fit a terminal of 80 columns, with pytest's margin."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

import numpy as np

from ..._display.table import printable, text_table
from ..explain.evidence import Cause
from ..measure.figures import Example, Reason
from ..measure.outcome import Outcome
from ..measure.profile import ERROR_BINS, box_text

WIDTH = 70
_SHOWN, _BAR = 5, 30


def wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def message_lines(msg: object) -> list[str]:
    """The caller's own words, which come first."""
    return [] if msg is None else list(map(printable, str(msg).split("\n")))


def value_text(value: Any, outcome: Outcome) -> str:
    """Enough digits to tell the working format's values apart, and to place one between them."""
    if isinstance(value, complex):
        imaginary = value_text(value.imag, outcome)
        return f"{value_text(value.real, outcome)}{'+' * (imaginary[0] != '-')}{imaginary}j"
    format = outcome.rule.format
    is_narrow = format.kind == "f" and format.mantissa_bits < 24
    return repr(float(f"{value:.9g}") if isinstance(value, float) and is_narrow else value)


def heading(outcome: Outcome) -> str:
    mismatches, rule = outcome.figures.counts.mismatches, outcome.rule
    limits = [
        f"{name}={getattr(rule, name):g}"
        for name in ("ulp_error", "atol", "rtol")
        if getattr(rule, name)
    ]
    allowed = " + ".join([*limits, *(f"the {name} of each" for name in outcome.per_element)])
    steps = f"{rule.ulps} ulp{'s' * (rule.ulps != 1)}"
    limit = f"{steps} and than {allowed}" if allowed and rule.ulps else allowed or steps
    share = f"{100 * mismatches / max(outcome.size, 1):.3g}%"
    subject = f"{mismatches} of {outcome.size} {outcome.format_name} elements ({share})"
    if "error" in outcome.per_element:
        limit = "the reference allows"
    counted = f"{subject} differ by more than {limit}"
    return f"{outcome.objection}; {counted}" if outcome.objection else counted


# ---- The worst mismatches ----


def _bits(codes: tuple[int, int], outcome: Outcome) -> str:
    digits = 2 * -(-outcome.rule.format.bits // 8)
    return " ".join(f"0x{code:0{digits}x}" for code in codes[: 1 + outcome.rule.is_complex])


WORST_HEADER = ("index", "actual", "bits", "expected", "bits", "ulps", "error")


def worst_row(x: Example, outcome: Outcome) -> tuple[str, ...]:
    """The expected value is unrounded, and its bits are those that it rounds to."""
    is_rounded = x.reason not in (Reason.FRACTION, Reason.UNHELD_EXPECTED)
    has_nan = x.actual != x.actual or x.expected != x.expected
    return (
        str(x.position),
        value_text(x.actual, outcome),
        "-" if x.reason == Reason.UNHELD_ACTUAL else _bits(x.actual_codes, outcome),
        value_text(x.expected, outcome),
        _bits(x.rounded_codes, outcome) if is_rounded else "-",
        str(x.distance) if not x.reason else "NaN" if has_nan else "-",
        f"{x.ulp_error:.4g}" if x.finite else "-",
    )


def _worst(outcome: Outcome) -> Iterator[str]:
    rows = [worst_row(x, outcome) for x in outcome.figures.worst[:_SHOWN]]
    yield "worst, with the distance and the error in ulps:"
    table = text_table(WORST_HEADER, rows, indent="  ").splitlines()
    if max(map(len, table)) <= WIDTH:
        yield from table
        return
    for index, actual, actual_bits, expected, expected_bits, ulps, error in rows:
        yield f"  {index}: ulps {ulps}, error {error}"
        sides = [("actual", actual, actual_bits), ("expected", expected, expected_bits)]
        lines = text_table((), sides, indent="    ").splitlines()
        if max(map(len, lines)) > WIDTH:
            lines = [
                f"    {part}"
                for side, value, bits in sides
                for part in (f"{side:10}{value}", f"{'':10}{bits}")
            ]
        yield from lines


# ---- Sentences ----


def _reason_lines(x: Example, outcome: Outcome) -> list[str]:
    name, at = outcome.format_name, f" at index {x.position}" if x.position else ""
    expected = f"the expected value {x.expected}"
    if x.reason == Reason.FRACTION:
        return [
            f"{expected}{at} is a fraction,",
            f"which {name} cannot hold; pass rounding= to say what it becomes, or a tolerance",
        ]
    if x.reason == Reason.UNHELD_ACTUAL:
        return [f"the actual value {x.actual}{at}", f"is not one that {name} can hold"]
    if x.reason == Reason.ZERO_SIGN:
        return [f"the zeros{at} differ in sign, and signed_zeros is set"]
    if x.reason == Reason.NOT_FINITE:
        if outcome.figures.only_nans and not outcome.rule.equal_nan:
            return [
                "every expected value is NaN, which checks nothing; equal_nan=True accepts that"
            ]
        if x.expected != x.expected and not outcome.rule.equal_nan:
            return [f"the NaN{at} fails, since equal_nan is off"]
        return [f"a NaN or an infinity matches only itself, and fails{at}"]
    loss = "losing its imaginary part" if x.reason == Reason.LOST_IMAGINARY else "overflow"
    return [
        f"{expected} cannot be converted to {name}",
        f"without {loss}{at}; pass overflow= to say what it becomes",
    ]


def reason_notes(outcome: Outcome) -> Iterator[list[str]]:
    """For each kind of mismatch that `ulps` cannot mend, a sentence in one or two parts."""
    for reason, example in sorted(outcome.profile.examples.items(), reverse=True):
        *first, last = _reason_lines(example, outcome)
        others = int(outcome.profile.reasons[reason]) - 1
        yield [*first, f"{last} (and {others} more)" if others else last]


def where(outcome: Outcome) -> str:
    box = tuple(map(range, outcome.shape)) if outcome.profile.is_partial else outcome.profile.box()
    if tuple(map(len, box)) == outcome.shape:
        return f"throughout {box_text(box)}"
    return f"all within {box_text(box)} of shape {outcome.shape}"


def _rounded_up(value: float) -> str:
    """Three digits that are no less than the value, once they are read as a float."""
    text = f"{value:.3g}"
    if float(text) < value:
        text = f"{float(Context(3, ROUND_CEILING).plus(Decimal(value))):.3g}"
    return text


def _is_telling(outcome: Outcome, name: str, value: float) -> bool:
    """Whether a tolerance stays under half the size of the values, so that zeros would fail it."""
    format = outcome.rule.format
    if name == "atol" or (name != "rtol" and format.kind != "f"):
        return value < outcome.figures.expected_rms(outcome.size) / 2
    return value * (1 if name == "rtol" else format.eps) < 0.5


def advice(outcome: Outcome) -> list[str]:
    """The smallest tolerances that would pass, and still tell something."""
    needs, rule, reasons = outcome.profile.needs, outcome.rule, outcome.profile.reasons
    n_barred = int(reasons[Reason.FRACTION + 1 :].sum())
    lines = [f"no tolerance passes {n_barred} of them"] if n_barred else []
    if n_barred == outcome.figures.counts.mismatches:
        return lines
    if "error" in outcome.per_element:  # a reference leaves no tolerance to choose
        return [*lines, f"the worst uses {outcome.figures.maxima.used:.3g} times its allowance"]
    options = [
        f"{name}={value if name == 'ulps' else _rounded_up(value)}"
        for name in ("ulps", "ulp_error", "atol", "rtol")
        if _is_telling(outcome, name, value := getattr(needs, name))
    ]
    if options:
        subject = "the rest would pass" if n_barred else "would pass"
        lines.append(f"{subject} with any one of: {', '.join(options)}")
    kept = needs.kept_ulp_error * (1 + 2**-40)  # for its own rounding errors
    is_smaller = kept < needs.ulp_error and _rounded_up(kept) != _rounded_up(needs.ulp_error)
    has_slack = rule.atol or rule.rtol or outcome.per_element
    if options and has_slack and is_smaller and _is_telling(outcome, "ulp_error", kept):
        lines.append(f"or, beside the atol and rtol given, with a ulp_error of {_rounded_up(kept)}")
    return lines


def histogram_rows(outcome: Outcome) -> list[tuple[str, int]]:
    return [
        row for row in zip(ERROR_BINS, outcome.profile.histogram.tolist(), strict=True) if row[1]
    ]


def histogram(outcome: Outcome) -> list[str]:
    most = int(np.max(outcome.profile.histogram))
    rows = [(label, n, "#" * -(-_BAR * n // most)) for label, n in histogram_rows(outcome)]
    return (
        text_table(
            ("ulp error", "sampled" if outcome.profile.is_partial else "count", ""),
            rows,
            "<>",
            "  ",
        ).splitlines()
        if rows
        else []
    )


def failure_lines(outcome: Outcome, causes: Sequence[Cause]) -> Iterator[str]:
    """What follows the heading."""
    for cause in causes:
        yield from wrapped(f"cause: {cause.sentence}")
    if not outcome.is_profiled:
        return
    for first, *rest in reason_notes(outcome):
        yield from wrapped(first) if not rest else [first, *wrapped(rest[0], "  ")]
    yield from _worst(outcome)
    if outcome.size > 1:
        yield from wrapped(f"where: {where(outcome)}")
        yield from histogram(outcome)
    for line in advice(outcome):
        yield from wrapped(line)
