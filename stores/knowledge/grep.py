"""Finds the lines that hold a literal text, whatever its case, in documents that come as stretches."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from ...records.knowledge import Document, Hit, Matches
from .chunks import Place, places

EXCERPT_MARGIN = 200
_SCAN_CHARS = 1 << 16


class Stretch(NamedTuple):
    """A piece of a document. Where it begins or ends inside a line, `before` and `after` hold more of that line."""

    key: str
    title: str | None
    place: Place
    before: str
    text: str
    after: str

    @classmethod
    def cut(cls, document: Document, place: Place, reach: int) -> Stretch:
        """The stretch in which any match of up to `reach` characters that starts at `place` can be seen whole."""
        whole, start, stop = document.text, place.start, place.stop
        before, text = whole[start - min(place.column - 1, EXCERPT_MARGIN) : start], whole[start:stop]
        after = "" if text.endswith("\n") else whole[stop : stop + reach + EXCERPT_MARGIN].partition("\n")[0]
        return cls(document.key, document.title, place, before, text, after)


class Tally(NamedTuple):
    """The matching lines of one stretch. Tallies sort into the order of grep's hits."""

    key: str
    start: int
    lines: int
    first_line: int
    last_line: int
    load: Callable[[], Stretch]


class Needle:
    """Matches a line if `query.casefold() in line.casefold()`."""

    def __init__(self, query: str) -> None:
        self.text = query.casefold()
        self._to_line_end = re.compile(re.escape(self.text) + ".*")

    def _fold(self, stretch: Stretch) -> str:
        """Just enough that each match starts in the stretch itself."""
        return stretch.text.casefold() + stretch.after.casefold()[: len(self.text) - 1]

    def tally(self, stretch: Stretch, load: Callable[[], Stretch]) -> Tally | None:
        folded = self._fold(stretch)
        if (first := folded.find(self.text)) < 0:
            return None
        first_line = stretch.place.line + folded.count("\n", 0, first)
        last_line = first_line + folded.count("\n", first, folded.rfind(self.text))
        lines = 1 if first_line == last_line else len(self._to_line_end.findall(folded, first))
        return Tally(stretch.key, stretch.place.start, lines, first_line, last_line, load)

    def scan(self, document: Document) -> Iterator[Tally]:
        size = len(document.text)
        for place in places(document.text, (min(at + _SCAN_CHARS, size) for at in range(0, size, _SCAN_CHARS))):
            load = partial(Stretch.cut, document, place, len(self.text))
            if tally := self.tally(load(), load):
                yield tally

    def page(self, tallies: Iterable[Tally], offset: int, limit: int) -> Matches:
        """Count the tallies, which come in order, and make hits of the lines asked for."""
        hits: list[Hit] = []
        total, previous = 0, None
        for tally in tallies:
            counted = int(previous == (tally.key, tally.first_line))  # a line that goes on from an earlier stretch
            previous = tally.key, tally.last_line
            skip = counted + max(0, offset - total)
            if skip < tally.lines and len(hits) < limit:
                hits += self._hits(tally.load(), skip, limit - len(hits))
            total += tally.lines - counted
        return Matches(hits, total)

    def _hits(self, stretch: Stretch, skip: int, limit: int) -> Iterator[Hit]:
        folded, text, place = self._fold(stretch), stretch.text + stretch.after, stretch.place
        around, shift = stretch.before + text, len(stretch.before)
        at = folded_at = 0
        for found in islice(self._to_line_end.finditer(folded), skip, skip + limit):
            start = at + _unfold(text[at : at + found.start() - folded_at], found.start() - folded_at)
            folded_at += len(text[at:start].casefold())
            stop = start + _unfold(text[start : start + len(self.text)], found.start() - folded_at + len(self.text), 1)
            place, at = place.skip(text[at:start]), start
            left = around[max(0, shift + start - EXCERPT_MARGIN) : shift + start].rpartition("\n")[2]
            right = text[stop : stop + EXCERPT_MARGIN].partition("\n")[0]
            excerpt = left + text[start:stop] + right
            yield Hit(stretch.key, excerpt, None, place.line, place.page, stretch.title, place.column)


def _unfold(text: str, length: int, round_up: int = 0) -> int:
    """How many characters of `text` fold to `length`. One may fold to several: "ß" to "ss"."""
    if len(text.casefold()) == len(text) == length:
        return length
    counts = range(len(text) + 1)

    def folded(count: int) -> int:
        return len(text[:count].casefold())

    return bisect_left(counts, length, key=folded) if round_up else bisect_right(counts, length, key=folded) - 1
