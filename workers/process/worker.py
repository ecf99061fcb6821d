"""One worker: its jobs, its heartbeat and its background services, on one event loop."""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self

from ...records import StoreUnavailable, WorkerInfo
from ...records.transitions import Ready
from ...stores.backend import Backend
from ...stores.redis.schedules import schedules_of
from ...stores.tenants.stores import keeps_tenants
from ..services.archiving import archive_in_background
from ..services.embedding import embed_in_background
from ..services.erasing import erase_in_background
from ..services.schedules import tick_in_background
from ..services.sweeper import SWEEP_SECONDS, Sweeper, every
from ..services.webhooks.service import prune_webhooks, send_webhooks
from .claims import Claimer
from .leases import LeaseKeeper
from .runner import JobRunner
from .worker_services import WorkerServices

logger = logging.getLogger("airwing.worker")

_HAND_OVER_SECONDS = 3
_DESCRIPTION_CHARS = 64_000  # of all agents together, since every heartbeat carries them


class Worker:
    """Runs jobs and the background services, from entering it as a context manager until leaving it."""

    def __init__(self, services: WorkerServices, concurrency: int) -> None:
        self._services = services
        self._concurrency = services.slots.total = concurrency
        self._started_at = datetime.now(UTC)
        self._runner = JobRunner(services)
        self._claimer = Claimer(services, self._runner.run)
        self._keeper = LeaseKeeper(services, self._runner, self.describe)
        self._background: list[asyncio.Task[None]] = []
        self._jobs: set[asyncio.Task[None]] = set()

    def describe(self) -> WorkerInfo:
        agents, modes = self._services.registry.agents.values(), self._services.registry.modes
        described = [agent for agent in agents if agent.description]
        return WorkerInfo(
            id=self._services.id,
            modes=self._services.registry.queues,
            agents=tuple(self._services.registry.agents),
            concurrency=self._concurrency,
            running=len(self._runner.held),
            started_at=self._started_at,
            draining=self._services.draining.is_set(),
            mode_groups={mode: config.tool_groups for mode, config in modes.items()},
            agent_groups={agent.name: tuple(agent.tool_groups) for agent in agents if agent.tool_groups is not None},
            descriptions={each.name: each.description[: _DESCRIPTION_CHARS // len(described)] for each in described},
        )

    async def __aenter__(self) -> Self:
        stores, queue, registry = self._services.stores, self._services.queue, self._services.registry
        lease_seconds, beat_seconds = registry.settings.lease_seconds, self._keeper.beat_seconds
        check_backlog = self._claimer.check_backlog if self._services.scheduler else None
        sweeper = Sweeper(stores, queue, registry.modes, lease_seconds, beat_seconds, check_backlog)
        schedules = schedules_of(stores.sessions)
        services = (
            self._keep_leases(),
            sweeper.run(),
            every(SWEEP_SECONDS, self._claimer.fail_unserved_jobs),
            embed_in_background(stores.library),
            *([archive_in_background(stores.archiver)] if stores.archiver else []),
            *([erase_in_background(stores)] if keeps_tenants(stores.sessions) else []),
            *([tick_in_background(schedules, Backend(registry.settings, stores, queue))] if schedules else []),
        )
        # The worker of an `Agent.run` ends with its job, so it would send only some of the changes.
        if self._services.attended and (store := keeps_tenants(stores.sessions)):
            services = (*services, prune_webhooks(store), send_webhooks(store, registry.settings, time.monotonic()))
        self._background = [asyncio.create_task(service) for service in services]
        return self

    async def _keep_leases(self) -> None:
        await self._claimer.register()
        await self._keeper.keep()

    async def __aexit__(self, *_: object) -> None:
        for task in (tasks := [*self._background, *self._jobs]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        with suppress(StoreUnavailable, RuntimeError):  # no thread can start once the interpreter is exiting
            await asyncio.to_thread(self._keeper.finish)
            await self._services.stores.sessions.leave(self._services.id)

    def start(self, hint: Ready) -> asyncio.Task[None]:
        """Claim a job for a message. The task ends when the job has ended or has given up its slot."""
        self._jobs.add(task := asyncio.create_task(self._work(hint)))
        task.add_done_callback(self._jobs.discard)
        return task

    async def _work(self, hint: Ready) -> None:
        try:
            await self._claimer.work(hint)
        except Exception:
            logger.exception("A job was dropped. It will be taken over when its lease runs out.")

    async def drain(self, seconds: float) -> None:
        """Start nothing new, give the calls in flight `seconds` to finish, and hand every job back."""
        self._services.draining.set()
        self._keeper.renew_now()
        await self._wait(seconds)
        for held_job in self._runner.held.values():
            held_job.interrupt()
        await self._wait(_HAND_OVER_SECONDS)
        for task in self._jobs:
            task.cancel()  # the store is unreachable, so these jobs are taken over when their leases expire

    async def _wait(self, seconds: float) -> None:
        if self._jobs:
            await asyncio.wait(self._jobs, timeout=seconds)
