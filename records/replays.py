"""A replay beside its original."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from .jobs import JobStatus, Record
from .usage import Usage

RESULT_CHARS = 2_000


@dataclass(frozen=True, slots=True, kw_only=True)
class ComparedCall(Record):
    """A tool call of a job, or of one of its sub-agents."""

    job_id: str
    id: str
    name: str
    arguments: dict[str, Any]
    """As the model wrote them."""
    outcome: Literal["ok", "error", "denied", "unknown"] | None
    """None while the call has no result. So are `result` and `handling`."""
    result: str | None
    """The first 2,000 characters."""
    handling: Literal["recorded", "run", "refused"] | None
    """Where a replay's result came from. None in the original."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ComparedJob(Record):
    """What one job did. The fields that it shares with `JobInfo` mean the same."""

    id: str
    agent: str
    model: str | None
    status: JobStatus
    reason: str | None
    error: str | None
    output: Any
    """None unless the job succeeded."""
    calls: tuple[ComparedCall, ...]
    """Its own in order, and then its sub-agents'."""
    steps: int
    usage: Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison(Record):
    """A replay as it stands now, and its original."""

    prompt: str
    metadata: dict[str, Any] = field(hash=False)
    """The original's."""
    original: ComparedJob
    replay: ComparedJob
    same_outcome: bool
    """Both have the same `status` and `reason`."""
    same_output: bool
    same_calls: bool
    """Both made the same calls with the same arguments, in any order. Sub-agents' calls do not count."""
    reused_usage: Usage
    """What the original's sub-agents spent on answers that the replay took from the recording.

    Add it to the replay's usage to compare that with the original's.
    """
