"""What pypdf reads where pdfium cannot: unusual glyph names, form fields, and pages that pdfium scrambles.

pypdf is ten times slower, so it is asked only for these. Whatever fails here leaves pdfium's text as it is.
"""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any, cast

from pypdf import PageObject, PdfReader
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from .extract import one_line

CORRUPT = "is corrupt"
SCANNED = "is scanned or a picture"

_SUBSET_TAG = re.compile(r"^/?([A-Z]{6}\+)?")


class PypdfPages:
    """A PDF's pages as pypdf reads them, counted from 0."""

    def __init__(self, data: bytes) -> None:
        _silence()
        self._reader = PdfReader(BytesIO(data))
        self.page_count = len(self._reader.pages)

    def text(self, index: int) -> tuple[str, str | None]:
        """The page's text, or else what is wrong with it."""
        try:
            page = self._reader.pages[index]
            if (text := page.extract_text()).strip() or "/Contents" not in page:
                return text, None
            contents = page.get_contents()
            if contents is None:
                return "", CORRUPT
            return "", SCANNED if re.search(rb"\b(Do|BI)\b", contents.get_data()) else None
        except Exception:
            return "", CORRUPT

    def annotations(self, index: int) -> Iterator[str]:
        """What was typed into the page's form fields, and its comments."""
        with suppress(Exception):
            for reference in cast("Any", self._reader.pages[index].annotations or ()):
                note = reference.get_object()
                field = note["/Parent"] if "/T" not in note and "/Parent" in note else note
                if note.get("/Subtype") == "/Widget":
                    if field.get("/FT") != "/Sig" and "/V" in field and (value := _value(field["/V"])):
                        yield f"{one_line(str(field.get('/T', 'Field')))}: {value}"
                elif note.get("/Subtype") not in ("/Link", "/Popup") and "/Contents" in note:
                    yield f"Comment: {one_line(str(note['/Contents']))}"


def page_fonts(data: bytes) -> dict[str, Any]:
    """The fonts of a file's first page, by name. Empty if they cannot be read."""
    _silence()
    with suppress(Exception):
        return dict(_fonts(PdfReader(BytesIO(data)).pages[0], set()))
    return {}


def symbol(fonts: dict[str, Any], font_name: str, code: int) -> str | None:
    """What a code means in one of the fonts. pypdf knows more glyph names than pdfium, such as those of TeX."""
    # pypdf has no public way to decode a character, so it is given a page that holds only that one.
    page, contents = PageObject(), DecodedStreamObject()
    contents.set_data(b"BT /F 1 Tf <%02x> Tj ET" % code)
    page[NameObject("/Contents")] = contents
    with suppress(Exception):
        font = DictionaryObject({NameObject("/F"): fonts[_SUBSET_TAG.sub("", font_name)]})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): font})
        text = page.extract_text().strip()
        return text if text.isprintable() and not re.match("/.", text) else None  # "/g12" is an unknown name
    return None


def _silence() -> None:
    """pypdf reports each flaw that it works around."""
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="pypdf")


def _value(value: Any) -> str:
    """A field's text, the state of its box, or the choices in its list."""
    if isinstance(value, list):
        return ", ".join(one_line(str(choice)) for choice in cast("list[Any]", value))
    return one_line(str(value)).removeprefix("/" if isinstance(value, NameObject) else "")


def _fonts(owner: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The one-byte fonts of a page and of the figures on it, by name."""
    if id(owner) in seen or "/Resources" not in owner:
        return
    seen.add(id(owner))
    resources = owner["/Resources"]
    for figure in resources["/XObject"].values() if "/XObject" in resources else ():
        yield from _fonts(figure.get_object(), seen)
    for reference in resources["/Font"].values() if "/Font" in resources else ():
        if "/BaseFont" in (font := reference.get_object()) and font["/Subtype"] != "/Type0":
            yield _SUBSET_TAG.sub("", font["/BaseFont"]), font
