"""A task for the application's own Celery app that runs an agent job, for chains, chords and beat."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, cast

from ..config.modes import LIMIT_FIELDS
from ..records import AirwingError, InvalidInput, JobCancelled, JobFailed, Limits, StoreUnavailable
from ..records.errors import unknown
from ..records.usage import check_positive
from .client import Client

_FIRST_POLL_SECONDS = 0.25


class AgentTaskFailed(AirwingError):
    """The task's job failed or was cancelled. Unlike JobFailed it holds only text, so a result backend can keep it."""

    def __init__(self, message: str, job_id: str, reason: str | None) -> None:
        super().__init__(message, job_id, reason)
        self.job_id, self.reason = job_id, reason

    def __str__(self) -> str:
        return self.args[0]


def agent_task(app: Any, *, client: Client | None = None, poll_seconds: float = 10, **task_options: Any) -> Any:
    """Register a task on `app` whose result is a job's output: `task.s(prompt, tenant=..., **submit's keywords)`.

    The task before it adds its result to the prompt. The task waits by retrying itself, at growing intervals of up
    to `poll_seconds`, so it holds no slot. `task_options` are those of `app.task`, such as `name` and `queue`.
    """
    check_positive("poll_seconds", poll_seconds)

    def run_agent(
        task: Any, *parts: object, job_id: str | None = None, tenant: str | None = None, **options: Any
    ) -> Any:
        request, jobs = task.request, client or Client()
        if tenant is not None:
            jobs = jobs.for_tenant(tenant)
        here = request.is_eager or request.called_directly  # with no worker, nothing could run a retry later
        outage = None
        try:
            job_id = job_id or jobs.submit(_prompt(parts), **_options(options, request.id)).id
            if here or jobs.job(job_id).info().status.ended:
                return jobs.job(job_id).result().output
        except (JobFailed, JobCancelled) as error:
            raise AgentTaskFailed(str(error), error.info.id, error.reason) from None
        except StoreUnavailable as error:
            if here:
                raise
            outage = error
        args, kwargs = ((), {"job_id": job_id}) if job_id else (parts, options)
        if tenant is not None:  # otherwise the message stays one that 0.1's task can read
            kwargs = kwargs | {"tenant": tenant}
        pause = min(_FIRST_POLL_SECONDS * 1.5 ** min(request.retries, 50), poll_seconds)
        # `expires` says how late the task may start. Kept, it would drop the rest of the chain while the job runs.
        raise task.retry(args, kwargs, exc=outage, countdown=pause, expires=None)

    # It is safe to deliver twice, so it is acknowledged late, and outlives a worker that dies under it.
    defaults = {"name": "airwing.run_agent", "acks_late": True, "reject_on_worker_lost": True, "shared": False}
    return app.task(**defaults | task_options | {"bind": True, "max_retries": None})(run_agent)


def _prompt(parts: Sequence[object]) -> str:
    """Celery puts the previous result first, and a prompt reads better with it last."""
    return "\n\n".join(
        part if isinstance(part, str) else json.dumps(part, ensure_ascii=False, default=str)
        for part in reversed(parts)
        if part is not None
    )


def _options(given: dict[str, Any], task_id: str | None) -> dict[str, Any]:
    options = dict(given)
    if task_id and options.get("idempotency_key") is None:
        options["idempotency_key"] = f"celery:{task_id}"  # the same in each delivery and each retry
    if isinstance(options.get("limits"), Mapping):
        limits = cast("Mapping[str, Any]", options["limits"])
        for name in limits.keys() - LIMIT_FIELDS:
            raise InvalidInput(unknown("limit", name, LIMIT_FIELDS))
        options["limits"] = Limits(**limits)
    return options
