"""What a client can learn of webhook endpoints and their deliveries."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from .jobs import JobStatus, Record

WebhookState = Literal["ok", "failing", "paused", "unserved"]


@dataclass(frozen=True, slots=True, kw_only=True)
class WebhookInfo(Record):
    """An endpoint and its health. `server`, `statuses` and `tenant` are those of the worker that reported last."""

    name: str
    server: str
    """The scheme, host and port of its URL."""
    statuses: tuple[JobStatus, ...]
    tenant: str | None
    state: WebhookState
    """`failing`: the last attempt failed. `paused`: it gets only probes. `unserved`: no live worker has it."""
    pending: int
    """Deliveries that are being sent or retried."""
    full: bool
    """Whether `pending` is at its limit, so that further changes wait in the feed."""
    failed: int
    """Deliveries that have given up, and can be sent again."""
    delivered: int
    errors: int
    """Attempts that failed."""
    dropped: int
    """Failed deliveries that were deleted for their age, or to make room."""
    oldest_pending_at: datetime | None
    """When the longest wait began: that of a pending delivery, or of a status change that no worker has read yet."""
    last_success_at: datetime | None
    last_error_at: datetime | None
    last_error: str | None
    seen_at: datetime
    """When a worker last had this endpoint, to within 5 seconds."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FailedDelivery(Record):
    """A status change that an endpoint did not accept in time."""

    id: str
    """Its `webhook-id` header."""
    type: str
    job_id: str
    tenant: str | None
    attempts: int
    error: str
    """Why the last attempt failed."""
    changed_at: datetime
    """When the job's status changed: the body's `timestamp`."""
    last_attempt_at: datetime | None
    failed_at: datetime
