"""The conformance suite for a `Scheduler`."""

from __future__ import annotations

from dataclasses import replace
from itertools import count

from ..records import JobPaused, JobStatus
from ..records.transitions import Lease, Terms
from ..stores.protocols.scheduler import scheduler_of
from ..stores.protocols.sessions import SessionStore
from .session_rig import WORKER, BaseSessionSuite, Rig
from .suite import equal, states_rules

MODES = ("copilot",)
TERMS = Terms(("assistant", "clerk"), 0)


class SchedulerRig(Rig):
    """A `Rig` whose store is a `Scheduler`."""

    def __init__(self, store: SessionStore) -> None:
        super().__init__(store)
        scheduler = scheduler_of(store)
        assert scheduler, "the store's class must define `claim_next` and `backlog`"
        self.scheduler, self._claims = scheduler, count()

    async def take(self, modes: tuple[str, ...] = MODES, terms: Terms = TERMS, token: str = "") -> str | None:
        lease = Lease("any", WORKER.id, token or f"next-{next(self._claims)}", 60)
        claim = await self.scheduler.claim_next(lease, modes, terms)
        return claim.job.info.id if claim else None

    async def take_all(self, modes: tuple[str, ...] = MODES, terms: Terms = TERMS) -> list[str]:
        job_id = await self.take(modes, terms)
        return [job_id, *await self.take_all(modes, terms)] if job_id else []

    async def lanes(self) -> list[tuple[str, int, int]]:
        backlog = await self.scheduler.backlog(WORKER.id, MODES, TERMS)
        return sorted((lane.agent, lane.ready, lane.crashed) for lane in backlog.lanes)


@states_rules(lambda suite: SchedulerRig(suite.make_store()))
class SchedulerSuite(BaseSessionSuite):
    """The tests that a `SessionStore` must also pass if it is a `Scheduler`. Subclass it as `SessionStoreSuite`."""

    async def test_the_best_job_is_next(self, rig: SchedulerRig) -> None:
        """Jobs are taken by priority, then started ones and children first, then by age, over all agents and modes."""
        await rig.submit("low-new", priority="low")
        await rig.start("parent", priority="low")
        resumed = await rig.start("low-resumed", priority="low")
        await rig.submit("low-child", priority="low", parent="parent")
        await resumed.commit(JobPaused(reason="drained"), pause_as=JobStatus.QUEUED, wake_seconds=0)
        await rig.submit("first", agent="clerk")
        await rig.submit("second")
        await rig.submit("high", priority="high", mode="pilot")
        order = ["high", "first", "second", "low-resumed", "low-child", "low-new"]
        equal(await rig.take_all(("copilot", "pilot")), order)
        equal(await rig.status("high"), ("running", None))

    async def test_only_ready_jobs_within_the_terms_are_taken(self, rig: SchedulerRig) -> None:
        """A claim leaves the jobs of other modes and agents, those with too many crashes, and those not ready."""
        await rig.submit("crashed", priority="high")
        await rig.hold("crashed", seconds=0)
        await rig.sweep_until(lambda swept: swept.ready)
        await rig.submit("other-mode", mode="pilot")
        await rig.submit("other-agent", agent="stranger")
        await rig.submit("delayed", delay=600)
        await rig.submit("cancelled")
        await rig.store.cancel("cancelled")
        await rig.start("claimed-by-id")
        await rig.submit("behind", session="claimed-by-id")
        await rig.submit("ready", priority="low")
        equal(await rig.take_all(), ["ready"])
        equal(await rig.take_all(terms=replace(TERMS, max_crashes=1)), ["crashed"])

    async def test_a_repeated_claim_takes_no_second_job(self, rig: SchedulerRig) -> None:
        """A repeat with the same token gives the same job, or None once that lease is lost."""
        await rig.submit("a")
        await rig.submit("b")
        equal([await rig.take(token="t"), await rig.take(token="t")], ["a", "a"])
        await rig.store.cancel("a")
        equal([await rig.take(token="t"), await rig.take()], [None, "b"])

    async def test_the_backlog_counts_ready_jobs_by_agent(self, rig: SchedulerRig) -> None:
        """`backlog` counts the ready jobs of the modes by agent, names the first, and lists an emptied agent once."""
        for job_id, agent in ("a", "clerk"), ("b", "clerk"), ("c", "stranger"):
            await rig.submit(job_id, agent=agent)
        await rig.submit("other-mode", mode="pilot")
        equal(await rig.lanes(), [("clerk", 2, 0), ("stranger", 1, 0)])
        lanes = (await rig.scheduler.backlog(WORKER.id, MODES, TERMS)).lanes
        equal({lane.agent: lane.first[0][0] for lane in lanes}, {"clerk": "a", "stranger": "c"})
        await rig.hold("a", seconds=0)
        await rig.sweep_until(lambda swept: swept.ready)
        await rig.store.cancel("c")
        equal(await rig.lanes(), [("clerk", 1, 1), ("stranger", 0, 0)])
        equal(await rig.lanes(), [("clerk", 1, 1)])

    async def test_a_worker_that_does_not_schedule_still_gets_messages(self, rig: SchedulerRig) -> None:
        """A `Ready` names its agent, unless a live worker has not called `backlog`. That job is found all the same."""
        equal([ready.agent for ready in await rig.submit("a")], ["assistant"])
        rig.store.renew(WORKER, 600, [], {})
        equal([ready.agent for ready in await rig.submit("b")], [None])
        await rig.lanes()
        equal([ready.agent for ready in await rig.submit("c")], ["assistant"])
        equal(await rig.take_all(), ["a", "b", "c"])
