"""XLS, XLSB and ODS workbooks, read by calamine: a heading for each sheet, and a line for each row."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from xml.etree import ElementTree
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum

from .extract import ENCRYPTED, Extract, Unreadable, join
from .office import open_package
from .opendocument import TABLE, count_of, open_document
from .sheets import Grid, Merge, value_text
from .tables import table_lines


def read_xls(data: bytes) -> Extract:
    return _read(data, {})


def read_package(data: bytes) -> Extract:
    """Read XLSB, or XLSX."""
    open_package(data)
    return _read(data, {})


def read_ods(data: bytes) -> Extract:
    return _read(data, _survey_ods(open_document(data)))


def _read(data: bytes, merges: dict[str, list[Merge]]) -> Extract:
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(data))
    except PasswordError:
        raise Unreadable(ENCRYPTED) from None
    title = None
    with suppress(CalamineError):  # keep the cells even if the properties are broken
        title = book.workbook_properties.title
    return Extract(join(_sheets(book, merges), "\n\n"), title)


def _sheets(book: CalamineWorkbook, merges: dict[str, list[Merge]]) -> Iterator[str]:
    grid = Grid()
    for index, about in enumerate(book.sheets_metadata):
        if about.typ != SheetTypeEnum.WorkSheet:
            continue
        sheet = book.get_sheet_by_index(index)
        Grid().count((sheet.total_height + 1) * (sheet.total_width + 1))  # before the empty ones are made
        ranges = merges.get(about.name) or [Merge(*first, *last) for first, last in sheet.merged_cell_ranges or ()]
        values = sheet.to_python(skip_empty_area=False)
        rows = ([] if row.count("") == len(row) else list(map(value_text, row)) for row in values)
        if text := join(table_lines(grid.rows(rows, ranges))):
            yield f"## {about.name}\n\n{text}"


def _survey_ods(package: ZipFile) -> dict[str, list[Merge]]:
    """Each sheet's merged ranges, which calamine does not give for ODS.

    Also refuses a file with too many cells, before calamine makes them: one element can repeat a cell a billion times.
    """
    sheets: dict[str, list[Merge]] = {}
    merges: list[Merge] = []
    grid, row, column, height, width = Grid(), 0, 0, 0, 0
    with package.open("content.xml") as content:
        for _, element in ElementTree.iterparse(content):
            if element.tag == f"{TABLE}table-row":
                column, repeats = 0, count_of(element, "number-rows-repeated")
                for cell in element:
                    down, across = count_of(cell, "number-rows-spanned"), count_of(cell, "number-columns-spanned")
                    if down * across > 1:
                        merges.append(Merge(row, column, row + down - 1, column + across - 1))
                    column += count_of(cell, "number-columns-repeated")
                    if len(cell) or any(name.endswith("}value-type") for name in cell.attrib):
                        height, width = row + repeats, max(width, column)
                row += repeats
                element.clear()
            elif element.tag == f"{TABLE}table":
                grid.count(height * width)
                sheets[element.get(f"{TABLE}name", "")], merges = merges, []
                row = height = width = 0
    return sheets
