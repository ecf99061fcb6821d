"""One snapshot of an index, as a reader with a filter may see it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from tantivy import DocAddress, Occur, Query, Searcher

from ....records.metadata import Filter
from ...protocols.documents import Head
from .index import PASSAGE, SCHEMA, UNEMBEDDED, has_tag
from .words import Term

if TYPE_CHECKING:
    from ..vectors.matrix import Matrix

# A set of terms is evaluated whole before a search begins, which only pays for many.
_FEW_TAGS = 16


class View:
    """The passages that pass a filter. Every query goes through `visible`, and every count is of them alone."""

    def __init__(self, head: Head, searcher: Searcher, matrix: Matrix | None, where: Filter) -> None:
        self.language, self.embedding_model = head.language, head.embedding_model
        self.searcher, self.matrix = searcher, matrix
        self.filter = [*map(_has_any, where.clauses)]

    def visible(self, query: Query, without: Sequence[Query] = ()) -> Query:
        return restrict(query, self.filter, without)

    def count(self, query: Query) -> int:
        return cast("Any", self.searcher.search(Query.const_score_query(query, 1), 1, True)).count

    @cached_property
    def size(self) -> int:
        """How many passages there are. Without a filter, as for `frequency`, removed ones count until a merge."""
        return self.frequency(Term("tags", PASSAGE))

    def frequency(self, term: Term) -> int:
        """How many passages hold a term."""
        if not (anywhere := self.searcher.doc_freq(*term)) or not self.filter:
            return anywhere
        return self.count(self.visible(Query.term_query(SCHEMA, *term, "basic")))

    def has_passages(self) -> bool:
        return bool(self.count(self.visible(has_tag(PASSAGE))))

    def unembedded(self) -> int:
        """How many passages still lack their vector."""
        return self.count(self.visible(has_tag(UNEMBEDDED)))

    def keys(self) -> list[str]:
        return sorted(key for key, _ in self.searcher.terms_with_prefix("key", "", self.visible(has_tag(PASSAGE))))


def restrict(query: Query, musts: Sequence[Query], without: Sequence[Query] = ()) -> Query:
    """The query with conditions that add nothing to its scores."""
    conditions = [(Occur.Must, Query.const_score_query(each, 0)) for each in musts]
    conditions += [(Occur.MustNot, each) for each in without]
    return Query.boolean_query([(Occur.Must, query), *conditions]) if conditions else query


def all_addresses(searcher: Searcher, query: Query) -> Iterator[DocAddress]:
    query, limit = Query.const_score_query(query, 1), 4_096
    while len(found := searcher.search(query, limit, False).hits) == limit:
        limit *= 16
    return (address for _, address in found)


def address_id(address: DocAddress) -> tuple[int, int]:
    """An address in a form that a set can hold."""
    return address.segment_ord, address.doc


def _has_any(tags: frozenset[str]) -> Query:
    if len(tags) > _FEW_TAGS:
        return Query.term_set_query(SCHEMA, "tags", list(tags))
    return Query.boolean_query([(Occur.Should, has_tag(tag)) for tag in tags]) if tags else Query.empty_query()
