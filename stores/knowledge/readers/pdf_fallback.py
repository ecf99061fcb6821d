"""The parts of a PDF that pypdf reads better than pdfium. It is ten times slower, so it is asked only for these."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any, cast

from pypdf import PageObject, PdfReader
from pypdf.errors import DependencyError, LimitReachedError
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from .extract import Unreadable, one_line

CORRUPT = "is corrupt"
SCANNED = "is scanned or a picture"

_SUBSET_TAG = re.compile(r"^/?([A-Z]{6}\+)?")


class FallbackReader:
    """A PDF as pypdf reads it. Pages are counted from 0."""

    def __init__(self, data: bytes) -> None:
        _silence()
        try:
            self._reader = PdfReader(BytesIO(data))
            # Many files are encrypted only to forbid printing or editing, and open with no password.
            if self._reader.is_encrypted and not self._reader.decrypt(""):
                raise Unreadable("is encrypted. Save a copy without the password.")
            self.page_count = len(self._reader.pages)
        except DependencyError as error:
            raise ImportError(name="cryptography") from error
        except LimitReachedError as error:
            raise _too_large(error) from None

    def title(self) -> str:
        with suppress(Exception):
            return one_line(self._reader.metadata.title or "") if self._reader.metadata else ""
        return ""

    def bookmarks(self) -> Iterator[tuple[int | None, int, str]]:
        """The page, level and title of each."""
        with suppress(Exception):
            for level, bookmark in _flatten(self._reader.outline, 1):
                yield self._reader.get_destination_page_number(bookmark), level, one_line(bookmark.title)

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
        except DependencyError as error:
            raise ImportError(name="cryptography") from error
        except LimitReachedError as error:
            raise _too_large(error) from None
        except Exception:
            return "", CORRUPT

    def annotations(self, index: int) -> Iterator[str]:
        """What was typed into the page's form fields, and its comments."""
        with suppress(Exception):
            for reference in cast("Any", self._reader.pages[index].annotations or ()):
                note = reference.get_object()
                field = note["/Parent"] if "/T" not in note and "/Parent" in note else note
                if note.get("/Subtype") == "/Widget":
                    if field.get("/FT") != "/Sig" and "/V" in field and (value := one_line(str(field["/V"]))):
                        yield f"{one_line(str(field.get('/T', 'Field')))}: {value.removeprefix('/')}"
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


def _too_large(error: LimitReachedError) -> Unreadable:
    return Unreadable(f"is too large or too deeply nested to unpack: {error}")


def _flatten(outline: Any, level: int) -> Iterator[tuple[int, Any]]:
    for item in outline:
        if isinstance(item, list):
            yield from _flatten(item, level + 1)
        else:
            yield level, item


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
