"""Exact nearest-neighbour search among the passages of one view."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from tantivy import DocAddress, Occur, Query

from ..lexical.index import EMBEDDED, SCHEMA, has_tag
from ..lexical.view import View, all_addresses, restrict
from ..vectors.matrix import Matrix

# Up to this many passages, it is quicker to list them than to compare the query with every row.
_FEW_PASSAGES = 4_096


class Neighbour(NamedTuple):
    """A passage near the query, with its score by words too."""

    cosine: float
    bm25: float
    address: DocAddress


class Nearest:
    """Compares one query's vector with a view's passages."""

    def __init__(self, view: View, matrix: Matrix, query: NDArray[np.float32]) -> None:
        self._view, self._matrix, self._query = view, matrix, query

    def best(self, count: int, words: Query, without: Sequence[Query]) -> list[Neighbour]:
        """The `count` nearest passages that match none of `without`, nearest first. `words` gives their BM25."""
        searcher = self._view.searcher
        eligible = self._view.visible(has_tag(EMBEDDED), without)
        total = self._view.count(eligible) if self._view.filter or without else len(self._matrix)
        # The matrix has rows that are filtered out or removed. Look ever further, while that is less work than a list.
        depth = 2 * count * max(1, len(self._matrix) // max(total, 1))
        while total > _FEW_PASSAGES and depth < total // 2:
            rows = np.argpartition(self._all_cosines, -depth)[-depth:].tolist()
            if len(found := self._among(rows, eligible, words)) >= count:
                return found[:count]
            depth *= 8
        rows = self._rows(list(all_addresses(searcher, eligible)))
        nearest = np.argsort(-self._matrix.cosines(self._query, rows), kind="stable")[:count]
        return self._among([rows[at] for at in nearest], eligible, words)

    def cosines(self, addresses: list[DocAddress]) -> list[float | None]:
        """None for a passage that has no vector."""
        rows = self._view.searcher.fast_field_values("row", addresses)
        found = iter(self._matrix.cosines(self._query, [int(row) for row in rows if row is not None]).tolist())
        return [None if row is None else next(found) for row in rows]

    @cached_property
    def _all_cosines(self) -> NDArray[np.float32]:
        return self._matrix.cosines(self._query)

    def _rows(self, addresses: list[DocAddress]) -> list[int]:
        return cast("list[int]", self._view.searcher.fast_field_values("row", addresses))

    def _among(self, rows: list[int], eligible: Query, words: Query) -> list[Neighbour]:
        if not rows:
            return []
        chosen = restrict(Query.const_score_query(Query.term_set_query(SCHEMA, "row", rows), 0), [eligible])
        query = Query.boolean_query([(Occur.Must, chosen), (Occur.Should, words)])
        hits = self._view.searcher.search(query, len(rows), False).hits
        cosines = self._matrix.cosines(self._query, self._rows([address for _, address in hits])).tolist()
        found = (Neighbour(cosine, *hit) for cosine, hit in zip(cosines, hits, strict=True))
        return sorted(found, key=lambda neighbour: -neighbour.cosine)
