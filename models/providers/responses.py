"""OpenAI's Responses protocol, without server-side state: the log is the conversation."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ...records import AssistantMessage, ImageData, ModelRequest, RunItem, ToolCall, ToolMessage, Usage
from ...records.provider_errors import ProviderError
from ..http.codec import UNSTREAMED, Json
from .history import CallIds, ReplyParts, filled, image_parts, restore_parts, split_parts, wire_call, with_next
from .profiles import Profile
from .remote_model import RemoteModel
from .reply_builder import ReplyBuilder, count, reported_cost
from .schemas import wire_tool
from .streamed_calls import PartialCall

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_MIN_OUTPUT_TOKENS = 16
_ENCRYPTED = "reasoning.encrypted_content"


class ResponsesReplyBuilder(ReplyBuilder):
    """Builds a Responses reply. The deltas only feed `on_text`: the whole items come again at the end."""

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._streamed: list[str] = []
        self._in_commentary = False

    def read(self, events: list[Json]) -> str:
        text = self._streamed
        seen = len(text)
        for event in events:
            kind = event.get("type")
            if kind == "response.output_text.delta":
                if not self._in_commentary:
                    text.append(event["delta"])
            elif kind == "response.output_item.added":
                self._in_commentary = _is_commentary(event.get("item") or {})
            elif kind == "response.output_item.done":
                self._items.append(event["item"])
            elif kind in _LAST_EVENTS or kind == UNSTREAMED:
                self._end(event["body" if kind == UNSTREAMED else "response"], kind)
                if not text:
                    text.append(self.parts()[0])
            elif kind == "error" or event.get("error"):
                raise ProviderError(event)
        return "".join(text[seen:])

    def parts(self) -> tuple[str, list[PartialCall], Any]:
        # Reasoning that is a bare id would be refused later, since the server stores nothing.
        items = [i for i in self._items if i["type"] != "reasoning" or i.get("encrypted_content") or i.get("content")]
        # An id ties an item to the reasoning before it: with none, it is only bytes to store.
        dropped = {"type", "status"} | (set[str]() if any(i["type"] == "reasoning" for i in items) else {"id"})
        parts: ReplyParts = []
        answered = any(i["type"] == "message" and not _is_commentary(i) and _text(i).strip() for i in items)
        for item in items:
            if item["type"] == "message":
                text, fields = _text(item), _extra_fields(item, dropped | {"role", "content"})
                # Beside an answer, commentary only goes back to the model. Before calls, it is the reply's text.
                parts.append((None, _message(text, fields)) if answered and _is_commentary(item) else (text, fields))
            elif item["type"] == "function_call":
                call = PartialCall(item.get("call_id") or "", item.get("name") or "")
                call.add(item.get("arguments"))
                parts.append((call, _extra_fields(item, dropped | {"call_id", "name", "arguments"})))
            else:
                parts.append((None, item))
        if self._streamed and not any(isinstance(part, str) for part, _ in parts):
            parts.append(("".join(self._streamed), {}))
        return split_parts(parts, self.inline_thinking)

    def _end(self, response: Json, kind: object) -> None:
        if response.get("error") or kind == "response.failed" or response.get("status") in ("failed", "cancelled"):
            raise ProviderError(response.get("error") or "the response failed")
        self.ended = True
        self._items = response.get("output") or self._items
        messages = [item for item in self._items if item["type"] == "message"]
        details: Json = response.get("incomplete_details") or {}
        if any(part.get("type") == "refusal" for item in messages for part in _content(item)):
            self.set_stop("refusal")
        elif kind == "response.incomplete" or response.get("status") == "incomplete":
            self.set_stop(str(details.get("reason") or "incomplete"))
        elif kind == UNSTREAMED:
            self.set_stop(str(response.get("status") or ""))
        called = any(item["type"] == "function_call" for item in self._items)
        texts = [item for item in messages if _text(item).strip()]
        self.set_stop("commentary with no answer" if texts and not called and all(map(_is_commentary, texts)) else "")
        usage: Json = response.get("usage") or {}
        self.usage = Usage(
            input_tokens=count(usage, "input_tokens"),
            cached_tokens=count(usage, "input_tokens_details", "cached_tokens"),
            cache_write_tokens=count(usage, "input_tokens_details", "cache_write_tokens"),
            output_tokens=count(usage, "output_tokens"),
            cost=reported_cost(usage),
        )


class ResponsesModel(RemoteModel):
    """A model behind the Responses protocol."""

    protocol = "responses"
    path = "responses"
    builder = ResponsesReplyBuilder
    valid_id = re.compile(r"[!-~]{1,64}")

    def _body(self, request: ModelRequest, settings: Json, profile: Profile) -> Json:
        if (cap := settings.pop("max_tokens", None)) is not None:
            settings["max_output_tokens"] = max(cap, _MIN_OUTPUT_TOKENS)
        if profile.encrypted_reasoning:
            settings.setdefault("include", [_ENCRYPTED])
        if request.instructions.strip():
            settings["instructions"] = request.instructions
        if request.tools:
            # Strict is the default here, and would make every optional argument a required one.
            settings["tools"] = [{"type": "function", **wire_tool(tool), "strict": False} for tool in request.tools]
        return {"store": False, **settings, "input": self._history(request, profile)}

    def _write(
        self, request: ModelRequest, profile: Profile, sent: list[Json], messages: Sequence[RunItem], ids: CallIds
    ) -> None:
        after_results: list[Json] = []
        for item, following in with_next(messages):
            text = filled(item.content)
            images = image_parts(request, item, "input_text", _image) if item.attachments else []
            if isinstance(item, ToolMessage):
                sent.append({"type": "function_call_output", "call_id": ids.of_result(item), "output": text})
                if images and profile.images_in_results:
                    sent[-1]["output"] = [{"type": "input_text", "text": text}, *images]
                else:
                    after_results += images
                if after_results and not isinstance(following, ToolMessage):
                    sent.append({"type": "message", "role": "user", "content": after_results})
                    after_results = []
            elif isinstance(item, AssistantMessage):
                for part, fields in restore_parts(item, self._opaque_data(item)):
                    if isinstance(part, ToolCall):
                        sent.append({"type": "function_call", "call_id": ids.of_call(part)} | wire_call(part) | fields)
                    else:
                        sent.append(fields if part is None else _message(part, fields))
            else:
                content = [*images, {"type": "input_text", "text": text}] if images else text
                sent.append({"type": "message", "role": "user", "content": content})


def _image(image: ImageData) -> Json:
    return {"type": "input_image", "image_url": image.url, "detail": "auto"}


def _message(text: str, fields: Json) -> Json:
    if "id" in fields:
        content: list[Json] = [{"type": "output_text", "text": text, "annotations": []}]
        return {"type": "message", "role": "assistant", "status": "completed", "content": content, **fields}
    return {"type": "message", "role": "assistant", "content": text, **fields}


def _is_commentary(item: Json) -> bool:
    return item.get("phase") == "commentary"


def _content(item: Json) -> list[Json]:
    content: str | list[Json] = item.get("content") or []
    return [{"text": content}] if isinstance(content, str) else content


def _text(item: Json) -> str:
    parts = (part for part in _content(item) if part.get("type") != "reasoning_text")
    return "".join(part.get("text") or part.get("refusal") or "" for part in parts)


def _extra_fields(item: Json, known: set[str]) -> Json:
    return {key: value for key, value in item.items() if value and key not in known and value != {"type": "direct"}}
