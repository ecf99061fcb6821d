"""Splits a text into passages along its structure, and tracks each one's line, column and page."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...records import InvalidInput
from ...records.knowledge import Document
from .clusters import cluster_end

CHUNK_CHARS = 1_500
# A shorter piece, such as a heading on its own, joins the next.
_MIN_CHARS = 120
# The splitter holds the GIL, so it is given this much at a time.
_WINDOW_CHARS = 16_000
_HEADING_CHARS = 200

_PAGE_END = re.compile(r"\f[\f\n]{0,1000}")
_HEADING_OR_FENCE = re.compile(
    r"\n(?:(#{1,6})[ \t]+(\S.*)| {0,3}(`{3,}|~{3,})(.*)|(?<!.\n)(\w.*)\n(={3,}|-{3,})[ \t\r]*$)", re.MULTILINE
)
# Files in which a line that begins with "#" is not a heading.
_CODE = re.compile(
    r"(\.(py[iwx]?|(ba|z|k|fi)?sh|rb|p[lm]|r|jl|exs?|ps1|tcl|awk|nix|tf|php|ya?ml|toml|ini|cfg|conf|properties|env|mk"
    r"|cmake|[ch](pp|xx)?|cc|hh|cs|go|rs|java|kt|swift|[cm]?[jt]sx?|css|sql|lua|jsonl?|log|diff|patch)"
    r"|\b(makefile|dockerfile))$",
    re.IGNORECASE,
)


class Place(NamedTuple):
    """The range `text[start:stop]` of a document, and where it begins. `page` is None in a text without pages."""

    start: int
    stop: int
    line: int
    column: int
    page: int | None

    def skip(self, text: str) -> Place:
        """The rest of this range, after its prefix `text`."""
        breaks = text.count("\n")
        column = len(text) - text.rfind("\n") if breaks else self.column + len(text)
        page = self.page and self.page + text.count("\f")
        return Place(self.start + len(text), self.stop, self.line + breaks, column, page)


def chunk_text(text: str, chunk_size: int = CHUNK_CHARS, overlap: int = 0) -> list[str]:
    """Cut text into pieces of at most `chunk_size` characters, between paragraphs, lines, sentences or words.

    Neighbours share up to `overlap` characters.
    """
    from semantic_text_splitter import TextSplitter

    if not 0 <= overlap < chunk_size:
        raise InvalidInput(f"overlap must be at least 0 and less than chunk_size, not {overlap} and {chunk_size}.")
    return TextSplitter(chunk_size, overlap).chunks(Document("text", text).text)


def places(text: str, stops: Iterable[int]) -> Iterator[Place]:
    """The consecutive ranges that end at the offsets `stops`, or just after if one would part a letter's marks."""
    place = Place(0, 0, 1, 1, 1 if "\f" in text else None)
    for wanted in stops:
        if (stop := cluster_end(text, wanted)) <= place.start and text:
            continue
        place = Place(place.start, stop, place.line, place.column, place.page)
        yield place
        place = place.skip(text[place.start : stop])


def passages(document: Document, stops: Iterable[int] | None = None) -> Iterator[tuple[Place, tuple[str, ...]]]:
    """Ranges that cover the text exactly and cross no page break, each with the headings above it."""
    text, markdown, outline = document.text, not _CODE.search(document.key), _Outline()
    for place in places(text, stops or _stops(text, markdown)):
        yield place, outline.read(text, place) if markdown else ()


def _stops(text: str, markdown: bool) -> Iterator[int]:
    from semantic_text_splitter import MarkdownSplitter, TextSplitter

    splitter = (MarkdownSplitter if markdown else TextSplitter)(CHUNK_CHARS, trim=False)
    start = 0
    while True:
        window = text[start : start + _WINDOW_CHARS]
        if page_end := _PAGE_END.search(window):
            window = window[: page_end.end()]
        last = 0
        if len(window) > CHUNK_CHARS:
            for cut, _ in splitter.chunk_indices(window):
                if cut - last >= _MIN_CHARS:
                    yield start + (last := cut)
        # Unless the page or the text ends here, the last piece is cut again with what follows it.
        if page_end or start + len(window) == len(text) or not last:
            yield start + (last := len(window))
        if (start := start + last) == len(text):
            return


class _Outline:
    """Tracks the current Markdown headings while a text is read in order."""

    def __init__(self) -> None:
        self._open: dict[int, str] = {}
        self._fence = ""

    def read(self, text: str, place: Place) -> tuple[str, ...]:
        """Read the next range, and return the headings above its first words."""
        lines = ("\n" if place.column == 1 else "") + text[place.start : place.stop]
        above, opening = tuple(self._open.values()), 0
        for found in _HEADING_OR_FENCE.finditer(lines):
            hashes, heading, fence, rest, underlined, underline = found.groups()
            if underline:
                hashes, heading = "#" if "=" in underline else "##", underlined
            if fence and not self._fence:
                self._fence = "" if "`" in rest else fence
            elif fence and fence.startswith(self._fence) and not rest.strip():
                self._fence = ""
            elif hashes and not self._fence:
                self._open = {level: name for level, name in self._open.items() if level < len(hashes)}
                self._open[len(hashes)] = heading[:_HEADING_CHARS].strip()
                if not lines[opening : found.start()].strip():
                    above, opening = tuple(self._open.values()), found.end()
        return above
