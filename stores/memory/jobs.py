"""`Jobs` in memory."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence

from ...records import (
    CallDecided,
    JobInfo,
    JobStatus,
    MessageAdded,
    Page,
    Usage,
    log,
)
from ...records import transitions as t
from ...records.bounds import MAX_JOBS_PER_SESSION, MAX_UNREAD_MESSAGES
from ..refusals import refusal
from .lifecycle import Group, Job, Session, millis
from .tables import Tables, key_of, stored


class MemoryJobs(Tables):
    async def submit(self, submission: t.Submission) -> tuple[str, Sequence[t.Ready]]:
        s = submission
        with self._lock:
            if earlier := self._jobs.get(s.id) or self._keys.get(key_of(s)):
                if earlier.order.fingerprint != s.fingerprint:
                    raise refusal("key_reused", earlier.info.id)
                return earlier.info.id, ()
            self._check(s, self._sessions.get(s.session) or Session(s.session))
            session = self._session(s.session)
            if s.if_busy == "interrupt":
                for earlier in session.line[::-1]:
                    self._life.cancel(earlier, "interrupted")
            job = self._add(s, session)
            if s.delay:
                job.timer = time.time() + s.delay
                job.update(reason="delayed")
            else:
                self._life.join_line(job)
            self._life.record_change(job)
            return s.id, self._life.take_readied()

    def _check(self, s: t.Submission, session: Session) -> None:
        if s.scope and s.scope != session.scope:
            raise refusal("session_replaced", s.session)
        if len(session.jobs) >= MAX_JOBS_PER_SESSION:
            raise refusal("session_full", s.session)
        if s.parent and (s.parent not in self._jobs or self._jobs[s.parent].info.status.ended):
            raise refusal("lease_lost", s.parent)
        if s.if_busy == "reject" and session.line:
            raise refusal("busy", s.session)

    def _add(self, s: t.Submission, session: Session) -> Job:
        session.agent = s.agent or session.agent or t.DEFAULT_AGENT
        session.mode = s.mode or session.mode or s.default_mode
        session.knowledge = session.knowledge if s.knowledge is None else s.knowledge
        session.notebook = s.notebook or session.notebook
        session.retention = next(r for r in (s.retention, session.retention, s.default_retention) if r is not None)
        session.expires = None
        info = JobInfo(
            id=s.id,
            status=JobStatus.QUEUED,
            reason=None,
            error=None,
            agent=session.agent,
            mode=session.mode,
            session=s.session,
            title=s.spec.title,
            metadata=s.spec.metadata,
            knowledge=session.knowledge,
            notebook=session.notebook,
            group=s.group,
            parent=s.parent,
            priority=s.priority,
            limits=s.spec.limits,
            created_at=log.moment(millis()),
            started_at=None,
            finished_at=None,
            steps=0,
            attempts=0,
            usage=Usage(cost=0.0),
            pending=(),
            worker=None,
        )
        group = self._groups.setdefault(s.group, Group(s.default_retention)) if s.group else None
        parent = self._jobs[s.parent] if s.parent else None
        self._jobs[s.id] = job = Job(info, s, next(self._life.serials), session, group, parent, s.rank)
        session.jobs.append(job)
        if s.idempotency_key:
            self._keys[key_of(s)] = job
        if parent:
            parent.children.append(job)
        elif group:
            group.jobs.add(job)
        return job

    async def cancel(self, job_id: str) -> tuple[bool, Sequence[t.Ready]]:
        with self._lock:
            return self._life.cancel(self._job(job_id), "cancelled"), self._life.take_readied()

    async def send(self, job_id: str, message: MessageAdded, nonce: str) -> None:
        with self._lock:
            job = self._job(job_id)
            if nonce in job.sent:
                return
            if job.info.status.ended:
                raise refusal("ended", job_id)
            if len(job.inbox) >= MAX_UNREAD_MESSAGES:
                raise refusal("inbox_full", job_id)
            job.inbox.append(message)
            job.sent.add(nonce)

    async def decide(self, job_id: str, decision: CallDecided, fingerprint: str) -> Sequence[t.Ready]:
        with self._lock:
            job, call_id = self._job(job_id), decision.call_id
            if call_id in job.decided:
                if job.decided[call_id] != fingerprint:
                    raise refusal("decided", call_id)
                return ()
            if job.info.status.ended:
                raise refusal("ended", job_id)
            pending = {call.id: call for call in job.info.pending}
            if not (call := pending.pop(call_id, None)):
                raise refusal("no_call", call_id)
            if call.expires_at and call.expires_at.timestamp() <= time.time() and decision.verdict != "expired":
                raise refusal("decided", call_id)
            job.update(pending=tuple(pending.values()))
            job.decided[call_id] = fingerprint
            job.inbox.append(decision)
            self._life.wake(job)
            return self._life.take_readied()

    async def job(self, job_id: str) -> t.StoredJob | None:
        with self._lock:
            return stored(job) if (job := self._jobs.get(job_id)) else None

    async def input(self, job_id: str) -> t.JobInput | None:
        return job.order.input if (job := self._jobs.get(job_id)) else None

    async def jobs(self, filters: Mapping[str, str], cursor: str | None, limit: int) -> Page[JobInfo]:
        with self._lock:
            found = [
                job
                for job in reversed(self._jobs.values())
                if (cursor is None or job.serial < int(cursor))
                and all(getattr(job.info, name) == value for name, value in filters.items())
                and not (job.parent and "group" in filters)
            ]
        return Page([job.info for job in found[:limit]], str(found[limit - 1].serial) if found[limit:] else None)
