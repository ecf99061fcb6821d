"""Requests and replies in no protocol's form."""

import hashlib
import itertools
import json
import threading
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

FAULTS = ("break", "truncate", "stall", "pings", "error", "garbage")
"""Midway through a reply: the connection drops; the body ends cleanly; silence; keep-alives alone; an error event;
an event that is not JSON."""


@dataclass
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)
    """In a reply, a string is sent as it is, however broken."""
    id: str | None = None
    """None gets a fresh one."""

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Picture:
    """An image of a request."""

    media_type: str
    width: int
    height: int
    digest: str
    data: bytes = field(repr=False)


@dataclass
class Message:
    role: str
    """user, assistant or tool. Chat Completions requests have users' consecutive messages joined."""
    content: str = ""
    calls: list[Call] = field(default_factory=list)
    call_id: str = ""
    name: str = ""
    """Of the tool that gave this result."""
    thinking: list[str] = field(default_factory=list)
    own: list[dict] = field(default_factory=list)
    """Blocks that the server added, such as its own tools' calls."""
    images: list[Picture] = field(default_factory=list)


@dataclass
class Request:
    protocol: str
    """responses, chat or messages."""
    model: str
    instructions: str
    messages: list[Message]
    tools: list[str]
    body: dict[str, Any]
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def prompt(self):
        """The latest message of the user's."""
        return next(m.content for m in reversed(self.messages) if m.role == "user")

    @property
    def results(self):
        """The tools' results since that message."""
        last = max(at for at, m in enumerate(self.messages) if m.role == "user")
        return [m for m in self.messages[last:] if m.role == "tool"]

    @property
    def text(self):
        """The text of all the messages."""
        return "\n".join(message.content for message in self.messages)

    @property
    def images(self):
        return [image for message in self.messages for image in message.images]

    @cached_property
    def prefixes(self):
        """A digest of all that stands before each message, and one of the whole."""
        parts = [repr((self.instructions, self.tools)), *map(repr, self.messages)]
        return list(itertools.accumulate(parts, lambda before, part: hash((before, part))))

    @property
    def tokens(self):
        texts = [self.instructions, json.dumps(self.body.get("tools", ""))]
        texts += [text for m in self.messages for text in (m.content, *m.thinking, *(c.text for c in m.calls))]
        patches = sum(-(-image.width // 28) * -(-image.height // 28) for image in self.images)
        return sum(map(len, texts)) // 4 + 3 * len(self.messages) + patches


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    thinking: str = ""
    stop: str = "complete"
    """Or length, or refusal."""
    usage: bool = True
    delay: float = 0
    gate: threading.Event | None = None
    """Holds the reply until it is set, or the server stops."""
    pace: float = 0
    """Seconds between events."""
    fault: str | None = None
    """One of FAULTS, "linger" (a whole reply whose body never ends) or "hang_up" (no response at all)."""
    stream: bool = True
    """False answers with plain JSON, whatever was asked."""
    one_index: bool = False
    """Streams all calls under index 0."""
    events: list | None = None
    """The stream's events in the protocol's own form, sent in place of all the above."""


@dataclass
class HttpError(Exception):
    status: int
    message: str = "The server had an error."
    code: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: Any = None
    """Sent in place of the protocol's own error object."""


def signature(protocol, thinking):
    return hashlib.sha256(f"{protocol}:{thinking}".encode()).hexdigest()[:24]


def need(condition, message):
    if not condition:
        raise HttpError(400, message)
