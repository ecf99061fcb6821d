"""PDF files: the text of each page, with a form feed between pages, and pictures of pages."""

from __future__ import annotations

import logging
import re
import sys
import threading
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from ctypes import c_double, create_string_buffer
from functools import cached_property
from io import BytesIO
from itertools import repeat
from typing import Any, cast

import pypdfium2  # pyright: ignore[reportMissingTypeStubs]

from ....records.codec import clean_text
from .extract import ENCRYPTED, Extract, Unreadable, as_prose, join, one_line
from .pdf_repairs import CORRUPT, SCANNED, PypdfPages, page_fonts, symbol
from .symbol_fonts import PRIVATE_SYMBOL, in_unicode

MAX_PAGES = 20_000

_LOCK = threading.Lock()  # pdfium is not thread-safe, even across documents
_pdfium = cast("Any", pypdfium2)
_raw = _pdfium.raw

# Latin ligatures, and the shaped forms of Hebrew and Arabic letters, which no search would match.
_PRESENTATION_FORM = re.compile("[\ufb00-\ufdef\ufe70-\ufefc]")
_RIGHT_TO_LEFT = re.compile("[\u05d0-\u05ea\u0620-\u06d3\u0710-\u07b1\ufb1d-\ufdef\ufe70-\ufefc]")
# A one-byte character that is no space or dot, and no part of a word of three small letters or more.
_OUTSIDE_WORDS = re.compile(r"[^ .\n\u0100-\U0010ffff](?<![a-z]{2})(?!(?<=[a-z])[a-z]{2}|(?<=\r)\n)")
_LONE_CHARACTER = re.compile(r"(?<!\S)\S\r\n(?=\S)")  # at the end of a line
_LAST_LETTER = re.compile(r" [a-z](?<=[A-Za-z]{2} .)(?=\s)")
_HYPHEN = "\ufffe"  # pdfium's mark for one that ends a line
_LINE_END = re.compile(r"\r\n?")
_SECTION_NUMBER = re.compile(r"^(chapter|appendix \w\b)?[\d.\s]*")
_NO_TITLE = re.compile(r"\(?(untitled|anonymous|unspecified)\)?|microsoft word - .*|.*\.(docx?|dvi|indd|pdf|tex)", re.I)


def read(data: bytes) -> Extract:
    with _open(data) as document:
        return _read(_Reader(document, data))


def page_count(data: bytes) -> int:
    """The number of pages that `render_page` can show. Raises Unreadable."""
    with _open(data) as document:
        return len(document)


def render_page(data: bytes, number: int, side: int) -> bytes:
    """A page, counted from 1, as a JPEG whose longer side is `side` pixels. Raises Unreadable."""
    with _open(data) as document:
        try:
            document.init_forms()  # or what was typed into a form is not drawn
            page = document[number - 1]
            width, height = page.get_size()
            # The size is rounded up, so aim just under it.
            with closing(page.render(scale=(side - 0.01) / max(width, height))) as bitmap:
                bitmap.to_pil().convert("RGB").save(picture := BytesIO(), "JPEG", quality=85)
        except (_pdfium.PdfiumError, ValueError, ZeroDivisionError) as error:
            raise Unreadable(f"is corrupt: its page {number} cannot be drawn.") from error
    return picture.getvalue()


@contextmanager
def _open(data: bytes) -> Generator[Any]:
    """The document. It is closed under the lock, and not later by the garbage collector."""
    logging.getLogger("pypdfium2").setLevel(logging.CRITICAL)
    with _LOCK:
        try:
            document = _pdfium.PdfDocument(data[max(data.find(b"%PDF-"), 0) :])  # a download may begin with headers
        except _pdfium.PdfiumError as error:
            if error.err_code in (_raw.FPDF_ERR_PASSWORD, _raw.FPDF_ERR_SECURITY) and b"/Encrypt" in data:
                raise Unreadable(ENCRYPTED) from None
            raise Unreadable("is corrupt, cut short, or not a PDF.") from error
        with closing(document):
            yield document


class _Reader:
    """A PDF as pdfium reads it, with pypdf's help where pdfium is known to fail. Pages are counted from 0."""

    def __init__(self, document: Any, data: bytes) -> None:
        self._document = document
        self._data = data
        self._annotated = set[int]()
        self._symbols: dict[tuple[str, int], str | None] = {}
        self.page_count = len(document)

    @cached_property
    def _pypdf(self) -> PypdfPages | None:
        with suppress(Exception):
            reader = PypdfPages(self._data)
            return reader if reader.page_count == self.page_count else None  # each repairs damage in its own way
        return None

    def title(self) -> str:
        with suppress(UnicodeError):
            return one_line(self._document.get_metadata_value("Title"))
        return ""

    def bookmarks(self) -> Iterator[tuple[int | None, int, str]]:
        for bookmark in self._document.get_toc():
            with suppress(UnicodeError):
                if destination := bookmark.get_dest():
                    yield destination.get_index(), bookmark.level + 1, bookmark.get_title()

    def text(self, index: int) -> tuple[str, str | None]:
        try:
            with closing(self._document[index]) as page:
                characters = page.get_textpage()
                text: str = characters.get_text_range()
                scattered = _breaks_words(text) or _breaks_rows(characters, text)
                text = self._with_symbols(characters, text, index)
                if _has_annotations(page):
                    self._annotated.add(index)
                pictured = not text.strip() and any(page.get_objects([_raw.FPDF_PAGEOBJ_IMAGE]))
                problem = SCANNED if pictured else None
        except _pdfium.PdfiumError:
            self._annotated.add(index)
            text, problem, scattered = "", CORRUPT, False
        if not text.strip():  # pdfium does not tell a damaged page from a blank one
            return self._pypdf.text(index) if self._pypdf and problem != SCANNED else ("", problem)
        # pdfium reverses the letters of Arabic ligatures, and sometimes whole words.
        if not text.isascii() and _RIGHT_TO_LEFT.search(text) and self._pypdf:
            other, _ = self._pypdf.text(index)
            if _RIGHT_TO_LEFT.search(other):
                return other, None
        elif scattered:
            with suppress(Exception):
                other, _ = PypdfPages(self._excerpt(index)).text(0)
                if _characters_in(other) == _characters_in(text):
                    return other, None
        return text, None

    def annotations(self, index: int) -> Iterable[str]:
        """Call it after `text`, which notes whether the page has any."""
        return self._pypdf.annotations(index) if index in self._annotated and self._pypdf else ()

    def _with_symbols(self, page: Any, text: str, index: int) -> str:
        if PRIVATE_SYMBOL.search(text) or _has_unknown_glyphs(page, text):
            text = clean_text("".join(self._repaired(page, index)))  # which joins the halves of an emoji
        # Only a dictionary could say whether a hyphen at a line's end belongs to the word, so it stays.
        return text.replace(_HYPHEN, "-\n")

    def _repaired(self, page: Any, index: int) -> list[str]:
        """The characters. For a glyph whose name it does not know, pdfium gives its code: "X" for TeX's "∑"."""
        places = range(page.count_chars())
        codes: list[int] = list(map(_raw.FPDFText_GetUnicode, repeat(page.raw), places))
        characters = [_HYPHEN if code == 2 else chr(min(code, sys.maxunicode)) for code in codes]
        fonts: dict[str, Any] | None = None
        for place, code in enumerate(codes):
            if code >> 8 == 0xF0:  # Office leaves a symbol font's characters in the private area
                characters[place] = in_unicode(chr(code), _font_name(page, place))
            elif code < 256 and (not code or _raw.FPDFText_HasUnicodeMapError(page.raw, place)):
                name = _font_name(page, place)
                if name and (name, code) not in self._symbols:
                    fonts = page_fonts(self._excerpt(index)) if fonts is None else fonts
                    self._symbols[name, code] = symbol(fonts, name, code)
                characters[place] = self._symbols.get((name, code)) or (chr(code) if chr(code).isprintable() else " ")
        return characters

    def _excerpt(self, index: int) -> bytes:
        """The page as a file. pypdf takes as long to open a whole manual as pdfium does to read it."""
        with closing(_pdfium.PdfDocument.new()) as excerpt, suppress(_pdfium.PdfiumError):
            excerpt.import_pages(self._document, [index])
            excerpt.save(file := BytesIO())
            return file.getvalue()
        return b""


def _font_name(page: Any, place: int) -> str:
    name = create_string_buffer(256)
    named = _raw.FPDFText_GetFontInfo(page.raw, place, name, len(name), None)
    return name.value.decode(errors="replace") if named else ""


def _has_unknown_glyphs(page: Any, text: str) -> bool:
    """The code 0 is reported as no error: it is left out, or marked like a hyphen."""
    if len(text) != page.count_chars():
        return True
    if not all(_raw.FPDFText_GetUnicode(page.raw, found.start()) for found in re.finditer(_HYPHEN, text)):
        return True
    places = [found.start() for found in _OUTSIDE_WORDS.finditer(text)]  # all letters would take twice the time
    return any(map(_raw.FPDFText_HasUnicodeMapError, repeat(page.raw), places))


def _breaks_words(text: str) -> bool:
    """Some OCR programs place each word's last letter by itself, and pdfium puts a space before it: "Ocea n"."""
    return len(_LAST_LETTER.findall(text)) > max(text.count(" ") // 5, 2)


def _breaks_rows(page: Any, text: str) -> bool:
    """pdfium takes a sparse table for vertical writing, and then ends a line at each cell of one character."""

    def origin(place: int) -> tuple[float, float]:
        x, y = c_double(), c_double()
        _raw.FPDFText_GetCharOrigin(page.raw, _raw.FPDFText_GetCharIndexFromTextIndex(page.raw, place), x, y)
        return x.value, y.value

    for found in _LONE_CHARACTER.finditer(text):
        (left, base), (right, next_base) = origin(found.start()), origin(found.end())
        if abs(base - next_base) < 0.01 and left < right:
            return True
    return False


def _characters_in(text: str) -> Counter[str]:
    return Counter("".join(unicodedata.normalize("NFKC", text).split()))


def _has_annotations(page: Any) -> bool:
    """Whether the page has any but links."""
    for index in range(_raw.FPDFPage_GetAnnotCount(page.raw)):
        annotation = _raw.FPDFPage_GetAnnot(page.raw, index)
        kind = _raw.FPDFAnnot_GetSubtype(annotation)
        _raw.FPDFPage_CloseAnnot(annotation)
        if kind != _raw.FPDF_ANNOT_LINK:
            return True
    return False


def _read(reader: _Reader) -> Extract:
    if reader.page_count > MAX_PAGES:
        raise Unreadable(f"is too large: it has over {MAX_PAGES:,} pages. Split it.")
    headings: defaultdict[int | None, dict[str, str]] = defaultdict(dict)
    for page, level, heading in reader.bookmarks():
        headings[page][_unnumbered(heading)] = "#" * min(level, 6)
    problems: list[str] = []
    readable = False

    def pages() -> Iterator[str]:
        nonlocal readable
        for index in range(reader.page_count):
            text, problem = reader.text(index)
            if text := "\n".join([*_lines(text, headings[index]), *reader.annotations(index)]).strip("\n"):
                readable = True
            elif problem:
                problems.append(problem)
                text = f"[Page {index + 1} {problem}, and its text could not be read.]"
            yield f"{text}\n"

    text = join(pages(), "\f")
    if readable:
        return Extract(text, None if _NO_TITLE.fullmatch(title := reader.title()) else title)
    if CORRUPT in problems:
        raise Unreadable("is corrupt: none of its pages can be read.")
    raise Unreadable("has no text: it is scanned or blank. Run OCR on it first, for example with ocrmypdf.")


def _lines(text: str, headings: dict[str, str]) -> Iterator[str]:
    text = _PRESENTATION_FORM.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    for line in map(str.rstrip, _LINE_END.sub("\n", text).replace("\f", " ").split("\n")):
        mark = line and headings and headings.pop(_unnumbered(line), "")
        yield f"{mark} {line}" if mark else as_prose(line)


def _unnumbered(heading: str) -> str:
    return _SECTION_NUMBER.sub("", one_line(heading).casefold()) or heading
