"""A reply while it arrives, and the checks that make whatever came safe to log and to send back."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from ..records.bounds import MAX_JSON_DEPTH, MAX_NAME_CHARS, MAX_TEXT_BYTES, check_json, check_text
from ..records.codec import clean_text
from ..records.errors import InvalidInput, ModelError
from ..records.messages import ModelReply, Opaque, ToolCall
from ..records.usage import Usage
from .wire import Json

Stop = Literal["complete", "length", "refusal"]


@dataclass(slots=True)
class DraftCall:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list[str])
    """Of the arguments' JSON."""
    extra: Json = field(default_factory=dict[str, Any])
    """The provider's own fields."""

    def add(self, arguments: object) -> None:
        if arguments is not None:  # some servers send the object in place of its JSON
            self.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))


class Draft(ABC):
    """Methods may raise anything at a malformed event: the caller reports that as the provider's fault."""

    def __init__(self) -> None:
        self.ended = False
        """The protocol's last event has come."""
        self.stop: Stop | None = None
        self.usage: Usage | None = None

    @abstractmethod
    def read(self, events: list[Json]) -> str:
        """Take in more events, and give the text that they add."""

    @abstractmethod
    def parts(self) -> tuple[str, list[DraftCall], Any]:
        """The text, the calls, and the opaque data if there is any."""

    def finish(self, maker: str) -> ModelReply:
        if self.stop is None:
            raise ModelError("the response ended before the reply did")
        text, calls, opaque = self.parts()
        try:
            return ModelReply(
                content=check_text("text", text, empty=True),
                calls=tuple(_call(call, cut=self.stop == "length" and call is calls[-1]) for call in calls),
                opaque=Opaque(maker, check_json("reasoning", opaque, MAX_TEXT_BYTES)) if opaque else None,
                usage=self.usage if self.usage and self.usage.input_tokens else None,
                stop=self.stop,
            )
        except InvalidInput as error:
            raise ModelError(str(error).lower().rstrip("."), "rejected") from None


def count(source: Json | None, *path: str) -> int:
    """A token count, or 0 where it is missing or is no count."""
    found: Any = source
    for key in path:
        found = found.get(key) if found else None
    return int(found) if isinstance(found, int | float) and 0 < found < 2**40 else 0


def _call(draft: DraftCall, *, cut: bool) -> ToolCall:
    name, given_id = clean_text(str(draft.name)[:MAX_NAME_CHARS]), clean_text(str(draft.id)[:MAX_NAME_CHARS])
    try:
        return ToolCall(name, _arguments("".join(draft.pieces), cut=cut), provider_id=given_id)
    except InvalidInput as error:
        return ToolCall(name, provider_id=given_id, error=str(error))


def _arguments(text: str, *, cut: bool) -> Json:
    if not cut and text.strip() in ("", "null"):
        return {}
    try:
        value: Any = json.loads(text, strict=False)  # models often leave raw newlines in strings
    except RecursionError:
        raise InvalidInput(f"The arguments object is nested more than {MAX_JSON_DEPTH} levels deep.") from None
    except ValueError as error:
        if cut:
            raise InvalidInput("The output limit cut the arguments off. Send shorter ones, in several calls.") from None
        raise InvalidInput(f"The arguments are not valid JSON ({error}). They began: {text[:200]!r}") from None
    if not isinstance(value, dict):
        raise InvalidInput(f"The arguments must be one JSON object of names and values, not {text[:200]!r}.")
    return check_json("arguments object", cast(Json, value), MAX_TEXT_BYTES)
