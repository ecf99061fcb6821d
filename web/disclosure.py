"""What a tenant's key is shown of its own jobs: none of the operator's details, and no content without `read`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..records import JobInfo
from ..records.disclosure import shown_error
from .callers import Caller


def shown_job(caller: Caller, job: JobInfo) -> JobInfo:
    if not caller.key:
        return job
    job = replace(job, error=shown_error(job.error, job.reason), worker=None)
    if "read" in caller.scopes:
        return job
    job = replace(job, title="", error=None, metadata={}, pending=(), children_pending=())
    return replace(job, knowledge=(), knowledge_filter=None, notebook=None)  # a job inherits these from its session


def shown_record(caller: Caller, record: dict[str, Any]) -> dict[str, Any]:
    """An event or an exported job, as JSON data. It goes by the fields' names, so it covers events of any type."""
    if not caller.key:
        return record
    hidden = {
        "error": shown_error(record.get("error"), record.get("reason")),
        "traceback": None,
        "worker": record.get("worker") and "",
    }
    return {name: hidden.get(name, value) for name, value in record.items()}
