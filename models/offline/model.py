"""`offline`: a policy with no language model. It plans, searches, takes a note, and answers by quoting.

It keeps no state: each reply follows from the request alone, so any worker can go on with a job.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from ...records.messages import (
    AssistantMessage,
    ModelReply,
    ModelRequest,
    RunItem,
    ToolCall,
    ToolMessage,
    UserMessage,
    names_of,
)
from .quotes import Passage, best_quotes, gist_of

MAX_QUERY_CHARS = 1_000
PASSAGES = 8

_HIT = re.compile(r"^\[(\d+)\] (.+) \(((?:line|page) \d+), score [^()\n]*\).*\n((?:(?:  .*)?(?:\n|\Z))*)", re.MULTILINE)
_CITATION = re.compile(r"\[(\d+(?: *[,;–-] *\d+)*)\]")
_TODOS = ("Search the knowledge", "Quote the best passages")


class OfflineModel:
    """The `Model` named `offline`."""

    name = "offline"

    async def reply(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelReply:
        question, since = _current_job(request.messages)
        offered = {tool.name for tool in request.tools}
        if not offered:
            gist = gist_of("\n".join(item.content for item in request.messages))
            text = f"With no language model and no tools, I can only repeat the main lines:\n\n{gist}"
        else:
            searches = "search_knowledge" in offered
            text = await asyncio.to_thread(_answer, question, since) if searches else _CANNOT_SEARCH
            # The n-th reply since the question is the plan's n-th step, so that a failing tool is never called again.
            taken = sum(isinstance(item, AssistantMessage) for item in since)
            steps = [kept for step in _plan(question, text) if (kept := [c for c in step if c.name in offered])]
            if taken < len(steps):
                return ModelReply(calls=tuple(steps[taken]))
        asked = request.messages[len(request.messages) - len(since) - 1 :]
        if images := [image for item in asked for image in item.attachments]:
            text = f"I have no language model, so I cannot see {names_of(images)}.\n\n{text}"
        on_text(text)
        return ModelReply(content=text)


_CANNOT_SEARCH = (
    "I have no language model, and can only quote documents, but this job has no `search_knowledge` tool. "
    "Use a mode with the knowledge group, or set AIRWING_MODEL."
)


def _current_job(messages: Sequence[RunItem]) -> tuple[str, Sequence[RunItem]]:
    """The latest question, and all that came after it."""
    for at in reversed(range(len(messages))):
        if isinstance(message := messages[at], UserMessage) and not (at and message.notice):
            return " ".join(message.content[:MAX_QUERY_CHARS].split()), messages[at + 1 :]
    return "", messages


def _plan(question: str, answer: str) -> Iterator[list[ToolCall]]:
    topic = question if len(question) <= 60 else f"{question[:59]}…"
    todos = [f"{todo}: {topic}" for todo in _TODOS]
    yield [ToolCall("add_todo", {"item": todo}) for todo in todos]
    yield [ToolCall("search_knowledge", {"query": question, "top_k": PASSAGES})]
    yield [ToolCall("save_note", {"key": topic, "content": answer})]
    yield [ToolCall("complete_todo", {"item": todo}) for todo in todos]


def _answer(question: str, since: Sequence[RunItem]) -> str:
    found = next((item for item in since if isinstance(item, ToolMessage) and item.name == "search_knowledge"), None)
    if found and found.is_error:
        return f"The search failed: {found.content}"
    hits = _HIT.findall(found.content) if found else []
    passages = [Passage(number, key, place, re.sub(r"(?m)^  ", "", text)) for number, key, place, text in hits]
    if quotes := best_quotes(question, passages):
        return "\n\n".join(_cite(quote, {passage.number for passage in passages}) for quote in quotes)
    return "I found nothing about that in the documents. Try other words, or add documents with `--ingest PATH`."


def _cite(quote: Passage, numbers: Collection[str]) -> str:
    """The quote, and its citation below it. A footnote mark is escaped where it would cite one of `numbers`."""

    def escaped(mark: re.Match[str]) -> str:
        return rf"\[{mark[1]}\]" if any(number in numbers for number in re.findall(r"\d+", mark[1])) else mark[0]

    lines = [f"From {quote.key} ({quote.place}):", *(f"> {line}".rstrip() for line in quote.text.split("\n"))]
    return _CITATION.sub(escaped, "\n".join(lines)) + f"\n[{quote.number}]"
