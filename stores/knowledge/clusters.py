"""Keeps a letter together with its combining marks, wherever a text is cut or normalized."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from typing import Literal

# Unicode's stream-safe format allows no more marks on one letter. A longer run may be cut anywhere.
_MAX_MARKS = 30
_SLICE_CHARS = 512


def cluster_end(text: str, at: int) -> int:
    """The first offset from `at` on that does not part a letter from its marks, or a Hangul syllable's letters."""
    last = min(at + _MAX_MARKS, len(text))
    if not 0 < at < last or text[at - 1] in "\n\f":
        return min(at, len(text))
    while at < last and (unicodedata.category(text[at])[0] == "M" or "\u1160" <= text[at] <= "\u11ff"):
        at += 1
    return at


def slices(text: str) -> Iterator[str]:
    """The text in short pieces, each of which can be normalized alone."""
    start = 0
    while start < len(text):
        yield text[start : (start := cluster_end(text, start + _SLICE_CHARS))]


def compose(text: str, form: Literal["NFC", "NFKC"] = "NFC") -> str:
    """Normalize in linear time. `unicodedata.normalize` alone is quadratic in a run of marks."""
    if len(text) <= _SLICE_CHARS:
        return unicodedata.normalize(form, text)
    return "".join(unicodedata.normalize(form, piece) for piece in slices(text))
