"""Picks the part of a passage to show, when the whole is too long."""

from __future__ import annotations

import re
from bisect import bisect_left

from ...stores.protocols.documents import DEFAULT_LANGUAGE

# A word, or a piece of a run that has no spaces, such as JSON or Chinese.
_PIECE = re.compile(r"\S{1,32}(?!\S)|\S{1,32}\b|\S{1,32}")


def lowered(text: str) -> str:
    """Lower-case the text and keep every character at its index. Only "İ" would become two characters."""
    return text.lower() if text.isascii() else text.replace("İ", "i").lower().replace("ς", "σ")


def has_term(text: str, word: str) -> bool:
    from ...stores.knowledge.lexical.words import text_terms  # loads tantivy

    return not text_terms(word, DEFAULT_LANGUAGE).isdisjoint(text_terms(text, DEFAULT_LANGUAGE))


def best_start(passage: str, query: str, width: int) -> int:
    """The start of the excerpt of `width` characters that holds the query itself, or else the most of its terms."""
    from ...stores.knowledge.lexical.words import query_terms, text_terms  # loads tantivy

    if len(passage) <= width:
        return 0
    lead = width // 4
    if (best := lowered(passage).find(lowered(query).strip())) < 0:
        wanted = query_terms(query, DEFAULT_LANGUAGE, lambda _: 1).keys()
        pieces = (
            (piece.start(), wanted & text_terms(piece[0], DEFAULT_LANGUAGE)) for piece in _PIECE.finditer(passage)
        )
        matches = [(at, terms) for at, terms in pieces if terms]
        starts = [at for at, _ in matches]

        def coverage(first: int) -> tuple[int, int]:
            """How much of the query is shown from this match on, and how soon."""
            shown = matches[first : bisect_left(starts, starts[first] + width - lead)]
            places = {term: at for at, terms in reversed(shown) for term in terms}
            return sum(len(term.text) for term in places), starts[first] - max(places.values(), default=0)

        best = starts[max(range(len(starts)), key=coverage)] if starts else 0
    return max(0, min(best - lead, len(passage) - width))


def excerpt(text: str, start: int, width: int) -> str:
    return f"{'...' * (start > 0)}{text[start : start + width]}{'...' * (start + width < len(text))}"
