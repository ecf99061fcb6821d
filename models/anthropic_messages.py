"""Anthropic's Messages protocol, with prompt caching."""

from __future__ import annotations

import re
from typing import Any, cast

from ..records.messages import AssistantMessage, ModelRequest, ToolCall, ToolMessage
from ..records.usage import Usage
from .drafts import Draft, DraftCall, Stop, count
from .faults import Refused
from .history import CallIds, filled, laid_out, lay_out, wire_name
from .remote import RemoteModel
from .schemas import portable
from .wire import WHOLE, Json

DEFAULT_MAX_TOKENS = 16_384
"""The protocol wants a cap on every request. This one is on top of any budget for thinking."""

_VALID_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_STOPS: dict[str, Stop] = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "refusal"}
_DELTA_FIELDS = {"thinking_delta": "thinking", "signature_delta": "signature", "input_json_delta": "partial_json"}


class MessagesDraft(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[tuple[Json, dict[str, list[str]]]] = []
        """Each block as it opened, with the pieces that have come since for each of its fields."""
        self._open: dict[int, dict[str, list[str]]] = {}
        self._counts: Json = {}

    def read(self, events: list[Json]) -> str:
        text: list[str] = []
        for event in events:
            kind = event.get("type")
            if kind == "content_block_delta":
                delta, pieces = event["delta"], self._open[event["index"]]
                if delta["type"] == "text_delta":
                    text.append(delta["text"])
                    pieces["text"].append(text[-1])
                elif field := _DELTA_FIELDS.get(delta["type"]):
                    pieces.setdefault(field, []).append(delta[field])
            elif kind == "content_block_start":
                text.append(self._begin(event["index"], event["content_block"]))
            elif kind == "message_start":
                self._count(event["message"].get("usage"))
            elif kind == "message_delta":
                self._count(event.get("usage"))
                if reason := event["delta"].get("stop_reason"):
                    self._stopped(reason)
            elif kind == "message_stop":
                self.ended, self.stop = True, self.stop or "complete"
            elif kind == WHOLE and not event["body"].get("error"):
                message = event["body"]
                text += [self._begin(index, block) for index, block in enumerate(message["content"])]
                self._count(message.get("usage"))
                self._stopped(message.get("stop_reason"))
                self.ended = True
            elif kind in ("error", WHOLE) or event.get("error"):
                raise Refused(event.get("body", event))
        return "".join(text)

    def parts(self) -> tuple[str, list[DraftCall], Any]:
        parts: list[tuple[str | DraftCall | None, Json]] = []
        for block, pieces in self._blocks:
            if block["type"] == "text":
                parts.append(("".join(pieces["text"]), {}))
            elif block["type"] == "tool_use":
                call = DraftCall(block.get("id") or "", block.get("name") or "", pieces.get("partial_json", []))
                if not any(call.pieces):
                    call.add(block.get("input") or None)
                extra = {key: block[key] for key in block if key not in ("type", "id", "name", "input") and block[key]}
                parts.append((call, {} if extra == {"caller": {"type": "direct"}} else extra))
            else:
                grown = {field: (block.get(field) or "") + "".join(more) for field, more in pieces.items()}
                parts.append((None, block | grown))
        return lay_out(parts)

    def _begin(self, index: int, block: Json) -> str:
        text: str = block.get("text") or ""
        self._open[index] = {"text": [text]} if block["type"] == "text" else {}
        self._blocks.append((block, self._open[index]))
        return text

    def _stopped(self, reason: str) -> None:
        self.stop = _STOPS.get(reason, "complete")
        if reason == "schema_enforcement_failed":  # the provider says not to use it, so it counts as an empty reply
            self._blocks.clear()

    def _count(self, usage: Json | None) -> None:
        """Later counts are totals that replace earlier ones. `input_tokens` leaves the cache out here."""
        self._counts |= {key: value for key, value in (usage or {}).items() if value}
        read, written = (
            count(self._counts, "cache_read_input_tokens"),
            count(self._counts, "cache_creation_input_tokens"),
        )
        self.usage = Usage(
            input_tokens=count(self._counts, "input_tokens") + read + written,
            cached_tokens=read,
            cache_write_tokens=written,
            output_tokens=count(self._counts, "output_tokens"),
        )


class MessagesModel(RemoteModel):
    path = "v1/messages"
    draft = MessagesDraft

    def body(self, request: ModelRequest, settings: Json) -> Json:
        system: list[Json] = [{"type": "text", "text": request.instructions}] if request.instructions.strip() else []
        tools: list[Json] = [
            {"name": t.name, "description": t.description, "input_schema": portable(t.parameters)}
            for t in request.tools
        ]
        if isinstance(settings.get("tool_choice"), str):
            settings["tool_choice"] = {"type": settings["tool_choice"]}
        if not tools and (called := _called(request)):
            # Calls in the history need a list of tools, even when none is on offer.
            tools = [{"name": name, "input_schema": {"type": "object"}} for name in called]
            settings["tool_choice"] = {"type": "none"}
        turns = self._turns(request)
        if mark := settings.pop("cache_control", {"type": "ephemeral"}):
            # What all jobs of the agent share; where the last request ended; and where this one does. The second is
            # needed since a mark looks back only 20 blocks for a hit, and one step can add more.
            for blocks in (system or tools, *(turn["content"] for turn in turns[-1:-4:-2])):
                if blocks:
                    blocks[-1]["cache_control"] = mark
        settings["max_tokens"] = settings.get("max_tokens") or _output_cap(request, settings.get("thinking"))
        optional = {key: value for key, value in (("system", system), ("tools", tools)) if value}
        return {"model": self._model, "stream": True, **settings, **optional, "messages": turns}

    def _turns(self, request: ModelRequest) -> list[Json]:
        """Turns that alternate and end with the user's: a last turn of the assistant's would be taken as a prefill."""
        ids = CallIds(_VALID_ID)
        turns: list[Json] = []
        role = ""
        for item in request.messages:
            blocks: list[Json]
            if isinstance(item, ToolMessage):
                blocks = [{"type": "tool_result", "tool_use_id": ids.of_result(item), "content": filled(item.content)}]
                if item.is_error:
                    blocks[0]["is_error"] = True
            elif isinstance(item, AssistantMessage):
                parts = laid_out(item, self._opaque(item))
                blocks = [fields if part is None else _block(part, fields, ids) for part, fields in parts]
            else:
                blocks = [{"type": "text", "text": filled(item.content)}]
            if (speaker := "assistant" if item.role == "assistant" else "user") == role:
                turns[-1]["content"] += blocks
            elif blocks:
                turns.append({"role": (role := speaker), "content": blocks})
        if role != "user":
            turns.append({"role": "user", "content": [{"type": "text", "text": "Go on."}]})
        return turns


def _block(part: str | ToolCall, fields: Json, ids: CallIds) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {
        "type": "tool_use",
        "id": ids.of_call(part),
        "name": wire_name(part.name),
        "input": part.arguments,
        **fields,
    }


def _called(request: ModelRequest) -> list[str]:
    replies = (item for item in request.messages if isinstance(item, AssistantMessage))
    return sorted({wire_name(call.name) for reply in replies for call in reply.calls})


def _output_cap(request: ModelRequest, thinking: object) -> int:
    budget = count(cast(Json, thinking), "budget_tokens") if isinstance(thinking, dict) else 0
    cap = budget + DEFAULT_MAX_TOKENS
    return max(min(cap, request.reply_tokens or cap), budget + 1)
