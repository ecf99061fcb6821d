"""OpenAI's Chat Completions protocol, and the dialects of the many servers that speak it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ...records import AssistantMessage, ImageData, ModelRequest, RunItem, ToolMessage, Usage
from ...records.provider_errors import ProviderError
from ..http.codec import DONE, UNSTREAMED, Json
from .history import CONTINUE_PROMPT, CallIds, filled, image_parts, wire_call, with_next
from .profiles import Profile
from .remote_model import RemoteModel
from .reply_builder import ReplyBuilder, count, parse_stop_reason, reported_cost
from .schemas import wire_tool
from .streamed_calls import ChatCallAssembler, PartialCall

_SERVER_FAILURES = ("abort", "insufficient_system_resource", "network_error")
# OpenRouter reports many of these as "stop", with the provider's own reason beside it.
_NATIVE_FAILURE = re.compile(
    r"malformed|unexpected|too_many|missing|error|fail|abort|cancel|incomplete|pause|timeout|^other$|^language$", re.I
)
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_CACHE_READ_PATHS = (
    ("prompt_tokens_details", "cached_tokens"),
    ("prompt_token_details", "cached_tokens"),  # Mistral
    ("num_cached_tokens",),  # Mistral
    ("prompt_cache_hit_tokens",),  # DeepSeek
    ("cached_tokens",),  # Moonshot, Together
    ("cache_read_input_tokens",),  # gateways to Claude
)
_CACHE_WRITE_PATHS = (("prompt_tokens_details", "cache_write_tokens"), ("cache_creation_input_tokens",))
# Gemini refuses a call without a signature, and has this one for calls that another model made.
_SKIP_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_RESULTS_SEEN = "I have the results."
"""The assistant's turn between a tool's result and a user's message, where a server needs one."""
_RESULTS_IMAGES = "[These images are part of the tool results above. The user did not send them.]"


class ChatReplyBuilder(ReplyBuilder):
    """Builds a Chat Completions reply from its chunks."""

    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._calls = ChatCallAssembler()
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._fields: Json = {}
        self._refused = self._streamed = False

    def read(self, events: list[Json]) -> str:
        text = self._text
        seen = len(text)
        for event in events:
            try:  # nearly every event is a bare piece of text, so that comes first
                choice = event["choices"][0]
                delta = choice["delta"]
                if len(delta) == 1 and not (choice["finish_reason"] or event.get("usage") or "error" in event):
                    text.append(delta["content"] + "")
                    continue
            except (LookupError, TypeError):
                pass
            if (kind := event.get("type")) != DONE:
                self._read_event(event["body"] if kind == UNSTREAMED else event)
            if kind in (DONE, UNSTREAMED):
                self.ended, self.stop = True, self.stop or "complete"
        return "".join(text[seen:])

    def parts(self) -> tuple[str, list[PartialCall], Any]:
        # OpenRouter's details hold its plain reasoning again, with the signatures.
        reasoning = {key: "".join(pieces) for key, pieces in self._reasoning.items()}
        message = self._fields | ({"reasoning_details": self._details} if self._details else reasoning)
        text, calls = "".join(self._text), self._calls.calls()
        extras = [call.extra for call in calls]
        opaque: Json = {
            "message": message if calls else {key: value for key, value in message.items() if value},
            "calls": extras if any(extras) else None,
            # The log holds the text without it, and models that think between calls need it back.
            "inline": self.inline_thinking(text) if calls else None,
        }
        return text, calls, {key: value for key, value in opaque.items() if value}

    def _read_event(self, event: Json) -> None:
        groq: Json = event.get("x_groq") or {}
        # OpenRouter may follow a reply that reached its cap with an error that says so.
        if (event.get("error") and self.stop != "length") or event.get("object") == "error" or groq.get("error"):
            raise ProviderError(groq if groq.get("error") else event)
        choices: list[Json] = event.get("choices") or [{}]
        choice = choices[0]
        if (usage := event.get("usage") or groq.get("usage") or choice.get("usage")) and count(usage, "prompt_tokens"):
            self.usage = _usage(usage)
        reason, native = str(choice.get("finish_reason") or ""), str(choice.get("native_finish_reason") or "")
        if choice.get("error") or reason in _SERVER_FAILURES:
            raise ProviderError(choice.get("error") or f"the reply ended with {reason!r}")
        if delta := choice.get("delta"):
            self._streamed = True
            self._read_delta(delta)
        elif not (self._streamed or self._text):  # some servers end a stream with the whole message again
            self._read_delta(choice.get("message") or {})
        if self._refused and reason:
            self.set_stop("refusal")
        elif native and parse_stop_reason(reason) in ("complete", "unfinished") and _ended_badly(native):
            self.set_stop(native)
        elif reason and reason not in ("null", "None"):
            self.set_stop(reason)

    def _read_delta(self, delta: Json) -> None:
        if isinstance(content := delta.get("content"), str):
            self._text += [content] if content else []
        else:  # Mistral and Databricks send a list, with the thinking in parts of other types
            parts: list[Json] = content or []
            self._text += [
                part.get("text") or "" for part in parts if part.get("type") in (None, "text", "output_text")
            ]
        if refusal := delta.get("refusal"):
            self._text.append(refusal)
            self._refused = True
        for key in ("reasoning_content", "reasoning"):
            # DeepSeek wants its field back even when it is empty.
            if isinstance(piece := delta.get(key), str) and (piece or key == "reasoning_content"):
                self._reasoning.setdefault(key, []).append(piece)
        for detail in delta.get("reasoning_details") or ():
            self._read_reasoning_detail(detail)
        if extra := delta.get("extra_content"):
            self._fields["extra_content"] = extra
        if calls := delta.get("tool_calls"):
            self._calls.read(calls)

    def _read_reasoning_detail(self, detail: Json) -> None:
        last = self._details[-1] if self._details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if key and all(last.get(same) == detail.get(same) for same in ("type", "index")) and not last.get("signature"):
            joined = (last.get(key) or "") + (detail.get(key) or "")
            last |= {name: value for name, value in detail.items() if value} | {key: joined}
        else:
            self._details.append(detail)


class ChatModel(RemoteModel):
    """A model behind Chat Completions."""

    protocol = "chat"
    path = "chat/completions"
    builder = ChatReplyBuilder
    valid_id = re.compile(r"[!-~]{1,40}")

    def _body(self, request: ModelRequest, settings: Json, profile: Profile) -> Json:
        if (cap := settings.pop("max_tokens", None)) is not None:
            settings[profile.cap_field] = cap
        opening: Json = {"role": "system" if profile.system_role else "user", "content": request.instructions}
        messages = self._history(request, profile, *([opening] if request.instructions.strip() else []))
        if profile.cache_marks and (mark := settings.pop("cache_control", {"type": "ephemeral"})):
            _mark_for_cache(messages, mark)
        elif not settings.get("cache_control"):
            settings.pop("cache_control", None)
        if request.tools:
            settings["tools"] = [{"type": "function", "function": wire_tool(tool)} for tool in request.tools]
        return {"stream_options": {"include_usage": True}, **settings, "messages": messages}

    def _write(
        self, request: ModelRequest, profile: Profile, sent: list[Json], messages: Sequence[RunItem], ids: CallIds
    ) -> None:
        """Roles alternate, as many chat templates insist. A last assistant turn would be a prefill."""

        def add_user(content: str | list[Json]) -> None:
            last = sent[-1]["role"] if sent else None
            if last == "user":
                sent[-1]["content"] = _joined(sent[-1]["content"], content)
                return
            if last == "tool" and not profile.user_after_tool:
                sent.append(self._assistant_message(AssistantMessage(_RESULTS_SEEN), ids, profile))
            sent.append({"role": "user", "content": filled(content) if isinstance(content, str) else content})

        after_results: list[Json] = []  # a tool's message takes no image, and nothing may stand between results
        for item, following in with_next(messages):
            images = image_parts(request, item, "text", _image) if item.attachments else []
            if isinstance(item, ToolMessage):
                sent.append({"role": "tool", "tool_call_id": ids.of_result(item), "content": filled(item.content)})
                after_results += images
                if after_results and not isinstance(following, ToolMessage):
                    add_user([*after_results, *_parts(_RESULTS_IMAGES)])
                    after_results = []
            elif isinstance(item, AssistantMessage):
                if item.calls or item.content.strip():
                    if sent and sent[-1]["role"] == "assistant":
                        add_user(CONTINUE_PROMPT)
                    sent.append(self._assistant_message(item, ids, profile))
            else:
                add_user([*images, *_parts(item.content)] if images else item.content)
        if sent and sent[-1]["role"] == "assistant":
            sent.append({"role": "user", "content": CONTINUE_PROMPT})

    def _assistant_message(self, item: AssistantMessage, ids: CallIds, profile: Profile) -> Json:
        opaque: Json = self._opaque_data(item) or {}
        inline: str = opaque.get("inline", "")
        message: Json = {"role": "assistant", "content": inline + item.content.removeprefix(inline) or None}
        message |= opaque.get("message", {})
        signed = not profile.call_ids and ("reasoning_details" in message or "calls" in opaque)
        calls: list[Json] = [
            {"id": ids.of_call(call, signed=signed), "type": "function", "function": wire_call(call)}
            for call in item.calls
        ]
        for call, extra in zip(calls, opaque.get("calls", ()), strict=False):
            call |= extra
        if calls:
            message["tool_calls"] = calls
            if profile.signed_calls:
                calls[0].setdefault("extra_content", _SKIP_SIGNATURE)
        if details := message.get("reasoning_details"):  # a signature names its call by id
            renamed = {call.provider_id: sent["id"] for call, sent in zip(item.calls[::-1], calls[::-1], strict=True)}
            message["reasoning_details"] = [
                detail | {"id": renamed[detail["id"]]} if detail.get("id") in renamed else detail for detail in details
            ]
        if profile.reasoning == "required":
            message.setdefault("reasoning_content", " ")  # some servers take an empty one for a missing one
        elif profile.reasoning == "refused":
            return {key: value for key, value in message.items() if key not in _REASONING_FIELDS}
        return message


def _image(image: ImageData) -> Json:
    return {"type": "image_url", "image_url": {"url": image.url}}


def _parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": filled(content)}] if isinstance(content, str) else content


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return [*_parts(first), *_parts(second)]


def _mark_for_cache(messages: list[Json], mark: object) -> None:
    """Mark the instructions, the end of the last request and the end of this one, as for the Messages protocol."""
    last = len(messages) - 1
    last_request = next((at - 1 for at in range(last, 0, -1) if messages[at]["role"] == "assistant"), 0)
    for at in {0, last_request, last}:
        messages[at]["content"] = parts = _parts(messages[at]["content"])
        parts[-1]["cache_control"] = mark


def _ended_badly(native: str) -> bool:
    """Whether a native stop reason shows a failure. An unknown one does not: normal ends go by many names."""
    return parse_stop_reason(native) in ("length", "refusal") or bool(_NATIVE_FAILURE.search(native))


def _usage(usage: Json) -> Usage:
    prompt = count(usage, "prompt_tokens")
    return Usage(
        input_tokens=prompt,
        cached_tokens=_largest_count(usage, _CACHE_READ_PATHS),
        cache_write_tokens=_largest_count(usage, _CACHE_WRITE_PATHS),
        # Gemini counts its thinking only in the total.
        output_tokens=max(count(usage, "completion_tokens"), count(usage, "total_tokens") - prompt),
        cost=reported_cost(usage),
    )


def _largest_count(usage: Json, paths: Sequence[tuple[str, ...]]) -> int:
    return max([count(usage, *path) for path in paths if path[0] in usage], default=0)
