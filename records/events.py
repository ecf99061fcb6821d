"""The events of a job's life. A session's log is a series of these and of those in `context_events`.

An event's position is its place in the log, counted from 1.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar, Literal

from .codec import plain
from .jobs import Citation, JobStatus, WaitKind
from .messages import Attachment, Opaque, ToolCall
from .request_edits import RequestEdit
from .usage import Limits, Usage

UNSTAMPED = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """The store sets `id`, `job_id` and `time` when it commits the event."""

    type: ClassVar[str]
    version: ClassVar[int] = 1
    """Raised when a change would make an older reader misread the event. See `upgrades.py`."""

    id: str = ""
    job_id: str = ""
    time: datetime = UNSTAMPED

    @property
    def _stored_version(self) -> int:
        """The oldest version that means the same, so that older releases read all that they can."""
        return self.version

    def to_dict(self) -> dict[str, Any]:
        """This event as JSON data."""
        return {"type": self.type, **plain(self)}


@dataclass(frozen=True, slots=True, kw_only=True)
class JobStarted(Event):
    """The job's prompt, and the definition that it runs under."""

    type: ClassVar[str] = "job_started"
    prompt: str
    instructions: str = ""
    agent: str = ""
    mode: str = ""
    model: str = ""
    tools: tuple[str, ...] = ()
    limits: Limits = field(default_factory=Limits)
    window_tokens: int = 0
    working_tokens: int = 0
    worker: str = ""
    continues: bool = False
    """The job retries the one before it, whose prompt is in the view already and stays the current one."""
    path: str | None = None
    """The workspace file that holds the whole prompt, where `prompt` is only a preview of it."""
    attachments: tuple[Attachment, ...] = ()
    """The images that are shown with the prompt."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobResumed(Event):
    """A worker claimed a job that had started before."""

    type: ClassVar[str] = "job_resumed"
    worker: str
    takeover: bool = False
    """The worker before died or lost its lease."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobPaused(Event):
    """The job gave up its worker slot."""

    type: ClassVar[str] = "job_paused"
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class JobEnded(Event):
    """A job's last event. It closes every call that is still open."""

    type: ClassVar[str] = "job_ended"
    status: JobStatus
    reason: str | None = None
    error: str | None = None
    output: Any = None
    raw_output: str | None = None
    """A typed output's JSON as the model wrote it, where validation changed it."""
    citations: tuple[Citation, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class KnowledgeFiltered(Event):
    """A submit changed the session's knowledge filter. The store logs it between two jobs.

    A 0.1 worker does not know this event, and so runs no job of the session.
    """

    type: ClassVar[str] = "knowledge_filtered"
    where: dict[str, list[Any]]


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryImported(Event):
    """The events before this one were loaded or imported, so no hook here has seen them. It ends any open step.

    A 0.1 worker does not know this event, and so runs no job of the session.
    """

    type: ClassVar[str] = "history_imported"


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryChecked(Event):
    """The `on_input` hooks have read an imported history. From here on, models see it as they left it."""

    type: ClassVar[str] = "history_checked"
    changes: dict[str, str] = field(default_factory=dict[str, str])
    """The new texts, each under the digest of the one that it replaces."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ReplayOpened(Event):
    """The store logs it before a replay, or a replay's child.

    A 0.1 worker does not know this event, and so cannot run the job's tools for real.
    """

    type: ClassVar[str] = "replay_opened"


@dataclass(frozen=True, slots=True, kw_only=True)
class MessageAdded(Event):
    """Text for the model, in the user's role. During a step it joins the view when the step ends."""

    type: ClassVar[str] = "message_added"
    content: str
    source: str = "user"
    """"user" (`job.send`), "tool" (`Context.add`), or the reason for a notice of Airwing's own."""
    path: str | None = None
    """The workspace file that holds the whole text, where `content` is only a preview of it."""
    attachments: tuple[Attachment, ...] = ()
    """The images that are shown with a loaded message."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelReplied(Event):
    """Opens a step, which ends when each of its calls has finished."""

    type: ClassVar[str] = "model_replied"
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    opaque: Opaque | None = None
    usage: Usage = field(default_factory=Usage)
    estimated: bool = False
    """The provider gave no token counts, so `usage` is Airwing's estimate."""
    summed: bool = False
    """`usage` adds up several passes of the model, so it does not tell the request's size."""
    stop: Literal["complete", "length", "refusal"] = "complete"
    """"length" is any reply that was cut short: by the output limit, unless `stop_detail` names another cause."""
    stop_detail: str = ""
    model: str | None = None
    """Set where the fallback model gave the reply."""
    seconds: float = 0.0
    request_edit: RequestEdit | None = None
    """Set where hooks changed the request. `job.context()` applies it."""
    output_check: Literal["passed", "changed", "skipped"] | None = None
    """What `on_output` hooks did with `content`, where there are any. They skip a reply that is no final answer.

    A typed answer is always replaced by the data that they checked.
    """


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelFailed(Event):
    """A model call gave no reply. Nothing that it streamed is kept."""

    type: ClassVar[str] = "model_failed"
    model: str
    kind: str
    error: str
    retry_seconds: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class CallStarted(Event):
    """Committed before a tool that is not idempotent runs, so that it never starts twice."""

    type: ClassVar[str] = "call_started"
    call_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CallRewritten(Event):
    """A hook changed a call's arguments. If the call is run again after a takeover, it keeps these."""

    type: ClassVar[str] = "call_rewritten"
    call_id: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class CallWaiting(Event):
    """A call waits for an approval, an answer, a callback, a child or the end of a sleep."""

    type: ClassVar[str] = "call_waiting"
    version: ClassVar[int] = 2
    call_id: str
    name: str
    kind: WaitKind
    arguments: dict[str, Any] = field(default_factory=dict[str, Any])
    child_id: str | None = None
    expires_at: datetime | None = None
    """When a sleep ends, or the wait for a person or a callback is given up."""

    @property
    def _stored_version(self) -> int:
        return 2 if self.kind in ("callback", "sleep") else 1


@dataclass(frozen=True, slots=True, kw_only=True)
class CallDecided(Event):
    """A person approved, denied or answered a call, or its wait expired."""

    type: ClassVar[str] = "call_decided"
    version: ClassVar[int] = 2
    call_id: str
    verdict: Literal["approved", "denied", "answered", "expired"]
    text: str = ""
    """The reason for a denial, or the answer to a question."""
    by: str | None = None
    arguments: dict[str, Any] | None = None
    """What an approved call runs with, where the person edited it."""
    text_digest: str = ""
    """Where a hook changed `text`: a hash of the original, by which a repeat of this decision is known."""

    @property
    def _stored_version(self) -> int:
        return 1 if self.arguments is None else 2  # a 0.1 worker would run the call unedited


@dataclass(frozen=True, slots=True, kw_only=True)
class CallResolved(Event):
    """Another system gave a callback's result, or its wait expired. This may come before the call's `CallWaiting`."""

    type: ClassVar[str] = "call_resolved"
    call_id: str
    result: str = ""
    is_error: bool = False
    expired: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class ChildEnded(Event):
    """The child that a call waits for has ended."""

    type: ClassVar[str] = "child_ended"
    call_id: str
    child_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ShownPassage:
    """A passage that a result shows under a number. The fields that it shares with `Citation` mean the same."""

    number: int
    collection: str | None = None
    key: str
    line: int
    page: int | None = None
    start: int = 0
    stop: int = 0
    """With `start`, where the passage stands in the result's `content`, indented."""
    text: str | None = None
    """Only for a passage that `content` does not hold."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CallFinished(Event):
    """A call's result."""

    type: ClassVar[str] = "call_finished"
    call_id: str
    name: str
    content: str
    """What the model is shown."""
    outcome: Literal["ok", "error", "denied", "unknown"] = "ok"
    path: str | None = None
    """The workspace file that holds the whole output, where `content` is only a preview of it."""
    traceback: str | None = None
    seconds: float = 0.0
    interrupted: bool = False
    """The outcome is unknown because the job lost its worker while the tool ran."""
    passages: tuple[ShownPassage, ...] | None = None
    """What a search showed, or a child's answer cites."""
    attachments: tuple[Attachment, ...] = ()
    """The images that are shown with the result."""
    replayed: Literal["recorded", "refused"] | None = None
    """In a replay, for a call that did not run: whether this is the original's result, or a refusal."""

    @property
    def is_error(self) -> bool:
        return self.outcome != "ok"


@dataclass(frozen=True, slots=True, kw_only=True)
class TextDelta(Event):
    """More of the reply that is being written. Not in the log: its `id` is that of the event before it."""

    type: ClassVar[str] = "text_delta"
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CallProgress(Event):
    """What a running tool says of its work. Not in the log: its `id` is that of the event before it."""

    type: ClassVar[str] = "call_progress"
    call_id: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ReplyRestarted(Event):
    """The reply starts over, so drop its deltas so far. Not in the log."""

    type: ClassVar[str] = "reply_restarted"


@dataclass(frozen=True, slots=True, kw_only=True)
class UnknownEvent(Event):
    """An event that a newer Airwing wrote."""

    type: ClassVar[str] = "unknown"
    tag: str
    data: dict[str, Any]
