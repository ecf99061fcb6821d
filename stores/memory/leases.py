"""`Leases` in memory."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...records import (
    JobEnded,
    JobPaused,
    JobStatus,
    Usage,
    WorkerInfo,
    log,
)
from ...records import transitions as t
from ..refusals import refusal
from ..sessions import REPUBLISH_SECONDS
from .lifecycle import Job, millis
from .tables import Tables, stored


class MemoryLeases(Tables):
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
                job=stored(job),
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

    async def write_draft(self, lease: t.Lease, position: int, index: int, text: str) -> bool:
        with self._lock:
            job = self._jobs.get(lease.job_id)
            if job and (job.lease, len(job.session.log), len(job.draft)) == (lease, position, index):
                job.draft.append(text)
                self._life.signals.send(f"draft:{lease.job_id}")
            return f"draft:{lease.job_id}" in self._life.signals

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
            now, due = time.time(), list[Job]()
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
                    due.append(job)
            for job in sorted(due, key=lambda job: job.timer or 0):
                job.timer = None
                (self._life.make_ready if job.info.started_at else self._life.join_line)(job)
            for session in list(self._sessions.values()):
                if session.expires is not None and session.expires <= now:
                    self._purge(session)
            for name, group in list(self._groups.items()):
                if group.retention and not group.jobs and (group.expires or now) < now:
                    del self._groups[name]
            return t.Swept(ready=self._life.take_readied(), garbage=list(self._garbage), more=False)


def _spend(job: Job, usage: Usage) -> None:
    for payer in job.lineage():
        payer.update(usage=payer.info.usage + usage)
    if job.group:
        job.group.usage += usage
        job.group.cost = round(job.group.cost + (usage.cost or 0), 9)  # or ten times 0.1 would fall short of 1
