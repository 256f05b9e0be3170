"""Lays out the public results, as text and for notebooks."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from .. import _core
from .._display.table import html_note, html_table, html_view, printable, text_table
from . import report, views
from .case import Case
from .evidence import Cause
from .sources import ChangedError

Figures = Mapping[str, float]

_TEXT_BINS, _BAR = 12, 30


def _figure(name: str, value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.{8 if name == 'cosine' else 4}g}"


def _grid(figures: Figures, skipped: Sequence[str], across: int) -> list[list[str]]:
    """Names and values, a few to a row."""
    cells = [
        c for name, x in figures.items() if name not in skipped for c in (name, _figure(name, x))
    ]
    cells += [""] * (-len(cells) % (2 * across))
    return [cells[at : at + 2 * across] for at in range(0, len(cells), 2 * across)]


# ---- A Comparison ----


def comparison_text(case: Case, figures: Figures, causes: Callable[[], list[Cause]]) -> str:
    grid = text_table((), _grid(figures, ("size", "mismatches"), 3), indent="  ")
    try:
        details = list(report.mismatch_lines(case, causes())) if figures["mismatches"] else []
    except ChangedError as error:
        details = [f"no details: {error}"]
    return "\n".join([*report.wrapped(report.heading(case)), grid, *details])


def comparison_html(case: Case, figures: Figures, causes: Callable[[], list[Cause]]) -> str:
    grid = html_table((), _grid(figures, ("size", "mismatches"), 3))
    try:
        details = list(views.comparison_parts(case, causes()))
    except ChangedError as error:
        details = [html_note(f"no details: {error}")]
    return html_view(report.heading(case), grid, *details)


# ---- A Summary ----


def _summary_heading(dtype: _core.dtype, shape: tuple[int, ...], size: float) -> str:
    return f"{size} {dtype} element{'s' * (size != 1)}, of shape {shape}"


def _binade_rows(exponents: Mapping[int, int]) -> list[tuple[str, int, str]]:
    first, last = min(exponents), max(exponents)
    step = (last - first) // _TEXT_BINS + 1
    starts = range(first, last + 1, step)
    counts = [sum(exponents.get(start + i, 0) for i in range(step)) for start in starts]
    return [
        (f"2^{start} to 2^{start + step}", count, "#" * -(-_BAR * count // max(counts)))
        for start, count in zip(starts, counts, strict=True)
        if count
    ]


def summary_text(
    dtype: _core.dtype, shape: tuple[int, ...], figures: Figures, exponents: Mapping[int, int]
) -> str:
    parts = [
        _summary_heading(dtype, shape, figures["size"]),
        text_table((), _grid(figures, ("size",), 4), indent="  "),
    ]
    if exponents:
        parts.append(text_table(("magnitude", "count", ""), _binade_rows(exponents), "<>", "  "))
    return "\n".join(parts)


def summary_html(
    dtype: _core.dtype, shape: tuple[int, ...], figures: Figures, exponents: Mapping[int, int]
) -> str:
    return html_view(
        _summary_heading(dtype, shape, figures["size"]),
        html_table((), _grid(figures, ("size",), 4)),
        views.exponent_chart(exponents),
    )


# ---- Mappings of them ----


class Table(NamedTuple):
    heading: str
    columns: Sequence[str]
    entries: Mapping[Hashable, Figures]
    notes: Sequence[str] = ()

    def _cells(self) -> tuple[list[str], list[list[object]], str]:
        rows: list[list[object]] = [
            [name, *(_figure(column, figures[column]) for column in self.columns)]
            for name, figures in self.entries.items()
        ]
        return ["name", *self.columns] if rows else [], rows, "<" + ">" * len(self.columns)

    def text(self) -> str:
        lines = [self.heading, text_table(*self._cells()), *map(printable, self.notes)]
        return "\n".join(filter(None, lines))

    def html(self) -> str:
        return html_view(self.heading, html_table(*self._cells()), *map(html_note, self.notes))


def _severity(figures: Figures) -> tuple[bool, bool, float]:
    return figures["mismatches"] > 0, figures["nonfinite"] > 0, figures["relative_rms"]


def comparisons_table(
    entries: Mapping[Hashable, Figures],
    missing: Sequence[Hashable],
    unexpected: Sequence[Hashable],
    incomparable: Mapping[Hashable, str],
) -> Table:
    """Takes each Comparison's figures in any order, and puts the worst first."""
    entries = dict(sorted(entries.items(), key=lambda entry: _severity(entry[1]), reverse=True))
    n_failed = sum(figures["mismatches"] > 0 for figures in entries.values())
    columns = ["size", "mismatches", "max_abs", "max_ulp_error", "snr_db"]
    columns += ["nonfinite"] * any(figures["nonfinite"] for figures in entries.values())
    notes = [
        *(f"missing from actual: {name}" for name in missing),
        *(f"unexpected in actual: {name}" for name in unexpected),
        *(f"{name}: {reason}" for name, reason in incomparable.items()),
    ]
    title = f"{n_failed} of {len(entries)} tensors differ"
    if notes:
        title += f", and {len(notes)} more could not be compared"
    return Table(title, columns, entries, notes)


def summaries_table(entries: Mapping[Hashable, Figures]) -> Table:
    columns = ("size", "min", "max", "mean", "rms", "zeros", "nans", "infs")
    return Table(f"{len(entries)} tensor{'s' * (len(entries) != 1)}", columns, entries)
