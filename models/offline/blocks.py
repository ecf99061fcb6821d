"""Splits a passage into the parts that can be quoted alone: paragraphs, list items, code blocks and table rows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Kind = Literal["heading", "code", "row", "prose"]

_HEADING = re.compile(r"#{1,6} ")
_LIST_ITEM = re.compile(r" *(?:[-*+]|\d+\.) ")
_INLINE_CODE = re.compile(r"`[^`]*`")
_CELL_BORDER = re.compile(r"^ *\||\S \| +\S|\S\t+\S")
_HEADER_RULE = re.compile(r"(?=.*\|)(?=.*-)[ |:-]+")
_SPREADSHEET = re.compile(r"\.(?:[ct]sv|xls[xm]?|ods)$", re.IGNORECASE)


@dataclass(slots=True)
class Block:
    """Lines of one kind, the first of which is `line` lines into the passage."""

    kind: Kind
    line: int
    text: str
    columns: str = ""
    """For a row of a Markdown table, its header. The readers of other formats name the columns in every row."""


def blocks_of(text: str, key: str) -> Iterator[Block]:
    lines, at, columns = text.split("\n"), 0, ""
    # In a spreadsheet every line is a row, even where only one of its cells is filled.
    kinds: list[Kind | None] = [_kind(line, spreadsheet=bool(_SPREADSHEET.search(key))) for line in lines]
    while at < len(lines):
        kind, stop = kinds[at], at + 1
        if kind == "code":
            stop = next((end + 1 for end in range(stop, len(lines)) if kinds[end] == "code"), len(lines))
        elif kind == "prose":
            while stop < len(lines) and kinds[stop] == "prose" and not _LIST_ITEM.match(lines[stop]):
                stop += 1
        if kind != "row":
            columns = ""
        if kind == "row" and stop < len(lines) and _HEADER_RULE.fullmatch(lines[stop]):
            columns, stop = lines[at], stop + 1
        elif kind and not _HEADER_RULE.fullmatch(lines[at]):
            yield Block(kind, at, "\n".join(lines[at:stop]).strip(), columns)
        at = stop


def cells_of(row: str) -> list[str]:
    """The values in a row, without the column names that a reader has put before them."""
    return [cell.rpartition(": ")[2] for cell in re.split(r"[|\t]", row)]


def _kind(line: str, *, spreadsheet: bool) -> Kind | None:
    if not line.strip():
        return None
    if line.lstrip().startswith("```"):
        return "code"
    if _HEADING.match(line):
        return "heading"
    return "row" if spreadsheet or _CELL_BORDER.search(_INLINE_CODE.sub("code", line)) else "prose"
