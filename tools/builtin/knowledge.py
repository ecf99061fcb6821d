"""The knowledge group: reading, grep and ranked search, over the job's collections and its workspace."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial

from ...context.context import passages_of
from ...context.log.passages import MAX_RANK, indented
from ...context.tokens import as_json
from ...records import Citation, ToolError
from ...records.knowledge import Hit
from ...stores.knowledge.clusters import compose
from ...stores.knowledge.lexical.grep import EXCERPT_MARGIN
from ..define.tool import ContextAwareTool
from .base import BuiltinTool, at_least, in_thread
from .excerpts import best_start, excerpt, lowered
from .paging import SCAN_CHARS, line_span, most_that_fits, page_of_hits, page_of_text, position, with_footer
from .sources import Sources

MAX_TOP_K = 50
MAX_GREP_HITS = 50
MAX_GREP_COUNT = 1_000
MAX_GREP_CHARS = 1_000


class GetKnowledge(BuiltinTool):
    """Reads a document or a workspace file, one page at a time."""

    name = "get_knowledge"

    @in_thread
    def execute(self, key: str, offset: int = 0, line: int = 1, column: int = 1) -> str:
        """Read a document by key, from a character offset or from a hit's line and column."""
        _, _, text = Sources(self.context).find(key)
        if not text:
            return "The document is empty."
        return page_of_text(self.context, text, offset or min(position(text, line, column), len(text) - 1))


class GrepKnowledge(BuiltinTool):
    """Finds literal text in the job's documents and files."""

    name = "grep_knowledge"

    @in_thread
    def execute(self, query: str, key: str | None = None, offset: int = 0, line: int | None = None) -> str:
        """Find lines with this literal text, in any case, in all documents and files or in one key."""
        at_least(0, offset=offset)
        at_least(1, line=line)
        if not 0 < len(query) <= MAX_GREP_CHARS or "\n" in query:
            raise ToolError(f"The query must be 1 to {MAX_GREP_CHARS} characters of one line.")
        if line and not key:
            raise ToolError("line needs the key of the document.")
        return self._grep(query, key or None, offset, line)

    def _grep(self, query: str, label: str | None, offset: int, line: int | None) -> str:
        sources = Sources(self.context)
        found: list[tuple[str, Hit]] = []
        total, most, key, names = 0, offset + MAX_GREP_COUNT, None, list(sources.stores)
        if label is not None:
            source, key, text = sources.find(label)
            names = [source]
            if line is not None:
                span = line_span(text, line)
                columns = list(_columns(text, span, query))
                page = columns[offset : offset + MAX_GREP_HITS]
                found = [(source, Hit(key, _around(text, span, at, query), line=line, column=at)) for at in page]
                total, names = len(columns), []
        for name in names:
            skip, room = max(0, offset - total), MAX_GREP_HITS - len(found)
            matches = sources.stores[name].grep(query, key, offset=skip, limit=room)
            found += [(name, hit) for hit in matches]
            total += matches.total_up_to(most + 1 - total)
        if not total:
            advice = "The query is literal text, not a pattern. Try less of it, or search_knowledge."
            return f"No matches. {sources.advise(advice)}"
        if not found:
            raise ToolError(f"offset {offset} is past the end: there are {total} matches.")

        def render(blocks: Sequence[str]) -> str:
            stop = offset + len(blocks)
            more = f"offset={stop}" if stop < total else None
            of = f"more than {most}" if total > most else total
            return with_footer("\n".join(blocks), f"Matches {offset + 1}-{stop} of {of}", more)

        hits = [partial(_grep_block, sources.label(name, hit.key), hit, query, line is None) for name, hit in found]
        return page_of_hits(self.context, hits, render, len(query) + 2 * EXCERPT_MARGIN)


def _columns(text: str, span: tuple[int, int], query: str) -> Iterator[int]:
    """The matches in one line, except those that the excerpt of an earlier one shows."""
    start, stop = span
    spellings = [lowered(compose(query)), lowered(unicodedata.normalize("NFD", query))]
    needle, shown = re.compile("|".join(map(re.escape, spellings))), start
    for base in range(start, stop, SCAN_CHARS):
        piece = lowered(text[base : min(base + SCAN_CHARS + len(spellings[1]) - 1, stop)])
        while found := needle.search(piece, max(0, shown - base)):
            yield base + found.start() - start + 1
            shown = base + found.start() + EXCERPT_MARGIN


def _around(text: str, span: tuple[int, int], column: int, query: str) -> str:
    at = span[0] + column - 1
    return text[max(span[0], at - EXCERPT_MARGIN) : min(span[1], at + len(query) + EXCERPT_MARGIN)]


def _grep_block(label: str, hit: Hit, query: str, whole_lines: bool, width: int) -> str:
    at = min(hit.column - 1, EXCERPT_MARGIN)
    if at < EXCERPT_MARGIN and len(hit.text) < min(width, at + len(query) + EXCERPT_MARGIN):
        return f"{label} (line {hit.line}): {hit.text}"
    start = max(0, at - max(0, width - len(query)) // 2)
    return (
        f"{label} (line {hit.line}, column {hit.column}): {excerpt(hit.text, start, width)}\n"
        f"  Read there: get_knowledge(key={as_json(label)}, line={hit.line}, column={hit.column})."
        + (f" For every match in this long line, grep with its key and line={hit.line}." if whole_lines else "")
    )


class SearchKnowledge(BuiltinTool):
    """Ranks passages of the job's documents and files."""

    name = "search_knowledge"

    @in_thread
    def execute(self, query: str, top_k: int = 5, offset: int = 0) -> str:
        """Find the passages of documents and files that best fit a question or keywords. Cite them as [n]."""
        at_least(0, offset=offset)
        at_least(1, top_k=top_k)
        sources, depth = Sources(self.context), min(offset + min(top_k, MAX_TOP_K), MAX_RANK)
        ranked, notice = sources.search(query, depth)
        found, head = ranked[offset:], f"{notice}\n\n" if notice else ""
        passages = passages_of(self.context)
        if not found:
            passages.show([])  # a result that records no passages is taken for one of 0.1
            advice = "Try other words, or grep_knowledge for exact text."
            return f"{head}No {'more ' * bool(offset)}passages match. {sources.advise(advice)}"

        def cut(at: int, width: int) -> Citation:
            """A hit under the highest number that it could get. Only those that fit the page are given theirs."""
            name, hit = found[at]
            return _passage(passages.last + 1 + at, sources.collection(name), hit, query, width)

        def render(shown: Sequence[Citation]) -> str:
            blocks = [
                _search_block(passage, sources.label(name, hit.key), hit.score or 0)
                for passage, (name, hit) in zip(shown, found, strict=False)
            ]
            more = f"\n\nFor more, call again with offset={offset + len(blocks)}." * (len(blocks) < len(found))
            return head + "\n\n".join(blocks) + more

        whole = [cut(at, len(hit.text)) for at, (_, hit) in enumerate(found)]
        page = whole[: most_that_fits(self.context, len(whole), lambda count: render(whole[:count]))]
        page = page or [cut(0, most_that_fits(self.context, len(whole[0].text), lambda width: render([cut(0, width)])))]
        return render(passages.show(page))


def _passage(number: int, collection: str | None, hit: Hit, query: str, width: int) -> Citation:
    passage = hit.text.strip("\n")
    if len(passage) > width:
        passage = excerpt(passage, best_start(passage, query, width), width)
    text = "\n".join(passage.splitlines())
    return Citation(number=number, collection=collection, key=hit.key, line=hit.line, page=hit.page, text=text)


def _search_block(passage: Citation, label: str, score: float) -> str:
    place = f"line {passage.line}" if passage.page is None else f"page {passage.page}"
    return f"[{passage.number}] {label} ({place}, score {score:.2f}){indented(passage.text)}"


def get_knowledge_tools() -> list[ContextAwareTool]:
    """New instances of `get_knowledge`, `grep_knowledge` and `search_knowledge`."""
    return [GetKnowledge(), GrepKnowledge(), SearchKnowledge()]
