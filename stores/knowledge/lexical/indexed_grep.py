"""grep through an index, whose trigrams name the passages that are worth reading."""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any, cast

from tantivy import DocAddress, Occur, Query, Searcher

from ....records.knowledge import Document, Matches
from .grep import Fragment, Needle, Tally
from .index import OVERLAP_CHARS, SCHEMA, has_key, read_passage, read_record
from .view import View, address_id, all_addresses

_FEW_LINES = 2_000


def grep(view: View, needle: Needle, key: str | None, offset: int, limit: int) -> Matches:
    searcher = view.searcher
    if (start := _within_overlap(needle.text)) == needle.text:
        return needle.page(partial(_tallies, view, needle, key), partial(_fragment, searcher), offset, limit)
    # A longer match may run through several passages: put together the documents that hold its start, and scan them.
    keys = sorted({tally[0] for tally in _tallies(view, Needle(start), key, sys.maxsize)})
    return needle.scan(lambda: (_reassemble(searcher, each) for each in keys), offset, limit)


def _within_overlap(text: str) -> str:
    """As much of the text's start as fits the overlap of two passages, even where its accents are stored apart."""
    lengths = accumulate(len(unicodedata.normalize("NFD", letter)) for letter in text[:OVERLAP_CHARS])
    return text[: sum(length <= OVERLAP_CHARS for length in lengths)]


def _tallies(view: View, needle: Needle, key: str | None, wanted: int) -> Iterator[Tally[DocAddress]]:
    """The tallies, in order. If few lines are `wanted`, the index finds the first passages, and the rest go unread."""
    searcher = view.searcher

    def verified(addresses: Iterable[DocAddress]) -> Iterator[Tally[DocAddress]]:
        for address in addresses:
            owner, start, line, _, after, passage = read_record(searcher, address)
            if found := needle.count(passage, after, int(line)):
                yield owner, int(start), *found, address

    query = view.visible(_candidates(searcher, needle.text, key))
    seen: set[tuple[int, int]] = set()
    for count in (wanted, wanted * 8) if wanted <= _FEW_LINES else ():
        names = _first_names(searcher, query, count)
        for name in names[len(seen) :]:
            ((_, address),) = searcher.search(Query.term_query(SCHEMA, "order", name, "basic"), 1, False).hits
            seen.add(address_id(address))
            yield from verified([address])
        if len(names) < count:
            return
    yield from sorted(
        verified(address for address in all_addresses(searcher, query) if address_id(address) not in seen)
    )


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
    fragments = sorted(_fragment(searcher, address) for address in all_addresses(searcher, has_key(key)))
    return Document(key, "".join(each.text for each in fragments), fragments[0].title)
