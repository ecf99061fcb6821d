"""`JobQueue`: every change that can make a job ready."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from ...records import CallDecided, CallResolved, ConfigError
from ...records.transitions import RESUMED, Backlog, Commit, Lane, Lease, Ready, Standing, Submission, Swept, Terms
from ..bundle import Stores
from ..protocols.filters import filter_keeper_of
from ..protocols.scheduler import scheduler_of
from ..protocols.waits import require_wait_keeper
from ..tenants.stores import require_tenants
from .attachments import submit_with_files
from .broker import Broker
from .contents import Contents


class JobQueue:
    """Changes a job's state in the store, and then publishes a message for each job that became ready.

    The methods are `SessionStore`'s. Call them here and not on the store, or the jobs wait for the sweeper.
    """

    def __init__(self, stores: Stores, broker: Broker) -> None:
        self._stores, self._sessions, self._broker = stores, stores.sessions, broker
        self.scheduler = scheduler_of(stores.sessions)

    def on(self, stores: Stores) -> JobQueue:
        """The same queue, for a tenant's view of the stores."""
        queue = copy.copy(self)
        queue._stores, queue._sessions = stores, stores.sessions
        return queue

    async def submit(self, submission: Submission, contents: Sequence[Contents] = ()) -> str:
        """Store the files' contents and then the job. Returns the job's id, which is an earlier job's for a repeat."""
        if submission.knowledge_filter and not filter_keeper_of(self._sessions):
            raise ConfigError(
                f"The session store {type(self._sessions).__name__} cannot keep a knowledge_filter, so the job would "
                "run without it. Give the store the method and the rules of airwing.stores.FilterKeeper."
            )
        if (spec := submission.spec).origin_kind == "fork" and not await self._sessions.job(spec.origin or ""):
            submission = replace(submission, spec=replace(spec, origin=None, origin_kind=None))
        if contents:
            job_id, ready = await submit_with_files(self._stores, submission, contents)
        else:
            job_id, ready = await self._sessions.submit(submission)
        await self._publish(ready)
        return job_id

    async def cancel(self, job_id: str) -> bool:
        cancelled, ready = await self._sessions.cancel(job_id)
        await self._publish(ready)
        return cancelled

    async def decide(self, job_id: str, decision: CallDecided, fingerprint: str) -> None:
        await self._publish(await self._sessions.decide(job_id, decision, fingerprint))

    async def resolve(
        self, job_id: str, resolution: CallResolved, fingerprint: str, *, repeat_only: bool = False
    ) -> None:
        keeper = require_wait_keeper(self._sessions)
        await self._publish(await keeper.resolve(job_id, resolution, fingerprint, repeat_only=repeat_only))

    async def set_group(self, name: str, max_cost: float | None, max_running: int | None, retention: float) -> None:
        await self._publish(await self._sessions.set_group(name, max_cost, max_running, retention))

    async def set_tenant(self, name: str, settings: Mapping[str, object], cleared: Sequence[str] = ()) -> None:
        await self._publish(await require_tenants(self._sessions).tenants.set(name, settings, cleared))

    async def commit(self, lease: Lease, commit: Commit) -> Standing:
        standing = await self._sessions.commit(lease, commit)
        if standing.ready:
            await self._publish(standing.ready)
        return standing

    async def empty_queues(self, modes: Iterable[str]) -> dict[tuple[str, int], bool]:
        """For each mode and rank, whether no message waits. `sweep` finds lost messages by it."""
        return await self._broker.empty(modes)

    async def sweep(self, queues: Mapping[tuple[str, int], bool], *, take_over: bool) -> Swept:
        swept = await self._sessions.sweep(queues, take_over=take_over)
        await self._publish(swept.ready)
        return swept

    async def hand_back(self, hint: Ready) -> None:
        """Publish a message again, for a job that this worker will not claim."""
        await self._publish([hint])

    async def replenish(self, worker_id: str, modes: Collection[str], terms: Terms) -> Backlog:
        """On a `Scheduler`: see that a message waits for each ready job of the worker's agents.

        A message may have been lost, or spent on another agent's job. Counting them needs no clock, so no change of
        the clock can cause a storm of resends.
        """
        assert self.scheduler
        backlog = await self.scheduler.backlog(worker_id, modes, terms)

        async def top_up(lane: Lane) -> None:
            hint = Ready(lane.first[0][0] if lane.first else worker_id, lane.mode, RESUMED, 0, lane.agent)
            count = lane.ready + min(lane.crashed, 1)  # a worker takes the jobs that crashed it one at a time
            if lane.agent in terms.agents and count:
                await self._broker.top_up(hint, count)
            elif lane.agent not in terms.agents and not count:
                await self._broker.top_up(hint, 0)  # if the name was mistyped, no worker will ever read its messages

        await asyncio.gather(*map(top_up, backlog.lanes))  # in one round trip, or a sweep would wait for each
        return backlog

    async def _publish(self, ready: Sequence[Ready]) -> None:
        # A wrapper that is no `Scheduler` may pass on the `agent` of the store inside it.
        await self._broker.publish(ready if self.scheduler else [replace(hint, agent=None) for hint in ready])
