"""Search in texts that are too large to index: a scan picks the stretches that are worth an index."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ....records.knowledge import Hit
from ...protocols.documents import DEFAULT_LANGUAGE
from ..chunks import Place, places
from .store import ScratchStore

STRETCH_CHARS = 1 << 13
MAX_INDEXED_CHARS = 64 * STRETCH_CHARS
MAX_CLUES = 32
_CLUE_CHARS = 256

Source = tuple[str, Callable[[], str]]


def index_stretches(texts: Sequence[Source], query: str) -> tuple[ScratchStore, Callable[[Hit], Hit]]:
    """A store of the likeliest stretches, and the function that places a hit in its text. Holds one text at a time."""
    store, origins = ScratchStore(), dict[str, tuple[str, Place]]()
    for number, chosen in sorted(_likeliest(texts, query).items()):
        key, text = texts[number][0], texts[number][1]()
        for nth, place in enumerate(places(text, _stops(text))):
            if nth in chosen:
                name = f"{len(origins)}/{key[-100:]}"  # a file's extension decides how to split the text
                origins[name] = (key, place)
                store.add(name, text[place.start : place.stop])
    return store, lambda hit: _in_text(hit, *origins[hit.key])


def _likeliest(texts: Sequence[Source], query: str) -> dict[int, set[int]]:
    """By the number of each text, its stretches that hold the rarest parts of the query. This ranks no result."""
    clues = _clues(query)
    found: list[tuple[int, int, int, list[int]]] = []
    for number, (_, read) in enumerate(texts):
        text = read()
        for nth, start in enumerate(range(0, len(text), STRETCH_CHARS)):
            lower = text[start : start + STRETCH_CHARS + _CLUE_CHARS].lower()
            if held := [*_held(clues, _with_plain_letters(lower))]:
                found.append((number, nth, min(len(lower), STRETCH_CHARS), held))
    spread = Counter(clue for *_, held in found for clue in held)
    chosen, room = defaultdict[int, set[int]](set), MAX_INDEXED_CHARS
    for number, nth, size, _ in sorted(found, key=lambda each: -sum(1 / spread[clue] for clue in each[3])):
        if (room := room - size) < 0:
            break
        chosen[number].add(nth)
    return chosen


def _with_plain_letters(lower: str) -> str:
    """The text, and after it its Latin letters without their accents."""
    if lower.isascii():
        return lower
    return f"{lower} {unicodedata.normalize('NFD', lower).encode('ascii', 'ignore').decode()}"


def _clues(query: str) -> list[tuple[str, re.Pattern[str]]]:
    """The query and its words, each with a pattern that finds it where a word begins, and a number only whole."""
    from ..lexical.words import query_words  # loads tantivy

    words = dict.fromkeys(
        word[:_CLUE_CHARS] for word in (query.lower().strip(' "'), *query_words(query, DEFAULT_LANGUAGE))
    )
    # The literal goes first and the lookbehind after it, so that the regex engine can skip ahead.
    return [
        (word, re.compile(rf"{re.escape(word)}(?<![^\W_][\s\S]{{{len(word)}}})" + r"(?!\d)" * word[-1].isdigit()))
        for word in [*filter(None, words)][:MAX_CLUES]
    ]


def _held(clues: list[tuple[str, re.Pattern[str]]], lower: str) -> Iterator[int]:
    """Two numbers stand for each clue: one if the text holds it at all, and one if as a word."""
    for number, (word, as_word) in enumerate(clues):
        if (at := lower.find(word)) >= 0:
            yield 2 * number
            if as_word.search(lower, at):
                yield 2 * number + 1


def _stops(text: str) -> Iterator[int]:
    """The end of each stretch, extended to the end of a line or a word within the overlap that was scanned."""
    for stop in range(STRETCH_CHARS, len(text), STRETCH_CHARS):
        ahead = text[stop : stop + _CLUE_CHARS]
        yield stop + (ahead.find("\n") + 1 or ahead.find(" ") + 1)
    yield len(text)


def _in_text(hit: Hit, key: str, place: Place) -> Hit:
    column = hit.column + (place.column - 1 if hit.line == 1 else 0)
    page = place.page and place.page + (hit.page or 1) - 1
    return replace(hit, key=key, line=place.line + hit.line - 1, column=column, page=page)
