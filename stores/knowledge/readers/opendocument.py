"""OpenDocument texts and presentations, by way of HTML, whose elements theirs match nearly one to one."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from .extract import ENCRYPTED, Extract, Unreadable, join, slides_text
from .html import read_markup
from .office import open_package, own_title
from .sheets import Grid

_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:%s:1.0}"
TABLE, _TEXT, _STYLE, _SLIDE = (_NAMESPACE % name for name in ("table", "text", "style", "presentation"))
_FORMATTING = _NAMESPACE % "xsl-fo-compatible"

_TAGS = {"p": "p", "list-item": "li", "list-header": "li", "table": "table", "text-box": "div", "desc": "p"}
_MARKS = {"s": " ", "tab": " ", "line-break": "<br>"}
# Deleted text, definitions that are not shown, pictures that are stored as text, and readings above words.
_SKIPPED = {
    *("tracked-changes", "covered-table-cell", "binary-data", "forms", "number", "page-number", "script", "ruby-text"),
}


def open_document(data: bytes) -> ZipFile:
    package = open_package(data)
    if "META-INF/manifest.xml" in package.namelist() and b"encryption-data" in package.read("META-INF/manifest.xml"):
        raise Unreadable(ENCRYPTED)
    return package


def count_of(element: Element, attribute: str) -> int:
    """How often a row or a cell is repeated, or how far it spans."""
    return max(int(element.get(f"{TABLE}{attribute}", "1")), 1)


def read_text(data: bytes) -> Extract:
    document = _Document(open_document(data))
    body = document.read(document.content.iterfind("{*}body"))
    margins = [document.read(page.iterfind("*")).text for page in document.styles.iterfind(".//{*}master-page")]
    return Extract(join(filter(None, [body.text, *dict.fromkeys(margins)]), "\n\n"), document.title or body.title)


def read_slides(data: bytes) -> Extract:
    document = _Document(open_document(data))
    slides = [document.read(page.iterfind("*")) for page in document.content.iterfind("{*}body/*/{*}page")]
    title = document.title or (slides[0].title if slides else None)
    return Extract(slides_text(slide.text for slide in slides), title)


class _Document:
    """An OpenDocument file's parts, and their conversion to HTML."""

    def __init__(self, package: ZipFile) -> None:
        self.content = fromstring(package.read("content.xml"))
        self.styles, meta = (
            fromstring(package.read(name) if name in package.namelist() else "<none/>")
            for name in ("styles.xml", "meta.xml")
        )
        self.title = own_title(meta.findtext(".//{*}title"))
        self._styles = {
            (style.tag.endswith("}list-style"), style.get(f"{_STYLE}name")): style
            for part in (self.styles, self.content)
            for style in part.iterfind("*/*")
        }
        self._grid = Grid()
        self._notes: list[str] = []
        self._lists: list[str | None] = []  # the style of each list that is open
        self._last_numbers: dict[tuple[str | None, int], int] = {}

    def read(self, elements: Iterator[Element]) -> Extract:
        """The elements' text, followed by their footnotes and comments."""
        markup = join(map(self._markup, elements), "")
        notes, self._notes = self._notes, []
        return read_markup(markup + "".join(notes))

    def _inner(self, element: Element) -> str:
        children = (self._markup(child) + escape(child.tail or "") for child in element)
        return escape(element.text or "") + join(children, "")

    def _markup(self, element: Element) -> str:
        name = element.tag.rpartition("}")[2]
        if name in _SKIPPED or name.endswith("-source"):  # or the template of an index
            return ""
        if name in _MARKS:
            return _MARKS[name]
        if name in ("note", "annotation"):
            return self._note(element)
        if name == "list":
            return self._list(element)
        if name == "table-header-rows":
            return join((self._row(row, "th") for row in element), "")
        if name == "table-row":
            return self._row(element, "td")
        inner = self._inner(element)
        if name == "notes":
            return f"<p>Notes:</p>{inner}" if read_markup(inner).text else ""
        if name == "a":
            return f'<a href="{escape(element.get("{http://www.w3.org/1999/xlink}href", ""))}">{inner}</a>'
        if name == "h":
            tag = f"h{min(max(int(element.get(f'{_TEXT}outline-level') or 1), 1), 6)}"
        elif element.get(f"{_SLIDE}class") == "title" or (name == "p" and "Title" in self._style_names(element)):
            tag = "h1"
        elif name == "span" and self._property(element, f"{_STYLE}text-position").startswith(("super", "33%")):
            tag = "sup"
        else:
            tag = _TAGS.get(name)
        return f"<{tag}>{inner}</{tag}>" if tag else f" {inner} " if name == "title" else inner

    def _style_names(self, element: Element) -> list[str | None]:
        """The element's style, and the one that it is based on."""
        name = element.get(f"{_TEXT}style-name")
        style = self._styles.get((False, name))
        return [name, None if style is None else style.get(f"{_STYLE}parent-style-name")]

    def _property(self, element: Element, attribute: str) -> str:
        styles = (self._styles.get((False, name)) for name in self._style_names(element) if name)
        values = (part.get(attribute) for style in styles if style is not None for part in style)
        return next(filter(None, values), "")

    def _note(self, element: Element) -> str:
        """Set a footnote or a comment aside for the end. Returns what stays in its place."""
        mark = escape(element.findtext("{*}note-citation") or "")
        paragraphs = " ".join(map(self._inner, element.iterfind(".//{*}p")))
        self._notes.append(f"<p>{f'[{mark}]' if mark else 'Comment:'} {paragraphs}</p>")
        return mark and f"[{mark}]"

    def _list(self, element: Element) -> str:
        name = element.get(f"{_TEXT}style-name") or next(reversed(self._lists), None)
        self._lists.append(name)
        key, inner = (name, len(self._lists)), self._inner(element)
        self._lists.pop()
        if element.find("*/{*}h") is not None:  # numbered headings are stored as lists
            return inner.replace("<li>", "<div>").replace("</li>", "</div>")
        levels = self._styles.get((True, name), Element("none")).iterfind("{*}list-level-style-number")
        level = next((level for level in levels if level.get(f"{_TEXT}level") == str(key[1])), None)
        if level is None:
            return f"<ul>{inner}</ul>"
        start = int(level.get(f"{_TEXT}start-value", "1"))
        if element.get(f"{_TEXT}continue-numbering") == "true" or element.get(f"{_TEXT}continue-list"):
            start = self._last_numbers.get(key, start - 1) + 1
        if len(element):
            start = int(element[0].get(f"{_TEXT}start-value", start))
        self._last_numbers[key] = start + len(element) - 1
        return f'<ol start="{start}">{inner}</ol>'

    def _row(self, row: Element, tag: str) -> str:
        repeats, cells = count_of(row, "number-rows-repeated"), list[str]()
        for cell in row.iterfind("{*}table-cell"):
            copies, inner = count_of(cell, "number-columns-repeated"), self._inner(cell)
            self._grid.count(copies * repeats)
            paragraphs = cell.findall("{*}p")
            if paragraphs and all(self._property(part, f"{_FORMATTING}font-weight") == "bold" for part in paragraphs):
                inner = f"<b>{inner}</b>"
            across, down = count_of(cell, "number-columns-spanned"), count_of(cell, "number-rows-spanned")
            cells += [f'<{tag} colspan="{across}" rowspan="{down}">{inner}</{tag}>'] * copies
        return join([f"<tr>{join(cells, '')}</tr>"] * repeats, "") if cells else "<tr></tr>"
