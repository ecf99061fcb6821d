"""Ranked search over a session's whole history."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ...context import Context
from ...context.tokens import as_json
from ...records import AssistantMessage, FileWritten, NotFound, RunItem, ToolError, ToolMessage, UserMessage
from ...records.bounds import MAX_PAGE
from ...records.knowledge import Hit
from ...stores.knowledge.scratch.index import Text, search_parts
from .excerpts import best_start, excerpt, has_term, lowered
from .paging import SCAN_CHARS, page_of_hits, page_of_text, position, with_footer

EXCERPT_CHARS = 300
# A turn often makes sense only with the one that it answers, so a match gains these shares of its neighbours' scores.
SHARE_OF_PREVIOUS, SHARE_OF_NEXT = 0.3, 0.15
# How much more a passage scores if it holds a query of several words exactly, as it may an error message.
PHRASE_FACTOR = 1.5

_TOOL_NAME = "search_history"
_PASSAGES_RANKED = 200
_FRAGMENT_CHARS = 4  # fewer letters occur by chance, and would push aside what was found by meaning


class _Found(NamedTuple):
    """An item that matches, and its best passage, or the index of a literal match in its text."""

    item: int
    at: Hit | int


class HistorySearch:
    """Searches and reads a session's history for `search_history`. Its methods block."""

    def __init__(self, items: Sequence[RunItem], context: Context) -> None:
        self._items, self._context = items, context

    def read(self, item: int, offset: int) -> str:
        if not 0 <= item < len(self._items):
            raise ToolError(f"There is no item {item}. The history has {len(self._items)}, counted from 0.")
        return page_of_text(self._context, self._text(item, own_calls=True) or "The item is empty.", offset)

    def search(self, query: str, role: str | None, limit: int, offset: int) -> str:
        depth = _PASSAGES_RANKED if offset + limit <= _PASSAGES_RANKED // 4 else MAX_PAGE
        texts = [self._describe(index) for index in reversed(range(len(self._items))) if self._searched(index)]
        parts = self._context._indexes.history.parts(texts, query, {"role": role} if role else None)
        hits = search_parts(parts, query, depth)
        found = self._ranked(hits, query)
        if _may_be_a_fragment(query, hits):
            literal = {each.item: each for each in self._literal(query, role)}
            found = [*literal.values(), *(each for each in found if each.item not in literal)]
        found.sort(key=lambda each: self._repeats_query(each.item, query))
        head = f"{hits.notice}\n" if hits.notice else ""
        if offset >= len(found):
            return f"{head}No {'more ' * bool(found)}matches in the history. Try other words."

        def render(blocks: Sequence[str]) -> str:
            stop, total = offset + len(blocks), f"{'at least ' * (len(hits) == depth)}{len(found)}"
            where = f"Matches {offset + 1}-{stop} of {total}. Read one with {_TOOL_NAME}(item=N, offset=...)"
            return with_footer(head + "\n".join(blocks), where, f"offset={stop}" if stop < len(found) else None)

        blocks = [partial(self._block, each, query) for each in found[offset : offset + limit]]
        return page_of_hits(self._context, blocks, render, EXCERPT_CHARS)

    def _ranked(self, hits: list[Hit], query: str) -> list[_Found]:
        """The items of these passages, best first, and of equals the latest."""
        phrase = lowered(query).strip().strip('"')
        best: dict[int, tuple[float, Hit]] = {}
        for hit in hits:
            score = (hit.score or 0) * (PHRASE_FACTOR if " " in phrase and phrase in lowered(hit.text) else 1)
            if int(hit.key) not in best or score > best[int(hit.key)][0]:
                best[int(hit.key)] = score, hit
        own = {item: 0 if self._repeats_query(item, query) else score for item, (score, _) in best.items()}

        def with_neighbours(item: int) -> tuple[float, int]:
            return own[item] + SHARE_OF_PREVIOUS * own.get(item - 1, 0) + SHARE_OF_NEXT * own.get(item + 1, 0), item

        return [_Found(item, best[item][1]) for item in sorted(best, key=with_neighbours, reverse=True)]

    def _literal(self, query: str, role: str | None) -> Iterator[_Found]:
        """The items that hold the query as it is written, the latest first."""
        needle = lowered(query).strip().strip('"')
        for item in reversed(range(len(self._items) if needle else 0)):
            if self._searched(item) and role in (None, self._items[item].role):
                text = self._text(item)
                for base in range(0, len(text), SCAN_CHARS):
                    if (at := lowered(text[base : base + SCAN_CHARS + len(needle)]).find(needle)) >= 0:
                        yield _Found(item, base + at)
                        break

    def _block(self, found: _Found, query: str, width: int) -> str:
        item, text = self._items[found.item], self._text(found.item)
        if isinstance(hit := found.at, Hit):
            start = position(text, hit.line, hit.column) + best_start(hit.text, query, width)
        else:
            start = hit - width // 4
        start = max(0, min(start, len(text) - width))
        source = f"tool {item.name:.64}" if isinstance(item, ToolMessage) else item.role
        where = f", offset={start} of {len(text)}" if len(text) > width else ""
        return f"item={found.item} ({source}{where}): {' '.join(excerpt(text, start, width).split())}"

    def _searched(self, index: int) -> bool:
        """This tool's own results are copies of other items."""
        item = self._items[index]
        return not (isinstance(item, ToolMessage) and item.name == _TOOL_NAME)

    def _repeats_query(self, index: int, query: str) -> bool:
        """Whether the item matches only because it led to this search: it announces one, or asks that very question."""
        item = self._items[index]
        if isinstance(item, AssistantMessage):
            return any(call.name == _TOOL_NAME for call in item.calls)
        latest = isinstance(item, UserMessage) and index == self._context._fold.prompt
        return latest and item.content.strip() == query.strip()

    def _describe(self, index: int) -> Text:
        item, file = self._items[index], self._offloaded(index)
        calls = item.calls if isinstance(item, AssistantMessage) else ()
        size = file.size if file else len(self._text(index) if calls else item.content)
        return Text(str(index), item, size, partial(self._text, index), {"role": item.role})

    def _offloaded(self, index: int) -> FileWritten | None:
        """The file with the item's whole text: its first version, since the model may have written over it."""
        item = self._items[index]
        if isinstance(item, AssistantMessage):
            return None
        path = self._context.path_of(item.call_id) if isinstance(item, ToolMessage) else item.path
        files = self._context.workspace._files
        return files.find(path, 1) if path and files.has(path) else None

    def _text(self, index: int, *, own_calls: bool = False) -> str:
        """The item in full: with its calls, or with what was offloaded."""
        item = self._items[index]
        if isinstance(item, AssistantMessage):
            calls = [f"{c.name}({_arguments(c.arguments)})" for c in item.calls if own_calls or c.name != _TOOL_NAME]
            return "\n".join(filter(None, [item.content, *calls]))
        if file := self._offloaded(index):
            with suppress(NotFound):
                return self._context.workspace._files.text(file)
        return item.content


def _may_be_a_fragment(query: str, hits: list[Hit]) -> bool:
    """Whether to scan for the query: a part of a word or of an id is no term, so the ranker cannot find it."""
    if not hits or len(words := lowered(query).strip('"').split()) != 1:
        return not hits
    word = words[0]
    if any(word in lowered(hit.text) for hit in hits):
        return False
    return not word.isalpha() or (len(word) >= _FRAGMENT_CHARS and not any(has_term(hit.text, word) for hit in hits))


def _arguments(arguments: dict[str, object]) -> str:
    """Text is left unescaped, so that it is found as it was written."""
    return ", ".join(f'{k}="{v}"' if isinstance(v, str) else f"{k}={as_json(v)}" for k, v in arguments.items())
