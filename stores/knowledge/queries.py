"""Search and grep, on one unchanging view of an index."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial

from tantivy import DocAddress, Occur, Query, Searcher

from ...records.knowledge import Document, Hit, Matches
from .grep import Needle, Stretch, Tally
from .index import REACH_CHARS, SCHEMA, has_key, read_passage
from .words import query_terms

MAX_QUERY_TERMS = 256
PASSAGES_PER_DOCUMENT = 2


def search(searcher: Searcher, language: str, text: str, top_k: int) -> list[Hit]:
    terms = query_terms(text, language)
    if len(terms) > MAX_QUERY_TERMS:
        known = sorted((count, term) for term in terms if (count := searcher.doc_freq("words", term)))
        terms = {term: terms[term] for _, term in known[:MAX_QUERY_TERMS]}
    query = Query.boolean_query(
        [
            (Occur.Should, Query.boost_query(Query.term_query(SCHEMA, "words", term, "freq"), repeats))
            for term, repeats in terms.items()
        ]
    )
    share, pool = PASSAGES_PER_DOCUMENT if top_k > PASSAGES_PER_DOCUMENT else 1, top_k * 3
    chosen: list[Hit] = []
    spare: list[Hit] = []
    taken = Counter[str]()
    seen: set[tuple[int, int]] = set()
    while True:
        # Each round leaves out the documents that have had their share, however many passages they have.
        full = [(Occur.MustNot, has_key(key)) for key, count in taken.items() if count >= share]
        found = searcher.search(Query.boolean_query([(Occur.Must, query), *full]) if full else query, pool, False).hits
        for score, address in found:
            if (address.segment_ord, address.doc) not in seen and len(chosen) < top_k:
                seen.add((address.segment_ord, address.doc))
                hit = _hit(searcher, address, score)
                taken[hit.key] += 1
                (chosen if taken[hit.key] <= share else spare).append(hit)
        if len(chosen) == top_k or len(found) < pool:
            return sorted((chosen + sorted(spare, key=_rank))[:top_k], key=_rank)


def _rank(hit: Hit) -> tuple[float, str, int, int]:
    return -(hit.score or 0), hit.key, hit.line, hit.column


def _hit(searcher: Searcher, address: DocAddress, score: float) -> Hit:
    stretch, headings = read_passage(searcher.doc(address))
    text = stretch.text.rstrip()
    blank = text[: len(text) - len(text.lstrip())]
    blank = blank.rstrip(" \t") if "\n" in blank or stretch.place.column == 1 else blank  # keep the indentation
    place = stretch.place.skip(blank)
    return Hit(stretch.key, text[len(blank) :], score, place.line, place.page, stretch.title, place.column, headings)


def grep(searcher: Searcher, needle: Needle, key: str | None, offset: int, limit: int) -> Matches:
    if len(needle.text) <= REACH_CHARS:
        return needle.page(sorted(_tallies(searcher, needle, key)), offset, limit)
    # A longer match may run through several passages: put together the documents that hold its start, and scan them.
    keys = sorted({tally.key for tally in _tallies(searcher, Needle(needle.text[:REACH_CHARS]), key)})
    return needle.page((tally for each in keys for tally in needle.scan(_whole(searcher, each))), offset, limit)


def _tallies(searcher: Searcher, needle: Needle, key: str | None) -> Iterator[Tally]:
    text = needle.text
    if len(text) < 3:
        grams = [gram for gram, _ in searcher.terms_with_prefix("grams", text)]
        musts = [Query.term_set_query(SCHEMA, "grams", grams)]
    else:
        musts = [Query.term_query(SCHEMA, "grams", gram, "basic") for gram in {*map("".join, _threes(text))}]
    if key is not None:
        musts.append(has_key(key))
    for address in _all(searcher, Query.boolean_query([(Occur.Must, each) for each in musts])):
        load = partial(_stretch, searcher, address)
        if tally := needle.tally(load(), load):
            yield tally


def _threes(text: str) -> Iterator[tuple[str, str, str]]:
    return zip(text, text[1:], text[2:], strict=False)


def _stretch(searcher: Searcher, address: DocAddress) -> Stretch:
    return read_passage(searcher.doc(address))[0]


def _whole(searcher: Searcher, key: str) -> Document:
    stretches = sorted(_stretch(searcher, address) for address in _all(searcher, has_key(key)))
    return Document(key, "".join(each.text for each in stretches), stretches[0].title)


def _all(searcher: Searcher, query: Query) -> Iterator[DocAddress]:
    """With equal scores, hits come in stored order, so that each block of the store is unpacked once."""
    query, limit = Query.const_score_query(query, 1), 4_096
    while len(found := searcher.search(query, limit, False).hits) == limit:
        limit *= 16
    return (address for _, address in found)
