"""The conformance suites for a `WaitKeeper` and a `ProgressFeed`."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from ..records import CallDecided, CallProgress, CallResolved, CallWaiting, Conflict, JobPaused, NotFound
from ..records.transitions import ProgressBatch
from ..stores.protocols.progress import KEPT_BATCHES, ProgressFeed, progress_feed_of
from ..stores.protocols.waits import WaitKeeper, wait_keeper_of
from .session_rig import BaseSessionSuite, Rig, ids
from .session_suite import APPROVAL
from .suite import equal, false, raises, recognized, states_rules

_CALLBACK = CallWaiting(call_id="c1", name="build", kind="callback")
_RESOLVED = CallResolved(call_id="c1", result="green")


@states_rules(lambda suite: Rig(recognized(suite.make_store(), wait_keeper_of)))
class WaitKeeperSuite(BaseSessionSuite):
    """The tests that a `WaitKeeper` must pass. Subclass it under a name that begins with `Test`."""

    async def test_a_resolution_wakes_the_job_once(self, rig: Rig) -> None:
        """A callback is not pending. Its resolution joins the inbox once, and readies the job."""
        keeper, holder = cast("WaitKeeper", rig.store), await rig.start("a")
        await holder.commit(_CALLBACK, JobPaused(reason="callback"))
        false((await rig.info("a")).pending)
        equal(ids(await keeper.resolve("a", _RESOLVED, "green")), ["a"])
        false(await keeper.resolve("a", _RESOLVED, "green"))
        equal((await rig.hold("a")).claim.standing.inbox, (_RESOLVED,))
        equal((await rig.info("a")).unread, 0)

    async def test_a_resolution_may_come_before_the_wait(self, rig: Rig) -> None:
        """It joins the inbox of a running job, which then cannot pause for it."""
        holder = await rig.start("a")
        await cast("WaitKeeper", rig.store).resolve("a", _RESOLVED, "green")
        standing = await holder.commit(_CALLBACK, JobPaused(reason="callback"), if_inbox_empty=True)
        equal((standing.accepted, standing.inbox), (False, (_RESOLVED,)))

    async def test_only_the_first_resolution_counts(self, rig: Rig) -> None:
        """Another fingerprint is a conflict, and a repeat passes even after the end. `repeat_only` adds nothing."""
        keeper, holder, other = cast("WaitKeeper", rig.store), await rig.start("a"), replace(_RESOLVED, call_id="c2")
        await keeper.resolve("a", _RESOLVED, "green")
        with raises(Conflict):
            await keeper.resolve("a", _RESOLVED, "red")
        with raises(NotFound):
            await keeper.resolve("a", other, "green", repeat_only=True)
        with raises(NotFound):
            await keeper.resolve("unknown", _RESOLVED, "green")
        await holder.succeed(inbox_taken=1)
        await keeper.resolve("a", _RESOLVED, "green", repeat_only=True)
        with raises(Conflict):
            await keeper.resolve("a", other, "green")

    async def test_the_jobs_with_a_pending_call_are_listed_oldest_first(self, rig: Rig) -> None:
        """`pending_jobs` has a job from its call until the decision or the job's end, whatever its status."""
        keeper, holders = cast("WaitKeeper", rig.store), {name: await rig.start(name) for name in "abcdef"}
        await holders["a"].commit(_CALLBACK, JobPaused(reason="callback"))
        await holders["f"].commit(APPROVAL, JobPaused(reason="approval"))
        await holders["b"].commit(APPROVAL)
        for name in "ced":
            await holders[name].commit(APPROVAL, JobPaused(reason="approval"))
        await keeper.resolve("c", replace(_RESOLVED, call_id="other"), "green")  # which queues it
        await rig.store.decide("e", CallDecided(call_id=APPROVAL.call_id, verdict="approved"), "yes")
        await rig.store.cancel("d")
        page, total = await keeper.pending_jobs(None, 1)
        found = [job.id for job in page]
        while page.cursor:
            page, _ = await keeper.pending_jobs(page.cursor, 1)
            found += [job.id for job in page]
        equal((found, total), (["f", "b", "c"], 3))


def _batch(position: int, index: int) -> ProgressBatch:
    return ProgressBatch(position, index, (CallProgress(call_id="c1", text=f"{index} done"),))


@states_rules(lambda suite: Rig(recognized(suite.make_store(), progress_feed_of)))
class ProgressFeedSuite(BaseSessionSuite):
    """The tests that a `ProgressFeed` must pass. Subclass it under a name that begins with `Test`."""

    async def test_batches_are_read_in_order_from_any_of_them(self, rig: Rig) -> None:
        """Each is kept once, through later commits, and only a lease's holder can add one."""
        feed, holder = cast("ProgressFeed", rig.store), await rig.start("a")
        for batch in (_batch(1, 1), _batch(1, 1), _batch(1, 2), _batch(2, 3)):
            await feed.write_progress(holder.lease, batch)
        await holder.succeed()
        await feed.write_progress(holder.lease, _batch(2, 4))
        equal(await feed.read_progress("a", 0, 0), [_batch(1, 1), _batch(1, 2), _batch(2, 3)])
        equal(await feed.read_progress("a", 1, 2), [_batch(1, 2), _batch(2, 3)])

    async def test_only_the_latest_are_kept_and_they_go_with_the_job(self, rig: Rig) -> None:
        """A job has its last 20 batches, until it is deleted."""
        feed, holder = cast("ProgressFeed", rig.store), await rig.start("a")
        batches = [_batch(1, index) for index in range(1, KEPT_BATCHES + 3)]
        for batch in batches:
            await feed.write_progress(holder.lease, batch)
        equal(await feed.read_progress("a", 0, 0), batches[-KEPT_BATCHES:])
        await holder.succeed()
        await rig.store.delete("a")
        false(await feed.read_progress("a", 0, 0))
