"""The session store in memory, for `Agent.run` and for tests."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from ...records import (
    CallDecided,
    Event,
    GroupInfo,
    JobEnded,
    JobInfo,
    JobPaused,
    JobStatus,
    MessageAdded,
    Page,
    QueueInfo,
    Usage,
    WorkerInfo,
    log,
)
from ...records import transitions as t
from ...records.bounds import MAX_JOBS_PER_SESSION, MAX_UNREAD_MESSAGES
from ...records.jobs import StatusChange
from ..refusals import refusal
from ..sessions import REDELIVERY_SECONDS, REPUBLISH_SECONDS, RESERVATION_SECONDS
from ..signals import Watch
from .lifecycle import Group, Job, Lifecycle, Session, millis


class InMemorySessionStore:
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

    # Jobs

    async def submit(self, submission: t.Submission) -> tuple[str, Sequence[t.Ready]]:
        s = submission
        with self._lock:
            if earlier := self._jobs.get(s.id) or self._keys.get(_key(s)):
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
            self._keys[_key(s)] = job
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
            return _stored(job) if (job := self._jobs.get(job_id)) else None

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

    # Logs

    async def session(self, name: str) -> t.StoredSession | None:
        if not (session := self._sessions.get(name)):
            return None
        return t.StoredSession(scope=session.scope, length=len(session.log), notebook=session.notebook)

    async def reserve(self, name: str) -> str:
        with self._lock:
            session = self._session(name)
            if session.expires is not None:
                session.expires = max(session.expires, time.time() + RESERVATION_SECONDS)
            return session.scope

    async def read(self, scope: str, after: int, limit: int) -> list[Event]:
        with self._lock:
            entries = self._scopes[scope].log[after : after + limit] if scope in self._scopes else []
        return [log.stamp(log.decode(data), n, job, at) for n, (data, job, at) in enumerate(entries, after + 1)]

    async def fork(self, source: str, target: str, length: int) -> None:
        with self._lock:
            for name in (source, target):
                if name not in self._sessions:
                    raise refusal("no_session", name)
            old, new = self._sessions[source], self._sessions[target]
            if new.agent:
                raise refusal("session_exists", target)
            new = replace(old, name=target, scope=new.scope, log=old.log[:length], jobs=[], line=[], expires=None)
            self._sessions[target] = self._scopes[new.scope] = new
            self._life.start_idling(new)

    async def delete(self, name: str) -> Sequence[str]:
        with self._lock:
            if name not in self._sessions:
                return ()
            if self._sessions[name].open:
                raise refusal("busy", name)
            return self._purge(self._sessions[name])

    def _purge(self, session: Session) -> list[str]:
        if session.open or not self._scopes.pop(session.scope, None):
            return []
        del self._sessions[session.name]
        self._garbage.add(session.scope)
        scopes = [session.scope]
        for job in session.jobs:
            del self._jobs[job.info.id]
            self._keys.pop(_key(job.order), None)
            if job.group:
                job.group.jobs.discard(job)
                job.group.ended.pop(job, None)
                job.group.expires = time.time() + job.group.retention
            for child in job.children:
                scopes += self._purge(child.session)
        return scopes

    async def collected(self, scope: str) -> None:
        with self._lock:
            self._garbage.discard(scope)

    # Leases

    async def claim(self, hint: t.Ready, lease: t.Lease, terms: t.Terms | None) -> t.Claim | t.Declined | None:
        with self._lock:
            queue = (hint.mode, hint.rank)
            self._claimed[queue] = max(self._claimed.get(queue, 0), hint.millis / 1000)
            job = self._jobs.get(lease.job_id)
            if not job or (job.lease != lease and job.ready_since is None):
                return None
            if job.lease != lease:
                if terms and (job.info.agent not in terms.agents or job.crashes > terms.max_crashes):
                    if job.info.agent not in terms.agents:
                        job.hints, job.lost_after = 0, time.time() + REPUBLISH_SECONDS[0]
                    return t.Declined(job.info.agent, time.time() - job.info.created_at.timestamp())
                job.update(
                    worker=lease.worker,
                    started_at=job.info.started_at or log.moment(millis()),
                    attempts=job.info.attempts + (job.orphaned or not job.info.attempts),
                )
                job.lease, job.ready_since, job.takeover, job.orphaned = lease, None, job.orphaned, False
                self._life.set_status(job, JobStatus.RUNNING)
            job.lease_ends = time.time() + lease.seconds
            return t.Claim(
                job=_stored(job),
                input=None if job.first else job.order.input,
                position=len(job.session.log),
                crashes=job.crashes,
                takeover=job.takeover,
                seconds=job.seconds,
                standing=self._standing(job, millis()),
            )

    async def commit(self, lease: t.Lease, commit: t.Commit) -> t.Standing:
        events = [log.encode(event) for event in commit.events]
        with self._lock:
            job, now = self._jobs.get(lease.job_id), millis()
            repeat = job and job.last_commit[0] == lease.token and commit.serial <= job.last_commit[1]
            if job and repeat and (job.lease == lease or commit.closing):
                return self._standing(job, now)
            if not job or job.lease != lease or len(job.session.log) != commit.position:
                raise refusal("lease_lost", lease.job_id)
            if commit.if_inbox_empty and job.inbox:
                return replace(self._standing(job, now), accepted=False)

            for event in events:
                job.append(event, now)
            job.last_commit, job.seconds = (lease.token, commit.serial), commit.seconds
            job.crashes = 0 if commit.progress else job.crashes
            pending = {call.id: call for call in job.info.pending}
            for call in commit.pending:  # one that was approved may go on to ask a question
                pending[call.id] = call
                job.decided.pop(call.id, None)
            job.update(
                steps=job.info.steps + commit.steps,
                attempts=job.info.attempts - commit.no_attempt,
                pending=tuple(pending[call_id] for call_id in sorted(pending)),
            )
            del job.inbox[: commit.inbox_taken]
            if commit.usage:
                _spend(job, commit.usage)
            self._life.signals.send(f"job:{lease.job_id}")
            self._close(job, commit)
            return self._standing(job, now)

    def _close(self, job: Job, commit: t.Commit) -> None:
        match commit.closing:
            case JobEnded() as ending:
                self._life.finish(job, ending)
            case JobPaused(reason=reason) if commit.wake_seconds == 0:
                job.release()
                self._life.make_ready(job, reason)
            case JobPaused(reason=reason):
                job.release()
                job.timer = commit.wake_seconds and time.time() + commit.wake_seconds
                self._life.set_status(job, commit.pause_as, reason)
            case None:
                pass

    def _standing(self, job: Job, now: int) -> t.Standing:
        return t.Standing(
            millis=now,
            usage=tuple(member.info.usage for member in job.lineage()),
            group_cost=job.group.cost if job.group else 0.0,
            group_max_cost=job.group.max_cost if job.group else None,
            inbox=tuple(map(replace, job.inbox)),
            ready=self._life.take_readied(),
        )

    async def write_draft(self, lease: t.Lease, position: int, index: int, text: str) -> None:
        with self._lock:
            job = self._jobs.get(lease.job_id)
            if job and (job.lease, len(job.session.log), len(job.draft)) == (lease, position, index):
                job.draft.append(text)
                self._life.signals.send(f"draft:{lease.job_id}")

    async def read_draft(self, job_id: str, position: int, start: int) -> list[str]:
        with self._lock:
            job = self._jobs.get(job_id)
            return job.draft[start:] if job and len(job.session.log) == position else []

    def renew(
        self, worker: WorkerInfo, seconds: float, leases: Sequence[t.Lease], counts: Mapping[str, int]
    ) -> set[str]:
        with self._lock:
            self._workers[worker.id] = (worker, time.time() + seconds)
            self._life.counts.update(counts)
            lost: set[str] = set()
            for lease in leases:
                if (job := self._jobs.get(lease.job_id)) and job.lease == lease:
                    job.lease_ends = time.time() + seconds
                else:
                    lost.add(lease.token)
            return lost

    async def sweep(self, queues: Mapping[tuple[str, int], bool], *, take_over: bool) -> t.Swept:
        with self._lock:
            now = time.time()
            for job in self._jobs.values():
                queue = (job.info.mode, job.rank)
                if job.ready_since and queue in queues:
                    if job.lost_after <= (now if queues[queue] else self._claimed.get(queue, 0)):
                        job.hints += 1
                        self._life.announce(job)
                elif take_over and job.lease and job.lease_ends <= now:
                    job.release()
                    job.orphaned, job.crashes, job.rank = True, job.crashes + 1, t.RESUMED
                    self._life.make_ready(job, "worker_lost")
                    self._life.counts["takeovers"] += 1
                elif job.timer and job.timer <= now:
                    job.timer = None
                    (self._life.make_ready if job.info.started_at else self._life.join_line)(job)
            for session in list(self._sessions.values()):
                if session.expires is not None and session.expires <= now:
                    self._purge(session)
            for name, group in list(self._groups.items()):
                if group.retention and not group.jobs and (group.expires or now) < now:
                    del self._groups[name]
            return t.Swept(ready=self._life.take_readied(), garbage=list(self._garbage), more=False)

    # Fleet

    def watch(self, *topics: str) -> AbstractContextManager[Watch]:
        return self._life.signals.watch(*topics)

    async def workers(self) -> list[WorkerInfo]:
        with self._lock:
            return [worker for _, (worker, until) in sorted(self._workers.items()) if until > time.time()]

    async def leave(self, worker_id: str) -> None:
        with self._lock:
            self._workers.pop(worker_id, None)

    async def queues(self) -> list[QueueInfo]:
        with self._lock:
            waits: dict[str, list[float]] = {mode: [] for mode in sorted(self._life.modes)}
            for job in self._jobs.values():
                if job.ready_since:
                    waits[job.info.mode].append(time.time() - job.ready_since)
        return [QueueInfo(mode=mode, depth=len(w), oldest_seconds=max(w, default=0)) for mode, w in waits.items()]

    async def counts(self) -> dict[str, int]:
        with self._lock:
            return dict(self._life.counts)

    async def pace(self, name: str, seconds: float) -> float:
        with self._lock:
            now = time.time()
            start = max(now, self._paces.get(name, 0))
            self._paces[name] = start + seconds
            return start - now

    async def set_group(
        self, name: str, max_cost: float | None, max_running: int | None, retention: float
    ) -> Sequence[t.Ready]:
        with self._lock:
            group = self._groups.setdefault(name, Group(retention))
            group.max_cost, group.max_running = max_cost or group.max_cost, max_running or group.max_running
            group.retention, group.expires = retention, time.time() + retention
            self._life.admit_held(group)
            return self._life.take_readied()

    async def group(self, name: str) -> GroupInfo:
        g = self._groups.get(name) or Group(0)
        return GroupInfo(
            name=name,
            max_cost=g.max_cost,
            max_running=g.max_running,
            jobs=len(g.jobs),
            ended=len(g.ended),
            usage=g.usage,
        )

    async def ended_in(self, group: str, after: int, limit: int) -> list[tuple[int, str]]:
        with self._lock:
            ended = (self._groups.get(group) or Group(0)).ended
            return [(number, job.info.id) for job, number in ended.items() if number > after][:limit]

    async def changes(self, consumer: str, limit: int, *, reopen: bool) -> list[StatusChange]:
        with self._lock:
            cursor, unacknowledged = self._consumers.get(consumer, (0, {}))
            if reopen:
                unacknowledged = {name: (change, 0.0) for name, (change, _) in unacknowledged.items()}
            again = [change for change, due in unacknowledged.values() if due <= time.time()]
            changes = [*again, *(change for change in self._life.changes if int(change.id) > cursor)][:limit]
            unacknowledged |= {change.id: (change, time.time() + REDELIVERY_SECONDS) for change in changes}
            self._consumers[consumer] = (max([cursor, *(int(change.id) for change in changes)]), unacknowledged)
            return [replace(c, metadata=j.info.metadata) if (j := self._jobs.get(c.job_id)) else c for c in changes]

    async def acknowledge(self, consumer: str, change_id: str) -> None:
        with self._lock:
            if consumer in self._consumers:
                self._consumers[consumer][1].pop(change_id, None)


def _key(submission: t.Submission) -> tuple[str | None, str]:
    return submission.session if submission.key_in_session else None, submission.idempotency_key or ""


def _stored(job: Job) -> t.StoredJob:
    return t.StoredJob(info=job.info, spec=job.order.spec, scope=job.session.scope, first=job.first, last=job.last)


def _spend(job: Job, usage: Usage) -> None:
    for payer in job.lineage():
        payer.update(usage=payer.info.usage + usage)
    if job.group:
        job.group.usage += usage
        job.group.cost += usage.cost or 0
