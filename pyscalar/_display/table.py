"""Tables as aligned text and as HTML. Whatever a cell holds is shown, never obeyed."""

import html
import unicodedata
from collections.abc import Iterable, Sequence

_CELL = "padding:2px 14px 2px 0;border:0;background:none;vertical-align:top"
_TABLE = "border-collapse:collapse;border:0;margin:4px 0;font:inherit;color:inherit;width:auto"


def printable(value: object) -> str:
    """`str(value)` on one line, with control and invisible characters spelled as in `repr`."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def escaped(value: object) -> str:
    """`printable(value)` as HTML. The tags stop notebooks from typesetting between dollars."""
    return html.escape(printable(value)).replace("$", "<span>$</span>")


def _width(text: str) -> int:
    """The columns that a terminal gives to printable text."""
    if text.isascii():
        return len(text)
    shown = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in shown)


def text_table(
    header: Sequence[object], rows: Iterable[Sequence[object]], align: str = "", indent: str = ""
) -> str:
    """Aligned lines, without a final newline. An empty `header` is left out.

    `align` has "<" or ">" for each column; the columns after its end are aligned left.
    """
    lines = [[printable(cell) for cell in row] for row in (header, *rows) if len(row)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def pad(cell: str, width: int, side: str) -> str:
        space = " " * (width - _width(cell))
        return space + cell if side == ">" else cell + space

    sides = align.ljust(len(widths), "<")
    return "\n".join(indent + "  ".join(map(pad, line, widths, sides)).rstrip() for line in lines)


def html_table(header: Sequence[object], rows: Iterable[Sequence[object]], align: str = "") -> str:
    """The table of `text_table` in HTML. It takes the page's colours, so any theme will do."""

    def line(row: Sequence[object], tag: str, style: str = "") -> str:
        cells = "".join(
            f'<{tag} style="{_CELL};text-align:{"right" if side == ">" else "left"}{style}">'
            f"{escaped(cell)}</{tag}>"
            for cell, side in zip(row, align.ljust(len(row), "<"), strict=False)
        )
        return f'<tr style="background:none">{cells}</tr>'

    head = line(header, "th", ";border-bottom:1px solid #8888") if len(header) else ""
    body = "".join(line(row, "td") for row in rows)
    return f'<table style="{_TABLE}"><thead>{head}</thead><tbody>{body}</tbody></table>'


def html_note(text: object) -> str:
    """A line of small print."""
    return f'<div style="opacity:.75;margin-top:4px">{escaped(text)}</div>'


def html_view(heading: object, *parts: str) -> str:
    """A whole notebook view: a heading, which is text, above `parts`, which are HTML."""
    title = f"<div><b>{escaped(heading)}</b></div>"
    return f'<div style="font:13px/1.5 monospace;overflow-x:auto">{title}{"".join(parts)}</div>'
