"""Turns text into the terms that are indexed and searched for.

| field | holds |
| --- | --- |
| `words` | stems, and other forms of the words. Its length is the passage's, so it has no stop words |
| `stop_words` | stop words, for a query that has nothing else |
| `codes` | versions, addresses, dates and the like, and the joined form of "e-mail" and "log in" |
| `parts` | what may be a part of a compound, in the languages that write those as one word |
| `name` | the words of the document's key |
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import pairwise, repeat
from typing import NamedTuple, cast
from urllib.parse import unquote

from . import compounds, letters
from .codes import PIECE, spread_codes
from .compounds import PARTICLES
from .forms import APART, NAME, Vocabulary, merge, vocabulary

FIELDS = ("words", "stop_words", "codes", "parts", "name")

_TITLE_WEIGHT = 2
# BM25 divides by a field's mean length, so a match in a field that is mostly empty would score next to nothing.
_PADDING = {"codes": " ." * 8, "name": " ." * 4}

# Weights in a query, where a word has 1.
_JOINED = 0.7
_COMPOUND = 1.5
_CODE = 1.25
_CODE_PIECE = 0.2
_NUMBER = 2 * _CODE  # a code matches twice: whole, and as a piece
_PART = 0.3
_NAME = 0.5
# BM25's k3: a word that a query repeats counts for less each time.
_REPEATS = 7
_FREQUENCY_CALLS = 24
_NAME_WORDS = 8
# Only so many of a query's first words are joined and split.
_JOINED_WORDS = 64

# Only these are left out of a key's words, since "user.name" and "ann.lee" are keys too.
_EXTENSIONS = """
    txt text md mdx markdown rst adoc tex log pdf docx? odt rtf epub xls[xm]? ods [ct]sv pptx? odp eml msg x?html? xml
    jsonl? ya?ml toml ini cfg ipynb py [jt]sx? css java [ch] cpp cs go rs rb php sh sql png jpe?g gif svg webp zip gz
"""
_EXTENSION = re.compile(rf"(?<=[^/\\.])(?:\.tar|\.\d[a-z]*(?=\.gz))?\.(?:{'|'.join(_EXTENSIONS.split())})\Z", re.I)
_WORD_THEN_NUMBER = re.compile(r"(?<![^\W_])([^\W\d_]{3,})(\d{1,4})(?![^\W_])")
_WRITTEN_CODE = re.compile(r"(?<![a-z\d])(?:v(?=\d))?([a-z\d]++(?:[-_.,:/@][a-z\d]++)+)")
_ORDINARY_START = re.compile(r"\W*(?:A|May (?:I|we)) ")
# A number that is neither small nor a year names something: an order, a port, an error.
_IDENTIFIER = re.compile(r"(?!(?:19|20)\d\d\Z)\d{4,}")
_PARTICLE = re.compile(rf" ({'|'.join((*PARTICLES, *map(str.title, PARTICLES)))})\b")
_FOLDER_END = re.compile(r"[/\\]")
# Marks a key's stop words and numbers, which count only in a query that has nothing else.
_ALONE = "="


class Term(NamedTuple):
    """A word as one field of the index holds it."""

    field: str
    text: str


# Three times as fast as calling the class.
_term = cast("Callable[[tuple[str, str]], Term]", partial(tuple.__new__, Term))  # pyright: ignore[reportUnknownMemberType, reportUnknownArgumentType]


def passage_fields(key: str, title: str | None, headings: Sequence[str], text: str, language: str) -> dict[str, str]:
    """The text to index in each field, for one passage. `key` is empty where it is no name and is not searched."""
    words = vocabulary(language)
    whole = "\n".join((*[title or ""] * _TITLE_WEIGHT, *headings, text))
    read = [_fields(window, words) for window in letters.windows(whole)]
    fields = {name: " ".join(each[name] for each in read) for name in FIELDS[:-1]}
    fields["name"], name_parts = _name(key, language)
    fields["parts"] += name_parts
    return {name: terms + _PADDING.get(name, "") for name, terms in fields.items()}


def text_terms(text: str, language: str) -> set[Term]:
    """The terms by which a query can find this text."""
    terms: set[Term] = set()
    for window in letters.windows(text):
        for name, found in _fields(window, vocabulary(language)).items():
            terms.update(map(_term, zip(repeat(name), set(found.split()))))
    return terms


def _fields(text: str, words: Vocabulary) -> dict[str, str]:
    stems, others, stop_words, codes, parts = merge(map(words.__getitem__, letters.tokens(text)))
    spread = list(spread_codes(text))
    for found in _PARTICLE.finditer(text) if words.language == "english" else ():
        verb = text[max(found.start() - 8, 0) : found.start()].rpartition(" ")[2].rpartition("\n")[2].lower()
        if 2 < len(verb) < 7 and verb.isalpha() and words[verb][0]:
            spread.append(APART + words[verb + found[1].lower()][0])
    return {"words": f"{stems} {others}", "stop_words": stop_words, "codes": " ".join((codes, *spread)), "parts": parts}


@lru_cache(maxsize=16)  # a document's passages come one after another
def _name(key: str, language: str) -> tuple[str, str]:
    """The terms of a key, and the parts of its compounds.

    Its extension counts only in the whole file name, and its short numbers only with its words or as the whole query.
    """
    key = unquote(key)
    words, path = vocabulary(language), _EXTENSION.sub("", key)
    stems, others, stop_words, codes, parts = merge(words[token] for token in letters.tokens(path))
    apart = merge(words[token] for token in letters.tokens(_WORD_THEN_NUMBER.sub(r"\1 \2", path)))[0].split()
    terms = [term.removeprefix(APART) for term in f"{stems} {others} {codes}".split() if not term.isdigit()]
    base = merge(words[token] for token in letters.tokens(_FOLDER_END.split(path)[-1]))[0].split()
    whole = _FOLDER_END.split(letters.unify(key).casefold())[-1].split()[-1:] if path != key else []
    terms += (*filter(str.isalpha, apart), *_numbered(apart[-_NAME_WORDS:]), *_long_numbers(base), *whole)
    terms += (_ALONE + word for word in (*stop_words.split(), *filter(str.isdigit, base)))
    return " ".join(dict.fromkeys(terms)), f" {parts}"


def _numbered(stems: list[str]) -> Iterator[str]:
    """Each number with each word, so that "2024" finds `budget_2024` only in a query about a budget."""
    numbers = [stem.lstrip("0") for stem in stems if stem.isdigit()][:_NAME_WORDS]
    words = [stem for stem in stems if stem.isalpha()][:_NAME_WORDS]
    return (f"{word}#{number}" for word in words for number in numbers)


def _long_numbers(stems: list[str]) -> Iterator[str]:
    """Numbers that are too long to be a year or to match by chance."""
    return (stem for stem in stems if stem.isdigit() and len(stem) > 4)


def query_terms(query: str, language: str, frequency: Callable[[Term], int]) -> dict[Term, float]:
    """The query's terms, with their weights. `frequency` counts the passages that hold a term.

    Stop words count only in a query that has no other word: "to be or not to be".
    """
    return _Query(query, vocabulary(language), frequency).weights()


def _whole_codes(codes: list[str]) -> set[str]:
    return {code for code in codes if not code.startswith((PIECE, APART, NAME))}


class _Query:
    """One query's terms, while their weights are worked out."""

    def __init__(self, query: str, words: Vocabulary, frequency: Callable[[Term], int]) -> None:
        self._text = "".join(letters.windows(query))
        self._tokens = letters.tokens(self._text)
        self._words, self._frequency = words, frequency
        self._known: dict[str, bool] = {}
        self._weights: dict[Term, float] = {}

    def weights(self) -> dict[Term, float]:
        spread = list(spread_codes(self._text))
        longer = " ".join(sorted(_whole_codes(spread) - set(self._tokens)))
        for token in self._tokens:
            self._add_token(token, in_code=bool(longer) and token.lstrip("0").lower() in longer)
        self._add_codes(spread, 1)
        only_stop_words = not self._weights
        self._add_stop_words(every=only_stop_words)
        if only_stop_words:
            return self._weights
        if len(self._tokens) == 1:
            self._add_lone_token(self._tokens[0])
        for term, count in self._weights.items():
            if term.field == "words" and count > 1:
                self._weights[term] = count * (_REPEATS + 1) / (_REPEATS + count)
        self._add_names()
        self._add_neighbours()
        lower = letters.lower(letters.unify(self._text), self._words.language)
        for word in sorted(dict.fromkeys(letters.WORD.findall(lower)[:_JOINED_WORDS]), key=len, reverse=True):
            if word.isalpha() and self._words[word][0]:
                self._add_compound(word)
        return self._weights

    def _add(self, field: str, text: str, weight: float) -> None:
        term = Term(field, text)
        self._weights[term] = max(self._weights.get(term, 0), weight)

    def _holds(self, stem: str) -> bool | None:
        """Whether any passage holds this word. None once the query has asked too often."""
        if stem and stem not in self._known and len(self._known) < _FREQUENCY_CALLS:
            self._known[stem] = self._frequency(Term("words", stem)) > 0
        return self._known.get(stem) if stem else False

    def _add_token(self, token: str, *, in_code: bool) -> None:
        stems, others, _, codes, _ = self._words[token]
        terms, weight = f"{stems} {others}".split(), 1.0
        if others and stems and " " not in stems and not codes and token.strip(".,:").isalpha():
            # Stems of one word share its weight.
            terms = [term for term in terms if self._holds(term) is not False] or terms
            weight /= len(terms)
        elif not in_code and _IDENTIFIER.fullmatch(stems):
            weight = _NUMBER
        exact = in_code or _whole_codes(codes.split()) or codes.count(PIECE) > 1
        for text in terms:
            # A code's digits say little apart, and must not add up to more than the code.
            share = 1 if not exact else _CODE_PIECE / len(terms) if text.isdigit() and len(text) < 4 else 0.5
            term = Term("words", text)
            self._weights[term] = self._weights.get(term, 0) + weight * share
        # "utf8" is a word already, so it needs less help than "ERR-4021".
        self._add_codes(codes.split(), 1 if not token.isalnum() else _CODE_PIECE if in_code else 0.4)

    def _add_stop_words(self, *, every: bool) -> None:
        """Add those that are written as names, or every one."""
        shouted = self._text.isupper() and len(self._tokens) > 3
        for nth, token in enumerate(() if shouted else self._tokens):
            if nth or not _ORDINARY_START.match(self._text):
                # In "vitamin d", the letter is not what an apostrophe left behind.
                for code in self._words[token.upper() if token in ("d", "m", "s", "t") else token][3].split():
                    if code.startswith(NAME):
                        self._add("codes", code, 1)
        for word in merge(map(self._words.__getitem__, self._tokens))[2].split() if every else ():
            self._add("stop_words", word, 1)
            self._add("name", _ALONE + word, _NAME)
            # It may be another word whose accents were left out: Danish "nogle" for "nøgle".
            if self._words.language != "english":
                self._add("words", self._words.stemmer.plain_stem(word), _PART)

    def _add_lone_token(self, token: str) -> None:
        if token.isdigit():
            self._add("name", _ALONE + token, _NAME)
        elif token.isalpha():  # it may be a stop word with other accents: "fur" for "für"
            self._add("stop_words", letters.unaccented(letters.lower(token, self._words.language)), _PART)

    def _add_codes(self, codes: list[str], weight: float) -> None:
        whole = _whole_codes(codes)
        for code in codes:
            if code.startswith(NAME):
                continue
            if code.startswith(APART):
                self._add("words", code.removeprefix(APART), _JOINED)
                self._add("codes", code, _CODE_PIECE)
            elif code.removeprefix(PIECE) in whole:
                self._add("codes", code, weight * _CODE)
            else:
                self._add("codes", code, weight * (_CODE_PIECE if whole else _JOINED))

    def _add_names(self) -> None:
        for (field, text), weight in list(self._weights.items()):
            if field in ("words", "codes") and (not text.isdigit() or len(text) > 4):
                self._add("name", text.removeprefix(APART), _NAME * min(weight, 1 if field == "words" else _CODE))
        for text in _numbered(merge(map(self._words.__getitem__, self._tokens))[0].split()):
            self._add("name", text, _NAME / 2)
        for token in letters.unify(self._text).casefold().split():
            if _EXTENSION.search(name := _FOLDER_END.split(token.strip("\"'`()[]<>.,:;?!"))[-1]):
                self._add("name", name, 2 * _CODE)

    def _add_neighbours(self) -> None:
        """Add each two words as the one word or code that they may also be written as."""
        words, language = self._words, self._words.language
        typed = (letters.lower(letters.unify(token), language).rstrip(".:") for token in self._tokens[:_JOINED_WORDS])
        for one, two in pairwise(typed):
            if not all(words[each][0] or each in PARTICLES for each in (one, two)) or not (one + two).isalnum():
                continue
            if one.isalpha() != two.isalpha():
                self._add("codes", PIECE + one + two, _JOINED)
            elif one.isalpha() and one != "in":
                for link in compounds.LINKS.get(language, ("",)):
                    if stem := words[one + link + two][0]:
                        self._add("words", stem, _COMPOUND if language in compounds.LINKS else _JOINED)
                if two in PARTICLES and (stem := words[one + two][0]):
                    self._add("codes", APART + stem, _CODE_PIECE if two in ("in", "on") else _JOINED)

    def _add_compound(self, word: str) -> None:
        """Add the terms that find this word written apart, inside a longer word, or by its parts."""
        words, plain, language = self._words, letters.unaccented(word), self._words.language
        stem = words[word][0]
        self._add("codes", APART + stem, _JOINED)
        if language in compounds.LINKS:
            for key in words.own_keys(word):
                self._add("parts", key, _PART)
        if len(plain) < (6 if plain.isascii() else 4) or self._holds(stem) is None:
            return
        parts = compounds.split(plain, language, lambda part: self._holds(words[part][0]))
        # Where the whole word occurs, its parts together must score less.
        weight = _JOINED if parts and self._holds(stem) is False else _PART / max(len(parts), 1)
        for part in parts:
            self._add("words", words[part][0], weight)
            for key in words.own_keys(part) if language in compounds.LINKS else ():
                self._add("parts", key, _PART * weight)


def query_words(query: str, language: str) -> list[str]:
    """Lower-case substrings, one of which is in `text.lower()` of nearly any text that the query matches.

    It misses a text that has accents or spaces inside a word where the query has none. Codes come first, and whole.
    """
    words, found = vocabulary(language), list[str]()
    tokens = [token for window in letters.windows(query) for token in letters.tokens(window)]
    for token in tokens:
        stems, others, _, codes, _ = words[token]
        joined = [code.removeprefix(APART) for code in codes.split() if code.startswith(APART)]
        # A stemmer may rewrite the last letter: "city" and "cities" both become "citi".
        found += (
            stem[:-1] if len(stem) > 3 and stem[-1] in "eiy" else stem
            for stem in (*f"{stems} {others}".split(), *joined)
        )
        for word in letters.WORD.findall(token.lower()):
            if not word.isascii() and (words[word][0] or words[word][1]):
                start = word[: max(len(words[word][0]) - 1, 3) if words[word][0] else 2]
                found += (start, unicodedata.normalize("NFD", start))
        if language == "english" and stems:
            found += (f"{stems[: -len(end)]}{gap}{end}" for end in PARTICLES if stems[2:].endswith(end) for gap in " -")
    unique = dict.fromkeys(found or letters.WORD.findall(query.lower()))
    shortest = [word for word in unique if not any(word[:size] in unique for size in range(1, min(len(word), 16)))]
    return [*dict.fromkeys((*_WRITTEN_CODE.findall(query.lower()), *shortest))]
