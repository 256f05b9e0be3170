"""Comparisons and summaries in a notebook. Text and lines take the page's own colour, and fills are
translucent, so any theme will do."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ... import _core
from ..._display.table import escaped, html_note, html_table
from ..explain.evidence import Cause
from ..measure.outcome import Outcome
from ..measure.profile import map_cell
from . import text

_BLUE, _RED, _AMBER = "#3b82f6", "#e5383b", "#e8a013"
_SHADES = 8
_MAP_PIXELS, _BAR_PIXELS, _LINE = 240, 150, 20
_RANGES = ("bfloat16", "float16", "float8_e5m2", "float8_e4m3fn", "float6_e3m2fn", "float4_e2m1fn")


def _svg(label: str, width: float, height: float, body: str) -> str:
    return (
        f'<svg role="img" aria-label="{label}" viewBox="0 0 {width:g} {height:g}" '
        f'width="{width:g}" fill="currentColor" '
        f'style="display:block;max-width:100%;font:12px monospace">{body}</svg>'
    )


def _label(x: float, y: float, label: object, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escaped(label)}</text>'


def _rect(x: float, y: float, width: float, height: float, fill: str, opacity: float = 1) -> str:
    box = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {box} fill="{fill}" fill-opacity="{opacity:g}"/>'


def _panel(title: str, *parts: str) -> str:
    return f'<div style="max-width:360px">{html_note(title)}{"".join(parts)}</div>'


def _line(words: str) -> str:
    return f"<div>{escaped(words)}</div>"


# ---- A comparison ----


def _error_histogram(outcome: Outcome) -> str:
    rows, body = text.histogram_rows(outcome), ""
    most = max(count for _, count in rows)
    for i, (label, count) in enumerate(rows):
        width, y = max(_BAR_PIXELS * count / most, 1), _LINE * i + 4
        body += _label(78, y + 11, label, "end") + _rect(86, y, width, 14, _BLUE)
        body += _label(92 + width, y + 11, f"{count:,}")
    title = "ulp errors, in a sample" if outcome.profile.is_partial else "ulp errors"
    return _panel(title, _svg("histogram of ulp errors", 340, _LINE * len(rows) + 4, body))


def _error_map(outcome: Outcome) -> str:
    """The share of mismatches in each cell."""
    lengths = math.prod(outcome.shape[:-1]), math.prod(outcome.shape[-1:])
    cell = map_cell(outcome.shape)
    rows, columns = (
        np.diff([*range(0, n, step), n]) for n, step in zip(lengths, cell, strict=True)
    )
    window = np.s_[: len(rows), : len(columns)]
    amounts = outcome.profile.map[window] / np.outer(rows, columns)
    shades = np.ceil(_SHADES * amounts / amounts.max())

    side = max(_MAP_PIXELS // max(len(rows), len(columns)), 1)
    across, down = max(side, 24 // len(columns)), max(side, 24 // len(rows))
    width, height = across * len(columns), down * len(rows)
    body = _rect(0, 0, width, height, "#888", 0.16)
    for shade in range(1, _SHADES + 1):
        cells = np.argwhere(shades == shade).tolist()
        path = "".join(f"M{x * across} {y * down}h{across}v{down}h-{across}z" for y, x in cells)
        opacity = 0.15 + 0.85 * shade / _SHADES
        body += f'<path d="{path}" fill="{_RED}" fill-opacity="{opacity:.2f}"/>' * bool(cells)
    notes = [f"A cell is {cell[0]} × {cell[1]} elements."]  # noqa: RUF001
    notes += [f"Full colour: {100 * amounts.max():.3g}% of a cell differs."]
    notes += ["The last axis runs across, and the others down."] * (len(outcome.shape) > 2)
    title = "map of the mismatches"
    return _panel(title, _svg(title, width, height, body), html_note(" ".join(notes)))


def comparison_parts(outcome: Outcome, causes: Sequence[Cause]) -> Iterator[str]:
    """What follows the figures."""
    for cause in causes:
        style = f"border-left:3px solid {_RED};padding-left:8px;margin:4px 0"
        yield f'<div style="{style}">{escaped(cause.sentence)}</div>'
    if not outcome.is_profiled:
        return
    style = "display:flex;flex-wrap:wrap;gap:4px 24px;margin:4px 0"
    error_map = "" if outcome.profile.is_partial else _error_map(outcome)
    yield f'<div style="{style}">{_error_histogram(outcome)}{error_map}</div>'
    yield html_table(text.WORST_HEADER, [text.worst_row(x, outcome) for x in outcome.figures.worst])
    yield from (_line(" ".join(parts)) for parts in text.reason_notes(outcome))
    yield from map(_line, text.advice(outcome))


# ---- A summary ----


def _format_ranges() -> Iterator[tuple[Any, int, int, int]]:
    """Each small format, and the binades of its smallest, smallest normal and largest values."""
    for dtype in _core.dtypes:
        if dtype.name in _RANGES:
            values = dtype.smallest_subnormal, dtype.smallest_normal, dtype.max
            least, normal, top = (math.frexp(value)[1] - 1 for value in values)
            yield dtype, least, normal, top


def _share(count: int, total: int) -> str:
    return f"{100 * count / total:.2g}%".replace("1e+02", "100") if count else "-"


def exponent_chart(exponents: Mapping[int, int]) -> str:
    """The histogram of binades, above the range of each small float format."""
    if not exponents:
        return html_note("There are no finite values but zeros.")
    left, span, height = 104, 440, 90
    first, last = min(min(exponents), -10) - 2, max(max(exponents), 9) + 2
    total, most = sum(exponents.values()), max(exponents.values())

    def x(exponent: int) -> float:
        return left + span * (min(max(exponent, first), last + 1) - first) / (last + 1 - first)

    body = _label(left - 8, height - 4, "values", "end")
    for exponent, count in exponents.items():
        bar = max((height - 6) * count / most, 1.5)
        body += _rect(
            x(exponent), height - bar, max(x(exponent + 1) - x(exponent) - 1, 0.6), bar, _BLUE
        )

    ranges = sorted(_format_ranges(), key=lambda found: _RANGES.index(found[0].name))
    bottom = height + _LINE * (len(ranges) + 1) + 4
    step = 1 << ((last - first) // 8).bit_length()
    for tick in range(-(-first // step) * step, last + 1, step):
        body += _rect(x(tick), height + _LINE, 1, bottom - height - _LINE, "currentColor", 0.2)
        body += _label(x(tick), height + 14, f"2^{tick}", "middle")
    body += _label(left + span + 66, height + 14, "vanish", "end")
    body += _label(left + span + 136, height + 14, "overflow", "end")
    for i, (dtype, least, normal, top) in enumerate(ranges):
        y = height + _LINE * (i + 1) + 4
        below = sum(count for exponent, count in exponents.items() if exponent < least - 1)
        above = sum(count for exponent, count in exponents.items() if exponent > top)
        body += _label(left - 8, y + 10, dtype.name, "end")
        body += _rect(x(least), y, x(normal) - x(least), 12, _AMBER, 0.4)
        body += _rect(x(normal), y, x(top + 1) - x(normal), 12, _AMBER)
        body += _label(left + span + 66, y + 10, _share(below, total), "end")
        body += _label(left + span + 136, y + 10, _share(above, total), "end")
    note = "Pale bars are subnormal ranges. The shares count whole binades, without any scaling."
    return _svg("histogram of exponents", left + span + 140, bottom, body) + html_note(note)
