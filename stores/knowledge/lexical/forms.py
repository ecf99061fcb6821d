"""Works out the terms of each token of a text, and caches them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from operator import add

from ..clusters import slices
from . import compounds, letters
from .codes import name_pairs, token_codes, whole_code
from .stems import Stemmer, without_digraphs

MAX_WORD_BYTES = 512
# Marks the joined form of "e-mail" or "log in". Only a query that writes it as one word looks for it.
APART = "-"
# Marks a stop word that its capitals make a name: "IT support", "vitamin D", "in May".
NAME = "^"

_CACHED_TOKENS = 80_000
_CACHED_TOKEN_CHARS = 64
_CACHED_LANGUAGES = 4
# A longer mix of letters and digits is a hash, which nobody writes with separators.
_CODE_WORD_CHARS = 16

_CAMEL_CASE_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_LETTERS_AND_NUMBER = re.compile(r"([^\W\d_]{2,})(\d{3,})|(\d+)([^\W\d_]{2,})|(\d+)x(\d+)")
# Dots that are as often left out: "U.S.A", "Node.js".
_OPTIONAL_DOTS = re.compile(r"(?:[A-Za-z]\.){1,7}[A-Za-z]|[A-Za-z]+\.js")
_JOINED = re.compile(r"(?<![\w'-])[^\W\d_]++(?:['-][^\W\d_]++)+")
_SUFFIXED = re.compile(r"\b([A-Za-z])(\+\+|#)")
_CLITIC = re.compile(r"'(?:s|t|d|ll|m|re|ve)\Z", re.IGNORECASE)
_MAY_BE_CODE = re.compile(r"[-'@+#]|\d[.,:/]|[.:/]\d|_\d")
_HOST_OR_FILE = re.compile(r"\.[A-Za-z]{2,4}(?:[/:]|\Z)")
_PATH_SEPARATOR = re.compile("[.,:/]+")
_AMOUNT = re.compile(r"\d{4,}")

# Five lists of terms, each joined by spaces: the stems in the order of the text, the words' other forms, stop words,
# codes, and parts of compounds. A plain tuple, as the garbage collector then skips it.
Forms = tuple[str, str, str, str, str]
_NOTHING: Forms = ("", "", "", "", "")


def merge(many: Iterable[Forms]) -> Forms:
    stems = others = stop_words = codes = parts = ""
    for stem, other, stop_word, code, part in many:
        if stem:
            stems += " " + stem
        if other:
            others += " " + other
        if stop_word:
            stop_words += " " + stop_word
        if code:
            codes += " " + code
        if part:
            parts += " " + part
    return stems[1:], others[1:], stop_words[1:], codes[1:], parts[1:]


class Vocabulary(dict[str, Forms]):
    """A mapping from any token to its forms in one language. It is a dict, so that a hit runs no Python code."""

    def __init__(self, language: str) -> None:
        self.language = language
        self.stemmer = Stemmer(language)

    def __missing__(self, token: str) -> Forms:
        forms = self._ascii(token) if token.isascii() else self._unicode(token)
        if len(token) <= _CACHED_TOKEN_CHARS:
            if len(self) >= _CACHED_TOKENS:
                self._evict()
            self[token] = forms
        return forms

    def _evict(self) -> None:
        """Drop the newer half. Common words come early in any text, so the older half holds them."""
        with suppress(KeyError):  # another thread is evicting too
            for _ in range(_CACHED_TOKENS // 2):
                self.popitem()

    def _ascii(self, token: str) -> Forms:
        """Source code is full of tokens that occur once, so the common kinds avoid the cost of `_several`."""
        if token.isalnum():
            if token.isalpha() and (token.isupper() or token.istitle()) and self.language != "turkish":
                forms = self[token.lower()]
                is_name = forms[2] and token != "I" and (token.isupper() or token == "May")
                return ("", "", forms[2], NAME + token.upper(), "") if is_name else forms
            return self._word(token)
        if (bare := token.lstrip(".,:'-/#@+").rstrip(".,:'-/@")) != token and "::" not in token:
            return self[bare]
        if _MAY_BE_CODE.search(token):
            return self._several(token)
        if len(names := _PATH_SEPARATOR.split(token)) > 1:
            stems, others, stop_words, codes, parts = merge(map(self.__getitem__, names))
            is_address = "_" not in token and _HOST_OR_FILE.search(token)
            own = token_codes(token.lower(), self.language) if is_address else name_pairs(token.lower())
            if _OPTIONAL_DOTS.fullmatch(token):
                joined = self[token.replace(".", "")]
                others = " ".join((others, joined[0])).strip()
                own.append(joined[3])
            codes = " ".join((codes, *own)).strip()
        elif len(names := [name for name in token.split("_") if name]) > 1:
            stems, others, stop_words, codes, parts = merge(map(self.__getitem__, names))
            others = " ".join((others, *self._stems("".join(names)))).strip()
        else:
            return self[names[0]] if names else _NOTHING
        return stems, others, stop_words, codes, parts

    def _unicode(self, token: str) -> Forms:
        text = letters.unify(token)
        runs = letters.UNSPACED.findall(text)
        pieces = letters.tokens(letters.UNSPACED.sub(" ", text))
        forms = [self[each] if each.isascii() else self._several(each) for each in pieces]
        forms += (("", " ".join((*run, *map(add, run, run[1:]))), "", "", "") for run in runs)
        return forms[0] if len(forms) == 1 else merge(forms)

    def _several(self, token: str) -> Forms:
        """The forms of a token that may hold several words: `e-mail`, `max_size`, `v2.14.0`."""
        words = letters.WORD.findall(token)
        if words == [token] and "_" not in token:
            return self._word(token)
        forms: list[Forms] = []
        joined: list[str] = []
        for word in words:
            parts = [part for part in word.split("_") if part]
            forms += map(self.__getitem__, parts)
            if len(parts) > 1:
                joined.append("".join(parts))
        if "+" in token or "#" in token:
            joined += (letter + ("sharp" if sign == "#" else "plusplus") for letter, sign in _SUFFIXED.findall(token))
        stems, others, stop_words, inner, parts = merge(forms)
        codes = token_codes(self._plain(token), self.language)
        codes += (code for code in inner.split() if code.startswith(NAME))
        extra = [stem for word in joined for stem in self._stems(word)]
        for word in _JOINED.findall(token) if "-" in token or "'" in token else ():
            if not (word := _CLITIC.sub("", word)).isalpha():
                codes += (APART + stem for stem in self._stems(word.replace("-", "").replace("'", "")))
        extra += filter(_AMOUNT.fullmatch, codes)  # so that "1,250" is the word "1250"
        return stems, " ".join((others, *extra)).strip(), stop_words, " ".join(codes), parts

    def _word(self, word: str) -> Forms:
        lower = letters.lower(word, self.language)
        if self.stemmer.is_stop_word(lower):
            return "", "", letters.unaccented(lower), "", ""
        if len(word.encode()) > MAX_WORD_BYTES:
            return _NOTHING
        if word.isdigit():
            return word, "", "", "", ""
        stems, codes, parts = self.stemmer.stems(lower), "", ""
        if word.isalnum() and not word.isalpha() and len(word) <= _CODE_WORD_CHARS:
            codes = " ".join(whole_code(letters.unaccented(lower)))
            if found := _LETTERS_AND_NUMBER.fullmatch(lower):
                stems += (stem for half in found.groups() if half for stem in self[half][0].split())
        if self.language in compounds.LINKS:
            parts = " ".join(self._parts(lower))
        if word[1:] != lower[1:] and word.isascii() and len(humps := _CAMEL_CASE_PART.findall(word)) > 1:
            sequence, others, stop_words, _, _ = merge(map(self.__getitem__, humps))
            return sequence, " ".join((others, *stems)).strip(), stop_words, codes, parts
        return stems[0], " ".join(stems[1:]), "", codes, parts

    def _stems(self, word: str) -> list[str]:
        return self.stemmer.stems(letters.lower(word, self.language)) if len(word.encode()) <= MAX_WORD_BYTES else []

    def _plain(self, token: str) -> str:
        if token.isascii():
            return token.lower()
        return "".join(map(letters.unaccented, slices(letters.lower(token, self.language))))

    def _parts(self, word: str) -> set[str]:
        """A word is a part of itself, so that a whole word scores all that a part does, and more."""
        keys = self.own_keys(word)
        spellings = {plain := letters.unaccented(word), letters.with_digraphs(word)}
        if self.language == "german":
            spellings.add(without_digraphs(plain))
        for spelling in spellings:
            keys |= compounds.part_keys(spelling, self.stemmer.plain_stem)
        return keys

    def own_keys(self, word: str) -> set[str]:
        """The keys under which a lower-case word is found inside longer ones."""
        plain = letters.unaccented(word)
        stem = self.stemmer.plain_stem(plain)
        # A stem need not be in its word: Dutch "loon" gives "lon".
        return {compounds.part_key(stem if plain.startswith(stem) else plain)} if len(stem) > 2 else set()


@lru_cache(maxsize=_CACHED_LANGUAGES)
def vocabulary(language: str) -> Vocabulary:
    return Vocabulary(language)
