"""Lays out the public results, as text and for notebooks."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from ... import _core
from ..._display.table import html_note, html_table, html_view, printable, text_table
from ..explain.evidence import Cause
from ..measure.outcome import Outcome
from . import charts, text

Figures = Mapping[str, float]

_TEXT_BINS, _BAR = 12, 30


def _figure(name: str, value: float | str) -> str:
    return (
        str(value) if isinstance(value, int | str) else f"{value:.{8 if name == 'cosine' else 4}g}"
    )


def _title(msg: object, heading: str) -> str:
    return heading if msg is None else f"{msg}: {heading}"


def _grid(figures: Figures, skipped: Sequence[str], across: int) -> list[list[str]]:
    """Names and values, a few to a row."""
    cells = [
        c for name, x in figures.items() if name not in skipped for c in (name, _figure(name, x))
    ]
    cells += [""] * (-len(cells) % (2 * across))
    return [cells[at : at + 2 * across] for at in range(0, len(cells), 2 * across)]


# ---- A Comparison ----


def _comparison_grid(outcome: Outcome) -> tuple[list[list[str]], list[str]]:
    """The figures, and a note of those that a NaN or an infinity hides."""
    figures, finite = outcome.to_dict(), outcome.to_dict(finite_only=True)
    notes = []
    if figures["max_abs"] != finite["max_abs"] and outcome.figures.sums.expected_squares:
        shown = (f"{name} {_figure(name, finite[name])}" for name in ("max_abs", "snr_db"))
        notes.append(f"of the finite pairs alone: {', '.join(shown)}")
    return _grid(figures, ("size", "mismatches"), 3), notes


def comparison_text(outcome: Outcome, causes: Sequence[Cause], msg: object) -> str:
    grid, notes = _comparison_grid(outcome)
    lines = [*text.wrapped(text.heading(outcome)), text_table((), grid, indent="  "), *notes]
    return "\n".join([*text.message_lines(msg), *lines, *text.failure_lines(outcome, causes)])


def comparison_html(outcome: Outcome, causes: Sequence[Cause], msg: object) -> str:
    grid, notes = _comparison_grid(outcome)
    parts = charts.comparison_parts(outcome, causes)
    return html_view(
        _title(msg, text.heading(outcome)), html_table((), grid), *map(html_note, notes), *parts
    )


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
        charts.exponent_chart(exponents),
    )


# ---- Mappings of them ----


class Table(NamedTuple):
    heading: str
    columns: Sequence[str]
    entries: Mapping[Hashable, Mapping[str, float | str]]
    notes: Sequence[str] = ()
    msg: object = None

    def _cells(self) -> tuple[list[str], list[list[object]], str]:
        rows: list[list[object]] = [
            [name, *(_figure(column, figures.get(column, "-")) for column in self.columns)]
            for name, figures in self.entries.items()
        ]
        return ["name", *self.columns] if rows else [], rows, "<" + ">" * len(self.columns)

    def text(self) -> str:
        lines = [self.heading, text_table(*self._cells()), *map(printable, self.notes)]
        return "\n".join([*text.message_lines(self.msg), *filter(None, lines)])

    def html(self) -> str:
        return html_view(
            _title(self.msg, self.heading), html_table(*self._cells()), *map(html_note, self.notes)
        )


def _severity(outcome: Outcome) -> tuple[bool, float]:
    return not outcome.passed, outcome.to_dict()["relative_rms"]


def worst_first(outcomes: Mapping[Hashable, Outcome]) -> list[Hashable]:
    return sorted(outcomes, key=lambda name: _severity(outcomes[name]), reverse=True)


def _row(outcome: Outcome) -> dict[str, float | str]:
    """Counts of mismatches and of ulps mean nothing for quantized values."""
    row: dict[str, float | str] = {"scheme": outcome.format_name, **outcome.to_dict()}
    row["bits"] = outcome.rule.format.bits << outcome.rule.is_complex
    if outcome.storage:
        row.update(
            scheme=outcome.storage.scheme, bits=8 * outcome.storage.nbytes / (outcome.size or 1)
        )
        del row["mismatches"], row["max_ulp_error"]
    return row


def comparisons_table(
    outcomes: Mapping[Hashable, Outcome],
    missing: Sequence[Hashable],
    unexpected: Sequence[Hashable],
    incomparable: Mapping[Hashable, str],
) -> Table:
    entries = {name: _row(outcomes[name]) for name in worst_first(outcomes)}
    n_failed = sum(not outcome.passed for outcome in outcomes.values())
    columns, if_any = ["size", "mismatches", "max_abs", "max_ulp_error", "snr_db"], ["nonfinite"]
    if any(outcome.storage for outcome in outcomes.values()):
        columns, if_any = ["size", "scheme", "bits", "snr_db", "max_abs"], ["mismatches", *if_any]
    columns += [name for name in if_any if any(row.get(name) for row in entries.values())]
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
