"""Excel workbooks: a heading for each sheet, and a line for each row."""

from __future__ import annotations

import posixpath
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, suppress
from io import BytesIO
from itertools import repeat
from typing import Any, cast
from xml.etree import ElementTree
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.packaging.relationship import get_dependents
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.utils.escape import unescape

from .cells import Header, Row
from .extract import Extract, join, one_line
from .office import open_package, package_title
from .sheets import Grid, Merge, value_text
from .tables import table_lines

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+):([A-Z]+\d+)""")
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")


def read(data: bytes) -> Extract:
    warnings.filterwarnings("ignore", module="openpyxl")  # not catch_warnings, which is unsafe among threads
    package = open_package(data)
    try:
        if b"purl.oclc.org/ooxml" in package.read("_rels/.rels"):
            package = open_package(data := _transitional(package))
        return Extract(join(_Workbook(data, package).sheets(), "\n\n"), package_title(package))
    except (KeyError, TypeError, ValueError):
        # openpyxl refuses flaws in the styles that Excel overlooks. calamine gives the cells, without their formats.
        from .calamine import read_package

        return read_package(data)


def _transitional(strict: ZipFile) -> bytes:
    """Convert Excel's "Strict Open XML" to the usual namespaces. openpyxl finds nothing in the strict ones."""
    with ZipFile(data := BytesIO(), "w") as package:
        for name in strict.namelist():
            package.writestr(name, _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", strict.read(name)))
    return data.getvalue()


class _Workbook:
    """A workbook, read as a stream. If it were loaded whole, one vast merged range would become billions of cells."""

    def __init__(self, data: bytes, package: ZipFile) -> None:
        self._data = data
        self._package = package
        self._grid = Grid()
        self._formulas: Any = None

    def sheets(self) -> Iterator[str]:
        with closing(self._load(values=True)) as book:
            for sheet in book.worksheets:
                path: str = sheet._worksheet_path  # a streamed sheet offers no merged ranges and no comments
                xml = self._package.read(path)
                rows = join(table_lines(self._grid.rows(self._rows(sheet, xml), _merges(xml))))
                if text := "\n".join(filter(None, [rows, *self._comments(path)])):
                    yield f"## {sheet.title}\n\n{text}"

    def _load(self, *, values: bool) -> Any:
        return load_workbook(BytesIO(self._data), read_only=True, data_only=values, keep_links=False)

    def _rows(self, sheet: Any, xml: bytes) -> Iterator[Row]:
        formulas: Any = repeat(())
        if _FORMULA.search(xml):
            self._formulas = self._formulas or self._load(values=False)
            formulas = _all_rows(self._formulas[sheet.title])
        for cells, sources in zip(_all_rows(sheet), formulas, strict=False):
            row = [_cell_text(cell) for cell in cells]
            for column, source in enumerate(sources):
                # A workbook that a program wrote holds formulas that have no computed value yet.
                if source.data_type == "f" and not row[column] and cells[column].data_type != "str":
                    row[column] = str(getattr(source.value, "text", source.value))
            yield row

    def _comments(self, path: str) -> Iterator[str]:
        folder, name = posixpath.split(path)
        if (relations := f"{folder}/_rels/{name}.rels") not in self._package.namelist():
            return
        for relation in cast("Any", get_dependents(self._package, relations)):
            if posixpath.basename(relation.Type) == "comments":
                for comment in ElementTree.fromstring(self._package.read(relation.target)).iterfind(".//{*}comment"):
                    text = "".join(part.text or "" for part in comment.iterfind(".//{*}t"))
                    yield f"Comment on {comment.get('ref')}: {one_line(text)}"


def _all_rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # many programs state the size wrongly, and rows past it would be dropped
    return iter(sheet.iter_rows())


def _merges(xml: bytes) -> Iterator[Merge]:
    for first, last in _MERGED.findall(xml):
        (top, left), (bottom, right) = coordinate_to_tuple(first.decode()), coordinate_to_tuple(last.decode())
        yield Merge(top - 1, left - 1, bottom - 1, right - 1)


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    text = unescape(value) if isinstance(value, str) else value_text(value, cell.number_format)
    with suppress(IndexError):  # some programs name a font that they do not list
        return Header(text) if cell.font.b else text
    return text
