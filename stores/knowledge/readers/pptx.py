"""PowerPoint presentations, read by python-pptx: a page for each slide, with its notes and comments."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from io import BytesIO
from typing import Any, cast
from xml.etree.ElementTree import Element, fromstring

from pptx.package import Package
from pptx.shapes.group import GroupShape

from .cells import Header, Row
from .extract import Extract, as_prose, join, one_line, slides_text
from .office import open_package, own_title, package_title
from .sheets import Grid, Merge, value_text
from .symbol_fonts import PRIVATE_SYMBOL, in_unicode
from .tables import plain_line, table_lines

_RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"


def read(data: bytes) -> Extract:
    title = own_title(package_title(open_package(data)))
    # `Presentation()` would refuse a slide show or a template.
    slides = list(cast("Any", Package).open(BytesIO(data)).main_document_part.presentation.slides)
    grid = Grid()
    text = slides_text(join(filter(None, _slide(slide, grid)), "\n\n") for slide in slides)
    if not title:
        title = _heading(slides[0]) if slides else None
    return Extract(text, title)


def _heading(slide: Any) -> str:
    shape = slide.shapes.title
    return one_line(shape.text_frame.text) if shape is not None and shape.has_text_frame else ""


def _slide(slide: Any, grid: Grid) -> Iterator[str]:
    # python-pptx passes over a shape that comes in two versions, as each one with an equation does.
    for versions in slide.element.findall(".//{*}AlternateContent"):
        for element in versions.findall("{*}Choice[1]/*"):
            versions.addprevious(element)
        versions.getparent().remove(versions)
    if heading := _heading(slide):
        yield f"## {heading}"
    title = slide.shapes.title if heading else None
    yield from _shapes((shape for shape in slide.shapes if shape != title), grid)
    if slide.has_notes_slide:
        shapes = (shape for shape in slide.notes_slide.shapes if _placeholder(shape) not in ("hdr", "ftr", "dt"))
        if notes := join(filter(None, _shapes(shapes, grid))):
            yield f"Notes: {notes}"
    for relation in slide.part.rels.values():
        if relation.reltype.endswith("/comments") and not relation.is_external:
            for comment in fromstring(relation.target_part.blob):
                yield f"Comment: {one_line(comment.findtext('{*}text') or _text(comment))}"


def _shapes(shapes: Iterable[Any], grid: Grid) -> Iterator[str]:
    """The shapes' texts, in the order in which a screen reader takes them."""
    for shape in shapes:
        element = shape.element
        if isinstance(shape, GroupShape):
            yield from _shapes(shape.shapes, grid)
        elif getattr(shape, "has_table", False):
            yield _table(shape.table, grid)
        elif getattr(shape, "has_chart", False):
            yield join(_chart(shape.chart.element, grid))
        elif (diagram := element.find(".//{*}relIds")) is not None:  # SmartArt
            with suppress(KeyError):
                yield _text(fromstring(shape.part.related_part(diagram.get(f"{_RELATION}dm")).blob))
        elif element.tag.endswith("}pic"):
            description = one_line(element.find(".//{*}cNvPr").get("descr", ""))
            yield "" if re.search(r"\.\w{3,4}$", description) else as_prose(description)  # not a mere file name
        elif _placeholder(shape) != "sldNum":
            yield _text(element)


def _placeholder(shape: Any) -> str | None:
    """The kind of placeholder that the shape fills, if any."""
    found = shape.element.find("*/*/{*}ph")
    return None if found is None else found.get("type")


def _text(element: Element) -> str:
    """A line for each paragraph. Those at a deeper level of an outline are list items."""
    lines: list[str] = []
    for paragraph in element.iterfind(".//{*}p"):
        if text := "".join(map(_run, paragraph.iterfind(".//{*}*"))).strip():
            style = paragraph.find("{*}pPr")
            level = 0 if style is None else min(int(style.get("lvl", "0")), 8)
            lines.append(f"{'  ' * (level - 1)}- {one_line(text)}" if level > 0 else text)
    return "\n".join(map(as_prose, "\n".join(lines).split("\n")))


def _run(element: Element) -> str:
    """The text of a run or a line break. Any other element has none."""
    if not (text := element.findtext("{*}t")):
        return "\n" if element.tag.endswith("}br") else ""
    fonts = {font.tag.rpartition("}")[2]: font.get("typeface") for font in element.iterfind("{*}rPr/{*}*")}
    text = PRIVATE_SYMBOL.sub(lambda found: in_unicode(found[0], fonts.get("sym")), text)
    raised = any(re.match("[1-9]", style.get("baseline", "")) for style in element.iterfind("{*}rPr"))
    return ("^" if raised and re.match(r"[-−]?\d", text) else "") + in_unicode(text, fonts.get("latin"))


def _table(table: Any, grid: Grid) -> str:
    rows: list[Row] = []
    merges: list[Merge] = []
    for top, row in enumerate(table.rows):
        kind = Header if top == 0 and table.first_row else str
        rows.append([])
        for left, cell in enumerate(row.cells):
            rows[-1].append("" if cell.is_spanned else kind(_text(cell._tc)))
            if cell.is_merge_origin:
                merges.append(Merge(top, left, top + cell.span_height - 1, left + cell.span_width - 1))
    return join(table_lines(grid.rows(rows, merges)))


def _chart(chart: Element, grid: Grid) -> Iterator[str]:
    """The titles, and a line for each point. They are read from the XML, as python-pptx raises on a 3-D chart."""
    titles = (one_line(_text(title) or title.findtext(".//{*}v") or "") for title in chart.iterfind(".//{*}title"))
    yield f"Chart: {plain_line(list(titles))}".rstrip(": ")
    lines: dict[tuple[int, str], Row] = {}
    for series in chart.iterfind(".//{*}ser"):
        name = one_line(series.findtext("{*}tx//{*}v") or "")
        categories = _points(series.find("{*}cat")) | _points(series.find("{*}xVal"))
        values = _points(series.find("{*}val")) | _points(series.find("{*}yVal"))
        grid.count(len(values))
        for index, value in values.items():
            category = categories.get(index, "")
            lines.setdefault((index, category), [category]).append(f"{name}: {value}" if name else value)
    yield from (as_prose(plain_line(lines[key])) for key in sorted(lines))


def _points(source: Element | None) -> dict[int, str]:
    """The cached values of a series or of its categories, by index."""
    if source is None:
        return {}
    levels = source.findall(".//{*}lvl") or [source]
    style = source.findtext(".//{*}formatCode")
    inner, *outers = (
        {
            int(point.get("idx", "0")): _point(point.findtext("{*}v") or "", style)
            for point in level.iterfind(".//{*}pt")
        }
        for level in levels
    )
    for outer in outers:  # a group of categories is named at its first one
        group = ""
        for index in sorted(inner):
            group = outer.get(index, group)
            inner[index] = f"{group} {inner[index]}".strip()
    return inner


def _point(text: str, style: str | None) -> str:
    if style is not None:
        with suppress(ValueError, OverflowError):
            if re.search(r"yy|mmm|m.d|d.m", re.sub(r'"[^"]*"|\[[^]]*\]|\\', "", style), re.I):
                return str(date(1899, 12, 30) + timedelta(float(text)))
            return value_text(float(text), style)
    return one_line(text)
