"""The ways in which a run of the loop ends."""

from __future__ import annotations

from dataclasses import dataclass

from ...records import JobEnded, JobStatus
from ...records.provider_errors import strip_image_data
from ...records.secrets import redact

MAX_ERROR_CHARS = 2_000


@dataclass(frozen=True, slots=True)
class Pause:
    """The job gives up its slot, until a decision, a child's end or `wake_seconds`."""

    reason: str
    wake_seconds: float | None = None
    status: JobStatus = JobStatus.WAITING
    for_inbox: bool = False
    """The job waits for an event in its inbox, so it must not pause if one has just arrived."""


Outcome = JobEnded | Pause
DRAINED = Pause("drained", 0, JobStatus.QUEUED)
NO_THREAD = Pause("no_thread", 1, JobStatus.QUEUED)


class Stop(Exception):
    """Raised by any part of a step to end the loop's run with `outcome`."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome


def failed(reason: str, error: str) -> JobEnded:
    return JobEnded(status=JobStatus.FAILED, reason=reason, error=error_text(error))


def error_text(error: str) -> str:
    """An error as it may be logged: without secrets or images, and within the limit."""
    return redact(strip_image_data(error[: 2 * MAX_ERROR_CHARS]))[:MAX_ERROR_CHARS]
