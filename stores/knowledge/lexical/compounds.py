"""Finds the parts of compound words without a dictionary.

A passage is indexed by every piece of its long words that could be a word. A query's compound is split into
words that the collection holds.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

# The languages that write compounds as one word, and the letters that may link two parts.
LINKS = {
    "danish": ("", "s", "e"),
    "dutch": ("", "s", "en", "e"),
    "finnish": ("", "n"),
    "german": ("", "s", "n", "en", "es"),
    "hungarian": ("",),
    "norwegian": ("", "s", "e"),
    "swedish": ("", "s"),
}
# English words that join the verb before them: "log in", "login".
PARTICLES = ("in", "out", "up", "on", "off", "down", "over")

_MIN_PART = 3
_MAX_COMPOUND = 64
# A part is indexed by its first letters, as many as the longest of these that it has.
_KEY_SIZES = (3, 4, 5, 6, 8)
# A part with no known word beside it must be this long to be more than chance.
_MIN_LONE_PART = 5
# Where a part can begin: at a vowel, or at consonants with which a word of these languages can begin.
_PART_START = re.compile(
    r"(?=(?:sch[lmnrw]?|s[kpt][rlj]?|s[clmnvwjhz]|[bcfgkp][lr]|[dtvw]r|[cptw]h|chr|pf[lr]?|[kg]n|[dhktq]v|[dktz]w|vl|cs|zs"
    r"|[bdfghklmnptr]j|[^aeiouy])?[aeiouy])"
)


def part_key(word: str) -> str:
    """The term under which an unaccented word is indexed where it is a part of another."""
    return word[: 6 if len(word) == 7 else _KEY_SIZES[-1]]


def part_keys(word: str, stem: Callable[[str], str]) -> set[str]:
    """The keys of all that could be a part of this unaccented word."""
    keys: set[str] = set()
    for start in [0, *_starts(word)] if _may_be_compound(word) else ():
        rest = word[start:]
        # Three letters in the middle of a word are nearly always chance.
        keys.update(rest[:size] for size in _KEY_SIZES[bool(start) :] if size + _MIN_PART <= len(rest))
        if start:
            keys.update((part_key(rest), part_key(stem(rest))))
    return keys


def split(word: str, language: str, known: Callable[[str], bool | None]) -> list[str]:
    """The parts of an unaccented word that are `known`, last first. Long parts are preferred."""
    if not _may_be_compound(word):
        return []
    if language not in LINKS:
        return _halves(word, known)
    starts, lone = _starts(word), list[str]()
    for start in starts:
        if known(tail := word[start:]):
            if head := next(filter(known, _unlinked(word[:start], language)), None):
                return [tail, head]
            if len(tail) >= _MIN_LONE_PART and not lone:
                lone = [tail, *split(word[:start], language, known)]
    heads = (word[:start] for start in reversed(starts) if start >= _MIN_LONE_PART)
    return lone or next(([head] for head in heads if known(head)), lone)


def _halves(word: str, known: Callable[[str], bool | None]) -> list[str]:
    """Where compounds are rare, only an unknown word is split, and only into two known ones."""
    if known(word) is False:
        # Persian joins prefixes and suffixes of two letters.
        least = _MIN_PART if word.isascii() else 2
        for start in sorted(range(least, len(word) - least + 1), key=lambda at: abs(2 * at - len(word))):
            if known(word[start:]) and known(word[:start]):
                return [word[start:], word[:start]]
    return []


def _may_be_compound(word: str) -> bool:
    return 2 * _MIN_PART <= len(word) <= _MAX_COMPOUND and word.isalpha()


def _starts(word: str) -> list[int]:
    return [found.start() for found in _PART_START.finditer(word, _MIN_PART) if found.start() + _MIN_PART <= len(word)]


def _unlinked(head: str, language: str) -> Iterator[str]:
    for link in LINKS[language]:
        if head.endswith(link) and len(head) - len(link) >= _MIN_PART:
            yield head.removesuffix(link)
