"""What the parts of the session store in memory share."""

from __future__ import annotations

import threading
import time

from ...records import (
    WorkerInfo,
)
from ...records import transitions as t
from ...records.jobs import StatusChange
from ..refusals import refusal
from .lifecycle import Group, Job, Lifecycle, Session


class Tables:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._life = Lifecycle()
        self._jobs: dict[str, Job] = {}
        self._sessions: dict[str, Session] = {}
        self._scopes: dict[str, Session] = {}
        self._groups: dict[str, Group] = {}
        self._keys: dict[tuple[str | None, str], Job] = {}
        self._garbage: set[str] = set()
        self._claimed: dict[tuple[str, int], float] = {}
        self._workers: dict[str, tuple[WorkerInfo, float]] = {}
        self._paces: dict[str, float] = {}
        self._consumers: dict[str, tuple[int, dict[str, tuple[StatusChange, float]]]] = {}

    def _job(self, job_id: str) -> Job:
        if job_id not in self._jobs:
            raise refusal("no_job", job_id)
        return self._jobs[job_id]

    def _session(self, name: str) -> Session:
        if name not in self._sessions:
            self._sessions[name] = session = Session(name, expires=0)
            self._scopes[session.scope] = session
        return self._sessions[name]

    def _purge(self, session: Session) -> list[str]:
        if session.open or not self._scopes.pop(session.scope, None):
            return []
        del self._sessions[session.name]
        self._garbage.add(session.scope)
        scopes = [session.scope]
        for job in session.jobs:
            del self._jobs[job.info.id]
            self._keys.pop(key_of(job.order), None)
            if job.group:
                job.group.jobs.discard(job)
                job.group.ended.pop(job, None)
                job.group.expires = time.time() + job.group.retention
            for child in job.children:
                scopes += self._purge(child.session)
        return scopes


def key_of(submission: t.Submission) -> tuple[str | None, str]:
    return submission.session if submission.key_in_session else None, submission.idempotency_key or ""


def stored(job: Job) -> t.StoredJob:
    return t.StoredJob(info=job.info, spec=job.order.spec, scope=job.session.scope, first=job.first, last=job.last)
