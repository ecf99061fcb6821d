"""Turns text into the terms that are indexed and searched for."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from operator import add
from typing import NamedTuple

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

MAX_WORD_BYTES = 512
FIELDS = ("words",)

_TITLE_WEIGHT = 2

# Accents on Latin and Greek letters, the dots of "ё", Hebrew and Arabic vowel signs, and what is invisible in a word.
_MARKS = re.compile(
    "(?<![\u0400-\u04ff])[\u0300-\u036f]+|[\u0301\u0308\u0591-\u05bd\u05c1\u05c2\u064b-\u0652\u0640\u00ad\u200d\u2060]"
)
# Scripts that put no space between words: Thai, Lao, Myanmar, Khmer, kana, Han; and Hangul, for its particles.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U000323af]+"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
# Trade marks and footnote marks, which NFKD would make part of the word before. "km²" does become "km2".
_SUPERSCRIPT = re.compile(r"[™℠¹²³⁰⁴-⁹](?:(?<=[™℠])|(?<=[^\W\d_]{3}.))")
_HYPHENATED = re.compile(r"-\n *([^\W\d_]+)")
_LAST_WORD = re.compile(r"[^\W\d_]+\Z")
_IDENTIFIER = re.compile(r"\b[A-Z]?+[a-z0-9]*+[A-Z_]\w{0,120}", re.ASCII)
_CAMEL_CASE_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_SUFFIXED = {"plusplus": re.compile(r"\+\+(?<=\b[A-Za-z]\+\+)"), "sharp": re.compile(r"#(?<=\b[A-Za-z]#)")}

_BUILT_IN_STOP_WORDS = (
    "danish dutch finnish french german hungarian italian norwegian portuguese russian spanish swedish"
)
# tantivy's own English list has 33 words, and lacks those that questions are made of.
_ENGLISH_STOP_WORDS = """
    a an the this that these those some any each every all both few more most other such no nor not only own same
    i me my myself we us our ours ourselves you your yours yourself yourselves he him his himself she her hers herself
    it its itself they them their theirs themselves what which who whom whose when where why how
    am is are was were be been being have has had having do does did doing can could will would shall should may might
    must and but if or because as until while than so too very just then once here there again further also now
    of at by for with about against between into through during before after above below to from up down in out on off
    over under s t d ll m re ve don doesn didn isn aren wasn weren hasn haven hadn couldn wouldn shouldn
"""


class Term(NamedTuple):
    """A word as one field of the index holds it."""

    field: str
    text: str


def normalize(text: str) -> str:
    """Prepare a document or a query for the analyzer: fold case and accents, and add other forms of its words."""
    text = _COLOUR.sub("", text)
    if not text.isascii():
        text = unicodedata.normalize("NFKD", _SUPERSCRIPT.sub(r" \g<0>", text))
        text = unicodedata.normalize("NFC", _MARKS.sub("", text))
        text = _UNSPACED.sub(_unigrams_and_bigrams, text)
    extra = [*map(_other_forms, _IDENTIFIER.findall(text)), *_rejoined(text)]
    for name, suffix in _SUFFIXED.items():
        extra += (text[found.start() - 1] + name for found in suffix.finditer(text))
    return " ".join((text, *extra)).casefold()


def _rejoined(text: str) -> Iterator[str]:
    """Rejoin words that are hyphenated at a line end. The halves are kept too, since the hyphen may be real."""
    for rest in _HYPHENATED.finditer(text):
        if start := _LAST_WORD.search(text, max(rest.start() - 40, 0), rest.start()):
            yield start[0] + rest[1]


def _unigrams_and_bigrams(run: re.Match[str]) -> str:
    return f" {' '.join(run[0])} {' '.join(map(add, run[0], run[0][1:]))} "


@lru_cache(maxsize=16_384)
def _other_forms(identifier: str) -> str:
    """The extra terms by which `max_size` and `maxSize` both match "max", "size" and "maxsize"."""
    parts = [part for part in identifier.split("_") if part]
    forms = [word for part in parts if len(words := _CAMEL_CASE_PART.findall(part)) > 1 for word in words]
    return " ".join([*forms, "".join(parts)] if len(parts) > 1 else forms)


@cache
def analyzer(language: str, *, stop_words: bool = True) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.remove_long(MAX_WORD_BYTES + 1))
    if not stop_words and language == "english":
        builder = builder.filter(Filter.custom_stopword([*_ENGLISH_STOP_WORDS.split()]))
    elif not stop_words and language in _BUILT_IN_STOP_WORDS.split():
        builder = builder.filter(Filter.stopword(language))
    builder = builder.filter(Filter.ascii_fold())
    return (builder if language == "none" else builder.filter(Filter.stemmer(language))).build()


def analyzers(language: str) -> dict[str, TextAnalyzer]:
    """The analyzer of each of `FIELDS`."""
    return {"words": analyzer(language)}


def passage_fields(key: str, title: str | None, headings: Sequence[str], text: str, language: str) -> dict[str, str]:
    """The text to index in each field, for one passage. `key` is empty where it is no name and is not searched."""
    return {"words": normalize("\n".join((*[title or ""] * _TITLE_WEIGHT, *headings, text)))}


def text_terms(text: str, language: str) -> set[Term]:
    """The terms by which a query can find this text."""
    return {Term("words", word) for word in analyzer(language).analyze(normalize(text))}


def query_terms(query: str, language: str, frequency: Callable[[Term], int]) -> dict[Term, float]:
    """The query's terms, with their weights. `frequency` counts the passages that hold a term.

    Stop words count only in a query that has no other word: "to be or not to be".
    """
    text = normalize(query)
    words = analyzer(language, stop_words=False).analyze(text) or analyzer(language).analyze(text)
    return {Term("words", word): count for word, count in Counter(words).items()}


def query_words(query: str, language: str) -> list[str]:
    """Lower-case substrings, one of which is in `text.lower()` of nearly any text that the query matches."""
    stems = [term.text for term in query_terms(query, language, lambda _: 1)]
    # A stemmer may rewrite the last letter: "city" and "cities" both become "citi".
    prefixes = [stem[:-1] if len(stem) > 3 and stem.isalpha() else stem for stem in stems]
    accented = [word for word in re.findall(r"\w+", query.lower()) if not word.isascii()]
    return list(dict.fromkeys(prefixes + accented))
