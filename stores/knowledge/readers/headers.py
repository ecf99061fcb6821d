"""Decides whether rows are a table's header, and makes a label for each column from them.

A wrong label is a false fact, so a header needs evidence. Without it the cells stay unlabelled.
"""

from __future__ import annotations

import re
from collections import Counter
from itertools import pairwise

from .cells import VALUES, Kind, Row, Spanned, at, filled, is_marked, kind_of

MAX_LABEL_CHARS = 200
_LONG_COLUMN = 10

_COLUMN_NAME = re.compile(
    r"(?:.*[ _])?(?:abbreviation|argument|attribute|command|contact|effect|event|feature|function|method|property"
    r"|account|action|address|age|amount|answer|author|category|city|code|column|comment|company|country"
    r"|customer|date|default|definition|department|description|detail|e-?mail|example|field|id|item|key|label|language"
    r"|location|meaning|name|note|number|option|owner|parameter|phone|price|priority|product|quantity|question|region"
    r"|role|setting|source|state|status|subject|summary|symbol|task|team|term|text|title|type|unit|url|value|version"
    r"|zip)s?(?: ?\d\d?)?",
    re.I,
)
_MEASURE = re.compile(
    r"[%$€£¥#]|\d|\b(?:amount|average|balance|budget|cost|count|day|fee|hour|income|length|life|limit|lives|month|no"
    r"|number|page|percent|percentage|point|population|price|profit|qty|rate|revenue|salary|sale|score|share|size|stock"
    r"|sum|time|total|value|weight|year)s?\b",
    re.I,
)
# A corner that speaks of the figures, and does not name the column below it.
_NOTE = re.compile(
    r"\(.*\)|.*\b(?:(?:thousand|million|billion)s?|ended|ending|as (?:of|at)|unaudited)\b.*|.*000s?\)?"
    r"|(?:in )?(?:[$€£¥]|(?-i:USD|EUR|GBP|CHF|JPY)) ?(?:[km]|mn|bn)?",
    re.I,
)
_PERIOD_NAME = re.compile(r"(?:fiscal )?(?:year|month|quarter|period|date)s?", re.I)
_FIELD = re.compile(r"[:：=]$|[:：] ?\d")  # of a form: "Client:", "Printed: 1 May"
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


class Body:
    """The first rows under a possible header, by column."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = [row for row in rows if len(filled(row)) > 1]
        self.columns: dict[int, list[str]] = {}
        for row in self.rows:
            for column, cell in enumerate(row):
                if cell and kind_of(cell) is not Kind.NOTHING:
                    self.columns.setdefault(column, []).append(cell)
        self.first = min(self.columns, default=0)
        self.usual = {column for column, cells in self.columns.items() if len(cells) * 2 > len(self.rows)}
        self.values: dict[int, Kind] = {}
        """The columns that hold values and not words, with the commonest kind in each."""
        for column, cells in self.columns.items():
            kinds = Counter(kind for kind in map(kind_of, cells) if kind is not Kind.MISSING)
            if kinds and kinds.pop(Kind.WORDS, 0) * 3 <= kinds.total():
                self.values[column] = kinds.most_common(1)[0][0]

    def contrasts_with(self, row: Row) -> bool:
        """Whether the row has only names above the columns of values, and above half of them at least."""
        cells = {column: cell for column in self.values if kind_of(cell := at(row, column)) is not Kind.NOTHING}
        if not cells or len(cells) * 2 < len(self.usual.intersection(self.values)):
            return False
        periods = names_periods(row)
        return all(self._is_name(cell, self.values[column], periods) for column, cell in cells.items())

    @staticmethod
    def _is_name(cell: str, below: Kind, periods: bool) -> bool:
        kind = kind_of(cell)
        if kind in (Kind.YEAR, Kind.DATE):
            return periods and kind is not below
        return kind is Kind.WORDS or (kind is Kind.QUANTITY and below is Kind.NUMBER and bool(_YEAR.search(cell)))


def names_periods(row: Row) -> bool:
    """Whether the row's years or dates run as those of a header do. "Rent | 2000 | 2050" does not."""
    cells = filled(row)
    kinds = {column: kind_of(cell) for column, cell in cells.items()}
    years = [int(cells[column]) for column, kind in kinds.items() if kind is Kind.YEAR]
    if Kind.NUMBER in kinds.values():
        return False
    if not years:
        return sum(kind is Kind.DATE for kind in kinds.values()) > 1
    steps = {abs(after - before) for before, after in pairwise(years)}
    corner = next(iter(cells.values()))
    if kind_of(corner) is Kind.YEAR:
        return not row[0] and (len(cells) == len(years) or steps == {1})
    regular = (steps <= {0, 1} and 1 in steps) or (len(steps) == 1 and len(years) > 2 and 0 not in steps)
    return regular or bool(_NOTE.fullmatch(corner) or (len(years) > 1 and _COLUMN_NAME.fullmatch(corner)))


def could_be_header(row: Row) -> bool:
    """Whether nothing in the row itself rules that out."""
    cells = list(filled(row).values())
    kinds = set(map(kind_of, cells))
    if cells[0].startswith("# ") or any(map(_FIELD.search, cells)) or max(map(len, cells)) > MAX_LABEL_CHARS:
        return False
    if sum(kind_of(cell) is Kind.MISSING for cell in cells) * 3 > len(cells):
        return False
    if is_marked(row) and not row[0]:
        return Kind.WORDS in kinds or kinds <= {Kind.YEAR, Kind.DATE}
    if Kind.NUMBER in kinds or Kind.OTHER_VALUE in kinds:
        return False
    return kinds.isdisjoint((Kind.YEAR, Kind.DATE)) or is_marked(row) or names_periods(row)


def names_columns(row: Row) -> bool:
    """Whether most of the row's cells are common names of columns."""
    cells = filled(row).values()
    return sum(bool(_COLUMN_NAME.fullmatch(cell)) for cell in cells) * 2 > len(cells)


def is_header(tiers: list[Row], body: Body, *, opens_table: bool) -> bool:
    """Whether these rows are, for sure, the header of this body. Only a table's opening row may rest on its style."""
    leaf = tiers[-1]
    if not body.rows or not all(_stacked(upper, lower, body) for upper, lower in pairwise(tiers)):
        return False
    marked = is_marked(leaf) and not all(map(is_marked, body.rows[:2]))
    covered = {column for row in tiers for column, cell in enumerate(row) if cell}
    wanted = body.usual - {body.first}
    if len(wanted & covered) * 2 < len(wanted) or covered.isdisjoint(body.columns.keys() - {body.first}):
        return False
    if leaf[-1] and not marked and all(len(row) == len(leaf) + 1 and row[-1] for row in body.rows):
        return False  # the header may lack its corner, and stand one column to the left
    if any(kind_of(at(leaf, column)) is kind for column, kind in body.values.items()):
        return False
    if _is_title(leaf, body) or _is_form(leaf, body) or (not marked and _resembles_data(leaf, body)):
        return False
    above_values = [cell for column, cell in filled(leaf).items() if column in body.values]
    if len(tiers) == 1 and not marked and len(above_values) > 1 and len(set(above_values)) == 1:
        return False  # one word in place of each figure, such as "absent"
    below = body.rows[0]
    if _may_continue_header(below, Body(body.rows[1:])):  # then one of the two rows must stand out
        return (marked or names_columns(leaf)) and not (is_marked(below) or names_columns(below))
    if marked or body.contrasts_with(leaf) or names_columns(leaf):
        return True
    if len(tiers) > 1:  # a cell that is merged down through both rows ties them together
        shared = {column for column, cell in filled(leaf).items() if cell == at(tiers[-2], column)}
        return Spanned in map(type, tiers[-2]) and (body.first in shared or shared == filled(leaf).keys())
    return opens_table and _differs_in_style(leaf, body)


def _may_continue_header(row: Row, rest: Body) -> bool:
    """Whether what would be the first row of data has words above the values, as a header has."""
    words = sum(kind_of(at(row, column)) is Kind.WORDS for column in rest.values)
    return words >= (2 if len(rest.values) <= 6 else 3) or (could_be_header(row) and rest.contrasts_with(row))


def _stacked(upper: Row, lower: Row, body: Body) -> bool:
    """Whether `lower` can be the next tier of a header, and not the first row of data under `upper`."""
    if not at(lower, body.first) or at(lower, body.first) == at(upper, body.first):
        return True
    if is_marked(upper) and is_marked(lower):
        return True
    gaps = any(
        type(at(upper, column)) is Spanned or not at(upper, column) for column in filled(lower).keys() - {body.first}
    )
    return gaps and (body.contrasts_with(lower) or names_columns(lower))


def _is_title(row: Row, body: Body) -> bool:
    """Whether one cell is merged across a column of names and the column of their values."""
    if body.first in body.values:
        return False
    merged = [column for column in body.values if type(at(row, column)) is Spanned]
    return any(row[column] == at(row, body.first) for column in merged)


def _is_form(row: Row, body: Body) -> bool:
    """Whether the names run down the first column, as in "Name | Ann", "Age | 31"."""
    if len(filled(row)) != 2 or not at(row, body.first) or names_columns(row) or is_marked(row):
        return False
    column = max(filled(row))
    if column in body.values and not _names_a_measure(row, column, body):
        return True
    keys = body.columns.get(body.first, [])
    named = sum(key.endswith(":") or bool(_COLUMN_NAME.fullmatch(key) and not key[-1].isdigit()) for key in keys)
    kinds = {kind_of(cell) for cell in body.columns.get(column, ())}
    return named * 2 >= len(keys) or len(kinds & {Kind.NUMBER, Kind.DATE, Kind.OTHER_VALUE}) > 1


def _names_a_measure(row: Row, column: int, body: Body) -> bool:
    """Whether one word above one column of values names it. In "Land | Not depreciated" it is a value too."""
    name = row[column]
    if _MEASURE.search(name) or _COLUMN_NAME.fullmatch(name) or all(map(str.islower, filled(row).values())):
        return True
    long = len(body.columns[column]) >= _LONG_COLUMN and body.values[column] is not Kind.QUANTITY
    return long or body.first in body.values


def _resembles_data(row: Row, body: Body) -> bool:
    """Whether cells repeat along the row, or down a column apart from their digits: "Item 1" above "Item 2"."""
    cells = list(filled(row).values())
    if len(cells) > 2 and sum(left == right for left, right in pairwise(cells)) * 2 >= len(cells):
        return True
    others = [other for other in body.rows if other != row]
    shapes = {column: _shape(cell) for column, cell in filled(row).items() if kind_of(cell) is Kind.WORDS}
    return not names_columns(row) and any(
        _shape(at(other, column)) == shape for column, shape in shapes.items() for other in others
    )


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _differs_in_style(row: Row, body: Body) -> bool:
    """Whether, in a table of words, the row's cells are unlike all those below them, in two columns at least."""
    unlike = 0
    for column, name in filled(row).items():
        cells = body.columns.get(column, [])
        if len(cells) < 2 or kind_of(name) is not Kind.WORDS:
            continue
        unlike += (
            bool(_COLUMN_NAME.fullmatch(name))
            or (name.islower() and not any(cell[0].islower() for cell in cells))
            or (name.isupper() and not any(cell.isupper() for cell in cells))
            or (_shape(name) == name and all(_shape(cell) != cell for cell in cells))
            or len(name) * 3 < min(map(len, cells))
            or (len(cells) > 5 and min(Counter(cells).values()) > 1)
        )
    return unlike > 1


def labels(tiers: list[Row], body: Body) -> tuple[Row, list[Row]]:
    """Each column's name, and the upper rows that say something that no name holds."""
    width = max(map(len, tiers))
    parts = [[cell] if cell else [] for cell in (at(tiers[-1], column) for column in range(width))]
    unplaced: list[Row] = []
    for upper in reversed(tiers[:-1]):
        placed = _place(upper, [" ".join(names) for names in parts], body)
        for column, cell in placed.items():
            if cell not in parts[column]:
                parts[column].insert(0, cell)
        if not set(placed.values()).issuperset(filled(upper).values()):
            unplaced.insert(0, upper)
    names = [" ".join(names) for names in parts]
    for column in range(1, width):
        if names[column] == names[column - 1] and any(type(at(row, column)) is Spanned for row in tiers):
            names[column] = Spanned(names[column])
    return names, unplaced


def _place(upper: Row, below: Row, body: Body) -> dict[int, str]:
    """The columns that the cells of an upper tier surely speak of."""
    cells = {column: cell for column, cell in enumerate(upper) if cell}
    placed = {column: cell for column, cell in cells.items() if not below[column] or cell == below[column]}
    groups = {column: cell for column, cell in cells.items() if column not in placed and column != body.first}
    if len(set(cells.values())) == 1 and body.first in cells:
        return {}  # a title
    if any(type(cell) is Spanned for cell in upper):
        merged = {column for column in groups if Spanned in (type(upper[column]), type(at(upper, column + 1)))}
        return placed | {column: cell for column, cell in groups.items() if column in merged or not _dated(cell)}
    # A CSV file has no merged cells, and some sheets do without. If the names below repeat, each run has one heading.
    named = [column for column, name in enumerate(below) if name and column != body.first and column not in placed]
    starts = [column for column in named if below[column] == below[named[0]]]
    runs = [[column for column in named if start <= column < stop] for start, stop in pairwise([*starts, len(below)])]
    if len(runs) == len(groups) > 1 and all(column in run for column, run in zip(groups, runs, strict=True)):
        return placed | {column: cell for cell, run in zip(groups.values(), runs, strict=True) for column in run}
    if groups.keys() >= set(named):  # each name goes on in the next row, or has its unit there
        return placed | groups
    if body.first in cells and body.first not in placed:
        return placed
    adjacent = any(column + 1 in groups for column in groups)
    wrapped = {column for column, cell in groups.items() if not _dated(cell) and (adjacent or below[column].islower())}
    return placed | {column: groups[column] for column in wrapped}


def _dated(cell: str) -> bool:
    return bool(_YEAR.search(cell) or _NOTE.fullmatch(cell))


def unsure_columns(names: Row, body: Body) -> set[int]:
    """The columns whose heading is not their name: a note in the corner, or the title of a table at the side."""
    corner = at(names, body.first)
    across = _PERIOD_NAME.fullmatch(corner) and body.first not in body.values and names_periods(names)
    unsure = {body.first} if across or (_NOTE.fullmatch(corner) and body.first not in body.values) else set[int]()
    groups: list[list[int]] = []
    for column in sorted(body.columns):
        if not groups or (column - 1 not in body.columns and not at(names, column - 1)):
            groups.append([])
        groups[-1].append(column)
    for group in groups if len(groups) > 1 else ():
        kinds = [[kind_of(cell) for cell in body.columns[column]] for column in group]
        own_header = any(Kind.WORDS in found[:-1] and found[-1] in VALUES for found in kinds)
        only_title = len({at(names, column) for column in group} - {""}) == 1
        if len(group) > 1 and own_header and (only_title or group is not groups[0]):
            unsure.update(group)
    return unsure


def speaks_of_columns(row: Row, body: Body) -> bool:
    """Whether a row with one cell is a heading over the figures, such as "Year ended 2022"."""
    ((column, cell),) = filled(row).items()
    covers = [index for index in range(column, len(row)) if row[index]]
    above_values = column > body.first and not body.values.keys().isdisjoint(covers)
    if kind_of(cell) is Kind.YEAR:
        return above_values and (len(covers) > 1 or body.values.get(column) is not Kind.YEAR)
    return above_values and kind_of(cell) in (Kind.WORDS, Kind.DATE) and (len(covers) > 1 or _dated(cell))
