"""Finds the lines that hold a literal text, whatever its case, in documents that are read in fragments."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

from ....records.knowledge import Document, Hit, Matches
from ..chunks import Place, places

T = TypeVar("T")

EXCERPT_MARGIN = 200
_SCAN_CHARS = 1 << 16


class Fragment(NamedTuple):
    """A piece of a document. Where it begins or ends inside a line, `before` and `after` hold more of that line."""

    key: str
    title: str | None
    place: Place
    before: str
    text: str
    after: str

    @classmethod
    def cut(cls, document: Document, place: Place, overlap: int) -> Fragment:
        """The fragment in which any match of up to `overlap` characters that starts at `place` can be seen whole."""
        whole, start, stop = document.text, place.start, place.stop
        before, text = whole[start - min(place.column - 1, EXCERPT_MARGIN) : start], whole[start:stop]
        after = "" if text.endswith("\n") else whole[stop : stop + overlap + EXCERPT_MARGIN].partition("\n")[0]
        return cls(document.key, document.title, place, before, text, after)


# The matching lines of one fragment: its key and start, their count, the first one's number, the last one's, and
# a handle to load it. Tallies sort into the order of grep's hits. A plain tuple, as a grep makes thousands.
Tally = tuple[str, int, int, int, int, T]
# Returns the tallies in order, from the start at each call. Its argument is the number of lines wanted.
Tallies = Callable[[int], Iterable[Tally[T]]]


def fold(text: str) -> str:
    """The form in which grep compares texts, and in which the index holds their trigrams."""
    return text.casefold()


class Needle:
    """The text that a grep looks for. It matches a line if `query.casefold() in line.casefold()`."""

    def __init__(self, query: str) -> None:
        self.text = query.casefold()
        self._to_line_end = re.compile(re.escape(self.text) + ".*")

    def _fold(self, text: str, after: str) -> str:
        """Casefold `text` and the start of `after`: enough to end a match, but too little to hold a whole one."""
        return text.casefold() + after.casefold()[: len(self.text) - 1]

    def count(self, text: str, after: str, line: int) -> tuple[int, int, int] | None:
        """How many lines match in a fragment that begins on `line`, and which are the first and the last."""
        folded = self._fold(text, after)
        if (first := folded.find(self.text)) < 0:
            return None
        line += folded.count("\n", 0, first)
        if not (further := folded.count("\n", first, folded.rfind(self.text))):
            return 1, line, line
        return len(self._to_line_end.findall(folded, first)), line, line + further

    def scan(self, documents: Callable[[], Iterable[Document]], offset: int, limit: int) -> Matches:
        """Grep whole documents, which come in the order of their keys."""
        return self.page(lambda _: self._tallies(documents()), lambda fragment: fragment, offset, limit)

    def _tallies(self, documents: Iterable[Document]) -> Iterator[Tally[Fragment]]:
        for document in documents:
            size = len(document.text)
            for place in places(document.text, (min(at + _SCAN_CHARS, size) for at in range(0, size, _SCAN_CHARS))):
                fragment = Fragment.cut(document, place, len(self.text))
                if found := self.count(fragment.text, fragment.after, place.line):
                    yield document.key, place.start, *found, fragment

    def page(self, tallies: Tallies[T], load: Callable[[T], Fragment], offset: int, limit: int) -> Matches:
        """Make hits of the lines asked for, and read no further than the next."""
        hits: list[Hit] = []
        total = 0
        for counted, lines, handle in _new_lines(tallies(offset + limit + 1)):
            if len(hits) < limit and (skip := max(0, offset - total)) < lines:
                hits += self._hits(load(handle), counted + skip, limit - len(hits))
            if (total := total + lines) > offset + limit:
                return Matches(hits, partial(_count, tallies, total))
        return Matches(hits, total)

    def _hits(self, fragment: Fragment, skip: int, limit: int) -> Iterator[Hit]:
        folded, text, place = self._fold(fragment.text, fragment.after), fragment.text + fragment.after, fragment.place
        around, shift = fragment.before + text, len(fragment.before)
        at = folded_at = 0
        for found in islice(self._to_line_end.finditer(folded), skip, skip + limit):
            start = at + _unfold(text[at : at + found.start() - folded_at], found.start() - folded_at)
            folded_at += len(text[at:start].casefold())
            stop = start + _unfold(text[start : start + len(self.text)], found.start() - folded_at + len(self.text), 1)
            place, at = place.skip(text[at:start]), start
            left = around[max(0, shift + start - EXCERPT_MARGIN) : shift + start].rpartition("\n")[2]
            right = text[stop : stop + EXCERPT_MARGIN].partition("\n")[0]
            excerpt = left + text[start:stop] + right
            yield Hit(fragment.key, excerpt, None, place.line, place.page, fragment.title, place.column)


def _new_lines(tallies: Iterable[Tally[T]]) -> Iterator[tuple[bool, int, T]]:
    """For each tally: whether its first line was already counted, how many new lines it has, and its handle."""
    previous = None
    for key, _, lines, first_line, last_line, handle in tallies:
        counted, previous = previous == (key, first_line), (key, last_line)
        yield counted, lines - counted, handle


def _count(tallies: Tallies[T], at_least: int, most: int) -> int:
    if most <= at_least:
        return most
    total = 0
    for _, lines, _ in _new_lines(tallies(most)):
        if (total := total + lines) >= most:
            return most
    return total


def _unfold(text: str, length: int, round_up: int = 0) -> int:
    """How many characters of `text` fold to `length`. One may fold to several: "ß" to "ss"."""
    if len(text.casefold()) == len(text) == length:
        return length
    counts = range(len(text) + 1)

    def folded(count: int) -> int:
        return len(text[:count].casefold())

    return bisect_left(counts, length, key=folded) if round_up else bisect_right(counts, length, key=folded) - 1
