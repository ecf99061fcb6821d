"""The moves between a job's states, in memory. `redis/lua/lifecycle.lua` is its twin."""

from __future__ import annotations

import secrets
import time
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from ...records import ChildEnded, Event, JobEnded, JobInfo, JobStatus, Usage, log
from ...records.codec import clean_text
from ...records.jobs import StatusChange
from ...records.transitions import DEFAULT_KNOWLEDGE, RESUMED, Lease, Ready, Submission
from ..sessions import REPUBLISH_SECONDS
from ..signals import Signals

_FEED_LENGTH = 50_000  # shorter than on Redis: `Agent.run` fills the feed, and nothing reads it there


def millis() -> int:
    return time.time_ns() // 1_000_000


@dataclass
class Session:
    name: str
    scope: str = field(default_factory=lambda: secrets.token_hex(10))
    log: list[tuple[bytes, str, int]] = field(default_factory=list[tuple[bytes, str, int]])
    jobs: list[Job] = field(default_factory=list["Job"])
    line: list[Job] = field(default_factory=list["Job"])
    agent: str | None = None
    mode: str | None = None
    knowledge: tuple[str, ...] = DEFAULT_KNOWLEDGE
    notebook: str | None = None
    retention: float | None = None
    expires: float | None = None

    @property
    def open(self) -> bool:
        return any(not job.info.status.ended for job in self.jobs)


@dataclass
class Group:
    retention: float
    max_cost: float | None = None
    max_running: int | None = None
    usage: Usage = field(default_factory=lambda: Usage(cost=0.0))
    cost: float = 0.0
    jobs: set[Job] = field(default_factory=set["Job"])
    running: set[Job] = field(default_factory=set["Job"])
    held: set[Job] = field(default_factory=set["Job"])
    ended: dict[Job, int] = field(default_factory=dict["Job", int])
    expires: float | None = None

    @property
    def has_room(self) -> bool:
        return self.max_running is None or len(self.running) < self.max_running


@dataclass(eq=False)
class Job:
    info: JobInfo
    order: Submission
    serial: int
    session: Session
    group: Group | None
    parent: Job | None
    rank: int
    children: list[Job] = field(default_factory=list["Job"])
    first: int = 0
    last: int = 0
    lease: Lease | None = None
    lease_ends: float = 0
    timer: float | None = None
    ready_since: float | None = None
    lost_after: float = 0
    hints: int = 0
    crashes: int = 0
    orphaned: bool = False
    takeover: bool = False
    seconds: float = 0
    last_commit: tuple[str, int] = ("", 0)
    inbox: list[Event] = field(default_factory=list[Event])
    sent: set[str] = field(default_factory=set[str])
    decided: dict[str, str] = field(default_factory=dict[str, str])
    draft: list[str] = field(default_factory=list[str])

    def update(self, **fields: Any) -> None:
        self.info = replace(self.info, **fields)

    def lineage(self) -> list[Job]:
        return [self, *(self.parent.lineage() if self.parent else ())]

    def append(self, event: bytes, at: int) -> None:
        self.session.log.append((event, self.info.id, at))
        self.first = self.first or len(self.session.log)
        self.draft = []

    def release(self) -> None:
        self.lease, self.draft = None, []
        self.update(worker=None)


class Lifecycle:
    def __init__(self) -> None:
        self.signals = Signals()
        self.serials = count(1)
        self.counts = Counter[str]()
        self.changes = deque[StatusChange](maxlen=_FEED_LENGTH)
        self.modes: set[str] = set()
        self._readied: list[Ready] = []

    def take_readied(self) -> list[Ready]:
        readied, self._readied = self._readied, []
        return readied

    def set_status(self, job: Job, status: JobStatus, reason: str | None = None) -> None:
        changed = job.info.status != status
        job.update(status=status, reason=reason)
        if changed:
            self.record_change(job)
        self.signals.send(f"job:{job.info.id}")

    def record_change(self, job: Job) -> None:
        info, serial = job.info, str(next(self.serials))
        now = log.moment(millis())
        self.changes.append(
            StatusChange(
                id=serial,
                job_id=info.id,
                session=info.session,
                status=info.status,
                reason=info.reason,
                time=now,
                parent=info.parent,
            )
        )
        self.signals.send("changes")

    def announce(self, job: Job) -> None:
        first, last = REPUBLISH_SECONDS
        job.lost_after = time.time() + min(first * 2 ** min(job.hints, 16), last)
        self._readied.append(Ready(job.info.id, job.info.mode, job.rank, millis()))

    def make_ready(self, job: Job, reason: str | None = None) -> None:
        job.timer, job.ready_since, job.hints = None, time.time(), 0
        job.rank = RESUMED if job.first else job.rank
        self.modes.add(job.info.mode)
        self.set_status(job, JobStatus.QUEUED, reason)
        self.announce(job)

    def wake(self, job: Job) -> None:
        if job.info.status is JobStatus.WAITING:
            self.make_ready(job)

    def admit(self, job: Job) -> None:
        if job.group and not job.parent:
            if not job.group.has_room:
                job.group.held.add(job)
                return self.set_status(job, JobStatus.QUEUED, "group_full")
            job.group.running.add(job)
        return self.make_ready(job)

    def admit_held(self, group: Group) -> None:
        while group.held and group.has_room:
            group.held.remove(job := min(group.held, key=lambda job: (job.rank, job.serial)))
            self.admit(job)

    def join_line(self, job: Job) -> None:
        job.session.line.append(job)
        if len(job.session.line) == 1:
            self.admit(job)
        else:
            self.set_status(job, JobStatus.QUEUED, "session_busy")

    def start_idling(self, session: Session) -> None:
        if session.retention and not session.open:
            session.expires = time.time() + session.retention

    def finish(self, job: Job, ending: JobEnded) -> None:
        job.release()
        job.timer, job.ready_since, job.inbox = None, None, []
        job.last = len(job.session.log) if job.first else 0
        job.update(finished_at=log.moment(millis()), error=ending.error and clean_text(ending.error), pending=())
        self.set_status(job, ending.status, ending.reason)
        self.counts[f"jobs:{ending.status}"] += 1
        self.signals.send(f"end:{job.info.id}")

        for child in job.children:
            self.cancel(child, "parent_ended")
            self.start_idling(child.session)

        if job.group and not job.parent:
            job.group.held.discard(job)
            job.group.running.discard(job)
            job.group.ended[job] = next(self.serials)
            self.admit_held(job.group)
            self.signals.send(f"group:{job.info.group}")

        if job in (line := job.session.line):
            was_first = line[0] is job
            line.remove(job)
            if was_first and line:
                self.admit(line[0])

        if job.parent and not job.parent.info.status.ended:
            job.parent.inbox.append(ChildEnded(call_id=job.order.parent_call, child_id=job.info.id))
            self.wake(job.parent)
        else:
            self.start_idling(job.session)

    def cancel(self, job: Job, reason: str) -> bool:
        if job.info.status.ended:
            return False
        ending = JobEnded(status=JobStatus.CANCELLED, reason=reason)
        if job.lease:
            self.signals.send(f"worker:{job.lease.worker}")
        if job.first:
            job.append(log.encode(ending), millis())
        self.finish(job, ending)
        return True
