"""Tables as lines that each name their columns, so that a row can be understood far from its header."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from . import headers
from .cells import CLOSER, CURRENCY, VALUES, Kind, Row, Spanned, at, filled, is_marked, kind_of
from .extract import one_line
from .headers import Body

MAX_CELLS = 20_000_000
_MAX_TIERS = 4
_SAMPLE_ROWS = 20


class _Entry(NamedTuple):
    """A row that is not blank."""

    row: Row
    width: int
    """How many cells have text of their own."""
    after_gap: bool


class _Rows:
    """A stream of rows that can be looked ahead in."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._source = self._entries(rows)
        self._ahead = deque[_Entry]()

    @staticmethod
    def _entries(rows: Iterable[Row]) -> Iterator[_Entry]:
        gap = False
        for row in rows:
            tidy = [cell and (one_line(cell) if type(cell) is str else type(cell)(one_line(cell))) for cell in row]
            if width := len(filled(tidy)):
                yield _Entry(tidy, width, gap)
            gap = not width

    def peek(self, count: int) -> list[_Entry]:
        self._ahead.extend(islice(self._source, max(count - len(self._ahead), 0)))
        return list(islice(self._ahead, count))

    def pop(self) -> Row:
        return self._ahead.popleft().row


class _Table(NamedTuple):
    """A table whose header is sure."""

    tiers: list[Row]
    body: Body


def table_lines(rows: Iterable[Row]) -> Iterator[str]:
    """Each row as `Name: Ann | Age: 31`. Titles, notes, and rows whose header is not sure, get no labels."""
    stream = _Rows(rows)
    widest, after_break = 0, True  # of the unlabelled rows since the last table
    while ahead := stream.peek(1):
        entry = ahead[0]
        wider, after_break = entry.width > widest, after_break or entry.after_gap
        may_begin = wider or after_break or is_marked(entry.row) or headers.names_columns(entry.row)
        if may_begin and (table := _find_table(stream, opens_table=wider and (after_break or widest < 3))):
            after_break = yield from _labelled_lines(table, stream)
            # A row that ended the table with no break before it is not, by that alone, a header.
            following = stream.peek(1)
            widest = 0 if not following or _restates(following[0].row, table) else following[0].width
        else:
            yield _line(stream.pop(), [])
            widest, after_break = max(widest, entry.width), entry.width == 1


def plain_line(row: Row) -> str:
    return " | ".join(filled(row).values())


def _find_table(stream: _Rows, *, opens_table: bool) -> _Table | None:
    """The table that begins at the next row, if its header is sure. The deepest header is tried first."""
    (first,) = stream.peek(1)
    if first.width == 1 and (first.row[0] or not any(type(cell) is Spanned for cell in first.row)):
        return None
    if not headers.could_be_header(first.row):
        return None
    ahead = stream.peek(_MAX_TIERS + _SAMPLE_ROWS)
    depth = 1
    for entry in ahead[1:_MAX_TIERS]:
        if entry.after_gap or (entry.width == 1 and entry.row[0]) or not headers.could_be_header(entry.row):
            break
        depth += 1
    for count in range(depth, 0, -1):
        tiers = [entry.row for entry in ahead[:count]]
        if max(entry.width for entry in ahead[:count]) == 1:
            continue
        body = Body(_sample(ahead[count:]))
        if headers.is_header(tiers, body, opens_table=opens_table):
            return _Table(tiers, body)
    return None


def _sample(entries: list[_Entry]) -> list[Row]:
    """The rows up to where another table may begin: at words that follow a break, or that stand under values."""
    rows: list[Row] = []
    after_break = False
    for entry in entries:
        after_break = after_break or entry.after_gap or entry.width == 1
        if entry.width > 1:
            if rows and headers.could_be_header(entry.row):
                under_values = Body(rows[-1:]).contrasts_with(entry.row) and (after_break or entry.width > 2)
                if under_values or (after_break and (len(rows) > 1 or _stands_out(entry.row))):
                    break
            elif rows and after_break and max(filled(entry.row)) != max(max(filled(row)) for row in rows):
                break
            rows.append(entry.row)
            after_break = False
    return rows


def _stands_out(row: Row) -> bool:
    return is_marked(row) or headers.names_columns(row)


def _restates(row: Row, table: _Table) -> bool:
    """Whether the row is plainly a header of the same sort as the table's: it has periods, or some of its names."""
    names = {cell for tier in table.tiers for cell in tier if cell}
    return headers.names_periods(row) or not names.isdisjoint(row)


def _labelled_lines(table: _Table, stream: _Rows) -> Generator[str, None, bool]:
    """The table's lines. Returns whether a blank row came after its last row."""
    names, unplaced = headers.labels(table.tiers, table.body)
    for _ in table.tiers:
        stream.pop()
    yield from map(plain_line, unplaced)
    yield f"Columns: {plain_line(names)}"  # so that the name of an empty column is kept too
    unsure = headers.unsure_columns(names, table.body)
    labels = ["" if column in unsure else name for column, name in enumerate(names)]
    gap = caption = False
    first = True
    while ahead := stream.peek(1):
        row, width, after_gap = ahead[0]
        gap = gap or after_gap
        if width == 1:
            if not first and headers.speaks_of_columns(row, table.body):
                break
            kind = kind_of(next(iter(filled(row).values())))  # a lone sign, such as "$", is its column's unit
            is_value = kind in (*VALUES, Kind.NOTHING) and not at(row, table.body.first)
            caption = caption or not is_value
            yield _line(stream.pop(), labels if is_value and not gap else [])
        elif table.tiers == [row]:  # the header again, as on each page of a report
            stream.pop()
            gap = caption = False
        elif not first and _ends(table, stream, gap=gap, caption=caption):
            break
        else:
            yield _line(stream.pop(), labels)
            gap = caption = first = False
    return gap


def _ends(table: _Table, stream: _Rows, *, gap: bool, caption: bool) -> bool:
    """Whether the next row may belong to another table. `gap` and `caption` say what came since the last row."""
    body, ((row, _, _),) = table.body, stream.peek(1)
    if body.values:
        if _has_names_for_values(row, body, at_least=1 if gap or caption or _is_plainly_header(row, table) else 2):
            return True
    elif headers.could_be_header(row) and (is_marked(row) or ((gap or caption) and headers.names_columns(row))):
        return True
    if not gap:
        return False
    if not body.values and (caption or (headers.could_be_header(row) and _find_table(stream, opens_table=False))):
        return True
    block = [row]
    for entry in stream.peek(_SAMPLE_ROWS)[1:]:
        if entry.after_gap:
            break
        block.append(entry.row)
    last = max(column for one in block for column, cell in enumerate(one) if cell)
    known = max(max(map(len, table.tiers)) - 1, *body.columns)
    lone = len(block) == 1 and not caption  # a sparse row, such as a total
    return (last > known + 1) or (last < max(body.usual, default=0) and not lone) or _conflicts(row, body)


def _is_plainly_header(row: Row, table: _Table) -> bool:
    return _stands_out(row) or (_restates(row, table) and not headers.names_periods(row))


def _has_names_for_values(row: Row, body: Body, *, at_least: int) -> bool:
    """Whether the row has different names, and no value, in the columns of values."""
    names: set[str] = set()
    for column, below in body.values.items():
        kind = kind_of(cell := at(row, column))
        if kind is below or kind is Kind.NUMBER:
            return False
        if kind in (Kind.YEAR, Kind.DATE) and not headers.names_periods(row):
            return False
        if kind not in (Kind.NOTHING, Kind.MISSING):
            names.add(cell)
    return len(names) >= at_least and headers.could_be_header(row)


def _conflicts(row: Row, body: Body) -> bool:
    """Whether the row has values of another kind than their columns, in half of its cells at least."""

    def family(kind: Kind | None) -> Kind | None:
        return Kind.NUMBER if kind in (Kind.YEAR, Kind.QUANTITY) else kind

    kinds = {column: kind for column, cell in filled(row).items() if (kind := kind_of(cell)) in VALUES}
    known = {column: kind for column, kind in kinds.items() if column in body.columns and kind is not Kind.OTHER_VALUE}
    odd = sum(family(kind) is not family(body.values.get(column)) for column, kind in known.items())
    return odd > 0 and odd * 2 >= len(known) and odd * 2 >= len(filled(row))


def _line(row: Row, labels: Row) -> str:
    """The row's cells, each after its label. A sign in a cell of its own, such as "$" or ")", joins its figure."""
    cells: list[tuple[str, str]] = []
    for column, after in pairwise([*filled(row), len(row)]):
        cell, label = row[column], at(labels, column)
        if after > column + 1 and row[column + 1]:  # merged: it has a label only if its columns agree on one
            names = {at(labels, index) for index in range(column, after) if row[index]} - {""}
            label = names.pop() if len(names) == 1 else ""
        if cells and (cells[-1][0] == label or not label or not cells[-1][0]):
            before, text = cells[-1]
            opens = len(text) < 4 and CURRENCY.fullmatch(text) and kind_of(cell) in (*VALUES, Kind.MISSING)
            if opens or (len(cell) < 3 and CLOSER.fullmatch(cell) and kind_of(text) in VALUES):
                cells[-1] = before or label, text + cell
                continue
        cells.append((label, cell))
    return " | ".join(f"{label}: {cell}" if label else cell for label, cell in cells)
