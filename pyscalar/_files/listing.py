"""A checkpoint's table of contents, as text and as HTML."""

import math
from collections.abc import Mapping
from itertools import starmap
from typing import Protocol

from .._display.table import html_note, html_table, html_view, printable, text_table

HEADER, ALIGN = ("name", "shape", "type", "size"), "<<<>"
# A longer table shows its first and last rows.
MAX_ROWS = 1000


class Described(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def kind(self) -> str: ...
    @property
    def nbytes(self) -> int: ...


def size_text(nbytes: int) -> str:
    power = min(max(nbytes.bit_length() - 1, 0) // 10, 4)
    return f"{nbytes / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{nbytes} B"


def totals(entries: Mapping[str, Described]) -> str:
    elements = sum(math.prod(entry.shape) for entry in entries.values())
    size = size_text(sum(entry.nbytes for entry in entries.values()))
    tensors = "1 tensor" if len(entries) == 1 else f"{len(entries):,} tensors"
    return f"{tensors}, {elements:,} elements, {size}"


def row(name: str, entry: Described) -> tuple[object, ...]:
    return name, entry.shape, entry.kind, size_text(entry.nbytes)


def _heading(entries: Mapping[str, Described]) -> str:
    return f"Checkpoint of {totals(entries)}"


def _rows(entries: Mapping[str, Described]) -> list[tuple[object, ...]]:
    items, half = list(entries.items()), MAX_ROWS // 2
    if len(items) <= MAX_ROWS:
        return list(starmap(row, items))
    gap = (f"... {len(items) - MAX_ROWS:,} more", "", "", "")
    return [*starmap(row, items[:half]), gap, *starmap(row, items[-half:])]


def as_text(entries: Mapping[str, Described], footnote: str) -> str:
    table = text_table(HEADER, _rows(entries), ALIGN) if entries else ""
    return "\n".join(filter(None, (_heading(entries), table, printable(footnote))))


def as_html(entries: Mapping[str, Described], footnote: str) -> str:
    table = html_table(HEADER, _rows(entries), ALIGN)
    return html_view(_heading(entries), table, html_note(footnote) if footnote else "")
