"""What a client can learn of jobs, groups and workers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any, Generic, Literal, TypeVar

from .codec import plain
from .errors import AirwingError
from .usage import Limits, Usage

T = TypeVar("T")

Priority = Literal["high", "normal", "low"]
IfBusy = Literal["queue", "reject", "interrupt"]
OriginKind = Literal["retry", "replay", "fork"]
WaitKind = Literal["approval", "question", "callback", "child", "sleep"]
"""In order of precedence: a job with several waits has the first one's kind as its reason."""
FOR_PEOPLE = ("approval", "question")


class JobStatus(StrEnum):
    """Where a job is in its life. The last three are final."""

    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self in (JobStatus.SUCCEEDED, JobStatus.FAILED, JobStatus.CANCELLED)


@dataclass(frozen=True, slots=True)
class Record:
    """The base of the records that clients return."""

    def to_dict(self) -> dict[str, Any]:
        """This record as JSON data."""
        return plain(self)


@dataclass(frozen=True, slots=True, kw_only=True)
class PendingCall(Record):
    """A call that waits for a person to approve it or to answer it."""

    id: str
    name: str
    arguments: dict[str, Any]
    kind: Literal["approval", "question"]
    expires_at: datetime | None = None
    job_id: str = ""
    """The job that made the call, and on which to decide it. A call's id is unique only within its job."""
    asked_at: datetime | None = field(default=None, compare=False)
    """When it began to wait. None if the store did not record that."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobInfo(Record):
    """A job as it stands now."""

    id: str
    status: JobStatus
    reason: str | None
    """Why the job is queued or waiting, or why it failed or was cancelled. An open set."""
    error: str | None
    """A sentence on what went wrong."""
    agent: str
    mode: str
    session: str
    title: str
    """The start of the prompt."""
    metadata: dict[str, Any]
    knowledge: tuple[str, ...]
    notebook: str | None
    group: str | None
    parent: str | None
    priority: Priority
    limits: Limits
    """The limits given to `submit`."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    steps: int
    attempts: int
    """0 until the job starts, then 1, and one more for each worker that died or lost its lease."""
    usage: Usage
    """The job's own usage and its children's."""
    pending: tuple[PendingCall, ...]
    """The job's own calls that wait for a person."""
    worker: str | None
    unread: int = 0
    """Messages from `send` that no job has read yet. If this job has ended, its session's next job reads them."""
    knowledge_filter: dict[str, list[Any]] | None = None
    """The values that each field of a document's metadata must have one of. `{}` if an earlier filter was lifted."""
    children_pending: tuple[PendingCall, ...] = ()
    """The pending calls of its children and grandchildren. Only `job.info()` fills it: it is empty in a listing."""
    tenant: str | None = None
    """None for the operator's job. `session`, `group`, `knowledge` and `notebook` are named within the tenant."""
    origin: str | None = None
    """The id of the job that this one was made from. That job may have been deleted since."""
    origin_kind: OriginKind | None = None
    """How it was made from that job. A replay's children have "replay" too, and no `origin`."""

    def __post_init__(self) -> None:
        if self.pending:  # here, so that no store has to keep `job_id`
            object.__setattr__(self, "pending", tuple(replace(call, job_id=self.id) for call in self.pending))


class _JobError(AirwingError):
    """A job ended without an answer."""

    _how: str

    def __init__(self, info: JobInfo) -> None:
        super().__init__(info)
        self.info = info
        self.reason = info.reason

    def __str__(self) -> str:
        detail = f": {self.info.error}" if self.info.error else "."
        why = f" ({self.reason})" if self.reason != self.info.status else ""
        return f"Job {self.info.id} {self._how}{why}{detail}"


class JobFailed(_JobError):
    """The job ended without an answer. `reason` names why, and `info` has the rest."""

    _how = "failed"


class JobCancelled(_JobError):
    """The job was cancelled."""

    _how = "was cancelled"


@dataclass(frozen=True, slots=True, kw_only=True)
class Citation(Record):
    """A passage that an answer cites as `[number]`."""

    number: int
    collection: str | None
    """None for a file of the workspace, whose path is `key`."""
    key: str
    line: int
    page: int | None = None
    text: str
    """The passage as the model saw it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobResult(Record):
    """A successful job's output, the passages that it cites, and what it spent."""

    output: Any
    usage: Usage
    steps: int
    citations: list[Citation] = field(default_factory=list[Citation], hash=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionInfo(Record):
    """A session as it stands now."""

    id: str
    """Its name."""
    agent: str | None
    """The agent of its latest job. A fork without jobs has its source's, as it has the mode."""
    mode: str | None
    jobs: int
    events: int
    """The length of its log. A fork's includes what was copied."""
    busy: bool
    """Whether it has an unfinished job."""
    forked: bool
    parent: str | None
    """For a sub-agent's session, the job that delegated to it."""
    latest_job: str | None
    """The id of the job that was submitted last. `status` and `title` are that job's. None for a fork without jobs."""
    status: JobStatus | None
    title: str | None
    created_at: datetime
    used_at: datetime
    """When its latest job was submitted, or else when it was forked."""
    tenant: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerInfo(Record):
    """A live worker, as of its last heartbeat."""

    id: str
    modes: tuple[str, ...]
    agents: tuple[str, ...]
    concurrency: int
    running: int
    started_at: datetime
    draining: bool = False
    mode_groups: dict[str, tuple[str, ...]] = field(default_factory=dict[str, tuple[str, ...]], hash=False)
    """Each mode's tool groups. This and the next two are empty for a worker of 0.1."""
    agent_groups: dict[str, tuple[str, ...]] = field(default_factory=dict[str, tuple[str, ...]], hash=False)
    """The `tool_groups` of each agent that narrows its mode's."""
    descriptions: dict[str, str] = field(default_factory=dict[str, str], hash=False)
    """The `description` of each agent that has one. They are cut evenly to 64,000 characters in all."""


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupInfo(Record):
    """A group's caps, its counts of jobs, and what they have spent."""

    name: str
    max_cost: float | None
    max_running: int | None
    jobs: int
    ended: int
    usage: Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueInfo(Record):
    """The jobs of one mode that are ready for a worker."""

    mode: str
    depth: int
    oldest_seconds: float


@dataclass(frozen=True, slots=True, kw_only=True)
class StatusChange(Record):
    """An entry of the updates feed: a job's new status."""

    id: str
    job_id: str
    session: str
    status: JobStatus
    reason: str | None
    time: datetime
    parent: str | None = None
    """Set for a sub-agent's job, which has its parent's metadata."""
    metadata: dict[str, Any] = field(default_factory=dict[str, Any])
    tenant: str | None = None


class Page(list[T], Generic[T]):
    """One page of a listing. Pass `cursor` back for the next; it is None on the last."""

    def __init__(self, items: Iterable[T] = (), cursor: str | None = None) -> None:
        super().__init__(items)
        self.cursor = cursor
