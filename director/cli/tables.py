"""Lays out tables, and fits them to the terminal."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

import click

_GAP = "  "
_NARROWEST_COLUMN = 20


def aligned(headings: Sequence[str], rows: Iterable[Sequence[Any]], width: int | None = None) -> str:
    """Returns a table. Columns that do not fit in `width` go on in another one below, which names each row again."""
    lines = [list(headings), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(headings))]
    if width is None or _span(widths) <= width:
        return _table(lines, widths)
    naming = 2 if list(headings[:2]) == ["Deployment", "Instance"] else 1
    room = max(width - _span([*widths[:naming], 0]), _NARROWEST_COLUMN)
    widths[naming:] = [min(each, room) for each in widths[naming:]]
    parts: list[list[int]] = [[]]
    for column in range(naming, len(headings)):
        if _span([widths[other] for other in (*parts[-1], column)]) > room:
            parts.append([])
        parts[-1].append(column)
    tables = []
    for part in parts:
        columns = [*range(naming), *part]
        tables.append(_table([[line[c] for c in columns] for line in lines], [widths[c] for c in columns]))
    return "\n\n".join(tables)


def printable(value: Any) -> str:
    """Returns a value as one line without control characters, so that others' text cannot move the cursor."""
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value)) or None
    text = "-" if value is None else str(value)
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _table(lines: Sequence[Sequence[str]], widths: Sequence[int]) -> str:
    heading, *rows = (_row(line, widths) for line in lines)
    return "\n".join([click.style(heading, bold=True), *rows])


def _row(cells: Sequence[str], widths: Sequence[int]) -> str:
    """A cell that is wider than its column is wrapped between words."""
    wrapped = [
        textwrap.wrap(cell, width, break_long_words=False, break_on_hyphens=False) if len(cell) > width else [cell]
        for cell, width in zip(cells, widths, strict=True)
    ]
    return "\n".join(_GAP.join(map(str.ljust, line, widths)).rstrip() for line in zip_longest(*wrapped, fillvalue=""))
