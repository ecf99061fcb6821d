"""The error and the message for each refusal code that the session scripts return."""

from __future__ import annotations

from ...records import AirwingError, Conflict, InvalidInput, NotFound, SessionBusy, StoreUnavailable
from ...records.bounds import MAX_JOBS_PER_SESSION, MAX_MESSAGE_KEYS, MAX_UNREAD_MESSAGES
from ...records.errors import Archived, Forbidden, LeaseLost, QueueFull
from ...records.tenants import MAX_CONSUMERS, MAX_KEYS, split_name

_REFUSALS: dict[str, tuple[type[AirwingError], str]] = {
    "no_job": (NotFound, "There is no job {!r}. It may have passed its retention, or be in another namespace."),
    "no_session": (NotFound, "There is no session {!r}. It may have passed its retention."),
    "no_call": (
        NotFound,
        "The job has no pending call {!r}. Its info lists those that wait, and a sub-agent's are in its own job.",
    ),
    "key_reused": (Conflict, "This idempotency key made job {}, with other arguments. Use a new key for a new job."),
    "decided": (Conflict, "Call {!r} has been decided otherwise, or its time has run out."),
    "resolved": (Conflict, "Call {!r} has been resolved with another result, or its time has run out."),
    "no_callback": (NotFound, "The job has no call {!r} that is running or waits for a callback."),
    "ended": (Conflict, "Job {} has ended. Submit a new job to its session to go on."),
    "session_replaced": (Conflict, "Session {!r} was deleted while its files were being stored. Submit again."),
    "session_exists": (Conflict, "Session {!r} exists already. Fork to a new name."),
    "name_in_use": (Conflict, "Session {!r} exists already. Choose a new name, or delete that session first."),
    "import_lost": (NotFound, "The import of session {!r} was deleted or timed out before its end. Try it again."),
    "busy": (SessionBusy, "Session {!r} has an unfinished job. Wait for it, or cancel it."),
    "filter_busy": (
        SessionBusy,
        "Session {!r} has an unfinished job, so its knowledge_filter cannot change yet. Wait for it, or interrupt it.",
    ),
    "session_full": (InvalidInput, f"Session {{!r}} has {MAX_JOBS_PER_SESSION:,} jobs, the limit. Fork it to go on."),
    "inbox_full": (InvalidInput, f"Job {{}} has {MAX_UNREAD_MESSAGES:,} unread messages, the limit."),
    "sent": (Conflict, "This idempotency key has sent the job another text. Use a new key for a new message."),
    "sent_keys_full": (InvalidInput, f"Job {{}} has had {MAX_MESSAGE_KEYS:,} messages with a key, the limit."),
    "replay_session": (Conflict, "Session {!r} is a replay's, and takes no other job. Fork it to go on for real."),
    "replay_message": (Conflict, "Job {} is a replay, which gets its original's messages and no others."),
    "input_lost": (StoreUnavailable, "Redis lost the prompt of job {} while it was sent. Submit it again."),
    "archived": (
        Archived,
        "This needs data that has been archived, and this process has no database. "
        "Set AIRWING_DATABASE_URL to the workers' value.",
    ),
    "queue_full": (QueueFull, "The tenant has reached its limit of {} queued jobs. Submit again once some have run."),
    "not_given": (Forbidden, "This tenant cannot use the {}."),
    "rosters_full": (Forbidden, "No worker has had the agent {!r}, and the tenant has jobs for too many such agents."),
    "tenant_erased": (Forbidden, "Tenant {!r} has been erased, or its erasure is under way."),
    "released_worker": (Conflict, "Tenant {!r} cannot be created until every worker has been upgraded."),
    "keys_full": (InvalidInput, f"Tenant {{!r}} has {MAX_KEYS:,} keys, the limit. Revoke one first."),
    "consumers_full": (InvalidInput, f"The tenant has {MAX_CONSUMERS} consumers, the limit, so {{!r}} cannot be one."),
    "no_schedule": (NotFound, "There is no schedule {!r}."),
    "schedules_full": (InvalidInput, "There are {} schedules already, which is the limit. Delete one first."),
    "tick_taken": (Conflict, "Schedule {!r} has moved on from this tick."),
    "tick_busy": (SessionBusy, "Job {}, of an earlier tick, had not ended."),
    "lease_lost": (LeaseLost, "This worker no longer holds job {}."),
}


def refusal(code: str, subject: str) -> AirwingError:
    kind, message = _REFUSALS[code]
    error = kind(message.format(split_name(subject)[1]))
    if code == "key_reused":
        vars(error)["earlier_job"] = subject
    elif isinstance(error, Archived):
        error.marker = subject
    return error


def earlier_job_of(error: Conflict) -> str | None:
    """The job that a reused idempotency key made, if the store named it."""
    return vars(error).get("earlier_job")
