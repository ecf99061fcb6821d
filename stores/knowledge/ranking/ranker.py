"""The one ranker: BM25 over any number of views, fused by score with the cosine where passages have vectors."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from tantivy import DocAddress

from ....records.knowledge import Hit
from ..lexical.index import has_key, read_passage
from ..lexical.view import View, address_id, restrict
from ..lexical.words import Term, text_terms
from .bm25 import bm25_query, weighted_terms

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from .nearest import Nearest

PASSAGES_PER_DOCUMENT = 2
# How many passages the search by words and the search by meaning each put forward, at least.
FUSED_CANDIDATES = 100
_ALTERNATIVES = 16
_CODE_SIGN = re.compile(r"[\d@]")
_MAX_SHARE_OF_CODES = 0.9


class Ranked(NamedTuple):
    """A hit, and the number of the view that it is from."""

    source: int
    hit: Hit


class _Match(NamedTuple):
    """A passage that one of the two searches found. `cosine` is None if it was not compared by meaning."""

    source: int
    address: DocAddress
    bm25: float
    cosine: float | None


def rank(views: Sequence[View], text: str, vectors: Mapping[str, NDArray[np.float32]], top_k: int) -> list[Ranked]:
    """The best passages. `vectors` has the query's vector under each embedding model that could give one."""
    terms = weighted_terms(views, text)
    sources = [_Source(number, view, terms[number], vectors) for number, view in enumerate(views)]
    share = PASSAGES_PER_DOCUMENT if top_k > PASSAGES_PER_DOCUMENT else 1
    pool = max(top_k * 3, FUSED_CANDIDATES if vectors else 0)
    chosen: list[Ranked] = []
    spare: list[Ranked] = []
    scale: _Scale | None = None
    while True:
        # Each round leaves out the documents that have had their share, however many passages they have.
        matches = [match for source in sources for match in source.matches(pool, share)]
        scale = scale or _Scale(views, matches, terms)
        scored = sorted(((scale.score(match), match) for match in matches), key=lambda pair: -pair[0])
        for score, match in scored[:pool]:
            source = sources[match.source]
            if not (hit := source.take(match.address, score)):
                continue
            if source.taken[hit.key] > share:
                spare.append(Ranked(match.source, hit))
                continue
            chosen.append(Ranked(match.source, source.with_match(hit) if match.cosine is None else hit))
            if len(chosen) == top_k:
                return sorted(chosen, key=_order)
        if len(matches) < pool:
            return sorted((chosen + sorted(spare, key=_order))[:top_k], key=_order)


class _Scale:
    """Fuses a match's two scores: each is scaled from 0 to 1 over the candidates, and they count equally.

    Models differ in the range of their cosines, so each is scaled by itself. No model tells 4.7 from 7.4, so meaning
    gives up the share of its weight that numbers, codes and addresses have in the query.
    """

    def __init__(self, views: Sequence[View], matches: Sequence[_Match], terms: Sequence[dict[Term, float]]) -> None:
        self._meaning = (1 - max(map(_share_of_codes, terms), default=0)) / 2
        self._models = [view.embedding_model for view in views]
        self._best_bm25 = max((match.bm25 for match in matches), default=0) or 1
        cosines: dict[str | None, list[float]] = {}
        for match in matches:
            if match.cosine is not None:
                cosines.setdefault(self._models[match.source], []).append(match.cosine)
        self._ranges = {model: (max(each), min(each)) for model, each in cosines.items()}

    def score(self, match: _Match) -> float:
        if not self._ranges:
            return match.bm25
        by_words = match.bm25 / self._best_bm25
        if match.cosine is None or not (known := self._ranges.get(self._models[match.source])):
            return by_words
        high, low = known
        by_meaning = max(0, match.cosine - low) / (high - low) if high > low else 1
        return (1 - self._meaning) * by_words + self._meaning * by_meaning


def _share_of_codes(terms: dict[Term, float]) -> float:
    """How much of the query's weight, rarity included, is in terms with a digit or an @. Under 1, to keep an order."""
    codes = sum(weight for term, weight in terms.items() if _CODE_SIGN.search(term.text))
    return min(codes / sum(terms.values()), _MAX_SHARE_OF_CODES) if codes else 0


class _Source:
    """Finds one view's passages for one query, and returns each at most once."""

    def __init__(
        self, number: int, view: View, terms: dict[Term, float], vectors: Mapping[str, NDArray[np.float32]]
    ) -> None:
        self.taken = Counter[str]()
        self._number, self._view, self._terms, self._query = number, view, terms, bm25_query(view, terms)
        self._seen: set[tuple[int, int]] = set()
        self._nearest: Nearest | None = None
        if view.matrix and (vector := vectors.get(view.embedding_model or "")) is not None:
            from . import nearest  # loads numpy

            self._nearest = nearest.Nearest(view, view.matrix, vector)

    def matches(self, count: int, share: int) -> Iterator[_Match]:
        """The best `count` by words, and the best `count` by meaning, of the documents that are under their share."""
        without = [has_key(key) for key, taken in self.taken.items() if taken >= share]
        hits = self._view.searcher.search(self._view.visible(self._query, without), count, False).hits
        addresses = [address for _, address in hits]
        cosines = self._nearest.cosines(addresses) if self._nearest else [None] * len(hits)
        for (bm25, address), cosine in zip(hits, cosines, strict=True):
            yield _Match(self._number, address, bm25, cosine)
        by_words = {*map(address_id, addresses)}
        for cosine, bm25, address in self._nearest.best(count, self._query, without) if self._nearest else ():
            if cosine > 0 and address_id(address) not in by_words:
                yield _Match(self._number, address, bm25, cosine)

    def take(self, address: DocAddress, score: float) -> Hit | None:
        """The hit, unless it was returned before."""
        if address_id(address) in self._seen:
            return None
        self._seen.add(address_id(address))
        hit = self._hit(address, score)
        self.taken[hit.key] += 1
        return hit

    def with_match(self, hit: Hit) -> Hit:
        """If only its key, title or headings matched, swap the hit for one of its document that has a query term."""
        if not self._holds_a_term(hit):
            query = restrict(self._query, [has_key(hit.key)])
            for _, address in self._view.searcher.search(query, _ALTERNATIVES, False).hits:
                if address_id(address) not in self._seen and self._holds_a_term(other := self._hit(address, 0)):
                    self._seen.add(address_id(address))
                    return replace(other, score=hit.score)
        return hit

    def _holds_a_term(self, hit: Hit) -> bool:
        """Tries the words that look like a term first, since reading each hit whole would double a search's time."""
        text, lower = hit.text, hit.text.lower()
        places = (at for term in self._terms if (at := lower.find(term.text)) >= 0)
        likely = (text[text.rfind(" ", 0, at) + 1 :].partition(" ")[0] for at in places)
        return any(not text_terms(part, self._view.language).isdisjoint(self._terms) for part in chain(likely, [text]))

    def _hit(self, address: DocAddress, score: float) -> Hit:
        (key, title, place, _, text, _), headings = read_passage(self._view.searcher, address)
        text = text.rstrip()
        blank = text[: len(text) - len(text.lstrip())]
        blank = blank.rstrip(" \t") if "\n" in blank or place.column == 1 else blank  # keep the indentation
        place = place.skip(blank)
        return Hit(key, text[len(blank) :], score, place.line, place.page, title, place.column, headings)


def _order(ranked: Ranked) -> tuple[float, str, int, int, int]:
    source, hit = ranked
    return -(hit.score or 0), hit.key, source, hit.line, hit.column
