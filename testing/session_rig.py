"""A minimal client and worker, which drive a `SessionStore` in its conformance suite."""

from __future__ import annotations

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Any

from ..records import Event, JobEnded, JobInfo, JobStarted, JobStatus, WorkerInfo
from ..records.transitions import Claim, Commit, JobInput, Lease, Ready, Standing, Submission, Swept
from ..stores.protocols.sessions import SessionStore

WORKER = WorkerInfo(id="w", modes=("copilot",), agents=(), concurrency=1, running=0, started_at=datetime.now(UTC))


class BaseSessionSuite(ABC):
    """The base of every suite that tests a `SessionStore`."""

    @abstractmethod
    def make_store(self) -> SessionStore:
        """A new, empty store."""


@dataclass
class LeaseHolder:
    """A worker that holds one job's lease, and tracks its position and serial."""

    store: SessionStore
    lease: Lease
    claim: Claim
    position: int
    serial: int = 0

    def next_commit(self, *events: Event, **terms: Any) -> Commit:
        self.serial += 1
        return Commit(serial=self.serial, position=self.position, events=events, **terms)

    async def commit(self, *events: Event, **terms: Any) -> Standing:
        standing = await self.store.commit(self.lease, self.next_commit(*events, **terms))
        self.position += len(events) if standing.accepted else 0
        return standing

    async def succeed(self, **terms: Any) -> Standing:
        return await self.commit(JobEnded(status=JobStatus.SUCCEEDED, output="done"), **terms)


class Rig:
    """Shortcuts for the calls that a client and a worker make on a store."""

    def __init__(self, store: SessionStore) -> None:
        self.store = store
        self._tokens = count()

    async def submit(self, job_id: str, session: str | None = None, **fields: Any) -> Sequence[Ready]:
        submission = Submission(id=job_id, session=session or job_id, input=JobInput(prompt="Go."), **fields)
        return (await self.store.submit(submission))[1]

    async def claim(self, job_id: str, seconds: float = 60, hint: Ready | None = None) -> LeaseHolder | None:
        lease = Lease(job_id, WORKER.id, f"token-{next(self._tokens)}", seconds)
        claim = await self.store.claim(hint or Ready(job_id, "copilot", 2, 0), lease, None)
        return LeaseHolder(self.store, lease, claim, claim.position) if isinstance(claim, Claim) else None

    async def hold(self, job_id: str, seconds: float = 60) -> LeaseHolder:
        """Claim a ready job, and start it if it is new."""
        holder = await self.claim(job_id, seconds)
        assert holder, f"`claim` gave no `Claim` for job {job_id!r}, which should be ready"
        if holder.claim.input:
            await holder.commit(JobStarted(prompt=holder.claim.input.prompt))
        return holder

    async def start(self, job_id: str, session: str | None = None, **fields: Any) -> LeaseHolder:
        await self.submit(job_id, session, **fields)
        return await self.hold(job_id)

    async def info(self, job_id: str) -> JobInfo:
        job = await self.store.job(job_id)
        assert job, f"`job` returned None for job {job_id!r}, which was submitted"
        return job.info

    async def status(self, job_id: str) -> tuple[str, str | None]:
        info = await self.info(job_id)
        return info.status, info.reason

    async def log(self, session: str) -> list[Event]:
        stored = await self.store.session(session)
        return await self.store.read(stored.scope, 0, 1000) if stored else []

    async def sweep_until(self, done: Callable[[Swept], object]) -> Swept:
        deadline = time.monotonic() + 30
        while not done(swept := await self.store.sweep({}, take_over=True)):
            assert time.monotonic() < deadline, "no sweep returned what was due within 30 seconds"
            await asyncio.sleep(0.02)
        return swept


def ids(ready: Sequence[Ready]) -> list[str]:
    return [hint.job_id for hint in ready]
