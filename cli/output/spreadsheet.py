"""Writing CSV that is safe to open in a spreadsheet, and to print on a terminal."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Sequence

from .terminal import safe, write


def write_csv(rows: Iterable[Sequence[object]]) -> None:
    # Text is always quoted, since a spreadsheet may also split a line at a semicolon.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    write(text.getvalue())


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, also in full-width signs, unless an apostrophe is first."""
    cell = safe(cell)
    return f"'{cell}" if unicodedata.normalize("NFKC", cell).lstrip().startswith(("=", "+", "-", "@")) else cell
