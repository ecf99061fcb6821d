"""Rich Text Format, read by striprtf."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, cast

from striprtf import striprtf  # pyright: ignore[reportMissingTypeStubs]

from .cells import Row
from .extract import Extract, Unreadable, as_prose, join
from .tables import plain_line, table_lines

# striprtf writes a cell's end as "|", which text can hold too. So tables are marked with separators that it cannot.
_IN_TABLE, _ROW_END, _CELL_END = "\x1d\x1e\x1f"
_MARKS = {"trowd": _IN_TABLE, "intbl": _IN_TABLE, "row": _ROW_END, "cell": _CELL_END, "nestcell": " "}
_TABLE_WORD = re.compile(rf"\\\\|\\({'|'.join(_MARKS)})(?![a-z0-9]) ?")
_RAISED_FIGURE = re.compile(r"(?<!\\)\\super(?:\s*\\[a-z]++-?+\d*+)*+ [\r\n]*(?=-?\d)")
_BINARY = re.compile(r"\\\\|\\bin(?:[a-z]+\d*)?(\d*) ?")
_CODE_PAGE = re.compile(r"\\ansicpg(\d+)")
_HIGH_BYTE = re.compile(r"[\x80-\xff]")


def read(data: bytes) -> Extract:
    source = "".join(_without_binary(data[data.index(b"{\\rtf") :].decode("latin-1")))
    bare = re.sub(r"\\[\\{}]", "", source)
    if bare.count("{") > bare.count("}") and not bare.rstrip("\0\r\n ").endswith("}"):
        raise Unreadable("is corrupt: it is cut off before its end.")
    # As escapes, raw bytes are decoded by the code page of their font.
    source = _HIGH_BYTE.sub(lambda byte: f"\\'{ord(byte[0]):x}", source)
    source = _TABLE_WORD.sub(lambda word: f"{{}}{_MARKS[word[1]]}" if word[1] else word[0], source)
    source = _RAISED_FIGURE.sub(r"\g<0>^", source)  # or 10^3 would read as 103
    page = _CODE_PAGE.search(source, 0, 1024)
    encoding = "mac_roman" if page and page[1] == "10000" else f"cp{page[1]}" if page and page[1] != "0" else "cp1252"
    text: str = cast("Any", striprtf).rtf_to_text(source, encoding, errors="replace")
    return Extract(join(_lines(text.replace("\xad", ""))).strip("\n"))


def _without_binary(source: str) -> Iterator[str]:
    """Cut out the raw bytes of pictures. striprtf's own removal raises on some, and lets others into the text."""
    position = 0
    while found := _BINARY.search(source, position):
        yield source[position : found.start()] + ("\\\\{}" if found[1] is None else "{}")
        position = found.end() + int(found[1] or 0)
    yield source[position:]


def _lines(text: str) -> Iterator[str]:
    rows: list[Row] = []
    for part in text.split(_ROW_END):
        prose, _, row = part.partition(_IN_TABLE)
        if _CELL_END in prose:  # a row may inherit the definition of the one before
            prose, row = "", part
        *cells, rest = row.replace(_IN_TABLE, "").split(_CELL_END)
        if prose.strip(" "):
            yield from _table(rows)
            yield from _prose(prose)
            rows = []
        if cells:
            rows.append(cells)
        if rest.strip():
            yield from _table(rows)
            yield from _prose(rest)
            rows = []
    yield from _table(rows)


def _prose(text: str) -> Iterator[str]:
    return (as_prose(line.rstrip()) for line in text.removesuffix("\n").split("\n"))


def _table(rows: list[Row]) -> Iterator[str]:
    """RTF merges cells by making one wider, so where rows differ in length a cell's column is not known."""
    if len({len(row) for row in rows if len(row) > 1}) > 1:
        return (plain_line([" ".join(cell.split()) for cell in row]) for row in rows)
    return table_lines(rows)
