"""CSV and TSV, with whatever delimiter they were saved."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from .cells import Row
from .decoding import decode_data
from .extract import MAX_TEXT_CHARS, Extract, join
from .tables import table_lines

_DELIMITERS = "\t;,|"  # the first wins a tie: commas stand inside values more often than tabs do
_LINE = re.compile(r".*\n|.+")


def read(data: bytes) -> Extract:
    text = decode_data(data)
    # The limit is global to the process, and 128 kB by default.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARS))
    if declared := re.match(r'\n*"?sep=([^"\n])"?[,;\t]*\n', text, re.I):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        delimiter = max(_DELIMITERS, key=lambda delimiter: _regularity(text, delimiter))
    try:
        return Extract(join(table_lines(_rows(text, delimiter, strict=True))))
    except csv.Error:
        # A stray quote would swallow the rows after it, so here no value goes on past its line.
        rows = (row for line in _LINE.finditer(text) for row in _lenient_rows(line[0], delimiter))
        return Extract(join(table_lines(rows)))


def _rows(text: str, delimiter: str, *, strict: bool = False) -> Iterator[Row]:
    lines = (line[0] for line in _LINE.finditer(text))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict)


def _lenient_rows(line: str, delimiter: str) -> Iterator[Row]:
    return iter([line.split(delimiter)]) if line.count('"') % 2 else _rows(line, delimiter)


def _regularity(text: str, delimiter: str) -> int:
    """How many of the first rows this delimiter splits into the same number of cells."""
    widths = Counter(len(row) for row in islice(_rows(text[: 1 << 20], delimiter), 200) if len(row) > 1)
    return max(widths.values(), default=0)
