"""Ranked search over a session's whole history.

It scans the texts and keeps no index: a search is rare, and an index would cost every step and every claim of a job.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ..context.tokens import as_json
from ..records import AssistantMessage, InvalidInput, NotFound, RunItem, ToolError, ToolMessage
from .builtin import page_of_hits, page_of_text, with_footer
from .matching import MAX_TERM_CHARS, Term, best_start, excerpt, lowered, terms_of

if TYPE_CHECKING:
    from ..context import Context

EXCERPT_CHARS = 300

_SELF = "search_history"
_PASSAGE_CHARS = 1 << 15
_MATCHES_COUNTED = 4
_TYPICAL_CHARS = 2_000
_OFFLOADED = re.compile(r'\[[^\n]*read_file\(path=("[^\n\\"]*")\)\.\]\n')


@dataclass(frozen=True, slots=True)
class _Passage:
    item: int
    start: int
    size: int
    counts: list[int]


class History:
    """Methods block."""

    def __init__(self, items: Sequence[RunItem], context: Context) -> None:
        self._items, self._context = items, context

    def read(self, item: int, offset: int) -> str:
        if not 0 <= item < len(self._items):
            raise ToolError(f"There is no item {item}. The history has {len(self._items)}, counted from 0.")
        return page_of_text(self._context, self._text(item, own_calls=True) or "The item is empty.", offset)

    def search(self, query: str, role: str | None, limit: int, offset: int) -> str:
        # Its own results are copies of other items, and its own calls hold the very words that are sought.
        items = [
            index
            for index, item in enumerate(self._items)
            if role in (None, item.role) and not (isinstance(item, ToolMessage) and item.name == _SELF)
        ]
        terms = terms_of(query)
        weights, ranked = self._rank(items, terms)
        if not ranked:  # perhaps it is a part of a word, or of an id
            terms = terms_of(query, strict=False)[:1]
            weights, ranked = self._rank(items, terms)
        if offset >= len(ranked):
            return f"No {'more ' * bool(ranked)}matches in the history. Try other words."

        def block(passage: _Passage, width: int) -> str:
            item, text = self._items[passage.item], self._text(passage.item)
            start = max(0, passage.start - width)
            start += best_start(text[start : passage.start + passage.size + width], terms, weights, width)
            source = f"tool {item.name:.64}" if isinstance(item, ToolMessage) else item.role
            where = f", offset={start} of {len(text)}" if len(text) > width else ""
            return f"item={passage.item} ({source}{where}): {' '.join(excerpt(text, start, width).split())}"

        def render(blocks: Sequence[str]) -> str:
            stop = offset + len(blocks)
            where = f"Matches {offset + 1}-{stop} of {len(ranked)}. Read one with {_SELF}(item=N, offset=...)"
            return with_footer("\n".join(blocks), where, f"offset={stop}" if stop < len(ranked) else None)

        hits = [partial(block, passage) for passage in ranked[offset : offset + limit]]
        return page_of_hits(self._context, hits, render, EXCERPT_CHARS)

    def _rank(self, items: list[int], terms: list[Term]) -> tuple[list[float], list[_Passage]]:
        """Each term's weight, and the best passage of each item that matches, best first. By BM25."""
        passages: list[_Passage] = []
        scanned = 0
        for item in items:
            text = self._text(item)
            for start in range(0, len(text), _PASSAGE_CHARS):
                scanned += 1
                lower = lowered(text[start : start + _PASSAGE_CHARS + MAX_TERM_CHARS])
                if any(counts := [len(term.places(lower, _MATCHES_COUNTED)) for term in terms]):
                    passages.append(_Passage(item, start, len(lower), counts))
        spread = [sum(passage.counts[term] > 0 for passage in passages) for term in range(len(terms))]
        weights = [math.log(1 + (scanned - count + 0.5) / (count + 0.5)) for count in spread]

        def order(passage: _Passage) -> tuple[bool, float, int, int]:
            # Length counts for little: one line in a long output is just what a search is for.
            damping = 0.5 + 0.1 * math.log1p(passage.size / _TYPICAL_CHARS)
            score = sum(weight * n / (n + damping) for weight, n in zip(weights, passage.counts, strict=True))
            return self._announces_search(passage.item), -score, -passage.item, passage.start

        best: dict[int, _Passage] = {}
        for passage in sorted(passages, key=order):
            best.setdefault(passage.item, passage)
        return weights, list(best.values())

    def _announces_search(self, index: int) -> bool:
        item = self._items[index]
        return isinstance(item, AssistantMessage) and any(call.name == _SELF for call in item.calls)

    def _text(self, index: int, *, own_calls: bool = False) -> str:
        """The item in full: with its calls, or with what was offloaded."""
        item = self._items[index]
        if isinstance(item, AssistantMessage):
            calls = [f"{c.name}({_arguments(c.arguments)})" for c in item.calls if own_calls or c.name != _SELF]
            return "\n".join(filter(None, [item.content, *calls]))
        if isinstance(item, ToolMessage):
            path = self._context.path_of(item.call_id)
        else:
            path = (preview := _OFFLOADED.match(item.content[:2_000])) and json.loads(preview[1], strict=False)
        if path:
            with suppress(NotFound, InvalidInput):
                return self._context.workspace.read(path, 1)  # the model may since have written over it
        return item.content


def _arguments(arguments: dict[str, object]) -> str:
    """Text is left unescaped, so that it is found as it was written."""
    return ", ".join(f'{k}="{v}"' if isinstance(v, str) else f"{k}={as_json(v)}" for k, v in arguments.items())
