"""The three tool contexts, which tell a tool more and more about the job that calls it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from ...context import Context
from ...records import Limits, RunItem, Usage
from ...stores.protocols.notes import NoteStore


@dataclass
class Spent:
    """What a job has used so far."""

    usage: Usage
    steps: int
    seconds: float


@dataclass
class JobScope:
    """What the agent loop tells the tools of one job."""

    job_id: str
    session: str
    agent: str
    mode: str
    metadata: Mapping[str, Any]
    limits: Limits
    spent: Callable[[], Spent]
    notes: Callable[[int], NoteStore]
    """Opens the job's notebook, given the most notes that it may hold."""
    progress: Callable[[str, str], None] = lambda call_id, text: None
    tenant: str | None = None
    replay: bool = False


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """Identifies the job and the call. A tool gets one by annotating its first parameter with this class."""

    job_id: str = ""
    session: str = ""
    call_id: str = ""
    agent: str = ""
    mode: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """A copy of what was given to `submit`."""
    tenant: str | None = None
    """None in the operator's job. `session` is a name within the tenant, so two tenants may have the same."""
    replay: bool = False
    """Whether the job is a replay, or a replay's child. A hook that has side effects should then skip them."""
    _progress: Callable[[str, str], None] | None = field(default=None, repr=False, compare=False)

    def progress(self, text: str) -> None:
        """Tell the job's followers how the call is going. It never blocks, and any thread may call it."""
        if self._progress:
            self._progress(self.call_id, str(text))

    @property
    def idempotency_key(self) -> str:
        """A key that is unique to this call, and stays the same when it is run again after a crash."""
        return f"{self.job_id}:{self.call_id}"


@dataclass(frozen=True, kw_only=True)
class ExecutionAwareToolContext(ToolContext):
    """A `ToolContext` that also has the job's usage, its limits and the size of its context."""

    usage: Usage = field(default_factory=Usage)
    steps: int = 0
    seconds: float = 0.0
    limits: Limits = field(default_factory=Limits)
    tokens: int = 0
    """The size of the context now."""
    working_tokens: int = 0
    window_tokens: int = 0
    # For the memory group. Both are None outside a job.
    _context: Context | None = field(default=None, repr=False, compare=False)
    _notes: Callable[[int], NoteStore] | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class HistoryAwareToolContext(ExecutionAwareToolContext):
    """An `ExecutionAwareToolContext` that also has the session's history."""

    history: tuple[RunItem, ...] = field(default=(), repr=False)
    """The session's whole log so far: also what was masked, summarised or rewound."""


LEVELS = (ToolContext, ExecutionAwareToolContext, HistoryAwareToolContext)


def make_context(level: type[ToolContext], context: Context, job: JobScope, call_id: str) -> ToolContext:
    """A snapshot of the job, with no more in it than `level` holds."""
    known: dict[str, Any] = {"job_id": job.job_id, "session": job.session, "agent": job.agent, "mode": job.mode}
    known |= {"call_id": call_id, "metadata": deepcopy(dict(job.metadata)), "_progress": job.progress}
    known |= {"tenant": job.tenant, "replay": job.replay}
    if level is not ToolContext:
        spent = job.spent()
        known |= {"usage": spent.usage, "steps": spent.steps, "seconds": spent.seconds, "limits": job.limits}
        known |= {**window_of(context), "_notes": job.notes}
    if level is HistoryAwareToolContext:
        known["history"] = context.history
    return level(**known)


def window_of(context: Context) -> dict[str, Any]:
    """The fields of an `ExecutionAwareToolContext` that come from the `Context`."""
    return {
        "tokens": context.tokens,
        "working_tokens": context.working_tokens,
        "window_tokens": context.window_tokens,
        "_context": context,
    }
