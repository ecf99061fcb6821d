"""The messages that the front end holds, and the events that bring them up to date."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ag_ui.core import (
    AssistantMessage,
    BaseEvent,
    FunctionCall,
    Message,
    MessagesSnapshotEvent,
    TextMessageContentEvent,
    TextMessageEndEvent,
    TextMessageStartEvent,
    ToolCall,
    ToolCallArgsEvent,
    ToolCallEndEvent,
    ToolCallResultEvent,
    ToolCallStartEvent,
    ToolMessage,
)

MAX_SNAPSHOT_CHARS = 8 << 20
"""The protocol's own client fails on an event of over 10 MiB."""


class Transcript:
    """A copy of the front end's messages. Each method yields only what the front end lacks.

    So a job is always streamed from its start, whether the run is its first, a repeat or one that resumes it.
    """

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = {message.id: message for message in messages}
        self._open: str | None = None

    def _reply(self, message_id: str) -> AssistantMessage:
        if not isinstance(reply := self._messages.get(message_id), AssistantMessage):
            reply = self._messages[message_id] = AssistantMessage(id=message_id)
        return reply

    def _text(self, message_id: str) -> str:
        reply = self._messages.get(message_id)
        return (reply.content or "") if isinstance(reply, AssistantMessage) else ""

    def write(self, message_id: str, text: str, *, whole: bool) -> Iterator[BaseEvent]:
        """`text` is the reply so far or, with `whole`, all of it."""
        held = self._text(message_id)
        if not whole and held.startswith(text):
            return
        if not text.startswith(held):
            held = ""
            yield from self.retract(message_id)
        if text != held:
            if self._open != message_id:
                yield from self.close()
                self._open = message_id
                yield TextMessageStartEvent(message_id=message_id, role="assistant")
            self._reply(message_id).content = text
            yield TextMessageContentEvent(message_id=message_id, delta=text[len(held) :])
        if whole:
            yield from self.close()

    def close(self) -> Iterator[BaseEvent]:
        if message_id := self._open:
            self._open = None
            yield TextMessageEndEvent(message_id=message_id)

    def retract(self, message_id: str) -> Iterator[BaseEvent]:
        """Remove a draft. The protocol can only do that by listing every message that stays."""
        if not self._text(message_id):
            return
        yield from self.close()
        del self._messages[message_id]
        snapshot = MessagesSnapshotEvent(messages=list(self._messages.values()))
        if len(encode(snapshot)) <= MAX_SNAPSHOT_CHARS:
            yield snapshot

    def call(self, message_id: str, call_id: str, name: str, arguments: dict[str, Any]) -> Iterator[BaseEvent]:
        reply = self._reply(message_id)
        if any(call.id == call_id for call in reply.tool_calls or ()):
            return
        function = FunctionCall(name=name, arguments=json.dumps(arguments, ensure_ascii=False))
        reply.tool_calls = [*(reply.tool_calls or ()), ToolCall(id=call_id, function=function)]
        yield ToolCallStartEvent(tool_call_id=call_id, tool_call_name=name, parent_message_id=message_id)
        yield ToolCallArgsEvent(tool_call_id=call_id, delta=function.arguments)
        yield ToolCallEndEvent(tool_call_id=call_id)

    def result(self, call_id: str, content: str, outcome: str) -> Iterator[BaseEvent]:
        if (message_id := f"{call_id}:result") in self._messages:
            return
        metadata = {"outcome": outcome}
        self._messages[message_id] = ToolMessage(
            id=message_id, tool_call_id=call_id, content=content, metadata=metadata
        )
        yield ToolCallResultEvent(message_id=message_id, tool_call_id=call_id, content=content, metadata=metadata)


def encode(event: BaseEvent) -> str:
    """ASCII, unlike the library's encoder: some readers split lines at U+2028, and it raises on a lone surrogate."""
    return json.dumps(event.model_dump(by_alias=True))
