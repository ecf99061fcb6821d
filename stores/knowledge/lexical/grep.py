"""Finds the lines that hold a literal text, whatever its case and Unicode form, in fragments of documents."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

from ....records.knowledge import Document, Hit, Matches
from ..chunks import Place, places
from ..clusters import cluster_end, compose

T = TypeVar("T")

EXCERPT_MARGIN = 200
_SCAN_CHARS = 1 << 16
# No letter decomposes into more characters.
_MAX_DECOMPOSED = 4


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
        """The fragment in which any match of up to `overlap` folded characters that starts at `place` is whole."""
        whole, start, stop = document.text, place.start, place.stop
        before, text = whole[start - min(place.column - 1, EXCERPT_MARGIN) : start], whole[start:stop]
        after = ""
        if not text.endswith("\n"):
            reach = cluster_end(whole, stop + overlap)
            if len(fold(whole[stop:reach])) < overlap:
                reach = cluster_end(whole, stop + overlap * _MAX_DECOMPOSED)
            after = whole[stop : reach + EXCERPT_MARGIN].partition("\n")[0]
        return cls(document.key, document.title, place, before, text, after)


# The matching lines of one fragment: its key and start, their count, the first one's number, the last one's, and
# a handle to load it. Tallies sort into the order of grep's hits. A plain tuple, as a grep makes thousands.
Tally = tuple[str, int, int, int, int, T]
# Returns the tallies in order, from the start at each call. Its argument is the number of lines wanted.
Tallies = Callable[[int], Iterable[Tally[T]]]


def fold(text: str) -> str:
    """The form in which grep compares texts, and in which the index holds their trigrams."""
    # Folding the case decomposes a few letters, such as "ΐ".
    return text.lower() if text.isascii() else compose(compose(text).casefold())


class Needle:
    """The text that a grep looks for. It matches a line if `fold(query) in fold(line)`."""

    def __init__(self, query: str) -> None:
        self.text = fold(query)
        self._to_line_end = re.compile(re.escape(self.text) + ".*")

    def _fold(self, text: str, after: str) -> str:
        """Fold `text` and the start of `after`: enough to end a match, but too little to hold a whole one."""
        return fold(text) + fold(after)[: len(self.text) - 1]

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
            at, folded_at = _advance(text, at, folded_at, found.start())
            start, _ = _origin(text, at, found.start() - folded_at)
            last = found.start() + len(self.text) - 1
            last_at, last_folded_at = _advance(text, at, folded_at, last)
            _, stop = _origin(text, last_at, last - last_folded_at)
            place = place.skip(text[place.start - fragment.place.start : start])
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


def _advance(text: str, at: int, folded_at: int, target: int) -> tuple[int, int]:
    """Go on from `at` to the letter that holds offset `target` of the folded text. Returns its offset in both."""
    if text[at : at + target - folded_at + 2].isascii():
        return at + target - folded_at, target
    step = target - folded_at
    while step and at < len(text):
        stop = cluster_end(text, at + step)
        if (folded_stop := folded_at + len(fold(text[at:stop]))) <= target:
            at, folded_at, step = stop, folded_stop, min(step, target - folded_stop)
        else:
            step //= 2
    return at, folded_at


def _origin(text: str, at: int, offset: int) -> tuple[int, int]:
    """The range of `text` from which comes character `offset` of the folded letter at `at`, with its marks."""
    letter = text[at : cluster_end(text, at + 1)]
    origins = [index for index, char in enumerate(letter, at) for _ in char.casefold()]
    if fold(letter) != letter.casefold() or offset >= len(origins):
        return at, at + len(letter)
    return origins[offset], origins[offset] + 1
