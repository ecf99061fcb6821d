"""OpenAI's Responses protocol, without server-side state: the log is the conversation."""

from __future__ import annotations

import re
from typing import Any

from ..records.messages import AssistantMessage, ModelRequest, ToolCall, ToolMessage
from ..records.usage import Usage
from .drafts import Draft, DraftCall, count
from .faults import Refused
from .history import CallIds, filled, laid_out, lay_out, wire_name
from .remote import RemoteModel
from .schemas import portable
from .wire import WHOLE, Json, encode

_VALID_ID = re.compile(r"[!-~]{1,64}")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_MIN_OUTPUT_TOKENS = 16
_ENCRYPTED = "reasoning.encrypted_content"


class ResponsesDraft(Draft):
    """The deltas only feed `on_text`. The reply is read from the whole items, which come again at the end."""

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._streamed: list[str] = []

    def read(self, events: list[Json]) -> str:
        text = self._streamed
        seen = len(text)
        for event in events:
            kind = event.get("type")
            if kind == "response.output_text.delta":
                text.append(event["delta"])
            elif kind == "response.output_item.done":
                self._items.append(event["item"])
            elif kind in _LAST_EVENTS or kind == WHOLE:
                self._end(event["body" if kind == WHOLE else "response"], kind)
                if not text:
                    text.append(self.parts()[0])
            elif kind == "error" or event.get("error"):
                raise Refused(event)
        return "".join(text[seen:])

    def parts(self) -> tuple[str, list[DraftCall], Any]:
        # Reasoning that is a bare id would be refused later, since the server stores nothing.
        items = [i for i in self._items if i["type"] != "reasoning" or i.get("encrypted_content") or i.get("content")]
        # An id ties an item to the reasoning before it: with none, it is only bytes to store.
        dropped = {"type", "status"} | (set[str]() if any(i["type"] == "reasoning" for i in items) else {"id"})
        parts: list[tuple[str | DraftCall | None, Json]] = []
        for item in items:
            if item["type"] == "message":
                text = "".join(part.get("text") or part.get("refusal") or "" for part in item["content"])
                parts.append((text, _own(item, dropped | {"role", "content"})))
            elif item["type"] == "function_call":
                call = DraftCall(item.get("call_id") or "", item.get("name") or "")
                call.add(item.get("arguments"))
                parts.append((call, _own(item, dropped | {"call_id", "name", "arguments"})))
            else:
                parts.append((None, item))
        if self._streamed and not any(isinstance(part, str) for part, _ in parts):
            parts.append(("".join(self._streamed), {}))
        return lay_out(parts)

    def _end(self, response: Json, kind: object) -> None:
        if response.get("error") or kind == "response.failed" or response.get("status") in ("failed", "cancelled"):
            raise Refused(response.get("error") or "the response failed")
        self.ended, self.stop = True, "complete"
        self._items = response.get("output") or self._items
        details: Json = response.get("incomplete_details") or {}
        if kind == "response.incomplete" or response.get("status") == "incomplete":
            self.stop = "refusal" if details.get("reason") == "content_filter" else "length"
        if any(part["type"] == "refusal" for i in self._items if i["type"] == "message" for part in i["content"]):
            self.stop = "refusal"
        usage = response.get("usage")
        self.usage = Usage(
            input_tokens=count(usage, "input_tokens"),
            cached_tokens=count(usage, "input_tokens_details", "cached_tokens"),
            cache_write_tokens=count(usage, "input_tokens_details", "cache_write_tokens"),
            output_tokens=count(usage, "output_tokens"),
        )


class ResponsesModel(RemoteModel):
    path = "responses"
    draft = ResponsesDraft

    def body(self, request: ModelRequest, settings: Json) -> Json:
        if (cap := settings.pop("max_tokens", None)) is not None:
            settings["max_output_tokens"] = max(cap, _MIN_OUTPUT_TOKENS)
        if not self._model.startswith(("gpt-3", "gpt-4", "chatgpt-")):  # those refuse to include what they lack
            settings.setdefault("include", [_ENCRYPTED])
        if request.instructions.strip():
            settings["instructions"] = request.instructions
        if request.tools:
            # Strict is the default here, and would make every optional argument a required one.
            settings["tools"] = [
                {
                    "type": "function",
                    "name": t.name,
                    "description": t.description,
                    "parameters": portable(t.parameters),
                    "strict": False,
                }
                for t in request.tools
            ]
        return {"model": self._model, "stream": True, "store": False, **settings, "input": self._input(request)}

    def _input(self, request: ModelRequest) -> list[Json]:
        ids = CallIds(_VALID_ID)
        sent: list[Json] = []
        for item in request.messages:
            if isinstance(item, ToolMessage):
                sent.append(
                    {"type": "function_call_output", "call_id": ids.of_result(item), "output": filled(item.content)}
                )
            elif isinstance(item, AssistantMessage):
                for part, fields in laid_out(item, self._opaque(item)):
                    sent.append(fields if part is None else _output_item(part, fields, ids))
            else:
                sent.append({"type": "message", "role": "user", "content": filled(item.content)})
        return sent


def _output_item(part: str | ToolCall, fields: Json, ids: CallIds) -> Json:
    if isinstance(part, ToolCall):
        name, arguments = wire_name(part.name), encode(part.arguments).decode()
        return {"type": "function_call", "call_id": ids.of_call(part), "name": name, "arguments": arguments, **fields}
    if "id" in fields:
        content: list[Json] = [{"type": "output_text", "text": part, "annotations": []}]
        return {"type": "message", "role": "assistant", "status": "completed", "content": content, **fields}
    return {"type": "message", "role": "assistant", "content": part, **fields}


def _own(item: Json, known: set[str]) -> Json:
    return {key: value for key, value in item.items() if value and key not in known and value != {"type": "direct"}}
