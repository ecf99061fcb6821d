"""One query's BM25 over several views, as if their passages were one index and there were no others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

from tantivy import Occur, Query

from ..lexical.index import PASSAGE, SCHEMA
from ..lexical.view import View
from ..lexical.words import Term, query_terms

MAX_QUERY_TERMS = 256


def weighted_terms(views: Sequence[View], text: str) -> list[dict[Term, float]]:
    """For each view, the query's terms in its language. A weight includes the term's IDF over all the views."""

    @cache
    def frequency(term: Term) -> int:
        return sum(view.frequency(term) for view in views)

    @cache
    def weighted(language: str) -> dict[Term, float]:
        terms = query_terms(text, language, frequency)
        rarest = sorted((count, term) for term in terms if (count := frequency(term)))[:MAX_QUERY_TERMS]
        return {term: terms[term] * _idf(count, size) for count, term in rarest}

    size = sum(view.size for view in views)
    return [weighted(view.language) for view in views]


def bm25_query(view: View, terms: dict[Term, float]) -> Query:
    """tantivy multiplies each term by its IDF in the whole of its own index, so the boost divides that out."""
    searcher = view.searcher
    entries = searcher.doc_freq("tags", PASSAGE)  # as tantivy counts them: with those that are removed but not merged
    boosts = {term: weight / _idf(n, entries) for term, weight in terms.items() if (n := searcher.doc_freq(*term))}
    boosted = (Query.boost_query(Query.term_query(SCHEMA, *term, "freq"), boost) for term, boost in boosts.items())
    return Query.boolean_query([(Occur.Should, each) for each in boosted]) if boosts else Query.empty_query()


def _idf(frequency: int, size: int) -> float:
    return math.log(1 + (size - frequency + 0.5) / (frequency + 0.5))
