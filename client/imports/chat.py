"""Turning a chat history in OpenAI's Chat Completions format into a session's events."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any, cast

from ...context.images.attach import is_visual
from ...records import (
    Attachment,
    CallFinished,
    Event,
    ImagesEnabled,
    InvalidInput,
    MessageAdded,
    ModelReplied,
    ToolCall,
    bounds,
)
from ...records.codec import dump
from ...records.errors import unknown
from .chat_parts import PartReader, are_parts, fields_of, items_of, unrolled
from .storing import NewSession, check_log_size, located

MAX_MESSAGES = 100_000
NO_RESULT = "The loaded history has no result for this call. Check what it did before you repeat it."
OPENING = "[The conversation begins.]"
SYSTEM_HEADING = "[A system message of the earlier conversation. Your own instructions come first.]"
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_CONVERT = "Convert it to OpenAI's Chat Completions format: in LangChain, with convert_to_openai_messages."
_MESSAGES_AT_ONCE = 100


def listed(messages: object) -> list[object]:
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise InvalidInput(f"messages must be a list of chat messages, not {type(cast('object', messages)).__name__}.")
    if len(found := list(islice(cast("Iterable[object]", messages), MAX_MESSAGES + 1))) > MAX_MESSAGES:
        raise InvalidInput(f"The history is over the limit of {MAX_MESSAGES:,} messages. Load its latest part.")
    return found


async def read_history(messages: object) -> NewSession:
    """Raises InvalidInput, which names the message at fault."""
    history = _History()
    for index, message in enumerate(listed(messages)):
        with located(f"messages[{index}]"):
            await history.add(fields_of("message", message))
        if not (index + 1) % _MESSAGES_AT_ONCE:
            await asyncio.sleep(0)  # a long history must not hold up the loop
    history.close_step()
    if not history.events:
        raise InvalidInput("The history has no message with any content. To start a new session, submit a job to it.")
    return NewSession(history.events, history.parts.blobs, history.size)


class _History:
    """Takes messages in order, and pairs each result with a call of the latest reply."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.parts, self.size = PartReader(), 0
        self._now = datetime.now(UTC)
        self._open: list[ToolCall] = []
        self._calls = 0
        self._has_images = self._has_opened = False

    async def add(self, message: Mapping[str, Any]) -> None:
        if not isinstance(role := message.get("role"), str):
            raise InvalidInput(f"The message has no role, such as 'user'. {_CONVERT}")
        if (role := role.strip().lower()) not in _ROLES:
            raise InvalidInput(unknown("role", role[:60], _ROLES))
        if "content" not in message and (other := next(iter({"parts", "text", "message"} & message.keys()), None)):
            raise InvalidInput(f"The message has {other!r} and no 'content'. {_CONVERT}")
        # OpenAI's stored completions keep a message's parts under a key of their own.
        is_result, content = (
            role in ("tool", "function"),
            unrolled(message.get("content_parts") or message.get("content")),
        )
        calls = self._read_calls(message) if role == "assistant" else []
        content = _result_content(content) if is_result else content
        text, files = await self.parts.read(content, {call.provider_id for call in calls})
        self._log(*files)
        if role == "assistant":
            named = (f"[{file.path}]" for file in files if is_visual(file))
            self._reply(message, "\n".join(filter(None, [text, *named])), calls)
            return
        images, note = await self.parts.show(files)
        text = "\n".join(filter(None, (text, note)))
        if images and not self._has_images:
            self._has_images = True
            self._log(ImagesEnabled())
        if is_result:
            call = self._answered(message)
            self._log(CallFinished(call_id=call.id, name=call.name, content=text, attachments=images))
        elif role == "user":
            self._say(text, "user", images)
        elif text.strip():
            self._say(f"{SYSTEM_HEADING}\n{text}", "system", images)

    def close_step(self) -> None:
        for call in self._open:
            self._log(CallFinished(call_id=call.id, name=call.name, content=NO_RESULT, outcome="unknown"))
        self._open = []

    def _log(self, *events: Event) -> None:
        for event in events:
            self.events.append(replace(event, time=self._now))
            self.size += len(dump(event))
            check_log_size(len(self.events), self.size)

    def _say(self, text: str, source: str, images: tuple[Attachment, ...] = ()) -> None:
        if text.strip() or images:
            self._has_opened = True
            self._log(MessageAdded(content=text, source=source, attachments=images))

    def _reply(self, message: Mapping[str, Any], text: str, calls: list[ToolCall]) -> None:
        refusal = bounds.check_text("refusal", message.get("refusal") or "", empty=True)
        audio = fields_of("audio", message.get("audio") or {})
        transcript = bounds.check_text("transcript", audio.get("transcript") or "", empty=True)
        text = "\n".join(filter(None, (text or transcript, refusal)))
        if not text.strip() and not calls:
            return
        if calls and self._open and isinstance(last := self.events[-1], ModelReplied):
            self.events.pop()  # some front ends store each of a reply's calls as a message
            text, calls, self._open = "\n".join(filter(None, (last.content, text))), [*last.calls, *calls], []
        if len(calls) > bounds.MAX_CALLS_PER_STEP:
            raise InvalidInput(f"The reply has {len(calls):,} tool calls; the limit is {bounds.MAX_CALLS_PER_STEP}.")
        self.close_step()
        if not self._has_opened:  # providers want the user to speak first
            self._say(OPENING, "import")
        stop = "refusal" if refusal else "complete"
        self._log(ModelReplied(content=text, calls=tuple(calls), stop=stop, estimated=True))
        self._open = calls

    def _read_calls(self, message: Mapping[str, Any]) -> list[ToolCall]:
        calls: list[ToolCall] = []
        for index, given in enumerate(items_of("tool_calls", unrolled(message.get("tool_calls")))):
            with located(f"tool_calls[{index}]"):
                call = fields_of("call", given)
                calls.append(self._call(call.get("function") or call.get("custom"), call.get("id")))
        if not calls and (legacy := message.get("function_call")):
            calls.append(self._call(legacy, None))
        return calls

    def _call(self, given: object, provider_id: object) -> ToolCall:
        function = fields_of("call's function", given)
        arguments = {"input": function["input"]} if "input" in function else _arguments(function.get("arguments"))
        self._calls += 1
        return ToolCall(
            bounds.check_name("function's name", function.get("name")),
            bounds.check_json("call's arguments object", arguments, bounds.MAX_TEXT_BYTES),
            f"h{self._calls:08d}",
            _id_of(provider_id),
        )

    def _answered(self, result: Mapping[str, Any]) -> ToolCall:
        """Take the call that a result answers: by its id or, if it has none, the first of its name."""
        call_id, name = _id_of(result.get("tool_call_id")), result.get("name")
        for call in self._open:
            if call.provider_id == call_id if call_id else name in (None, "", call.name):
                self._open = [other for other in self._open if other is not call]
                return call
        raise InvalidInput(
            f"This result answers the call {call_id or name!r:.80}, which the assistant's latest message did not make, "
            "or which has a result already. Remove the result, or put it after its call."
        )


def _id_of(given: object) -> str:
    return "" if given is None or given == "" else bounds.check_name("call's id", str(given), 4 << 10)


def _arguments(given: object) -> object:
    """Models write broken JSON too. That is kept as text."""
    try:
        value = json.loads(given.strip() or "{}", parse_constant=str) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        value = given
    return cast("object", value or {}) if isinstance(value, dict | None) else {"arguments": value}


def _result_content(content: object) -> object:
    """Applications often store a tool's data itself, where the format wants its JSON."""
    if isinstance(content, str | None) or are_parts(content):
        return content
    return json.dumps(bounds.check_json("tool's result", content, bounds.MAX_TEXT_BYTES), ensure_ascii=False)
