"""Choosing which job a worker claims when it gets a message."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...records import AirwingError
from ...records.transitions import Claim, Declined, Lease, Ready, Terms
from ...stores.outages import retry_on_outage
from .worker_services import WorkerServices

SOLITARY_ATTEMPTS = 2
"""A job's last attempts run one at a time in a process, so that a job that kills it cannot use up the others'."""
_ANY_CRASHES = 2**31

RunJob = Callable[[Lease, Claim, Callable[[], None]], Coroutine[Any, Any, None]]
"""Runs a claimed job until it ends or waits. It calls its third argument when a job that has crashed makes progress."""


class Claimer:
    """Claims the best job that this worker can run or, on a store that is no `Scheduler`, the one that is named."""

    def __init__(self, services: WorkerServices, run: RunJob) -> None:
        self._services, self._run = services, run
        self._store, self._settings, self._scheduler = services.stores.sessions, services.settings, services.scheduler
        self._modes = tuple(services.registry.modes)
        max_crashes = max(self._settings.max_attempts - SOLITARY_ATTEMPTS - 1, 0)
        self._terms = Terms(services.registry.agents.keys(), max_crashes)
        self._solitary: str | None = None
        """The token of the one claim that may take, or has taken, a job in its last attempts."""
        self._others_jobs: Sequence[tuple[Ready, Declined]] = ()
        self._missing_since: dict[tuple[str, str], float] = {}

    async def work(self, hint: Ready) -> None:
        """Claim a job and run it until it ends or waits. It returns at once if there is none to claim."""
        if not await self._may_claim(hint):
            return
        lease, terms = self._new_lease(hint), self._terms
        if not self._solitary:
            self._solitary, terms = lease.token, replace(terms, max_crashes=_ANY_CRASHES)

        def end_solitary() -> None:
            if self._solitary == lease.token:
                self._solitary = None

        try:
            claim = await retry_on_outage(lambda: self._claim(hint, lease, terms))
            if not (isinstance(claim, Claim) and claim.crashes > self._terms.max_crashes):
                end_solitary()
            if isinstance(claim, Claim):
                await self._run(replace(lease, job_id=claim.job.info.id), claim, end_solitary)
            elif claim and claim.agent not in terms.agents:
                await self._fail_if_unserved([(hint, claim)])
        finally:
            end_solitary()

    async def _may_claim(self, hint: Ready) -> bool:
        """A worker that is not accepting jobs keeps the message's slot, so that Celery soon stops bringing more."""
        accepting, draining = self._services.threads.accepting, self._services.draining
        if draining.is_set() or (self._scheduler and not accepting.is_set()):
            await self._services.queue.hand_back(hint)
        if not accepting.is_set():
            await _either(accepting, draining)
        return not draining.is_set()

    def _new_lease(self, hint: Ready) -> Lease:
        return Lease(hint.job_id, self._services.id, secrets.token_hex(8), self._settings.lease_seconds)

    async def _claim(self, hint: Ready, lease: Lease, terms: Terms) -> Claim | Declined | None:
        if self._scheduler:
            return await self._scheduler.claim_next(lease, self._modes, terms)
        return await self._store.claim(hint, lease, terms)

    async def register(self) -> None:
        """Tell a `Scheduler` that this worker needs no jobs sent by name. Call it before the first heartbeat."""
        if self._scheduler:
            with suppress(AirwingError):
                await self._scheduler.backlog(self._services.id, self._modes, self._terms)

    async def check_backlog(self) -> int:
        """On a `Scheduler`: replace lost messages, and note the jobs of other agents. Returns the store's time."""
        backlog = await self._services.queue.replenish(self._services.id, self._modes, self._terms)
        self._others_jobs = [
            (Ready(job_id, lane.mode, 0, 0), Declined(lane.agent, age))
            for lane in backlog.lanes
            if lane.agent not in self._terms.agents
            for job_id, age in lane.first
        ]
        return backlog.millis

    async def fail_unserved_jobs(self) -> None:
        """Fail the jobs that `check_backlog` noted, if no worker has had their agent for too long."""
        jobs, self._others_jobs = self._others_jobs, ()
        if jobs:
            await self._fail_if_unserved(jobs)

    async def _fail_if_unserved(self, jobs: Sequence[tuple[Ready, Declined]]) -> None:
        workers = await retry_on_outage(self._store.workers)
        for hint, declined in jobs:
            missing = hint.mode, declined.agent
            if any(hint.mode in worker.modes and declined.agent in worker.agents for worker in workers):
                self._missing_since.pop(missing, None)
                continue
            # The job's age is not enough: one queued long before a deploy would fail as soon as an old worker saw it.
            missing_for = time.monotonic() - self._missing_since.setdefault(missing, time.monotonic())
            if min(missing_for, declined.age_seconds) >= self._settings.defer_seconds:
                await self._fail(hint)

    async def _fail(self, hint: Ready) -> None:
        """Running a job whose agent this worker lacks fails it."""
        if not self._services.draining.is_set():
            lease = self._new_lease(hint)
            if isinstance(claim := await retry_on_outage(lambda: self._store.claim(hint, lease, None)), Claim):
                await self._run(lease, claim, lambda: None)


async def _either(*events: asyncio.Event) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
