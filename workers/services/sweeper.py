"""The sweeper handles what falls due: takeovers, timers, lost messages and retention. Every worker runs one."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Collection

from ...records import StoreUnavailable
from ...stores.bundle import Stores
from ...stores.queue.job_queue import JobQueue

logger = logging.getLogger("airwing.worker")

SWEEP_SECONDS = 0.5
PRUNE_SECONDS = 30
_CATCH_UP_SECONDS = 0.02
_CLOCK_STEP_SECONDS = 0.25


class Sweeper:
    """Sweeps the store, drops deleted sessions' files, and prunes unused search indexes."""

    def __init__(
        self,
        stores: Stores,
        queue: JobQueue,
        modes: Collection[str],
        lease_seconds: float,
        beat_seconds: float,
        check_backlog: Callable[[], Awaitable[int]] | None = None,
    ) -> None:
        """`check_backlog` replaces lost messages on a `Scheduler`, and returns the store's time in milliseconds."""
        self._check_backlog, self._clock_ahead = check_backlog, math.inf
        self._stores, self._queue, self._modes = stores, queue, modes
        self._lease_seconds, self._beat_seconds = lease_seconds, beat_seconds
        self._garbage: set[str] = set()
        self._delay_takeovers()  # this worker may have started because an outage has just ended
        self._reachable = True

    async def run(self) -> None:
        # Separate tasks, so that a slow blob store or disk delays no takeover.
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(every(SWEEP_SECONDS, self._sweep))
            tasks.create_task(every(SWEEP_SECONDS, self._collect))
            tasks.create_task(every(PRUNE_SECONDS, lambda: asyncio.to_thread(self._stores.library.prune)))

    async def _sweep(self) -> None:
        try:
            while await self._sweep_batch():  # noqa: ASYNC110
                await asyncio.sleep(_CATCH_UP_SECONDS)
        except StoreUnavailable as error:
            self._delay_takeovers()
            if self._reachable:
                logger.warning("Waiting for the store. %s", error)
            self._reachable = False
        else:
            if not self._reachable:
                logger.warning("The store is back.")
            self._reachable = True

    def _delay_takeovers(self) -> None:
        """No lease can be renewed in an outage, so give live workers time to renew theirs after one."""
        self._take_over_from = time.monotonic() + SWEEP_SECONDS + 2 * self._beat_seconds

    async def _sweep_batch(self) -> bool:
        began = time.monotonic()
        queues = {} if self._check_backlog else await self._queue.empty_queues(self._modes)
        if self._check_backlog:
            self._watch_clock(await self._check_backlog() / 1000, began)
        if time.monotonic() - began > self._lease_seconds / 2:
            self._delay_takeovers()  # a store that stalls raises nothing
        swept = await self._queue.sweep(queues, take_over=time.monotonic() >= self._take_over_from)
        self._garbage = set(swept.garbage)  # the store keeps the backlog, and names a batch of it each time
        return swept.more

    def _watch_clock(self, store_time: float, asked_at: float) -> None:
        """A step forward of the store's clock makes every lease look expired, until its worker renews it."""
        # The store read its clock between `asked_at` and now, which bounds how far it is ahead of this host's.
        if store_time - time.monotonic() > self._clock_ahead + _CLOCK_STEP_SECONDS:
            self._delay_takeovers()
        self._clock_ahead = store_time - asked_at

    async def _collect(self) -> None:
        while self._garbage:
            await self._stores.collect([self._garbage.pop()])


async def every(seconds: float, task: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        await run_once(task)


async def run_once(task: Callable[[], Awaitable[None]]) -> bool:
    """Run a background task, and return whether it succeeded. An outage is not logged, since the sweeper logs it."""
    try:
        await task()
    except StoreUnavailable:
        return False
    except Exception:
        logger.exception("A background task failed, and will try again.")
        return False
    return True
