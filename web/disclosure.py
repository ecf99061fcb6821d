"""What a tenant's key is shown of its own jobs: none of the operator's details, and no content without `read`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..records import JobInfo
from .callers import Caller

WITHHELD = "The operator can see the details."

# The errors of these reasons are about the job alone. Others can name agents, settings, paths and providers' accounts.
_OWN_FAULTS = (
    *("max_steps", "max_tokens", "max_cost", "max_seconds", "group_max_cost", "tenant_max_cost"),
    *("blocked", "repeated_calls", "refused", "empty_reply", "output_limit", "invalid_output"),
)


def shown_job(caller: Caller, job: JobInfo) -> JobInfo:
    if not caller.key:
        return job
    job = replace(job, error=_shown_error(job.error, job.reason), worker=None)
    if "read" in caller.scopes:
        return job
    job = replace(job, title="", error=None, metadata={}, pending=(), children_pending=())
    return replace(job, knowledge=(), knowledge_filter=None, notebook=None)  # a job inherits these from its session


def shown_record(caller: Caller, record: dict[str, Any]) -> dict[str, Any]:
    """An event or an exported job, as JSON data. It goes by the fields' names, so it covers events of any type."""
    if not caller.key:
        return record
    hidden = {
        "error": _shown_error(record.get("error"), record.get("reason")),
        "traceback": None,
        "worker": record.get("worker") and "",
    }
    return {name: hidden.get(name, value) for name, value in record.items()}


def _shown_error(error: str | None, reason: str | None) -> str | None:
    return error if not error or reason in _OWN_FAULTS else WITHHELD
