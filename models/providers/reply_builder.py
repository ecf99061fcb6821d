"""Builds a reply from a response's events, and checks that it is safe to log and to send back."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, Literal, cast

from ...records import InvalidInput, ModelError, ModelReply, ModelRequest, Opaque, ToolCall, Usage
from ...records.bounds import MAX_JSON_DEPTH, MAX_NAME_CHARS, MAX_TEXT_BYTES, check_json, check_text
from ...records.codec import clean_text
from ..http.codec import Json
from ..thinking import answer_of
from .streamed_calls import PartialCall

Stop = Literal["complete", "length", "refusal", "unfinished"]

_TOOL_CALL_REASONS = ("tool_calls", "tool_call", "tool_use", "function_call")
# Gateways pass on the stop reasons of the providers behind them, so all protocols share one table.
_REASONS: dict[Stop, str] = {
    "complete": "stop stopped stop_sequence stop_word stop_token end end_turn end_of_turn endoftext eos eos_token eot "
    f"complete completed done finish finished normal success null none {' '.join(_TOOL_CALL_REASONS)}",
    "length": "length model_length max_length max_tokens max_output_tokens token_limit model_context_window_exceeded",
    "refusal": "refusal content_filter content_filtered guardrail_intervened sensitive error_toxic safety recitation "
    "blocklist prohibited_content spii image_safety",
}
_STOPS: dict[str, Stop] = {reason: stop for stop, reasons in _REASONS.items() for reason in reasons.split()}
_parse_json = json.JSONDecoder(strict=False).decode  # models often leave raw newlines in strings
_ENCODED_TWICE = re.compile(r'\s*\{\s*"')


@lru_cache(maxsize=64)
def parse_stop_reason(reason: str) -> Stop:
    """What a provider's stop reason means. An unknown one does not prove that the model had finished."""
    return _STOPS.get(reason.partition(":")[0].strip().lower() or "stop", "unfinished")


class ReplyBuilder(ABC):
    """Builds a reply from streamed events. A malformed event may raise anything: the transport reports it."""

    request = ModelRequest(instructions="", messages=())
    """The request that the reply answers."""

    def __init__(self) -> None:
        self.ended = False
        """The protocol's last event has come."""
        self.stop: Stop | None = None
        self.reason = ""
        """The provider's own word for `stop`."""
        self.usage: Usage | None = None
        self.summed = False

    @abstractmethod
    def read(self, events: list[Json]) -> str:
        """Read more events, and return the text that they add."""

    @abstractmethod
    def parts(self) -> tuple[str, list[PartialCall], Any]:
        """The text, the calls, and the opaque data if there is any."""

    def continuation(self, body: Json) -> Json | None:
        """If the server has paused the reply, the request that continues it. This builder reads its response."""
        return None

    def inline_thinking(self, text: str) -> str:
        """The start of `text` that the loop leaves out of the log."""
        return text[: len(text) - len(answer_of(text, self.request))]

    def set_stop(self, reason: str) -> None:
        if self.stop in (None, "complete"):  # a gateway may add a plain "stop" after the real reason
            self.stop, self.reason = parse_stop_reason(reason), reason

    def finish(self, maker: str) -> ModelReply:
        if self.stop is None:
            raise ModelError("the response ended before the reply did")
        text, calls, opaque = self.parts()
        stop, detail = self.stop, self.reason
        if stop == "complete" and not calls and detail.lower() in _TOOL_CALL_REASONS:
            stop, detail = "unfinished", f"{detail}, but no call came"
        try:
            return ModelReply(
                content=check_text("text", text, empty=True),
                calls=tuple(_finish_call(call, stop if call is calls[-1] else "complete") for call in calls),
                opaque=Opaque(maker, check_json("reasoning", opaque, MAX_TEXT_BYTES)) if opaque else None,
                usage=self.usage if self.usage and self.usage.input_tokens else None,
                summed=self.summed,
                stop=stop,
                stop_detail=clean_text(detail[:MAX_NAME_CHARS]) if stop == "unfinished" else "",
            )
        except InvalidInput as error:
            raise ModelError(str(error).lower().rstrip("."), "rejected") from None


def count(source: Json | None, *path: str) -> int:
    """A token count, or 0 where it is missing or is no count."""
    found: Any = source
    for key in path:
        found = found.get(key) if found else None
    return int(found) if found and isinstance(found, int | float) and 0 < found < 2**40 else 0


def reported_cost(usage: Json) -> float | None:
    """The cost that OpenRouter reports. With the user's own provider key it is a fee, and upstream bills the rest."""
    details: Json = usage.get("cost_details") or {}
    amounts = [usage.get("cost"), *([details.get("upstream_inference_cost")] if usage.get("is_byok") else [])]
    known = [amount for amount in amounts if isinstance(amount, int | float) and 0 <= amount < 1e6]
    # Zero is a free model's price only where the provider is known to bill nothing beside it.
    return float(sum(known)) if len(known) == len(amounts) and (known[-1] or usage.get("is_byok") is False) else None


def _finish_call(partial: PartialCall, stop: Stop) -> ToolCall:
    name, given_id = clean_text(str(partial.name)[:MAX_NAME_CHARS]), clean_text(str(partial.id)[:MAX_NAME_CHARS])
    try:
        return ToolCall(name, _parse_arguments("".join(partial.texts()), stop), provider_id=given_id)
    except InvalidInput as error:
        return ToolCall(name, provider_id=given_id, error=str(error))


def _parse_arguments(text: str, stop: Stop) -> Json:
    if stop not in ("length", "unfinished") and text.strip() in ("", "null", '""'):
        return {}
    try:
        value: Any = _parse_json(text)
        if isinstance(value, str) and _ENCODED_TWICE.match(value):
            value = _parse_json(value)
    except RecursionError:
        raise InvalidInput(f"The arguments object is nested more than {MAX_JSON_DEPTH} levels deep.") from None
    except ValueError as error:
        if stop == "length":
            raise InvalidInput("The output limit cut the arguments off. Send shorter ones, in several calls.") from None
        raise InvalidInput(f"The arguments are not valid JSON ({error}). They began: {text[:200]!r}") from None
    if not isinstance(value, dict):
        raise InvalidInput(f"The arguments must be one JSON object of names and values, not {text[:200]!r}.")
    return check_json("arguments object", cast(Json, value), MAX_TEXT_BYTES)
