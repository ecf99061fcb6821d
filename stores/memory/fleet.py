"""`Fleet` in memory."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from ...records import (
    GroupInfo,
    QueueInfo,
    WorkerInfo,
)
from ...records import transitions as t
from ...records.jobs import StatusChange
from ..sessions import REDELIVERY_SECONDS
from ..signals import Watch
from .lifecycle import Group
from .tables import Tables


class MemoryFleet(Tables):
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
