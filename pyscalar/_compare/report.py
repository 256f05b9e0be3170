"""Comparisons as text. Lines fit a terminal of 80 columns, with pytest's margin."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

import numpy as np

from .._display.table import text_table
from .case import Case
from .evidence import Cause
from .figures import Example, Obstacle
from .survey import ERROR_BINS, box_text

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


def value_text(value: Any, case: Case) -> str:
    """Enough digits to tell the working format's values apart, and to place one between them."""
    if isinstance(value, complex):
        imaginary = value_text(value.imag, case)
        return f"{value_text(value.real, case)}{'+' * (imaginary[0] != '-')}{imaginary}j"
    format = case.rule.format
    is_narrow = format.kind == "f" and format.mantissa_bits < 24
    return repr(float(f"{value:.9g}") if isinstance(value, float) and is_narrow else value)


def heading(case: Case) -> str:
    mismatches, rule = case.figures.counts.mismatches, case.rule
    limits = [
        f"{name}={getattr(rule, name):g}"
        for name in ("ulp_error", "atol", "rtol")
        if getattr(rule, name)
    ]
    allowed = " + ".join([*limits, *(["the atol of each"] if case.atol else [])])
    steps = f"{rule.ulps} ulp{'s' * (rule.ulps != 1)}"
    limit = f"{steps} and than {allowed}" if allowed and rule.ulps else allowed or steps
    share = f"{100 * mismatches / max(case.size, 1):.3g}%"
    subject = f"{mismatches} of {case.size} {case.format_name} elements ({share})"
    return f"{subject} differ by more than {limit}"


# ---- The worst mismatches ----


def _bits(codes: tuple[int, int], case: Case) -> str:
    digits = 2 * -(-case.rule.format.bits // 8)
    return " ".join(f"0x{code:0{digits}x}" for code in codes[: 1 + case.rule.is_complex])


WORST_HEADER = ("index", "actual", "bits", "expected", "bits", "ulps", "error")


def worst_row(x: Example, case: Case) -> tuple[str, ...]:
    """The expected value is unrounded, and its bits are those that it rounds to."""
    is_rounded = x.obstacle not in (Obstacle.FRACTION, Obstacle.UNHELD_EXPECTED)
    has_nan = x.actual != x.actual or x.expected != x.expected
    return (
        str(x.position),
        value_text(x.actual, case),
        "-" if x.obstacle == Obstacle.UNHELD_ACTUAL else _bits(x.actual_codes, case),
        value_text(x.expected, case),
        _bits(x.rounded_codes, case) if is_rounded else "-",
        str(x.distance) if not x.obstacle else "NaN" if has_nan else "-",
        f"{x.ulp_error:.4g}" if x.finite else "-",
    )


def _worst(case: Case) -> Iterator[str]:
    rows = [worst_row(x, case) for x in case.figures.worst[:_SHOWN]]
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


def _obstacle_lines(x: Example, case: Case) -> list[str]:
    name, at = case.format_name, f" at index {x.position}" if x.position else ""
    expected = f"the expected value {x.expected}"
    if x.obstacle == Obstacle.FRACTION:
        return [
            f"{expected}{at} is a fraction,",
            f"which {name} cannot hold; pass rounding= to say what it becomes, or a tolerance",
        ]
    if x.obstacle == Obstacle.UNHELD_ACTUAL:
        return [f"the actual value {x.actual}{at}", f"is not one that {name} can hold"]
    if x.obstacle == Obstacle.ZERO_SIGN:
        return [f"the zeros{at} differ in sign, and signed_zeros is set"]
    if x.obstacle == Obstacle.NOT_FINITE:
        if x.expected != x.expected and not case.rule.equal_nan:
            return [f"the NaN{at} fails, since equal_nan is off"]
        return [f"a NaN or an infinity matches only itself, and fails{at}"]
    loss = "losing its imaginary part" if x.obstacle == Obstacle.LOST_IMAGINARY else "overflow"
    return [
        f"{expected} cannot be converted to {name}",
        f"without {loss}{at}; pass overflow= to say what it becomes",
    ]


def obstacle_notes(case: Case) -> Iterator[list[str]]:
    """For each kind of mismatch that `ulps` cannot mend, a sentence in one or two parts."""
    for obstacle, example in sorted(case.survey.examples.items(), reverse=True):
        *first, last = _obstacle_lines(example, case)
        others = int(case.survey.obstacles[obstacle]) - 1
        yield [*first, f"{last} (and {others} more)" if others else last]


def where(case: Case) -> str:
    box = case.survey.box()
    if tuple(map(len, box)) == case.shape:
        return f"throughout {box_text(box)}"
    return f"all within {box_text(box)} of shape {case.shape}"


def _rounded_up(value: float) -> str:
    """Three digits that are no less than the value, once they are read as a float."""
    text = f"{value:.3g}"
    if float(text) < value:
        text = f"{float(Context(3, ROUND_CEILING).plus(Decimal(value))):.3g}"
    return text


def advice(case: Case) -> list[str]:
    """The smallest tolerances that would pass."""
    needs, rule = case.survey.needs, case.rule
    has_fractions = bool(case.survey.obstacles[Obstacle.FRACTION])
    n_barred = int(case.survey.obstacles[Obstacle.FRACTION + 1 :].sum())
    lines = [f"no tolerance passes {n_barred} of them"] if n_barred else []
    if n_barred == case.figures.counts.mismatches:
        return lines
    options = [] if has_fractions else [f"ulps={needs.ulps}"]
    for name in ("ulp_error", "atol", "rtol"):
        if math.isfinite(value := getattr(needs, name)):
            options.append(f"{name}={_rounded_up(value)}")
    if options:
        subject = "the rest would pass" if n_barred else "would pass"
        lines.append(f"{subject} with any one of: {', '.join(options)}")
    kept = needs.kept_ulp_error * (1 + 2**-40)  # for its own rounding errors
    is_smaller = kept < needs.ulp_error and _rounded_up(kept) != _rounded_up(needs.ulp_error)
    if (rule.atol or rule.rtol or case.atol) and is_smaller:
        lines.append(f"or, beside the atol and rtol given, with a ulp_error of {_rounded_up(kept)}")
    return lines


def histogram_rows(case: Case) -> list[tuple[str, int]]:
    return [row for row in zip(ERROR_BINS, case.survey.histogram.tolist(), strict=True) if row[1]]


def histogram(case: Case) -> list[str]:
    most = int(np.max(case.survey.histogram))
    rows = [(label, n, "#" * -(-_BAR * n // most)) for label, n in histogram_rows(case)]
    return text_table(("ulp error", "count", ""), rows, "<>", "  ").splitlines() if rows else []


def mismatch_lines(case: Case, causes: Sequence[Cause]) -> Iterator[str]:
    """What follows the heading when there are mismatches."""
    for cause in causes:
        yield from wrapped(f"cause: {cause.sentence}")
    for first, *rest in obstacle_notes(case):
        yield from wrapped(first) if not rest else [first, *wrapped(rest[0], "  ")]
    yield from _worst(case)
    if case.size > 1:
        yield from wrapped(f"where: {where(case)}")
        yield from histogram(case)
    for line in advice(case):
        yield from wrapped(line)
