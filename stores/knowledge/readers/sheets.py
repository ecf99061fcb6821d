"""What the readers of spreadsheets share: merged cells, the limit on cells, and values as text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from typing import NamedTuple

from .cells import Row, Spanned
from .extract import Unreadable
from .tables import MAX_CELLS


class Merge(NamedTuple):
    """A merged range: its first and last row and column, counted from 0."""

    top: int
    left: int
    bottom: int
    right: int


class Grid:
    """The cells of one file. It fills in merged ranges, and counts cells against the limit."""

    def __init__(self) -> None:
        self._cells = 0

    def count(self, cells: int) -> None:
        self._cells += cells
        if self._cells > MAX_CELLS:
            raise Unreadable(f"is too large: it has over {MAX_CELLS:,} cells. Split it.")

    def rows(self, rows: Iterable[Row], merges: Iterable[Merge]) -> Iterator[Row]:
        """The rows, with a merged cell's text in each place that it covers."""
        starting: dict[int, list[Merge]] = {}
        for merge in merges:
            starting.setdefault(merge.top, []).append(merge)
        active: list[tuple[Merge, Row]] = []
        for number, row in enumerate(rows):
            for merge in starting.pop(number, ()):
                if merge.left < len(row) and (text := row[merge.left]):
                    self.count(max(merge.right - merge.left, 0) + 1)
                    active.append((merge, [text, *[Spanned(text)] * (merge.right - merge.left)]))
            active = [(merge, texts) for merge, texts in active if merge.bottom >= number]
            self.count(1 + len(row) + sum(len(texts) for _, texts in active))
            if active and not any(row):  # it only makes the merged cells taller
                continue
            for merge, texts in active:
                stop = merge.left + len(texts)
                row += [""] * (stop - len(row))
                row[merge.left : stop] = [own or text for own, text in zip(row[merge.left : stop], texts, strict=True)]
            yield row


def value_text(value: object, style: str = "General") -> str:
    """The value in full, with dates as in ISO 8601 and the parts of its number format that carry meaning."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if not isinstance(value, int | float):
        return str(value)
    if "%" in re.sub(r'"[^"]*"|[\\_].', "", style):
        return f"{value * 100:.15g}%"
    number = str(value) if isinstance(value, int) else f"{value:.15g}"  # the digits that Excel keeps
    if not style.strip("0") and number.isdigit():
        return number.zfill(len(style))
    currency = re.search(r"(?<=\[\$)[^\]-]+|(?<!\[)[$€£¥₹]", style)
    return f"{number} {currency[0]}" if currency else number
