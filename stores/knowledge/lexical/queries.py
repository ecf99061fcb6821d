"""Search and grep, on one snapshot of an index."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

from tantivy import DocAddress, Occur, Query, Searcher

from ....records.knowledge import Document, Hit, Matches
from .grep import Fragment, Needle, Tally
from .index import OVERLAP_CHARS, SCHEMA, has_key, read_passage, read_record
from .words import query_terms, text_terms

MAX_QUERY_TERMS = 256
PASSAGES_PER_DOCUMENT = 2
_ALTERNATIVES = 16
_FEW_LINES = 2_000


def search(searcher: Searcher, language: str, text: str, top_k: int) -> list[Hit]:
    ranking = _Ranking(searcher, language, text)
    share, pool = PASSAGES_PER_DOCUMENT if top_k > PASSAGES_PER_DOCUMENT else 1, top_k * 3
    chosen: list[Hit] = []
    spare: list[Hit] = []
    taken = Counter[str]()
    while True:
        # Each round leaves out the documents that have had their share, however many passages they have.
        found = ranking.best(pool, [(Occur.MustNot, has_key(key)) for key, count in taken.items() if count >= share])
        for hit in ranking.unseen(found):
            taken[hit.key] += 1
            if taken[hit.key] > share:
                spare.append(hit)
                continue
            chosen.append(ranking.with_match(hit))
            if len(chosen) == top_k:
                return sorted(chosen, key=_rank)
        if len(found) < pool:
            return sorted((chosen + sorted(spare, key=_rank))[:top_k], key=_rank)


class _Ranking:
    """Ranks the passages that match one query, and returns each at most once."""

    def __init__(self, searcher: Searcher, language: str, text: str) -> None:
        terms = query_terms(text, language, lambda term: searcher.doc_freq(*term))
        if len(terms) > MAX_QUERY_TERMS:
            known = sorted((count, term) for term in terms if (count := searcher.doc_freq(*term)))
            terms = {term: terms[term] for _, term in known[:MAX_QUERY_TERMS]}
        weighted = (Query.boost_query(Query.term_query(SCHEMA, *term, "freq"), terms[term]) for term in terms)
        self._query = Query.boolean_query([(Occur.Should, each) for each in weighted])
        self._searcher, self._language, self._terms = searcher, language, set(terms)
        self._seen: set[tuple[int, int]] = set()

    def best(self, count: int, filters: list[tuple[Occur, Query]]) -> list[tuple[float, DocAddress]]:
        query = Query.boolean_query([(Occur.Must, self._query), *filters]) if filters else self._query
        return self._searcher.search(query, count, False).hits

    def unseen(self, found: list[tuple[float, DocAddress]]) -> Iterator[Hit]:
        for score, address in found:
            if _id(address) not in self._seen:
                self._seen.add(_id(address))
                yield _hit(self._searcher, address, score)

    def with_match(self, hit: Hit) -> Hit:
        """If only its title or headings matched, swap the hit for a passage of its document that has a query term."""
        if not self._holds_a_term(hit):
            for score, address in self.best(_ALTERNATIVES, [(Occur.Must, has_key(hit.key))]):
                if _id(address) not in self._seen and self._holds_a_term(other := _hit(self._searcher, address, score)):
                    self._seen.add(_id(address))
                    return replace(other, score=hit.score)
        return hit

    def _holds_a_term(self, hit: Hit) -> bool:
        return not self._terms.isdisjoint(text_terms(hit.text, self._language))


def _id(address: DocAddress) -> tuple[int, int]:
    return address.segment_ord, address.doc


def _rank(hit: Hit) -> tuple[float, str, int, int]:
    return -(hit.score or 0), hit.key, hit.line, hit.column


def _hit(searcher: Searcher, address: DocAddress, score: float) -> Hit:
    fragment, headings = read_passage(searcher, address)
    text = fragment.text.rstrip()
    blank = text[: len(text) - len(text.lstrip())]
    blank = blank.rstrip(" \t") if "\n" in blank or fragment.place.column == 1 else blank  # keep the indentation
    place = fragment.place.skip(blank)
    return Hit(fragment.key, text[len(blank) :], score, place.line, place.page, fragment.title, place.column, headings)


def grep(searcher: Searcher, needle: Needle, key: str | None, offset: int, limit: int) -> Matches:
    if len(needle.text) <= OVERLAP_CHARS:
        return needle.page(partial(_tallies, searcher, needle, key), partial(_fragment, searcher), offset, limit)
    # A longer match may run through several passages: put together the documents that hold its start, and scan them.
    keys = sorted({tally[0] for tally in _tallies(searcher, Needle(needle.text[:OVERLAP_CHARS]), key, sys.maxsize)})
    return needle.scan(lambda: (_reassemble(searcher, each) for each in keys), offset, limit)


def _tallies(searcher: Searcher, needle: Needle, key: str | None, wanted: int) -> Iterator[Tally[DocAddress]]:
    """The tallies, in order. If few lines are `wanted`, the index finds the first passages, and the rest go unread."""

    def verified(addresses: Iterable[DocAddress]) -> Iterator[Tally[DocAddress]]:
        for address in addresses:
            owner, start, line, _, after, passage = read_record(searcher, address)
            if found := needle.count(passage, after, int(line)):
                yield owner, int(start), *found, address

    query = _candidates(searcher, needle.text, key)
    seen: set[tuple[int, int]] = set()
    for count in (wanted, wanted * 8) if wanted <= _FEW_LINES else ():
        names = _first_names(searcher, query, count)
        for name in names[len(seen) :]:
            ((_, address),) = searcher.search(Query.term_query(SCHEMA, "order", name, "basic"), 1, False).hits
            seen.add(_id(address))
            yield from verified([address])
        if len(names) < count:
            return
    yield from sorted(verified(address for address in _all(searcher, query) if _id(address) not in seen))


def _candidates(searcher: Searcher, text: str, key: str | None) -> Query:
    if len(text) < 3:
        grams = [gram for gram, _ in searcher.terms_with_prefix("grams", text)]
        musts = [Query.term_set_query(SCHEMA, "grams", grams)]
    else:
        grams = {text[at : at + 3] for at in range(len(text) - 2)}
        musts = [Query.term_query(SCHEMA, "grams", gram, "basic") for gram in grams]
    if key is not None:
        musts.append(has_key(key))
    return Query.boolean_query([(Occur.Must, each) for each in musts])


def _first_names(searcher: Searcher, query: Query, count: int) -> list[str]:
    """The lowest values of `order`. An aggregation finds them five times as fast as a search ordered by that field."""
    terms = {"field": "order", "size": count, "segment_size": count, "order": {"_key": "asc"}}
    found: Any = cast("Any", searcher).aggregate(query, {"first": {"terms": terms}})
    return [bucket["key"] for bucket in found["first"]["buckets"]]


def _fragment(searcher: Searcher, address: DocAddress) -> Fragment:
    return read_passage(searcher, address)[0]


def _reassemble(searcher: Searcher, key: str) -> Document:
    fragments = sorted(_fragment(searcher, address) for address in _all(searcher, has_key(key)))
    return Document(key, "".join(each.text for each in fragments), fragments[0].title)


def _all(searcher: Searcher, query: Query) -> Iterator[DocAddress]:
    query, limit = Query.const_score_query(query, 1), 4_096
    while len(found := searcher.search(query, limit, False).hits) == limit:
        limit *= 16
    return (address for _, address in found)
