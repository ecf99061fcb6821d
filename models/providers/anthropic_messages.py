"""Anthropic's Messages protocol, with prompt caching."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from ...records import AssistantMessage, ImageData, ModelError, ModelRequest, RunItem, ToolCall, ToolMessage, Usage
from ...records.provider_errors import ProviderError
from ..http.codec import UNSTREAMED, Json
from .history import (
    CONTINUE_PROMPT,
    CallIds,
    ReplyParts,
    filled,
    image_parts,
    restore_parts,
    split_parts,
    wire_name,
    with_next,
)
from .profiles import THINKING_CAP, Profile
from .remote_model import RemoteModel
from .reply_builder import ReplyBuilder, count
from .schemas import wire_tool
from .streamed_calls import PartialCall

_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_PAUSES = ("pause_turn", "compaction")
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MIN_BUDGET, _DEFAULT_BUDGET = 1_024, 10_000
_UNSUPPORTED = {
    **dict.fromkeys(("fallbacks", "fallback_credit_token"), "use Agent(fallback_model=...)"),
    **dict.fromkeys(("thread", "resumption"), "the conversation comes from the session's log"),
    "compaction": "it asks for a summary in place of an answer",
}


@dataclass(slots=True)
class _Block:
    """A content block as it opened, with the pieces that have come since for each of its fields."""

    opening: Json
    pieces: dict[str, list[str]] = field(default_factory=dict[str, list[str]])

    def add(self, delta: Json) -> None:
        if name := _DELTA_FIELDS.get(delta["type"]):
            self.pieces.setdefault(name, []).append(delta[name])
        elif delta["type"] == "citations_delta":
            self.opening["citations"] = [*(self.opening.get("citations") or ()), delta["citation"]]
        elif delta["type"] == "compaction_delta":
            self.opening |= {key: value for key, value in delta.items() if key != "type"}

    def assembled(self) -> Json | None:
        """The block as it would be in an unstreamed response, or None if its input was cut off."""
        joined = {name: (self.opening.get(name) or "") + "".join(more) for name, more in self.pieces.items()}
        try:
            given = {"input": json.loads(text)} if (text := joined.pop("partial_json", "")) else {}
        except ValueError:
            return None
        return self.opening | joined | given


class MessagesReplyBuilder(ReplyBuilder):
    """Builds a Messages reply from its events."""

    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[_Block] = []
        self._open: dict[int, _Block] = {}
        self._counts: Json = {}
        self._paused: list[Json] = []
        """The blocks from before the last pause. They go back to the model, but their text is not the answer."""

    def read(self, events: list[Json]) -> str:
        text: list[str] = []
        for event in events:
            kind = event.get("type")
            if kind == "content_block_delta":
                self._open[event["index"]].add(delta := event["delta"])
                if delta["type"] == "text_delta":
                    text.append(delta["text"])
            elif kind == "content_block_start":
                text.append(self._open_block(event["index"], event["content_block"]))
            elif kind == "content_block_stop" and event.get("incomplete"):
                self._blocks = [block for block in self._blocks if block is not self._open[event["index"]]]
            elif kind == "message_start":
                text += self._read_message(message) if (message := event["message"]).get("content") else []
                self._read_usage(message.get("usage"))
            elif kind == "message_delta":
                self._read_usage(event.get("usage"))
                if reason := event["delta"].get("stop_reason"):
                    self.set_stop(reason)
            elif kind == "message_stop":
                self.ended, self.stop = True, self.stop or "complete"
            elif kind == UNSTREAMED and not event["body"].get("error"):
                text += self._read_message(event["body"])
                self.ended, self.stop = True, self.stop or "complete"
            elif kind in ("error", UNSTREAMED) or event.get("error"):
                raise ProviderError(event.get("body", event))
        return "".join(text)

    def set_stop(self, reason: str) -> None:
        if reason == "schema_enforcement_failed":  # the provider says not to use it, so it counts as an empty reply
            self._blocks, reason = [], "end_turn"
        super().set_stop("tool_use" if reason in _PAUSES and self._has_calls() else reason)

    def continuation(self, body: Json) -> Json | None:
        if self.reason not in _PAUSES:
            return None
        history = body["messages"][:-1] if self._paused else body["messages"]
        blocks = (block for each in self._blocks if (block := each.assembled()))
        self._paused += [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        if self._paused and (last := self._paused[-1])["type"] == "text":
            last["text"] = last["text"].rstrip()  # the API refuses a last turn that ends in white space
        self._blocks, self._open, self._counts, self.summed = [], {}, {}, True
        self.ended, self.stop, self.reason, self.usage = False, None, "", None
        turn: list[Json] = [{"role": "assistant", "content": list(self._paused)}] if self._paused else []
        return body | {"messages": [*history, *turn]}

    def parts(self) -> tuple[str, list[PartialCall], Any]:
        parts: ReplyParts = [(None, block) for block in self._paused]
        for each in self._blocks:
            if (block := each.opening)["type"] == "tool_use":
                pieces = list(each.pieces.get("partial_json", []))
                call = PartialCall(block.get("id") or "", block.get("name") or "", pieces)
                if "".join(call.pieces).strip() in ("", "{}") and block.get("input"):
                    call.pieces.clear()
                    call.add(block["input"])
                extra = {key: block[key] for key in block if key not in ("type", "id", "name", "input") and block[key]}
                parts.append((call, {} if extra == {"caller": {"type": "direct"}} else extra))
            elif (block := each.assembled()) and block["type"] == "text":
                parts.append(
                    (block.get("text") or "", {"citations": block["citations"]} if block.get("citations") else {})
                )
            elif block:
                parts.append((None, block))
        if not self._has_calls():
            # A server tool's call without its result is refused, unless the reply also waits for a call of ours.
            answered = {fields.get("tool_use_id") for _, fields in parts}
            parts = [(p, f) for p, f in parts if not f.get("type", "").endswith("_tool_use") or f.get("id") in answered]
        return split_parts(parts, self.inline_thinking)

    def _has_calls(self) -> bool:
        return any(block.opening["type"] == "tool_use" for block in self._blocks)

    def _read_message(self, message: Json) -> list[str]:
        """Read a whole message. A stream's first event can be one too."""
        blocks: list[Json] = message["content"] or []
        text = [self._open_block(index, block) for index, block in enumerate(blocks)]
        self._read_usage(message.get("usage"))
        if reason := message.get("stop_reason"):
            self.set_stop(reason)
        return text

    def _open_block(self, index: int, opening: Json) -> str:
        self.summed |= opening["type"].endswith("_tool_result")  # after a server's tool, the model reads it all again
        self._open[index] = _Block(opening)
        self._blocks.append(self._open[index])
        return (opening.get("text") or "") if opening["type"] == "text" else ""

    def _read_usage(self, usage: Json | None) -> None:
        """Update the usage. Later counts replace earlier ones, except the zeros that gateways send for missing ones."""
        real = any(count(usage, name) for name in _INPUT_COUNTS)
        self._counts |= {key: value for key, value in (usage or {}).items() if value or (real and value == 0)}
        # The top-level counts leave out passes of other types, such as a compaction.
        passes: list[Json] = self._counts.get("iterations") or []
        extra_passes = [each for each in passes if each.get("type") in ("compaction", "advisor_message")]
        self.usage = max(_usage([self._counts, *extra_passes]), _usage(passes), key=lambda total: total.total_tokens)
        self.summed |= bool(extra_passes or passes[1:])


class MessagesModel(RemoteModel):
    """A model behind the Messages protocol."""

    protocol = "messages"
    path = "v1/messages"
    builder = MessagesReplyBuilder
    valid_id = re.compile(r"[a-zA-Z0-9_-]{1,64}")

    def _body(self, request: ModelRequest, settings: Json, profile: Profile) -> Json:
        for name, why in _UNSUPPORTED.items():
            if settings.get(name):
                raise ModelError(f"model_settings cannot hold {name!r} for {self.name}: {why}.", "rejected")
        system: list[Json] = [{"type": "text", "text": request.instructions}] if request.instructions.strip() else []
        tools: list[Json] = [wire_tool(tool, "input_schema") for tool in request.tools]
        if isinstance(settings.get("tool_choice"), str):
            settings["tool_choice"] = {"type": settings["tool_choice"]}
        if not tools and (called := _called_tool_names(request)):
            # Calls in the history need a list of tools, even when none is on offer.
            tools = [{"name": name, "input_schema": {"type": "object"}} for name in called]
            settings["tool_choice"] = {"type": "none"}
        turns = self._history(request, profile)
        if mark := settings.pop("cache_control", {"type": "ephemeral"}):
            # Three cache breakpoints: the prefix that all jobs share, and the ends of the last request and this one.
            # The second is needed since a breakpoint looks back only 20 blocks for a hit, and a step can add more.
            for blocks in (system or tools, *(turn["content"] for turn in turns[-1:-4:-2])):
                if blocks:
                    blocks[-1]["cache_control"] = mark
        settings |= _cap_and_thinking(request, settings, profile)
        optional = {key: value for key, value in (("system", system), ("tools", tools)) if value}
        return {**settings, **optional, "messages": turns}

    def _write(
        self, request: ModelRequest, profile: Profile, sent: list[Json], messages: Sequence[RunItem], ids: CallIds
    ) -> None:
        """Turns alternate, and end with the user's: a last turn of the assistant's would be taken as a prefill."""
        role = ""
        after_results: list[Json] = []  # nothing may stand between a turn's results
        for item, following in with_next(messages):
            blocks: list[Json]
            images = image_parts(request, item, "text", _image) if item.attachments else []
            if isinstance(item, ToolMessage):
                blocks = [{"type": "tool_result", "tool_use_id": ids.of_result(item), "content": filled(item.content)}]
                if item.is_error:
                    blocks[0]["is_error"] = True
                if images and profile.images_in_results and not item.is_error:  # an error may hold only text
                    blocks[0]["content"] = [{"type": "text", "text": filled(item.content)}, *images]
                else:
                    after_results += images
                if not isinstance(following, ToolMessage):
                    blocks, after_results = blocks + after_results, []
            elif isinstance(item, AssistantMessage):
                parts = restore_parts(item, self._opaque_data(item))
                blocks = [fields if part is None else _content_block(part, fields, ids) for part, fields in parts]
            else:
                blocks = [*images, {"type": "text", "text": filled(item.content)}]
            if (speaker := "assistant" if item.role == "assistant" else "user") == role:
                sent[-1]["content"] += blocks
            elif blocks:
                sent.append({"role": (role := speaker), "content": blocks})
        if role != "user":
            sent.append({"role": "user", "content": [{"type": "text", "text": CONTINUE_PROMPT}]})


def _image(image: ImageData) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}


def _content_block(part: str | ToolCall, fields: Json, ids: CallIds) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part, **fields}
    call_id, name = ids.of_call(part), wire_name(part.name)
    return {"type": "tool_use", "id": call_id, "name": name, "input": part.arguments, **fields}


def _called_tool_names(request: ModelRequest) -> list[str]:
    replies = (item for item in request.messages if isinstance(item, AssistantMessage))
    return sorted({wire_name(call.name) for reply in replies for call in reply.calls})


def _cap_and_thinking(request: ModelRequest, settings: Json, profile: Profile) -> Json:
    """`max_tokens`, and `thinking` in the form that this model takes."""
    given = settings.get("thinking")
    thinking = dict(cast(Json, given)) if isinstance(given, dict) else {}
    budget = count(thinking, "budget_tokens")
    if profile.thinking and {thinking.get("type"), profile.thinking} == {"adaptive", "enabled"}:
        thinking["type"], budget = profile.thinking, _DEFAULT_BUDGET if profile.thinking == "enabled" else 0
        thinking.pop("budget_tokens", None)
    if not (cap := settings.get("max_tokens")):
        cap = max(budget + profile.default_cap, THINKING_CAP if thinking.get("type") == "adaptive" else 0)
        cap = max(min(cap, request.reply_tokens or cap), budget + 1)
        cap = min(cap, profile.max_output or cap)
    if budget and ("budget_tokens" not in thinking or budget >= cap == profile.max_output):
        thinking["budget_tokens"] = max(min(budget, cap // 2), _MIN_BUDGET)
    return {"max_tokens": cap} | ({"thinking": thinking} if thinking else {})


def _usage(passes: list[Json]) -> Usage:
    """The total usage. In this protocol, `input_tokens` leaves the cache out."""
    plain, read, written = (sum(count(each, name) for each in passes) for name in _INPUT_COUNTS)
    return Usage(
        input_tokens=plain + read + written,
        cached_tokens=read,
        cache_write_tokens=written,
        output_tokens=sum(count(each, "output_tokens") for each in passes),
    )
