"""The events that change a session's state, files and view."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from .events import Event
from .usage import Usage

Maskable = Literal["results", "arguments", "replies", "messages", "prompt"]


@dataclass(frozen=True, slots=True, kw_only=True)
class FileWritten(Event):
    """A new version of a workspace file. Its blobs are in the blob store already."""

    type: ClassVar[str] = "file_written"
    path: str
    blob: str
    """The blob of its text, in UTF-8."""
    size: int
    media_type: str = ""
    """Empty in a file that 0.1 wrote, which is text."""
    original: str = ""
    """The blob of the file's own bytes, where those are not its text."""
    original_size: int = 0
    has_text: bool = True
    """False for an image, a scan or a file that no reader can read. `blob` then holds a note that says why."""


@dataclass(frozen=True, slots=True)
class StateEdit:
    """One edit at `path`, a series of keys and indexes. A splice puts `value` in place of `[start:stop]` there."""

    op: Literal["set", "delete", "splice"]
    path: tuple[str | int, ...]
    value: Any = None
    start: int = 0
    stop: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class StateChanged(Event):
    """A tool changed `Context.state`."""

    type: ClassVar[str] = "state_changed"
    edits: tuple[StateEdit, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkpointed(Event):
    """Names the view as it stands when this step ends."""

    type: ClassVar[str] = "checkpointed"
    checkpoint: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Rewound(Event):
    """When this step ends, the view goes back to a checkpoint and gains `message`."""

    type: ClassVar[str] = "rewound"
    checkpoint: int
    message: str
    quote_chars: int = 0
    """How much the view repeats of the answers and the reasons for denials that were given since the checkpoint."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Masked(Event):
    """Among the view's messages `[start:stop]`, each part of one kind is replaced by a stub, where that is shorter."""

    type: ClassVar[str] = "masked"
    what: Maskable = "results"
    start: int = 0
    stop: int
    keep_chars: int = 0
    """How much of each part stays beside its stub."""
    readers: tuple[str, ...] = ()
    """The bound tools that a stub may name as the way back."""
    count: int = 0
    """How many messages changed."""
    tokens_before: int = 0
    tokens_after: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class ImagesEnabled(Event):
    """Comes before a session's first attachment.

    A worker of 0.1 would ignore attachments, and its model would answer without them. It does not know
    this event, and so runs no more jobs of the session.
    """

    type: ClassVar[str] = "images_enabled"


@dataclass(frozen=True, slots=True, kw_only=True)
class ImagesMasked(Event):
    """Some of the view's images are replaced by a line that names them."""

    type: ClassVar[str] = "images_masked"
    images: tuple[int, ...]
    """Their places among the view's images, from 0."""
    reason: str = "room"
    """"room", "refused" (by the provider) or "lost" (it can no longer be rendered)."""
    readable: bool = False
    """The line may name `read_file` as the way back."""
    error: str = ""
    tokens_before: int = 0
    tokens_after: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Summarised(Event):
    """`content` takes the place of the view's first `stop` messages, but for those at the positions in `kept`."""

    type: ClassVar[str] = "summarised"
    content: str
    stop: int
    kept: tuple[int, ...] = ()
    quote_chars: int = 0
    """How many characters at the end of `content` quote the user, and are not part of the summary itself."""
    fallback: str | None = None
    """Why `content` is made of excerpts and not by the model: "failed", "empty", "too_long" or "no_room"."""
    usage: Usage = field(default_factory=Usage)
    tokens_before: int = 0
    tokens_after: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class WindowCorrected(Event):
    """The provider refused a request as too long."""

    type: ClassVar[str] = "window_corrected"
    window_tokens: int
    """The window from now on: the provider's figure, where it gave a smaller one."""
    ceiling: int | None = None
    """Where the window does not explain the refusal: a cap on this job's requests, by Airwing's own estimate."""
