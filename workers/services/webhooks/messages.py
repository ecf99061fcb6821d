"""The id and the body that a status change is sent with."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from ....records import JobInfo, JobStatus, StatusChange
from ....records.disclosure import shown_error
from ....stores.redis.webhooks import Change, Message


@dataclass(frozen=True, slots=True)
class _Body:
    """The JSON of a delivery."""

    type: str
    timestamp: datetime
    data: JobInfo | dict[str, Any]


@cache
def _adapter() -> TypeAdapter[_Body]:
    return TypeAdapter(_Body)


def message_for(endpoint: str, source: Change, *, for_tenant: bool) -> Message:
    """An endpoint `for_tenant` may be the tenant's own server, so it gets only what the tenant's key would."""
    change, job = source.change, source.job and _as_of(source.change, source.job)
    if job and for_tenant:
        job = replace(job, error=shown_error(job.error, job.reason), worker=None)
    kind = f"job.{change.status}"
    digest = hashlib.sha256(f"{endpoint} {change.job_id} {change.id}".encode()).hexdigest()
    body = _Body(kind, change.time, job or _deleted_job(change))
    return Message(source, f"msg_{digest[:32]}", kind, _adapter().dump_json(body))


def _deleted_job(change: StatusChange) -> dict[str, Any]:
    known = {name: getattr(change, name) for name in ("status", "reason", "session", "parent", "tenant", "metadata")}
    return {"id": change.job_id, **known, "deleted": True}


def _as_of(change: StatusChange, job: JobInfo) -> JobInfo:
    """The job, which may have moved on since the change, without the fields that would contradict it."""
    ended = change.status.ended
    return replace(
        job,
        status=change.status,
        reason=change.reason,
        # A title is raw until `on_input` has passed the prompt, and only a step proves that it has.
        title=job.title if job.steps else "",
        error=job.error if ended else None,
        finished_at=job.finished_at if ended else None,
        pending=job.pending if change.status == JobStatus.WAITING else (),
        worker=job.worker if change.status == JobStatus.RUNNING else None,
    )
