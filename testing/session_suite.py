"""The conformance suite for a `SessionStore`."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from dataclasses import replace
from datetime import timedelta

from ..records import (
    CallDecided,
    CallWaiting,
    ChildEnded,
    Conflict,
    JobEnded,
    JobPaused,
    JobStatus,
    MessageAdded,
    ModelReplied,
    NotFound,
    SessionBusy,
    Usage,
)
from ..records.errors import LeaseLost
from ..records.transitions import Claim, Declined, JobInput, JobSpec, Lease, Submission, Terms
from ..stores.sessions import SessionStore
from .session_rig import WORKER, Rig, ids
from .suite import on_a_loop, raises

APPROVAL = CallWaiting(call_id="c1", name="refund", kind="approval", arguments={"cents": 2**60, "tags": []})
APPROVED = CallDecided(call_id="c1", verdict="approved", by="ann")
SPENT = Usage(input_tokens=10, cached_tokens=4, output_tokens=2, cost=0.25)


class SessionStoreSuite(ABC):
    """Subclass this under a name that begins with `Test`."""

    @abstractmethod
    def make_store(self) -> SessionStore:
        """A new, empty store."""

    @on_a_loop
    async def test_a_job_goes_from_queued_to_its_end(self) -> None:
        rig = Rig(self.make_store())
        metadata: dict[str, object] = {"big": 2**62, "empty": [], "none": None, "text": "é\n*:"}
        assert ids(await rig.submit("a", spec=JobSpec(metadata=metadata))) == ["a"]
        assert await rig.status("a") == ("queued", None)
        holder = await rig.hold("a")
        await holder.commit(ModelReplied(content="done"), usage=SPENT)
        assert await rig.status("a") == ("running", None)
        await holder.succeed()
        info, log = await rig.info("a"), await rig.log("a")
        assert (info.status, info.steps, info.attempts, info.usage) == ("succeeded", 1, 1, SPENT)
        assert info.metadata == metadata
        assert [(e.id, e.job_id, e.type) for e in log] == [
            ("1", "a", "job_started"),
            ("2", "a", "model_replied"),
            ("3", "a", "job_ended"),
        ]
        assert await rig.store.input("a") == JobInput(prompt="Go.")
        assert await rig.store.counts() == {"jobs:succeeded": 1}

    @on_a_loop
    async def test_a_duplicate_message_claims_nothing(self) -> None:
        rig = Rig(self.make_store())
        holder = await rig.start("a")
        assert not await rig.claim("a")
        await holder.succeed()
        assert not await rig.claim("a")
        assert not await rig.claim("unknown")

    @on_a_loop
    async def test_every_write_is_safe_to_repeat(self) -> None:
        rig = Rig(self.make_store())
        await rig.submit("a")
        holder = await rig.start("a")
        assert isinstance(await rig.store.claim((await rig.submit("b"))[0], holder.lease, None), Claim)
        for _ in range(2):
            await rig.store.send("a", MessageAdded(content="hi"), "nonce")
        commit = holder.next_commit(ModelReplied(), usage=SPENT)
        for _ in range(2):
            assert len((await rig.store.commit(holder.lease, commit)).inbox) == 1
        holder.position += 1
        ending = holder.next_commit(JobEnded(status=JobStatus.FAILED, reason="why", error="Because."))
        for _ in range(2):
            await rig.store.commit(holder.lease, ending)
        info = await rig.info("a")
        assert (len(await rig.log("a")), info.usage, info.steps, info.attempts) == (3, SPENT, 1, 1)
        assert (info.status, info.reason, info.error) == ("failed", "why", "Because.")

    @on_a_loop
    async def test_a_commit_needs_the_lease_and_the_position(self) -> None:
        rig = Rig(self.make_store())
        holder = await rig.start("a")
        with raises(LeaseLost):
            await rig.store.commit(replace(holder.lease, token="other"), holder.next_commit(ModelReplied()))
        with raises(LeaseLost):
            await rig.store.commit(holder.lease, replace(holder.next_commit(ModelReplied()), position=0))
        assert len(await rig.log("a")) == 1

    @on_a_loop
    async def test_an_expired_lease_is_taken_over_and_its_holder_is_fenced_out(self) -> None:
        rig = Rig(self.make_store())
        await rig.submit("a")
        old = await rig.hold("a", seconds=0.001)
        await asyncio.sleep(0.01)
        assert not (await rig.store.sweep({}, take_over=False)).ready
        hint = (await rig.sweep_until(lambda swept: swept.ready)).ready[0]
        assert isinstance(await rig.store.claim(hint, Lease("a", "w", "t", 9), Terms(["assistant"], 0)), Declined)
        new = await rig.hold("a")
        assert (new.claim.takeover, new.claim.crashes, new.claim.job.info.attempts) == (True, 1, 2)
        with raises(LeaseLost):
            await old.commit(ModelReplied())
        assert rig.store.renew(WORKER, 60, [old.lease, new.lease], {}) == {old.lease.token}
        await new.commit(
            JobPaused(reason="drained"), pause_as=JobStatus.QUEUED, wake_seconds=0, progress=True, seconds=7
        )
        again = (await rig.hold("a")).claim
        assert (again.takeover, again.crashes, again.job.info.attempts, again.seconds) == (False, 0, 2, 7)

    @on_a_loop
    async def test_a_renewed_lease_is_kept(self) -> None:
        rig = Rig(self.make_store())
        await rig.submit("a")
        holder = await rig.hold("a", seconds=0.001)
        assert not rig.store.renew(WORKER, 60, [holder.lease], {"steps": 2})
        await asyncio.sleep(0.01)
        assert not (await rig.store.sweep({}, take_over=True)).ready
        assert (await rig.store.workers(), await rig.store.counts()) == ([WORKER], {"steps": 2})
        await rig.store.leave(WORKER.id)
        assert not await rig.store.workers()

    @on_a_loop
    async def test_a_worker_leaves_a_job_whose_agent_it_lacks(self) -> None:
        rig = Rig(self.make_store())
        hint = (await rig.submit("a", agent="new"))[0]
        declined = await rig.store.claim(hint, Lease("a", "w", "t", 9), Terms(["old"], 5))
        assert isinstance(declined, Declined) and declined.agent == "new"
        assert [(queue.mode, queue.depth) for queue in await rig.store.queues()] == [("copilot", 1)]
        assert await rig.claim("a")

    @on_a_loop
    async def test_a_session_runs_one_job_at_a_time_and_hands_on_its_defaults(self) -> None:
        rig = Rig(self.make_store())
        first = await rig.start("a", "s", agent="x", mode="pilot", knowledge=("k", "l"), notebook="n")
        assert not await rig.submit("b", "s")
        assert not await rig.submit("c", "s", knowledge=())
        assert await rig.status("b") == ("queued", "session_busy")
        assert not await rig.claim("b")
        with raises(SessionBusy):
            await rig.submit("d", "s", if_busy="reject")
        assert ids((await first.succeed()).ready) == ["b"]
        info = await rig.info("b")
        assert (info.agent, info.mode, info.knowledge, info.notebook) == ("x", "pilot", ("k", "l"), "n")
        assert (await rig.info("c")).knowledge == ()
        assert ids(await rig.submit("e", "s", if_busy="interrupt")) == ["e"]
        assert {await rig.status("b"), await rig.status("c")} == {("cancelled", "interrupted")}

    @on_a_loop
    async def test_an_idempotency_key_makes_one_job_in_its_scope(self) -> None:
        store = self.make_store()
        order = Submission(id="a", session="a", input=JobInput(prompt="Go."), idempotency_key="k", fingerprint="f")
        await store.submit(order)
        assert (await store.submit(replace(order, id="b", session="b")))[0] == "a"
        with raises(Conflict):
            await store.submit(replace(order, id="c", session="c", fingerprint="other"))
        assert not await store.session("b") and not await store.session("c")
        for job_id, session, expected in (("d", "s", "d"), ("e", "t", "e"), ("f", "s", "d")):
            assert (await store.submit(replace(order, id=job_id, session=session, key_in_session=True)))[0] == expected

    @on_a_loop
    async def test_a_cancel_ends_the_job_and_revokes_its_lease(self) -> None:
        rig = Rig(self.make_store())
        holder = await rig.start("a", "s")
        await rig.submit("b", "s")
        with rig.store.watch("worker:w") as watch:
            cancelled, ready = await rig.store.cancel("a")
            assert await watch.wait()
        assert (cancelled, ids(ready), (await rig.store.cancel("a"))[0]) == (True, ["b"], False)
        with raises(LeaseLost):
            await holder.succeed()
        ending = (await rig.log("s"))[-1]
        assert isinstance(ending, JobEnded) and (ending.status, ending.reason) == ("cancelled", "cancelled")
        with raises(NotFound):
            await rig.store.cancel("unknown")

    @on_a_loop
    async def test_a_decision_wakes_the_job_once(self) -> None:
        rig = Rig(self.make_store())
        holder = await rig.start("a")
        with raises(NotFound):
            await rig.store.decide("a", APPROVED, "yes")
        await holder.commit(APPROVAL, JobPaused(reason="approval"), if_inbox_empty=True)
        assert await rig.status("a") == ("waiting", "approval")
        assert [call.arguments for call in (await rig.info("a")).pending] == [APPROVAL.arguments]
        assert ids(await rig.store.decide("a", APPROVED, "yes")) == ["a"]
        assert not await rig.store.decide("a", APPROVED, "yes")
        with raises(Conflict):
            await rig.store.decide("a", replace(APPROVED, verdict="denied"), "no")
        holder = await rig.hold("a")
        assert (holder.claim.standing.inbox, holder.claim.job.info.pending) == ((APPROVED,), ())
        assert not (await holder.commit(APPROVED, inbox_taken=1)).inbox

    @on_a_loop
    async def test_a_call_that_waits_anew_is_decided_anew_but_not_past_its_time(self) -> None:
        rig = Rig(self.make_store())
        holder = await rig.start("a")
        await holder.commit(APPROVAL)
        await rig.store.decide("a", APPROVED, "yes")
        await holder.commit(replace(APPROVAL, kind="question", expires_at=WORKER.started_at - timedelta(days=1)))
        with raises(Conflict):
            await rig.store.decide("a", replace(APPROVED, verdict="answered"), "late")
        await rig.store.decide("a", replace(APPROVED, verdict="expired"), "expired")
        assert not (await rig.info("a")).pending

    @on_a_loop
    async def test_a_job_cannot_park_or_succeed_past_its_inbox(self) -> None:
        rig = Rig(self.make_store())
        holder = await rig.start("a")
        await rig.store.send("a", message := MessageAdded(content="Wait!"), "nonce")
        standing = await holder.succeed(if_inbox_empty=True)
        assert (standing.accepted, standing.inbox, await rig.status("a")) == (False, (message,), ("running", None))
        await holder.commit(message, inbox_taken=1)
        assert (await holder.succeed(if_inbox_empty=True)).accepted
        with raises(Conflict):
            await rig.store.send("a", message, "later")

    @on_a_loop
    async def test_timers_ready_delayed_and_paused_jobs(self) -> None:
        rig = Rig(self.make_store())
        assert not await rig.submit("later", "s", delay=3600)
        assert not await rig.submit("soon", "s", delay=0.01)
        assert await rig.status("later") == ("queued", "delayed")
        assert ids((await rig.sweep_until(lambda swept: swept.ready)).ready) == ["soon"]
        await (await rig.hold("soon")).commit(JobPaused(reason="rate_limited"), wake_seconds=0.01)
        assert [(r.job_id, r.rank) for r in (await rig.sweep_until(lambda swept: swept.ready)).ready] == [("soon", 0)]

    @on_a_loop
    async def test_only_a_lost_message_is_sent_again(self) -> None:
        rig = Rig(self.make_store())
        await rig.submit("lost")
        await rig.submit("low", priority="low")
        await asyncio.sleep(1.1)
        backlog = {("copilot", 2): False, ("copilot", 3): False}
        assert not (await rig.store.sweep(backlog, take_over=True)).ready
        await rig.claim("later", hint=(await rig.submit("later"))[0])
        assert ids((await rig.store.sweep(backlog, take_over=True)).ready) == ["lost"]
        assert ids((await rig.store.sweep({("copilot", 3): True}, take_over=True)).ready) == ["low"]
        assert not (await rig.store.sweep(backlog, take_over=True)).ready

    @on_a_loop
    async def test_a_child_shares_its_parents_budget_and_cancellation(self) -> None:
        rig = Rig(self.make_store())
        await rig.store.set_group("g", 5.0, 1, 0)
        parent = await rig.start("p", group="g")
        child = await rig.start("c", parent="p", parent_call="c1", group="g")
        await rig.start("d", parent="p", parent_call="c2", group="g")
        await parent.commit(JobPaused(reason="child"), usage=SPENT)
        standing = await child.succeed(usage=SPENT)
        assert (standing.usage, standing.group_cost, standing.group_max_cost) == ((SPENT, SPENT + SPENT), 0.5, 5)
        assert ids(standing.ready) == ["p"]
        assert (await rig.hold("p")).claim.standing.inbox == (ChildEnded(call_id="c1", child_id="c"),)
        await rig.store.cancel("p")
        assert await rig.status("d") == ("cancelled", "parent_ended")
        with raises(LeaseLost):
            await rig.submit("late", parent="p")
        assert len(await rig.store.delete("p")) == 3
        assert not await rig.store.jobs({}, None, 10)

    @on_a_loop
    async def test_a_group_caps_how_many_run_and_lists_those_that_ended(self) -> None:
        rig = Rig(self.make_store())
        await rig.store.set_group("g", None, 1, 0)
        first = await rig.start("a", group="g")
        for job_id, priority in (("b", "low"), ("c", "normal"), ("d", "normal")):
            assert not await rig.submit(job_id, group="g", priority=priority)
        assert await rig.status("b") == ("queued", "group_full")
        assert ids((await first.succeed(usage=Usage(input_tokens=1))).ready) == ["c"]
        await rig.store.cancel("d")
        assert ids(await rig.store.set_group("g", None, 2, 0)) == ["b"]
        ended, group = await rig.store.ended_in("g", 0, 10), await rig.store.group("g")
        assert [job_id for _, job_id in ended] == ["a", "d"]
        assert await rig.store.ended_in("g", ended[0][0], 10) == ended[1:]
        assert (group.jobs, group.ended, group.max_running, group.usage.cost) == (4, 2, 2, None)

    @on_a_loop
    async def test_jobs_are_listed_newest_first_in_pages(self) -> None:
        rig = Rig(self.make_store())
        for number in range(7):
            await rig.submit(f"j{number}", agent="even" if number % 2 == 0 else "odd")
        await rig.store.cancel("j4")
        first = await rig.store.jobs({"agent": "even", "status": "queued"}, None, 2)
        second = await rig.store.jobs({"agent": "even", "status": "queued"}, first.cursor, 2)
        assert ([job.id for job in first], [job.id for job in second], second.cursor) == (["j6", "j2"], ["j0"], None)
        assert (await rig.store.jobs({}, None, 7)).cursor is None
        assert not await rig.store.jobs({"session": "j*"}, None, 7)

    @on_a_loop
    async def test_only_an_idle_session_expires(self) -> None:
        rig = Rig(self.make_store())
        await (await rig.start("kept", retention=0)).succeed()
        await (await rig.start("a", "busy", retention=0.001)).succeed()
        await rig.submit("b", "busy", delay=3600)
        holder = await rig.start("c", retention=0.001)
        await holder.succeed()
        assert list((await rig.sweep_until(lambda swept: swept.garbage)).garbage) == [holder.claim.job.scope]
        await rig.store.collected(holder.claim.job.scope)
        assert not (await rig.store.sweep({}, take_over=True)).garbage
        assert [job.id for job in await rig.store.jobs({}, None, 10)] == ["b", "a", "kept"]
        with raises(SessionBusy):
            await rig.store.delete("busy")

    @on_a_loop
    async def test_a_session_made_again_has_a_new_scope(self) -> None:
        rig = Rig(self.make_store())
        scope = await rig.store.reserve("s")
        assert await rig.store.reserve("s") == scope
        assert list(await rig.store.delete("s")) == [scope]
        with raises(Conflict):
            await rig.submit("a", "s", scope=scope)
        assert await rig.store.reserve("s") != scope

    @on_a_loop
    async def test_a_fork_copies_a_prefix_and_goes_its_own_way(self) -> None:
        rig = Rig(self.make_store())
        await (await rig.start("a", "s", agent="x")).commit(*(ModelReplied(content=str(n)) for n in range(600)))
        await rig.store.reserve("f")
        await rig.store.fork("s", "f", 550)
        assert await rig.log("f") == (await rig.log("s"))[:550]
        assert (await rig.start("b", "f")).claim.job.info.agent == "x"
        assert (len(await rig.log("f")), len(await rig.log("s"))) == (551, 601)
        with raises(Conflict):
            await rig.store.fork("s", "f", 1)

    @on_a_loop
    async def test_a_draft_lasts_until_the_next_commit(self) -> None:
        rig = Rig(self.make_store())
        holder = await rig.start("a")
        for index, text in ((0, "one"), (0, "one"), (1, "two")):
            await rig.store.write_draft(holder.lease, 1, index, text)
        await rig.store.write_draft(replace(holder.lease, token="other"), 1, 2, "three")
        assert [await rig.store.read_draft("a", *at) for at in ((1, 0), (1, 1), (0, 0))] == [
            ["one", "two"],
            ["two"],
            [],
        ]
        await holder.commit(ModelReplied())
        await rig.store.write_draft(holder.lease, 1, 0, "late")
        assert await rig.store.read_draft("a", 1, 0) == await rig.store.read_draft("a", 2, 0) == []

    @on_a_loop
    async def test_the_writer_of_a_draft_learns_of_its_watchers(self) -> None:
        rig = Rig(self.make_store())
        holder = await rig.start("a")
        assert not await rig.store.write_draft(holder.lease, 1, 0, "one")
        with rig.store.watch("draft:a") as watch:
            async with asyncio.timeout(30):  # a watch may take a moment to reach the store
                while not await rig.store.write_draft(holder.lease, 1, 1, "two"):  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
            assert await watch.wait()

    @on_a_loop
    async def test_a_status_change_comes_again_until_it_is_acknowledged(self) -> None:
        rig = Rig(self.make_store())
        await (await rig.start("a", spec=JobSpec(metadata={"user": 42}))).succeed()
        changes = await rig.store.changes("app", 10, reopen=True)
        assert [change.status for change in changes] == ["queued", "running", "succeeded"]
        assert (changes[0].job_id, changes[0].metadata) == ("a", {"user": 42})
        assert not await rig.store.changes("app", 10, reopen=False)
        await rig.store.acknowledge("app", changes[1].id)
        assert await rig.store.changes("app", 10, reopen=True) == [changes[0], changes[2]]
        assert await rig.store.changes("other", 2, reopen=True) == changes[:2]

    @on_a_loop
    async def test_status_changes_come_again_in_their_order(self) -> None:
        rig = Rig(self.make_store())
        await rig.start("a")
        for number in range(40):
            await rig.submit(f"child-{number}", parent="a")
        await rig.store.cancel("a")  # which makes many changes at one moment
        changes = await rig.store.changes("app", 100, reopen=True)
        assert await rig.store.changes("app", 100, reopen=True) == changes
        assert await rig.store.changes("app", 47, reopen=True) == changes[:47]

    @on_a_loop
    async def test_costs_add_up_exactly(self) -> None:
        holder = await Rig(self.make_store()).start("a", group="g")
        standings = [await holder.commit(usage=Usage(input_tokens=1, cost=0.1)) for _ in range(10)]
        assert standings[-1].usage[0].cost == standings[-1].group_cost == 1

    @on_a_loop
    async def test_delays_that_one_sweep_finds_over_end_in_their_order(self) -> None:
        rig = Rig(self.make_store())
        await rig.submit("late", "s", delay=0.5)
        await rig.submit("soon", "s", delay=0.001)
        created = [(await rig.info(job_id)).created_at for job_id in ("late", "soon")]
        first = "soon" if (created[1] - created[0]).total_seconds() < 0.499 else "late"
        await asyncio.sleep(0.51)
        assert ids((await rig.sweep_until(lambda swept: swept.ready)).ready) == [first]

    @on_a_loop
    async def test_bookings_follow_one_another(self) -> None:
        store = self.make_store()
        assert await store.pace("model", 1000) == 0
        assert 900 < await store.pace("model", -500) <= 1000
        assert 400 < await store.pace("model", 1) <= 500
        assert await store.pace("other", 1) == 0
