"""Picks the few lines of some passages that are worth quoting. The knowledge store's ranker orders them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

from ...records.bounds import MAX_PAGE
from ...stores.knowledge.lexical.words import Term, query_terms, text_terms
from ...stores.knowledge.scratch.store import ScratchStore
from ...stores.protocols.documents import DEFAULT_LANGUAGE
from .blocks import Block, blocks_of, cells_of

MAX_QUOTES = 3
QUOTE_CHARS = 420
DIGEST_CHARS = 1_200
NEAR_BEST = 0.8
"""A further quote needs this share of the best one's score."""
RANK_PENALTY = 0.12
"""What a quote loses for each passage that the search put before its own. The search saw the whole collection."""
CODE_WEIGHT = 0.6
"""Code repeats its names, and so would outscore the sentence that explains it."""

_TITLE_CHARS = 200
_PUNCTUATION = " `*\"'()?!.,;:"
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?![a-z])|(?<=[。！？])")


@dataclass(frozen=True, slots=True)
class Passage:
    """A piece of the document `key`."""

    number: str
    """The number by which an answer cites it."""
    key: str
    place: str
    """`line N` or `page N`, where the text begins."""
    text: str


@dataclass(frozen=True)
class _Candidate:
    """A possible quote."""

    quote: Passage
    rank: int
    """The rank of its passage in the search."""
    block: Block
    title: str
    """Its document's key, its heading and, for a row, the table's header."""

    @property
    def weight(self) -> float:
        return (CODE_WEIGHT if self.block.kind == "code" else 1) / (1 + RANK_PENALTY * self.rank)

    @cached_property
    def terms(self) -> set[Term]:
        return text_terms(f"{self.title}\n{self.quote.text}", DEFAULT_LANGUAGE)


def best_quotes(question: str, passages: Sequence[Passage]) -> list[Passage]:
    """The parts of `passages`, which come best first, that best fit the question. Blocks."""
    candidates = [found for rank, passage in enumerate(passages) for found in _candidates(passage, rank)]
    if not (ranked := _without_neighbours(question, _ranked(question, candidates))):
        # The search may have matched by meaning, or by the stems of another language.
        return [candidate.quote for candidate in candidates[:1]]
    best: list[_Candidate] = []
    for score, candidate in ranked:
        if len(best) == MAX_QUOTES or score < NEAR_BEST * ranked[0][0]:
            break
        if not any(_overlap(candidate, kept) for kept in best):
            best.append(candidate)
    return [candidate.quote for candidate in best]


def gist_of(text: str) -> str:
    """The first and last sentences of `text`. In a conversation, these give the task and its progress."""
    sentences = (part.strip() for line in text.split("\n") for part in _SENTENCE_END.split(line))
    lines = list(dict.fromkeys(_truncate(sentence) for sentence in sentences if sentence))
    head = _leading(lines, DIGEST_CHARS // 2)
    tail = _leading(lines[len(head) :][::-1], DIGEST_CHARS // 2)[::-1]
    return "\n".join([*head, *(["…"] if len(head) + len(tail) < len(lines) else []), *tail])


def _ranked(question: str, candidates: Sequence[_Candidate]) -> list[tuple[float, _Candidate]]:
    """The candidates that match, with their scores, best first."""
    if not candidates:
        return []
    by_key = {f"{number:08}": candidate for number, candidate in enumerate(candidates)}  # their order settles ties
    store = ScratchStore()  # by words alone, whatever the settings say: this model loads nothing and calls nobody
    store.add_many((key, candidate.quote.text, candidate.title) for key, candidate in by_key.items())
    hits = store.search(question, min(len(candidates), MAX_PAGE))
    scored = [((hit.score or 0) * by_key[hit.key].weight, by_key[hit.key]) for hit in hits]
    return sorted(scored, key=lambda pair: -pair[0])


def _without_neighbours(question: str, ranked: list[tuple[float, _Candidate]]) -> list[tuple[float, _Candidate]]:
    """Drop each row that matches only a part of what another row matches.

    The rows of a table share their column names, so the wrong ones score nearly as well as the right one. A cell that
    the question names whole is one more match: "version 12" fits the cell `12` better than the cell `1996-12-12`.
    """
    asked = query_terms(question, DEFAULT_LANGUAGE, lambda term: sum(term in found.terms for _, found in ranked))
    words = {word.strip(_PUNCTUATION) for word in question.casefold().split()}

    def matched(row: _Candidate) -> frozenset[Term | str]:
        cells = {cell.strip(_PUNCTUATION) for cell in cells_of(row.quote.text.casefold())}
        return frozenset(row.terms.intersection(asked) | (cells & words) - {""})

    rows = {at: matched(found) for at, (_, found) in enumerate(ranked) if found.block.kind == "row"}
    distinct = set(rows.values())
    beaten = {terms for terms in distinct if any(terms < more for more in distinct)}
    return [pair for at, pair in enumerate(ranked) if rows.get(at) not in beaten]


def _overlap(one: _Candidate, other: _Candidate) -> bool:
    return one.block is other.block or one.quote.text in other.quote.text or other.quote.text in one.quote.text


def _candidates(passage: Passage, rank: int) -> Iterator[_Candidate]:
    blocks, heading = list(blocks_of(passage.text, passage.key)), ""
    unit, first = passage.place.split()
    for block, following in zip_longest(blocks, blocks[1:]):
        if block.kind == "heading" and len(blocks) > 1:
            heading = block.text
            continue
        title = " ".join(part[-_TITLE_CHARS:] for part in (passage.key, heading, block.columns))
        for skipped, text in _extracts(block):
            if text.endswith(":") and following and following.kind != "row":  # what it introduces is the answer
                text = f"{text}\n{_truncate(following.text)}"
            place = f"line {int(first) + block.line + skipped}" if unit == "line" else passage.place
            yield _Candidate(replace(passage, place=place, text=text), rank, block, title)


def _extracts(block: Block) -> Iterator[tuple[int, str]]:
    """The ways to quote a block, each with the number of its lines that lie before. A row is never cut."""
    if block.kind != "prose":
        yield 0, block.text if block.kind == "row" else _truncate(block.text)
        return
    starts = [0, *(end.end() for end in _SENTENCE_END.finditer(block.text))]
    sentences = [" ".join(part.split()) for part in _SENTENCE_END.split(block.text)]
    for at, sentence in enumerate(sentences):
        skipped, run = block.text.count("\n", 0, starts[at]), _leading(sentences[at:], QUOTE_CHARS)
        if run:
            yield skipped, " ".join(run).strip()
        else:  # one endless sentence
            for start in range(0, len(sentence) - QUOTE_CHARS // 2, QUOTE_CHARS // 2):
                yield skipped, "…" * bool(start) + _truncate(sentence[start:])
        if at + len(run) == len(sentences):
            return


def _leading(parts: Sequence[str], room: int) -> list[str]:
    kept: list[str] = []
    for part in parts:
        if (room := room - len(part) - 1) < 0:
            break
        kept.append(part)
    return kept


def _truncate(text: str) -> str:
    return text if len(text) <= QUOTE_CHARS else f"{text[:QUOTE_CHARS]}…"
