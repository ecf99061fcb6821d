"""A conversation in no provider's format: what a model is asked, and what it answers."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from .codec import plain
from .usage import Usage

DEFAULT_MAX_IMAGES = 20
"""The most images in one request, for a model of which no more is known."""
MAX_IMAGE_BYTES_PER_REQUEST = 10_000_000
"""As base64, this leaves room for the text under the 20 MB that Bedrock and Gemini take."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict[str, Any])
    id: str = ""
    """Airwing's own id, unique in the session. The loop sets it; a model leaves it blank."""
    provider_id: str = ""
    """The id that the provider gave, which may be blank or repeated."""
    error: str | None = None
    """What is wrong with the arguments, if they could not be read. The tool does not run then."""
    via: str = ""
    """The tool through which the model made this call, if it named a deferred tool in `call_tool`."""


@dataclass(frozen=True, slots=True)
class Opaque:
    """The parts of a reply that only its maker can read, such as thinking blocks and signatures."""

    provider: str
    data: Any
    afresh: bool = False
    """The reply was made without the opaque parts of those before it, so these are not sent again."""


@dataclass(frozen=True, slots=True)
class Attachment:
    """A reference to a version of a workspace file, which the model is shown beside a message's text."""

    path: str
    version: int
    page: int | None = None
    """A page of a scan, or a part of a very tall image, from 1. From a tool, None asks for the first few."""
    pages: int = 1
    """How many the file has. The worker sets this and the fields below."""
    width: int = 0
    height: int = 0
    size: int = 0
    """The pixels and the bytes of the image as it is sent, which is a scaled copy."""

    @property
    def label(self) -> str:
        """The text that stands before the image, so that the model can name it."""
        return f"[{self.path}, page {self.page} of {self.pages}]" if self.page else f"[{self.path}]"


def names_of(attachments: Iterable[Attachment], most: int = 10) -> str:
    """A list of up to `most` files with their pages, for a model."""
    pages: dict[str, list[int]] = {}
    for attachment in attachments:
        pages.setdefault(attachment.path, []).extend([attachment.page] if attachment.page else [])
    names = [f"{path} (page {', '.join(map(str, numbers))})" if numbers else path for path, numbers in pages.items()]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


@dataclass(frozen=True, slots=True)
class ImageData:
    """An attachment's image as a model gets it: a PNG or a JPEG. It is never logged."""

    media_type: str
    base64: str = field(repr=False)

    @property
    def data(self) -> bytes:
        return b64decode(self.base64)

    @property
    def url(self) -> str:
        """A `data:` URL."""
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(frozen=True, slots=True)
class UserMessage:
    """A prompt, a message from a person, or a notice from Airwing."""

    role: ClassVar[Literal["user"]] = "user"
    content: str
    path: str | None = field(default=None, kw_only=True, compare=False, repr=False)
    """The workspace file that holds the whole text, where `content` is only a preview of it."""
    notice: bool = field(default=False, kw_only=True, compare=False, repr=False)
    """Airwing or a tool wrote it, and not a person."""
    attachments: tuple[Attachment, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    """A model's earlier reply."""

    role: ClassVar[Literal["assistant"]] = "assistant"
    attachments: ClassVar[tuple[Attachment, ...]] = ()
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    opaque: Opaque | None = None


@dataclass(frozen=True, slots=True)
class ToolMessage:
    """The result of a tool call."""

    role: ClassVar[Literal["tool"]] = "tool"
    content: str
    call_id: str
    name: str
    is_error: bool = False
    attachments: tuple[Attachment, ...] = field(default=(), kw_only=True)


RunItem = UserMessage | AssistantMessage | ToolMessage


class Messages(tuple[RunItem, ...]):
    """The messages of a view that only grows. A model may keep what it has made of their start in `cache`.

    All that share one `cache` are prefixes of the same history.
    """

    cache: dict[object, Any]

    def __new__(cls, items: Iterable[RunItem] = (), cache: dict[object, Any] | None = None) -> Messages:
        messages = super().__new__(cls, items)
        messages.cache = {} if cache is None else cache
        return messages

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a plain tuple."""
        return tuple, (list(self),)


@dataclass(frozen=True, slots=True, kw_only=True)
class View:
    """What the model saw at one step of a job."""

    step: int
    instructions: str
    messages: tuple[RunItem, ...]

    def to_dict(self) -> dict[str, Any]:
        messages = [{"role": message.role, **plain(message)} for message in self.messages]
        return {"step": self.step, "instructions": self.instructions, "messages": messages}


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model is told of it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRequest:
    """`messages` opens with a user's message, and the results of a reply's calls follow it in call order."""

    instructions: str
    messages: Sequence[RunItem]
    tools: Sequence[ToolSpec] = ()
    settings: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """The agent's `model_settings`."""
    reply_tokens: int | None = None
    """The room that the window has left for the reply: a cap for the protocols that must name one."""
    images: Mapping[Attachment, ImageData] = field(default_factory=dict[Attachment, ImageData], repr=False)
    """The bytes of each of the messages' attachments."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelReply:
    """What `Model.reply` returns."""

    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    opaque: Opaque | None = None
    usage: Usage | None = None
    """None where the provider gave no counts. The loop then estimates them."""
    stop: Literal["complete", "length", "refusal", "unfinished"] = "complete"
    """"unfinished" is any other end than the model's own: the reply is no answer, and the model is asked again."""
    stop_detail: str = ""
    """Why the reply is unfinished, in the provider's words."""
    summed: bool = False
    """`usage` adds up several passes of the model, so it does not tell the request's size."""
