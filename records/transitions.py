"""What clients and workers hand to the session store, and what they get back. Public, for custom stores."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from .context_events import FileWritten
from .events import CallProgress, CallWaiting, Event, JobEnded, JobPaused, ModelReplied
from .jobs import FOR_PEOPLE, IfBusy, JobInfo, JobStatus, OriginKind, PendingCall, Priority
from .usage import Limits, Usage

__all__ = [
    "Admission",
    "Backlog",
    "Claim",
    "Commit",
    "Declined",
    "ImportedSession",
    "JobInput",
    "JobSpec",
    "Lane",
    "Lease",
    "PlannedCall",
    "ProgressBatch",
    "Ready",
    "Standing",
    "StoredJob",
    "StoredSession",
    "Submission",
    "Swept",
    "Terms",
]

DEFAULT_AGENT = "assistant"
DEFAULT_KNOWLEDGE = ("default",)

# Work that has started goes before any that has not. 0 is served first.
RESUMED = 0
RANKS: dict[Priority, int] = {"high": 1, "normal": 2, "low": 3}
ALL_RANKS = (RESUMED, *RANKS.values())


@dataclass(frozen=True, slots=True, kw_only=True)
class ReplaySpec:
    """What a replay and its children need to know."""

    scope: str
    """The replay's own, which has the recording."""
    metadata: dict[str, Any]
    """The original's, for instructions, hooks and tools. The job has none, so no application takes it for its own."""
    shared_notes: bool
    """The original had a named notebook, so its children shared their notes with it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobSpec:
    """The parts of a job that a store keeps and returns, but never looks into."""

    title: str = ""
    metadata: dict[str, object] = field(default_factory=dict[str, object])
    limits: Limits = field(default_factory=Limits)
    retry_of: str | None = None
    ancestors: tuple[Limits, ...] = ()
    """The limits of a child's parent, then of its grandparent."""
    parent_agents: tuple[str, ...] = ()
    """The agents of a child's parent, then of its grandparent. Empty if 0.1 submitted the child."""
    guarded_by: tuple[str, ...] = ()
    """Those of them that have hooks, which cover the child too."""
    tool_groups: tuple[str, ...] | None = None
    """The groups that a child may have: its parent's or, for a named sub-agent, `mode_groups`."""
    mode_groups: tuple[str, ...] | None = None
    """For a child, the groups that the mode binds on the top job's worker."""
    top_limits: Limits | None = None
    """For a child, the limits that the top job was submitted with."""
    trace: dict[str, str] = field(default_factory=dict[str, str])
    """The submitter's W3C trace context."""
    origin: str | None = None
    origin_kind: OriginKind | None = None
    """With `origin`, as in `JobInfo`. Version 0.1 set neither, and its retries have only `retry_of`."""
    retry_key: str | None = None
    """A hash of the idempotency key that this retry was asked for with."""
    replay: ReplaySpec | None = None
    """Only Airwing's own store is given one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobInput:
    """A job's prompt and files. The files' contents are in the blob store."""

    prompt: str
    files: tuple[FileWritten, ...] = ()
    checked: bool = False
    """`prompt` is what the job's hooks made of it, so they are not asked again."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Tick:
    """A schedule's step from one tick to the next. Times are in milliseconds. Only Airwing's own store is given one."""

    schedule: str
    """Qualified with its tenant."""
    revision: str
    """Changes with each step and each edit of the schedule, so only one worker can take this step."""
    at: int
    following: int
    missed: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Submission:
    """A new job. `agent`, `mode`, `knowledge` and its filter, `notebook` and `retention` default to the session's."""

    id: str
    session: str
    input: JobInput
    spec: JobSpec = field(default_factory=JobSpec)
    scope: str | None = None
    """The scope that the files were stored under. The session must still have it."""
    agent: str | None = None
    mode: str | None = None
    knowledge: tuple[str, ...] | None = None
    knowledge_filter: dict[str, list[Any]] | None = None
    """In canonical form, so equal filters have equal JSON. See `FilterKeeper`."""
    notebook: str | None = None
    retention: float | None = None
    default_mode: str = "copilot"
    default_retention: float = 0
    priority: Priority = "normal"
    delay: float = 0
    if_busy: IfBusy = "queue"
    group: str | None = None
    idempotency_key: str | None = None
    key_in_session: bool = False
    fingerprint: str = ""
    """Of the arguments: the same key with another fingerprint is a conflict."""
    parent: str | None = None
    parent_call: str = ""
    start_at: datetime | None = None
    """The time that `delay` runs to, if the caller gave one. A store need not read it."""
    tick: Tick | None = None

    @property
    def rank(self) -> int:
        return RESUMED if self.parent else RANKS[self.priority]


@dataclass(frozen=True, slots=True)
class Ready:
    """A job is ready for a worker. This is the whole of a broker's message, and it is only a hint."""

    job_id: str
    mode: str
    rank: int
    millis: int
    agent: str | None = None
    """Set by a `Scheduler`. The message then goes only to the workers that have this agent."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredJob:
    """A job's record in the store."""

    info: JobInfo
    spec: JobSpec
    scope: str
    first: int
    """The position of the job's first event; 0 while it has none."""
    last: int
    """The position of its last event; 0 until it has ended."""
    has_children: bool | None = field(default=None, compare=False)
    """None if the store does not say. False saves a client the search for its children's pending calls."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredSession:
    """A session's record in the store."""

    scope: str
    """The private id that the log, files and notes are under. A session made again by the same name has another."""
    length: int
    notebook: str | None
    agent: str | None = None
    mode: str | None = None
    """With `agent`, what the next job inherits. None if that is the default, or the store does not say."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportedSession:
    """A whole session for a `SessionImporter`. The fields after `events` are what its next job inherits."""

    scope: str
    """The reservation's, which has the files and notes already."""
    events: Sequence[Event]
    """Each keeps its `job_id` and its `time`. No such job is stored."""
    agent: str | None = None
    mode: str | None = None
    knowledge: tuple[str, ...] | None = None
    notebook: str | None = None
    retention: float = 0


@dataclass(frozen=True, slots=True)
class Lease:
    """A worker's right to run one job. It runs out after `seconds`, unless it is renewed."""

    job_id: str
    worker: str
    token: str
    seconds: float


@dataclass(frozen=True, slots=True)
class Terms:
    """The jobs that a worker will take."""

    agents: Collection[str]
    max_crashes: int


@dataclass(frozen=True, slots=True)
class Declined:
    """The job is outside the worker's terms, and stays ready."""

    agent: str
    age_seconds: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Standing:
    """The store's time, the usage so far and the job's inbox, as of a claim or a commit."""

    millis: int
    usage: tuple[Usage, ...]
    """The job's, then each ancestor's, descendants included."""
    group_cost: float = 0.0
    group_max_cost: float | None = None
    inbox: tuple[Event, ...] = ()
    """A store may give only the first of many events. The commit that takes them returns the next."""
    carried: bool = False
    """`inbox` is what an earlier job of the session left unread. The job's own inbox follows."""
    ready: Sequence[Ready] = ()
    accepted: bool = True
    tenant_cost: float = 0.0
    """What the job's tenant has spent in this period."""
    tenant_max_cost: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    """What a worker gets with a lease: the job, and where its log stands."""

    job: StoredJob
    input: JobInput | None
    """None once the job's first events are in the log. A store may also leave a large one to `SessionStore.input`."""
    position: int
    crashes: int
    """Leases lost in a row, without progress."""
    takeover: bool
    seconds: float
    standing: Standing


@dataclass(frozen=True, slots=True, kw_only=True)
class Commit:
    """One atomic write by a lease's holder. Events that end in `JobEnded` or `JobPaused` give the lease up."""

    serial: int
    """Counts the lease's commits from 1, so that a repeat is known as one."""
    position: int
    """The length that the log must have."""
    events: Sequence[Event] = ()
    usage: Usage | None = None
    seconds: float = 0.0
    """The job's running time so far."""
    progress: bool = False
    """Sets the count of crashes back to 0."""
    no_attempt: bool = False
    """The claim only served to give the job up, so it does not count among its attempts."""
    inbox_taken: int = 0
    if_inbox_empty: bool = False
    """Write nothing, and answer `accepted=False`, if the inbox holds anything."""
    pause_as: JobStatus = JobStatus.WAITING
    wake_seconds: float | None = None
    """When a paused job is ready again. None leaves that to a decision or a child's end."""
    replicated: bool = False
    model_calls: Sequence[tuple[str, Usage]] = ()
    """The model and the usage of each call that was answered since the last commit, for a `UsageKeeper`."""

    @property
    def closing(self) -> JobEnded | JobPaused | None:
        last = self.events[-1] if self.events else None
        return last if isinstance(last, JobEnded | JobPaused) else None

    @property
    def steps(self) -> int:
        return sum(isinstance(event, ModelReplied) for event in self.events)

    @property
    def pending(self) -> list[PendingCall]:
        return [
            PendingCall(id=e.call_id, name=e.name, arguments=e.arguments, kind=e.kind, expires_at=e.expires_at)
            for e in self.events
            if isinstance(e, CallWaiting) and e.kind in FOR_PEOPLE
        ]


@dataclass(frozen=True, slots=True)
class ProgressBatch:
    """What a job's running tools have said since the batch before. Batches are ordered by `position`, then `index`."""

    position: int
    """The length of the log when the batch was written."""
    index: int
    reports: tuple[CallProgress, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class PlannedCall:
    """A model call that a job asks a `CallGate` to admit."""

    model: str
    turn_seconds: float = 0.0
    """The time that it takes up under the model's rate limit. 0 if there is no limit."""
    patience: float | None = 0.0
    """The seconds that the job may wait in its slot for the turn. None if it cannot park, and must not be refused."""
    usage: Usage | None = None
    """What to reserve in shared budgets. None leaves them alone. Without a cost, the store estimates one."""
    ancestors: Sequence[Limits] = ()
    """The limits of the job's parent, then of its grandparent."""


@dataclass(frozen=True, slots=True)
class Admission:
    """A `CallGate`'s answer. An admitted call is sent after `wait_seconds`. The last two verdicts park the job."""

    verdict: Literal["admitted", "spent", "rate_limited", "budget_reserved"]
    wait_seconds: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Swept:
    """The result of a sweep. `more` says that it stopped at its batch size."""

    ready: Sequence[Ready]
    garbage: Sequence[str]
    """The scopes of deleted sessions, whose files and notes are still to be dropped."""
    more: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Lane:
    """The ready jobs of one mode and agent."""

    mode: str
    agent: str
    ready: int
    crashed: int
    """How many more are ready, and have crashed more often than the worker's terms allow."""
    first: Sequence[tuple[str, float]]
    """The first few jobs: each one's id, and its age in seconds."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Backlog:
    """The ready jobs of a worker's modes, and the store's time."""

    millis: int
    lanes: Sequence[Lane]
