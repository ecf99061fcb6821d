"""How hooks changed a model's request, stored as a difference so that the log stays small."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .messages import Attachment, ToolCall


@dataclass(frozen=True, slots=True)
class MessageRange:
    """The messages `[start:stop]` of the view, or of the last request that hooks changed."""

    source: Literal["view", "previous"]
    start: int
    stop: int


@dataclass(frozen=True, slots=True)
class NewMessage:
    """A message that a hook added or changed. It has the fields of every role."""

    role: Literal["user", "assistant", "tool"]
    content: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    name: str = ""
    is_error: bool = False
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestEdit:
    """The instructions and the messages that were sent. None stands for those of the view."""

    instructions: str | None = None
    same_instructions: bool = False
    """They are those of the last request that hooks changed."""
    messages: tuple[MessageRange | NewMessage, ...] | None = None
