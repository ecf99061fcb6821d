"""Helpers for sending past messages in any protocol: valid call ids and tool names, and the order of parts."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from ...records.codec import clean_text
from ...records.messages import AssistantMessage, ImageData, ModelRequest, RunItem, ToolCall, ToolMessage
from ..http.codec import Json, encode
from .streamed_calls import PartialCall

Part = str | ToolCall | None
"""A stretch of a reply's text, one of its calls, or None for a provider-specific part, such as thinking."""

ReplyParts = list[tuple[str | PartialCall | None, Json]]
"""The parts of a reply that has just come, each with the provider's own fields."""

CONTINUE_PROMPT = "Go on."
"""The user's turn, where a server needs one and the history has none."""

_REASONING = ("thinking", "redacted_thinking", "reasoning")


class CallIds:
    """The ids of one request's calls: the provider's own where it is usable, since some models read meaning into it.

    An id depends only on the calls before it, so a longer history repeats it and the prompt cache holds.
    """

    def __init__(self, valid: re.Pattern[str]) -> None:
        self._pattern, self._valid = valid, valid.fullmatch
        self._taken: set[str] = set()
        self._sent_as: dict[str, str] = {}

    def of_call(self, call: ToolCall, *, signed: bool = False) -> str:
        """The id to send. A `signed` call keeps any id: this model made it, and its signature may name it."""
        chosen = call.provider_id
        if chosen in self._taken or not (self._valid(chosen) or (signed and chosen)):
            chosen, number = call.id, len(self._taken)
            while chosen in self._taken or not self._valid(chosen):
                chosen, number = f"c{number:08d}", number + 1
        self._taken.add(chosen)
        self._sent_as[call.id] = chosen
        return chosen

    def copy(self) -> CallIds:
        other = CallIds(self._pattern)
        other._taken, other._sent_as = self._taken.copy(), self._sent_as.copy()
        return other

    def of_result(self, result: ToolMessage) -> str:
        return self._sent_as.get(result.call_id, result.call_id)


@lru_cache(maxsize=1024)
def wire_name(name: str) -> str:
    """A tool name that providers accept. A model can call an invalid name, which they then refuse in the history."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64] or "unnamed"


def wire_call(call: ToolCall) -> Json:
    """A call's name and arguments, as both of OpenAI's protocols take them."""
    return {"name": wire_name(call.name), "arguments": encode(call.arguments).decode()}


def filled(text: str) -> str:
    """`text`, or a placeholder: providers refuse empty content."""
    return text if text and not text.isspace() else "(empty)"


def with_next(messages: Sequence[RunItem]) -> Iterator[tuple[RunItem, RunItem | None]]:
    return zip(messages, chain(islice(messages, 1, None), [None]), strict=False)


def image_parts(
    request: ModelRequest, item: RunItem, text_type: str, wire_image: Callable[[ImageData], Json]
) -> list[Json]:
    """A message's images, each after its label."""
    parts: list[Json] = []
    for attachment in item.attachments:
        if image := request.images.get(attachment):
            parts += [{"type": text_type, "text": attachment.label}, wire_image(image)]
    return parts


def split_parts(parts: ReplyParts, inline_thinking: Callable[[str], str]) -> tuple[str, list[PartialCall], Any]:
    """Split a reply that came as parts, each with the provider's own fields, into text, calls and a layout.

    The layout keeps the order without a second copy of the text or the calls, and is None where no part has such
    fields. Its entries are `["text", length, fields]`, `["call", fields]` and `["own", fields]`: a stored format.
    """
    needs_layout = any(fields for _, fields in parts)
    if needs_layout:  # the log holds the text without its inline thinking, so the lengths must not count that
        parts = _drop_text(parts, len(inline_thinking("".join(part for part, _ in parts if isinstance(part, str)))))
    layout = [
        ["text", len(clean_text(part)), fields] if isinstance(part, str) else ["call" if part else "own", fields]
        for part, fields in parts
    ]
    text = "".join(part for part, _ in parts if isinstance(part, str))
    calls = [part for part, _ in parts if isinstance(part, PartialCall)]
    return text, calls, layout if needs_layout else None


def _drop_text(parts: ReplyParts, left: int) -> ReplyParts:
    kept: ReplyParts = []
    for part, fields in parts:
        if isinstance(part, str):
            part, left = part[left:], max(left - len(part), 0)
        kept.append((part, fields))
    return kept


def restore_parts(message: AssistantMessage, layout: list[Any] | None) -> Iterator[tuple[Part, Json]]:
    """The message's parts in their original order, even if its text or its calls have been cut since."""
    text, calls = message.content, iter(message.calls)
    if layout:
        pending: list[tuple[Part, Json]] = []  # providers refuse reasoning that nothing follows
        intact = bool(text or message.calls)
        for kind, *length, fields in layout:
            if kind == "own":
                pending.append((None, fields))
                continue
            if kind == "text":
                part, text = text[: length[0]], text[length[0] :]
                intact = intact and len(part) == length[0]
            else:
                part = next(calls, None)
                intact = intact and part is not None
            if isinstance(part, ToolCall) or (part and not part.isspace()):
                yield from pending
                pending.clear()
                yield part, fields
        while pending and pending[-1][1].get("type") in _REASONING:
            pending.pop()
        if intact:
            yield from pending
    if text and not text.isspace():
        yield text, {}
    for call in calls:
        yield call, {}
