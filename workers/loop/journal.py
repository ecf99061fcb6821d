"""A job's writes to its session's log, each checked against its lease, and the clock of its running time."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, TypeVar

from ...records import Event, JobEnded, Usage
from ...records.log import moment, stamp
from ...records.transitions import Claim, Commit, Lease, Standing
from ...stores.outages import retry_on_outage
from ...stores.queue.job_queue import JobQueue

T = TypeVar("T")


class Clock:
    """A job's running time, over all its claims. It stops while the job waits."""

    def __init__(self, seconds: float) -> None:
        self._origin = time.monotonic() - seconds
        self._timeout: asyncio.Timeout | None = None
        self._limit: float | None = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._origin

    def limit(self, seconds: float | None) -> asyncio.Timeout:
        """A timeout that expires when this clock reads `seconds`."""
        self._limit, self._timeout = seconds, asyncio.timeout(seconds and seconds - self.seconds)
        return self._timeout

    @contextmanager
    def stopped(self) -> Generator[None]:
        timeout, began = self._timeout, time.monotonic()
        limit = self._limit if timeout and not timeout.expired() and timeout.when() else None
        if timeout and limit:
            timeout.reschedule(None)
        try:
            yield
        finally:
            self._origin += time.monotonic() - began
            if timeout and limit:  # computed again, since uvloop's clock lags while its loop is busy
                timeout.reschedule(asyncio.get_running_loop().time() + limit - self.seconds)


class Journal:
    """Commits a job's events, one commit at a time, and hands each to the listeners once it is stored."""

    def __init__(self, queue: JobQueue, lease: Lease, claim: Claim, on_progress: Callable[[], None]) -> None:
        self.lease = lease
        self.position = claim.position
        self.standing = claim.standing
        self.clock = Clock(claim.seconds)
        self.listeners: list[Callable[[Event], None]] = []
        self.released = threading.Event()
        """Set once the worker has let go of the job."""
        self._on_progress = on_progress if claim.crashes else None
        self._queue = queue
        self._lock = asyncio.Lock()
        self._serial = 0
        self._in_doubt: Commit | None = None
        self._uncommitted = list[Usage]()
        self._model_calls = list[tuple[str, Usage]]()
        self._sent_at = time.monotonic()
        self._final_events: tuple[tuple[Event, ...], int] = ((), 0)

    def now(self) -> datetime:
        """The store's time, carried on from the latest commit. A deadline must not depend on any worker's clock.

        It counts from when that commit was sent, so a slow reply makes a deadline late and never early.
        """
        return moment(self.standing.millis + int((time.monotonic() - self._sent_at) * 1000))

    def end_with(self, *events: Event, inbox_taken: int = 0) -> None:
        """Keep these for the commit that ends the job, so that no takeover can find them logged and go on."""
        kept, taken = self._final_events
        self._final_events = (*kept, *events), taken + inbox_taken

    async def end(self, end: JobEnded, **options: Any) -> bool:
        events, taken = self._final_events
        return await self.commit(*events, end, inbox_taken=taken, **options)

    def spend(self, usage: Usage) -> None:
        """Add usage that no event carries, such as a tool's embeddings, to the next commit of events. Thread-safe."""
        self._uncommitted.append(usage)

    def record_call(self, model: str, usage: Usage) -> None:
        """Add a model's answer to the daily totals, with the next commit. It does not charge the job. Thread-safe."""
        self._model_calls.append((model, usage))

    async def commit(self, *events: Event, **options: Any) -> bool:
        """`options` are fields of `Commit`. False if the store turned the commit down. Raises LeaseLost."""
        async with self._lock:
            # A commit that was cancelled on its way may or may not be stored. Resending it is safe.
            if self._in_doubt:
                await self._send(self._in_doubt)
            self._serial += 1
            options["seconds"] = round(self.clock.seconds, 3)
            # Not without events, since usage frees what the job has reserved for its next model call.
            if events and self._uncommitted:
                options["usage"] = sum(_take_all(self._uncommitted), options.get("usage") or Usage())
            options["model_calls"] = _take_all(self._model_calls)
            await self._send(Commit(serial=self._serial, position=self.position, events=events, **options))
            return self.standing.accepted

    async def sleep(self, seconds: float, until: asyncio.Event) -> None:
        """Wait in the slot with the job's clock stopped, and then refresh `standing`."""
        with self.clock.stopped(), suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await until.wait()
        await self.commit()

    async def note_progress(self) -> None:
        """Clear the job's count of crashes, if it has any."""
        if self._on_progress:
            await self.commit(progress=True)
            self._on_progress()
            self._on_progress = None

    async def _send(self, commit: Commit) -> None:
        async def attempt() -> tuple[float, Standing]:
            return time.monotonic(), await self._queue.commit(self.lease, commit)

        self._in_doubt = commit
        self._sent_at, standing = await retry_on_outage(attempt)
        self._in_doubt, self.standing = None, standing
        if not standing.accepted:
            self._model_calls.extend(commit.model_calls)
            if commit.usage:
                self.spend(commit.usage)
        for event in commit.events if standing.accepted else ():
            self.position += 1
            stamp(event, self.position, self.lease.job_id, standing.millis)
            for listener in self.listeners:
                listener(event)


def _take_all(items: list[T]) -> list[T]:
    """Other threads may append meanwhile."""
    taken = items[:]
    del items[: len(taken)]
    return taken
