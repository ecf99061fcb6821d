"""The conformance suite for a `SessionStore`."""

from __future__ import annotations

import asyncio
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
from .session_rig import WORKER, BaseSessionSuite, Rig, ids
from .suite import equal, false, raises, states_rules, true

APPROVAL = CallWaiting(call_id="c1", name="refund", kind="approval", arguments={"cents": 2**60, "tags": []})
APPROVED = CallDecided(call_id="c1", verdict="approved", by="ann")
SPENT = Usage(input_tokens=10, cached_tokens=4, output_tokens=2, cost=0.25)


@states_rules(lambda suite: Rig(suite.make_store()))
class SessionStoreSuite(BaseSessionSuite):
    """The tests that a `SessionStore` must pass. Subclass it under a name that begins with `Test`."""

    async def test_a_job_goes_from_queued_to_its_end(self, rig: Rig) -> None:
        """A job is queued, runs and ends. Its input, metadata, events (numbered from 1) and totals are kept exactly."""
        metadata: dict[str, object] = {"big": 2**62, "empty": [], "none": None, "text": "é\n*:"}
        equal(ids(await rig.submit("a", spec=JobSpec(metadata=metadata))), ["a"])
        equal(await rig.status("a"), ("queued", None))
        holder = await rig.hold("a")
        await holder.commit(ModelReplied(content="done"), usage=SPENT)
        equal(await rig.status("a"), ("running", None))
        await holder.succeed()
        info, log = await rig.info("a"), await rig.log("a")
        equal((info.status, info.steps, info.attempts, info.usage), ("succeeded", 1, 1, SPENT))
        equal(info.metadata, metadata)
        equal([event.type for event in log], ["job_started", "model_replied", "job_ended"])
        equal([(event.id, event.job_id) for event in log], [("1", "a"), ("2", "a"), ("3", "a")])
        equal(await rig.store.input("a"), JobInput(prompt="Go."))
        equal(await rig.store.counts(), {"jobs:succeeded": 1})

    async def test_a_duplicate_message_claims_nothing(self, rig: Rig) -> None:
        """`claim` returns None for a job that is running, has ended or is unknown."""
        holder = await rig.start("a")
        false(await rig.claim("a"))
        await holder.succeed()
        false(await rig.claim("a"))
        false(await rig.claim("unknown"))

    async def test_every_write_is_safe_to_repeat(self, rig: Rig) -> None:
        """A repeated `submit`, `claim` (same token), `send` (same nonce) or `commit` (same serial) takes effect
        once."""
        await rig.submit("a")
        holder = await rig.start("a")
        true(isinstance(await rig.store.claim((await rig.submit("b"))[0], holder.lease, None), Claim))
        for _ in range(2):
            await rig.store.send("a", MessageAdded(content="hi"), "nonce")
        commit = holder.next_commit(ModelReplied(), usage=SPENT)
        for _ in range(2):
            equal(len((await rig.store.commit(holder.lease, commit)).inbox), 1)
        holder.position += 1
        ending = holder.next_commit(JobEnded(status=JobStatus.FAILED, reason="why", error="Because."))
        for _ in range(2):
            await rig.store.commit(holder.lease, ending)
        info = await rig.info("a")
        equal((len(await rig.log("a")), info.usage, info.steps, info.attempts), (3, SPENT, 1, 1))
        equal((info.status, info.reason, info.error), ("failed", "why", "Because."))

    async def test_a_commit_needs_the_lease_and_the_position(self, rig: Rig) -> None:
        """`commit` raises `LeaseLost` and writes nothing unless both the lease's token and the log's position match."""
        holder = await rig.start("a")
        with raises(LeaseLost):
            await rig.store.commit(replace(holder.lease, token="other"), holder.next_commit(ModelReplied()))
        with raises(LeaseLost):
            await rig.store.commit(holder.lease, replace(holder.next_commit(ModelReplied()), position=0))
        equal(len(await rig.log("a")), 1)

    async def test_an_expired_lease_is_taken_over_and_its_holder_is_fenced_out(self, rig: Rig) -> None:
        """A sweep with `take_over` readies a job whose lease expired, and counts a crash and an attempt. The old holder
        cannot commit or renew. `claim` declines a job past `max_crashes`. A commit with `progress` resets the
        crashes."""
        await rig.submit("a")
        old = await rig.hold("a", seconds=0.001)
        await asyncio.sleep(0.01)
        false((await rig.store.sweep({}, take_over=False)).ready)
        hint = (await rig.sweep_until(lambda swept: swept.ready)).ready[0]
        true(isinstance(await rig.store.claim(hint, Lease("a", "w", "t", 9), Terms(["assistant"], 0)), Declined))
        new = await rig.hold("a")
        equal((new.claim.takeover, new.claim.crashes, new.claim.job.info.attempts), (True, 1, 2))
        with raises(LeaseLost):
            await old.commit(ModelReplied())
        equal(rig.store.renew(WORKER, 60, [old.lease, new.lease], {}), {old.lease.token})
        await new.commit(
            JobPaused(reason="drained"), pause_as=JobStatus.QUEUED, wake_seconds=0, progress=True, seconds=7
        )
        again = (await rig.hold("a")).claim
        equal((again.takeover, again.crashes, again.job.info.attempts, again.seconds), (False, 0, 2, 7))

    async def test_a_renewed_lease_is_kept(self, rig: Rig) -> None:
        """`renew` extends a lease that no sweep has taken, adds its counts, and lists the worker until `leave`."""
        await rig.submit("a")
        holder = await rig.hold("a", seconds=0.001)
        false(rig.store.renew(WORKER, 60, [holder.lease], {"steps": 2}))
        await asyncio.sleep(0.01)
        false((await rig.store.sweep({}, take_over=True)).ready)
        equal((await rig.store.workers(), await rig.store.counts()), ([WORKER], {"steps": 2}))
        await rig.store.leave(WORKER.id)
        false(await rig.store.workers())

    async def test_a_worker_leaves_a_job_whose_agent_it_lacks(self, rig: Rig) -> None:
        """`claim` returns `Declined` for an agent outside the terms, and the job stays ready."""
        hint = (await rig.submit("a", agent="new"))[0]
        declined = await rig.store.claim(hint, Lease("a", "w", "t", 9), Terms(["old"], 5))
        true(isinstance(declined, Declined) and declined.agent == "new")
        equal([(queue.mode, queue.depth) for queue in await rig.store.queues()], [("copilot", 1)])
        true(await rig.claim("a"))

    async def test_a_session_runs_one_job_at_a_time_and_hands_on_its_defaults(self, rig: Rig) -> None:
        """A session runs one job at a time, in order, and later jobs inherit its agent, mode, knowledge and notebook.
        With `if_busy`, "reject" raises `SessionBusy` and "interrupt" cancels the unfinished jobs."""
        first = await rig.start("a", "s", agent="x", mode="pilot", knowledge=("k", "l"), notebook="n")
        false(await rig.submit("b", "s"))
        false(await rig.submit("c", "s", knowledge=()))
        equal(await rig.status("b"), ("queued", "session_busy"))
        false(await rig.claim("b"))
        with raises(SessionBusy):
            await rig.submit("d", "s", if_busy="reject")
        equal(ids((await first.succeed()).ready), ["b"])
        info = await rig.info("b")
        equal((info.agent, info.mode, info.knowledge, info.notebook), ("x", "pilot", ("k", "l"), "n"))
        equal((await rig.info("c")).knowledge, ())
        equal(ids(await rig.submit("e", "s", if_busy="interrupt")), ["e"])
        equal({await rig.status("b"), await rig.status("c")}, {("cancelled", "interrupted")})

    async def test_an_idempotency_key_makes_one_job_in_its_scope(self, rig: Rig) -> None:
        """A repeated idempotency key returns the first job, or raises `Conflict` if the fingerprint differs, and writes
        nothing. With `key_in_session`, each session has its own keys."""
        first = Submission(id="a", session="a", input=JobInput(prompt="Go."), idempotency_key="k", fingerprint="f")
        await rig.store.submit(first)
        equal((await rig.store.submit(replace(first, id="b", session="b")))[0], "a")
        with raises(Conflict):
            await rig.store.submit(replace(first, id="c", session="c", fingerprint="other"))
        true(not await rig.store.session("b") and not await rig.store.session("c"))
        for job_id, session, expected in (("d", "s", "d"), ("e", "t", "e"), ("f", "s", "d")):
            submission = replace(first, id=job_id, session=session, key_in_session=True)
            equal((await rig.store.submit(submission))[0], expected)

    async def test_a_cancel_ends_the_job_and_revokes_its_lease(self, rig: Rig) -> None:
        """`cancel` logs the end, revokes the lease, signals the worker and readies the session's next job. It returns
        False for a job that had ended, and raises `NotFound` for an unknown one."""
        holder = await rig.start("a", "s")
        await rig.submit("b", "s")
        with rig.store.watch("worker:w") as watch:
            cancelled, ready = await rig.store.cancel("a")
            true(await watch.wait())
        equal((cancelled, ids(ready), (await rig.store.cancel("a"))[0]), (True, ["b"], False))
        with raises(LeaseLost):
            await holder.succeed()
        ending = (await rig.log("s"))[-1]
        true(isinstance(ending, JobEnded) and (ending.status, ending.reason) == ("cancelled", "cancelled"))
        with raises(NotFound):
            await rig.store.cancel("unknown")

    async def test_a_decision_wakes_the_job_once(self, rig: Rig) -> None:
        """`decide` moves a pending call's decision to the inbox and readies the job. A repeat does nothing, a different
        decision raises `Conflict`, and a call that is not pending raises `NotFound`."""
        holder = await rig.start("a")
        with raises(NotFound):
            await rig.store.decide("a", APPROVED, "yes")
        await holder.commit(APPROVAL, JobPaused(reason="approval"), if_inbox_empty=True)
        equal(await rig.status("a"), ("waiting", "approval"))
        equal([call.arguments for call in (await rig.info("a")).pending], [APPROVAL.arguments])
        equal(ids(await rig.store.decide("a", APPROVED, "yes")), ["a"])
        false(await rig.store.decide("a", APPROVED, "yes"))
        with raises(Conflict):
            await rig.store.decide("a", replace(APPROVED, verdict="denied"), "no")
        holder = await rig.hold("a")
        equal((holder.claim.standing.inbox, holder.claim.job.info.pending), ((APPROVED,), ()))
        false((await holder.commit(APPROVED, inbox_taken=1)).inbox)

    async def test_a_call_that_waits_anew_is_decided_anew_but_not_past_its_time(self, rig: Rig) -> None:
        """A call that waits again can be decided again. After `expires_at`, all but "expired" raise `Conflict`."""
        holder = await rig.start("a")
        await holder.commit(APPROVAL)
        await rig.store.decide("a", APPROVED, "yes")
        await holder.commit(replace(APPROVAL, kind="question", expires_at=WORKER.started_at - timedelta(days=1)))
        with raises(Conflict):
            await rig.store.decide("a", replace(APPROVED, verdict="answered"), "late")
        await rig.store.decide("a", replace(APPROVED, verdict="expired"), "expired")
        false((await rig.info("a")).pending)

    async def test_a_job_cannot_park_or_succeed_past_its_inbox(self, rig: Rig) -> None:
        """A commit with `if_inbox_empty` is not accepted while a message is unread. After the end, `send` raises
        `Conflict`."""
        holder = await rig.start("a")
        await rig.store.send("a", message := MessageAdded(content="Wait!"), "nonce")
        standing = await holder.succeed(if_inbox_empty=True)
        equal((standing.accepted, standing.inbox, await rig.status("a")), (False, (message,), ("running", None)))
        await holder.commit(message, inbox_taken=1)
        true((await holder.succeed(if_inbox_empty=True)).accepted)
        with raises(Conflict):
            await rig.store.send("a", message, "later")

    async def test_timers_ready_delayed_and_paused_jobs(self, rig: Rig) -> None:
        """A sweep readies a job once its `delay` or `wake_seconds` has passed. A job that has started comes back at
        rank 0."""
        false(await rig.submit("later", "s", delay=3600))
        false(await rig.submit("soon", "s", delay=0.01))
        equal(await rig.status("later"), ("queued", "delayed"))
        equal(ids((await rig.sweep_until(lambda swept: swept.ready)).ready), ["soon"])
        await (await rig.hold("soon")).commit(JobPaused(reason="rate_limited"), wake_seconds=0.01)
        equal([(r.job_id, r.rank) for r in (await rig.sweep_until(lambda swept: swept.ready)).ready], [("soon", 0)])

    async def test_only_a_lost_message_is_sent_again(self, rig: Rig) -> None:
        """A sweep returns a job that has been ready for a second only if its queue is empty or a later job of that
        queue was claimed. It then waits before returning the job again."""
        await rig.submit("lost")
        await rig.submit("low", priority="low")
        await asyncio.sleep(1.1)
        backlog = {("copilot", 2): False, ("copilot", 3): False}
        false((await rig.store.sweep(backlog, take_over=True)).ready)
        await rig.claim("later", hint=(await rig.submit("later"))[0])
        equal(ids((await rig.store.sweep(backlog, take_over=True)).ready), ["lost"])
        equal(ids((await rig.store.sweep({("copilot", 3): True}, take_over=True)).ready), ["low"])
        false((await rig.store.sweep(backlog, take_over=True)).ready)

    async def test_a_child_shares_its_parents_budget_and_cancellation(self, rig: Rig) -> None:
        """A child's usage counts for its parent and its group, and its end wakes the parent with `ChildEnded`. Children
        are cancelled and deleted with their parent. Submitting a child of an ended job raises `LeaseLost`."""
        await rig.store.set_group("g", 5.0, 1, 0)
        parent = await rig.start("p", group="g")
        child = await rig.start("c", parent="p", parent_call="c1", group="g")
        await rig.start("d", parent="p", parent_call="c2", group="g")
        await parent.commit(JobPaused(reason="child"), usage=SPENT)
        standing = await child.succeed(usage=SPENT)
        equal((standing.usage, standing.group_cost, standing.group_max_cost), ((SPENT, SPENT + SPENT), 0.5, 5))
        equal(ids(standing.ready), ["p"])
        equal((await rig.hold("p")).claim.standing.inbox, (ChildEnded(call_id="c1", child_id="c"),))
        await rig.store.cancel("p")
        equal(await rig.status("d"), ("cancelled", "parent_ended"))
        with raises(LeaseLost):
            await rig.submit("late", parent="p")
        equal(len(await rig.store.delete("p")), 3)
        false(await rig.store.jobs({}, None, 10))

    async def test_a_group_caps_how_many_run_and_lists_those_that_ended(self, rig: Rig) -> None:
        """A group holds back jobs beyond `max_running`, and admits them by priority, then by age. `ended_in` lists jobs
        in the order that they ended. One unpriced call makes the group's cost None."""
        await rig.store.set_group("g", None, 1, 0)
        first = await rig.start("a", group="g")
        for job_id, priority in (("b", "low"), ("c", "normal"), ("d", "normal")):
            false(await rig.submit(job_id, group="g", priority=priority))
        equal(await rig.status("b"), ("queued", "group_full"))
        equal(ids((await first.succeed(usage=Usage(input_tokens=1))).ready), ["c"])
        await rig.store.cancel("d")
        equal(ids(await rig.store.set_group("g", None, 2, 0)), ["b"])
        ended, group = await rig.store.ended_in("g", 0, 10), await rig.store.group("g")
        equal([job_id for _, job_id in ended], ["a", "d"])
        equal(await rig.store.ended_in("g", ended[0][0], 10), ended[1:])
        equal((group.jobs, group.ended, group.max_running, group.usage.cost), (4, 2, 2, None))

    async def test_jobs_are_listed_newest_first_in_pages(self, rig: Rig) -> None:
        """`jobs` lists newest first, matches every filter literally, and gives the last page no cursor."""
        for number in range(7):
            await rig.submit(f"j{number}", agent="even" if number % 2 == 0 else "odd")
        await rig.store.cancel("j4")
        first = await rig.store.jobs({"agent": "even", "status": "queued"}, None, 2)
        second = await rig.store.jobs({"agent": "even", "status": "queued"}, first.cursor, 2)
        equal(([job.id for job in first], [job.id for job in second], second.cursor), (["j6", "j2"], ["j0"], None))
        equal((await rig.store.jobs({}, None, 7)).cursor, None)
        false(await rig.store.jobs({"session": "j*"}, None, 7))

    async def test_only_an_idle_session_expires(self, rig: Rig) -> None:
        """A sweep deletes a session that has been idle for its retention (0: never), and returns its scope as garbage
        until `collected`. A session with an unfinished job stays, and `delete` raises `SessionBusy` for it."""
        await (await rig.start("kept", retention=0)).succeed()
        await (await rig.start("a", "busy", retention=0.001)).succeed()
        await rig.submit("b", "busy", delay=3600)
        holder = await rig.start("c", retention=0.001)
        await holder.succeed()
        equal(list((await rig.sweep_until(lambda swept: swept.garbage)).garbage), [holder.claim.job.scope])
        await rig.store.collected(holder.claim.job.scope)
        false((await rig.store.sweep({}, take_over=True)).garbage)
        equal([job.id for job in await rig.store.jobs({}, None, 10)], ["b", "a", "kept"])
        with raises(SessionBusy):
            await rig.store.delete("busy")

    async def test_a_session_made_again_has_a_new_scope(self, rig: Rig) -> None:
        """A session keeps its scope until it is deleted. Then it gets a new one, and the old one raises `Conflict`."""
        scope = await rig.store.reserve("s")
        equal(await rig.store.reserve("s"), scope)
        equal(list(await rig.store.delete("s")), [scope])
        with raises(Conflict):
            await rig.submit("a", "s", scope=scope)
        true(await rig.store.reserve("s") != scope)

    async def test_a_fork_copies_a_prefix_and_goes_its_own_way(self, rig: Rig) -> None:
        """`fork` copies the start of a log unchanged, and the session's defaults. A used target raises `Conflict`."""
        await (await rig.start("a", "s", agent="x")).commit(*(ModelReplied(content=str(n)) for n in range(600)))
        await rig.store.reserve("f")
        await rig.store.fork("s", "f", 550)
        equal(await rig.log("f"), (await rig.log("s"))[:550])
        equal((await rig.start("b", "f")).claim.job.info.agent, "x")
        equal((len(await rig.log("f")), len(await rig.log("s"))), (551, 601))
        with raises(Conflict):
            await rig.store.fork("s", "f", 1)

    async def test_a_draft_lasts_until_the_next_commit(self, rig: Rig) -> None:
        """A draft takes each index once, from the lease's holder at the log's position only. The next commit drops
        it."""
        holder = await rig.start("a")
        for index, text in ((0, "one"), (0, "one"), (1, "two")):
            await rig.store.write_draft(holder.lease, 1, index, text)
        await rig.store.write_draft(replace(holder.lease, token="other"), 1, 2, "three")
        equal(await rig.store.read_draft("a", 1, 0), ["one", "two"])
        equal(await rig.store.read_draft("a", 1, 1), ["two"])
        equal(await rig.store.read_draft("a", 0, 0), [])
        await holder.commit(ModelReplied())
        await rig.store.write_draft(holder.lease, 1, 0, "late")
        equal([await rig.store.read_draft("a", 1, 0), await rig.store.read_draft("a", 2, 0)], [[]] * 2)

    async def test_the_writer_of_a_draft_learns_of_its_watchers(self, rig: Rig) -> None:
        """`write_draft` returns whether anyone watches `draft:<id>`, and wakes those who do."""
        holder = await rig.start("a")
        false(await rig.store.write_draft(holder.lease, 1, 0, "one"))
        with rig.store.watch("draft:a") as watch:
            async with asyncio.timeout(30):  # a watch may take a moment to reach the store
                while not await rig.store.write_draft(holder.lease, 1, 1, "two"):  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
            true(await watch.wait())

    async def test_a_status_change_comes_again_until_it_is_acknowledged(self, rig: Rig) -> None:
        """Each consumer gets each status change once, with the job's metadata. `reopen` repeats the unacknowledged
        ones."""
        await (await rig.start("a", spec=JobSpec(metadata={"user": 42}))).succeed()
        changes = await rig.store.changes("app", 10, reopen=True)
        equal([change.status for change in changes], ["queued", "running", "succeeded"])
        equal((changes[0].job_id, changes[0].metadata), ("a", {"user": 42}))
        false(await rig.store.changes("app", 10, reopen=False))
        await rig.store.acknowledge("app", changes[1].id)
        equal(await rig.store.changes("app", 10, reopen=True), [changes[0], changes[2]])
        equal(await rig.store.changes("other", 2, reopen=True), changes[:2])

    async def test_status_changes_come_again_in_their_order(self, rig: Rig) -> None:
        """Status changes that are repeated keep their order, even those made at the same moment."""
        await rig.start("a")
        for number in range(40):
            await rig.submit(f"child-{number}", parent="a")
        await rig.store.cancel("a")  # which makes many changes at one moment
        changes = await rig.store.changes("app", 100, reopen=True)
        equal(await rig.store.changes("app", 100, reopen=True), changes)
        equal(await rig.store.changes("app", 47, reopen=True), changes[:47])

    async def test_costs_add_up_exactly(self, rig: Rig) -> None:
        """Costs add up without rounding errors: ten times 0.1 is 1."""
        holder = await rig.start("a", group="g")
        standings = [await holder.commit(usage=Usage(input_tokens=1, cost=0.1)) for _ in range(10)]
        equal([standings[-1].usage[0].cost, standings[-1].group_cost], [1] * 2)

    async def test_delays_that_one_sweep_finds_over_end_in_their_order(self, rig: Rig) -> None:
        """Jobs whose delays end before the same sweep join their session in the order of their due times."""
        await rig.submit("late", "s", delay=0.5)
        await rig.submit("soon", "s", delay=0.001)
        created = [(await rig.info(job_id)).created_at for job_id in ("late", "soon")]
        first = "soon" if (created[1] - created[0]).total_seconds() < 0.499 else "late"
        await asyncio.sleep(0.51)
        equal(ids((await rig.sweep_until(lambda swept: swept.ready)).ready), [first])

    async def test_bookings_follow_one_another(self, rig: Rig) -> None:
        """`pace` returns the time still booked under that name before this call. Negative seconds give time back."""
        equal(await rig.store.pace("model", 1000), 0)
        true(900 < await rig.store.pace("model", -500) <= 1000)
        true(400 < await rig.store.pace("model", 1) <= 500)
        equal(await rig.store.pace("other", 1), 0)
