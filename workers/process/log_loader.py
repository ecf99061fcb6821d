"""Bringing a job's context and state up to its session's log: from a snapshot, if there is a good one."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ...context.engine import Engine
from ...context.log.past import Past
from ...records import Event, JobStarted, KnowledgeFiltered, LeaseLost, Rewound, StoreUnavailable
from ...records.codec import dump
from ...records.transitions import StoredJob
from ...stores.outages import retry_on_outage, retrying
from ...stores.protocols.sessions import READ_PAGE, SessionStore, read_all
from ...stores.protocols.snapshots import SnapshotKeeper, snapshot_keeper_of
from ..loop.journal import Journal
from ..loop.state import JobState
from .snapshots import Snapshot, anchor_of, pack, unpack

logger = logging.getLogger("airwing.worker")

LONG_LOG = 256
"""A log of fewer events has no snapshot. A claim that adds this many leaves one for the next."""
LONG_TAIL = 64
"""A claim that applies this many events writes a new snapshot."""


@dataclass
class Log:
    """A session's log as a claim reads it: a snapshot of its start, if any, and the events after that."""

    job: StoredJob
    snapshot: Snapshot | None
    events: list[Event]

    @property
    def start(self) -> int:
        return self.snapshot.position if self.snapshot else 0

    @property
    def own(self) -> list[Event]:
        """The job's own events, apart from those in the snapshot."""
        return self.events[max(0, self.job.first - 1 - self.start) :] if self.job.first else []

    @property
    def started(self) -> JobStarted | None:
        saved = self.snapshot.engine.fold.job if self.snapshot else None
        if saved and saved.job_id == self.job.info.id:
            return saved
        return next((event for event in self.own if isinstance(event, JobStarted)), None)

    @property
    def filtered(self) -> KnowledgeFiltered | None:
        """The latest change of the session's knowledge filter."""
        saved = self.snapshot.filtered if self.snapshot else None
        return next((event for event in reversed(self.events) if isinstance(event, KnowledgeFiltered)), saved)


class LogLoader:
    """Reads and folds the log for one claim, and keeps its snapshot fresh.

    A snapshot is made only of events that were read from the log, never of a running job's context. So it cannot hold
    what a tool or a hook has changed in memory and the log lacks.
    """

    def __init__(self, store: SessionStore, job: StoredJob, journal: Journal) -> None:
        self._store, self._keeper, self._job, self._journal = store, snapshot_keeper_of(store), job, journal
        self._claimed_at = journal.position
        self.blank: Callable[[], tuple[Engine, JobState]] | None = None
        """Makes a new engine and state for the job. Set once the job has opened."""

    async def read(self) -> Log:
        if self._keeper and self._journal.position >= LONG_LOG and (snapshot := await self._fetch(self._keeper)):
            events = await self._read(snapshot.position - 1)
            if events and anchor_of(events[0]) == snapshot.anchor:
                return Log(self._job, snapshot, events[1:])
        return Log(self._job, None, await self._read(0))

    async def apply(self, log: Log, engine: Engine, state: JobState) -> None:
        """Apply the log to a new engine and state. Raises UnsupportedVersion at a newer event."""
        past = Past(lambda: self._read_past(log.start))
        if log.snapshot and not self._restore(log.snapshot, engine, state, past):
            log = Log(self._job, None, await self._read(0))
        for count, event in enumerate(log.events, 1):
            if isinstance(event, Rewound):
                await engine.load_checkpoint(event)
            engine.apply(event)
            await _let_others_run(count)
        for count, event in enumerate(log.own, 1):
            state.apply(event)
            await _let_others_run(count)
        if log.start + len(log.events) >= LONG_LOG and (len(log.events) >= LONG_TAIL or past.is_loaded):
            await self._write(log, engine, state)

    async def before_release(self, *, ends: bool) -> None:
        """After a long run, do the next claim's work now, so that it finds a snapshot. Never raises."""
        if not self._keeper or not self.blank or self._journal.position - self._claimed_at < LONG_LOG:
            return
        if ends and self._job.info.session == self._job.info.id:  # a session with no name seldom gets another job
            return
        first = self._job.first or self._claimed_at + 1
        self._job, self._claimed_at = replace(self._job, first=first), self._journal.position
        try:
            await self.apply(await self.read(), *self.blank())
        except Exception as error:
            _skipped("written", error)

    async def _read(self, after: int) -> list[Event]:
        return await retry_on_outage(lambda: read_all(self._store, self._job.scope, after, self._journal.position))

    def _read_past(self, length: int) -> Iterator[Event]:
        assert self._keeper
        keeper = retrying(self._keeper, self._journal.released)
        for after in range(0, length, READ_PAGE):
            page = keeper.read_blocking(self._job.scope, after, limit := min(READ_PAGE, length - after))
            if len(page) < limit:
                raise LeaseLost(f"The session of job {self._job.info.id} was deleted.")
            yield from page

    async def _fetch(self, keeper: SnapshotKeeper) -> Snapshot | None:
        try:
            data = await retry_on_outage(lambda: keeper.read_snapshot(self._job.scope))
            return unpack(data) if data else None
        except Exception as error:
            return _skipped("read", error)

    def _restore(self, snapshot: Snapshot, engine: Engine, state: JobState, past: Past) -> bool:
        """False, with nothing changed, if the snapshot was made for other tools than the job now has."""
        resumes = 0 < self._job.first <= snapshot.position
        if resumes and (snapshot.job_id, snapshot.job.polling) != (self._job.info.id, state.polling):
            return False
        if not engine.restore(snapshot.engine, past):
            return False
        if resumes:
            vars(state).update(vars(snapshot.job))
        return True

    async def _write(self, log: Log, engine: Engine, state: JobState) -> None:
        try:
            if self._keeper and (saved := await engine.save()):
                snapshot = Snapshot(anchor_of(log.events[-1]), saved, log.filtered, self._job.info.id, state)
                if data := await asyncio.to_thread(pack, dump(snapshot)):
                    await self._keeper.write_snapshot(self._journal.lease, data)
        except Exception as error:
            _skipped("written", error)


async def _let_others_run(count: int) -> None:
    if not count % READ_PAGE:
        await asyncio.sleep(0)  # a long log must not hold up the worker's other jobs


def _skipped(action: str, error: Exception) -> None:
    """Only the error's type is logged, since its message may quote the session."""
    level = logging.DEBUG if isinstance(error, StoreUnavailable) else logging.WARNING
    logger.log(level, "The session's snapshot could not be %s (%s). The log is used.", action, type(error).__name__)
