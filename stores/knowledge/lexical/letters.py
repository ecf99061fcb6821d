"""Cuts text into tokens and words, and unifies the letters that can be typed in more than one way."""

from __future__ import annotations

import re
import string
import unicodedata
from collections.abc import Iterator

from ..clusters import compose

# A longer text is read in pieces, so that no one call holds the GIL for long.
_WINDOW_CHARS = 16_000

# Marks that are part of a word, which `\w` leaves out: accents, and the vowel signs of the scripts of India.
WORD = re.compile("[\\w\u0300-\u036f\u0900-\u0963\u0966-\u0dff]+")
# Scripts that put no space between words: Thai, Lao, Myanmar, Khmer, kana, Han; and Hangul, for its particles.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U000323af]+"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_BROKEN_WORD = re.compile(r"-(?<=[^\W\d_]-)\r?\n *(?=[^\W\d_])")
# Trade marks and footnote marks, which NFKC would make part of the word before. "km²" does become "km2".
_SUPERSCRIPT = re.compile(r"[™℠¹²³⁰⁴-⁹](?:(?<=[™℠])|(?<=[^\W\d_]{3}.))")
# Hebrew and Arabic vowel signs, the Arabic stretch, and what is invisible in a word.
_SILENT = re.compile(
    "[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u0652\u0670\u0640\u00ad\u200d-\u200f\u2060\ufe00-\ufe0f\ufeff]"
)
# Accents, but for the breve of Cyrillic "й"; the hamza and madda on Arabic letters; and the nukta of Indian scripts.
_ACCENTS = re.compile("[\u0300-\u0305\u0307-\u036f\u0653-\u0655\u093c\u09bc\u0a3c]|\u0306(?<![\u0400-\u04ff].)")
_TIMES = re.compile(r"(?<=\d)×(?=\d)")
_DIGIT = re.compile(r"(?![0-9])\d")

_SEPARATORS = "".join(set(string.punctuation) - set("_-.:/@,'+#")).encode() + bytes((*range(32), 127))
_TO_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))


def _table(groups: dict[str, str]) -> dict[int, str]:
    return {ord(letter): same for letters, same in groups.items() for letter in letters}


# The zero-width non-joiner of Persian is also typed as a space or left out, as a hyphen is. So is Catalan's "·".
_PUNCTUATION = _table({"’‘ʼʻʹ′´\u05f3": "'", "‐‑‒–−\u200c·": "-", "\u066b": ".", "\u066c": ","})
_SAME_LETTER = {
    **_table({"\u06cc": "\u064a", "\u06a9": "\u0643", "\u0671": "\u0627"}),  # Persian yeh and kaf; alef wasla
    **_table({"ș": "ş", "ț": "ţ", "Ș": "Ş", "Ț": "Ţ"}),  # the Romanian stemmer knows only the cedilla
    **{katakana: chr(katakana - 0x60) for katakana in range(0x30A1, 0x30F7)},
}
# Letters that do not decompose.
_PLAIN = _table(
    {"ł": "l", "đðɗ": "d", "ø": "o", "æ": "ae", "œ": "oe", "þ": "th", "ı": "i", "ħ": "h", "ŧ": "t", "ŋ": "n"}
    | {"əǝɛ": "e", "ɔ": "o", "ɓ": "b", "ƙ": "k", "ґ": "г"}
    | {"\u0629\u06d5\u06c1": "\u0647", "\u0649": "\u064a"}  # teh marbuta and other forms of heh; alef maksura
)
_DIGRAPHS = _table({"ä": "ae", "öø": "oe", "ü": "ue", "å": "aa", "đ": "dj"})
_TURKISH_CAPITALS = _table({"I": "ı", "İ": "i"})


def windows(text: str) -> Iterator[str]:
    """The text in pieces that end at a space where there is one, without a terminal's colour codes."""
    start = 0
    while start < len(text):
        stop = start + _WINDOW_CHARS
        if stop < len(text):
            stop = max(text.rfind(space, stop - _WINDOW_CHARS // 2, stop) for space in " \n") + 1 or stop
        yield _COLOUR.sub("", text[start:stop])
        start = stop


def tokens(text: str) -> list[str]:
    """Split at spaces, and at the ASCII punctuation that never stands inside a word or a code.

    A word that is hyphenated at a line end becomes one token. It keeps the hyphen, which may be real.
    """
    data = _BROKEN_WORD.sub("-", text).encode(errors="replace").translate(_TO_SPACES)
    # Without the punctuation at their edges, far fewer tokens are distinct, and more are found in the cache.
    for edge in (b", ", b". ", b"' ", b" '"):
        data = data.replace(edge, b" ")
    return data.decode().split()


def unify(text: str) -> str:
    """Give one form to characters that differ only in how they were typed. Case and accents stay."""
    if text.isascii():
        return text
    text = compose(_SUPERSCRIPT.sub(r" \g<0>", _TIMES.sub("x", text)).translate(_PUNCTUATION), "NFKC")
    return _DIGIT.sub(lambda digit: str(int(digit[0])), _SILENT.sub("", text).translate(_SAME_LETTER))


def lower(word: str, language: str) -> str:
    if language == "turkish":
        word = word.translate(_TURKISH_CAPITALS)
    return word.casefold().replace("i\u0307", "i")


def unaccented(word: str) -> str:
    """A lower-case word as it is typed on a keyboard that lacks its accents and special letters."""
    if word.isascii():
        return word
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", word))).translate(_PLAIN)


def with_digraphs(word: str) -> str:
    """A lower-case word with "ue" for "ü", "aa" for "å" and so on, and no other accents."""
    return unaccented(word.translate(_DIGRAPHS))
