"""The conformance suite for a `SnapshotKeeper`."""

from __future__ import annotations

from typing import cast

from ..records import JobPaused, JobStatus, MessageAdded
from ..stores.protocols.snapshots import SnapshotKeeper, snapshot_keeper_of
from .session_rig import BaseSessionSuite, Rig
from .suite import equal, recognized, states_rules


@states_rules(lambda suite: Rig(recognized(suite.make_store(), snapshot_keeper_of)))
class SnapshotKeeperSuite(BaseSessionSuite):
    """The tests that a `SnapshotKeeper` must pass. Subclass it under a name that begins with `Test`."""

    async def test_a_session_has_its_latest_snapshot(self, rig: Rig) -> None:
        """A snapshot is any bytes. It replaces the one before, outlasts its job, and belongs to one session."""
        keeper, holder, other = cast("SnapshotKeeper", rig.store), await rig.start("a"), await rig.start("b")
        await keeper.write_snapshot(holder.lease, b"first")
        await keeper.write_snapshot(holder.lease, bytes(range(256)))
        await holder.succeed()
        equal(await keeper.read_snapshot(holder.claim.job.scope), bytes(range(256)))
        equal(await keeper.read_snapshot(other.claim.job.scope), None)

    async def test_a_lost_lease_writes_no_snapshot(self, rig: Rig) -> None:
        """Only the lease's holder can write a snapshot. Any other write does nothing, and raises nothing."""
        keeper, holder = cast("SnapshotKeeper", rig.store), await rig.start("a")
        await holder.commit(JobPaused(reason="drained"), pause_as=JobStatus.QUEUED, wake_seconds=0)
        await keeper.write_snapshot(holder.lease, b"paused")
        cancelled = await rig.start("b")
        await rig.store.cancel("b")
        await keeper.write_snapshot(cancelled.lease, b"cancelled")
        equal([await keeper.read_snapshot(each.claim.job.scope) for each in (holder, cancelled)], [None, None])

    async def test_a_snapshot_is_deleted_with_its_session(self, rig: Rig) -> None:
        """A snapshot holds the session's text, so it goes with the session, and no late write brings it back."""
        keeper, holder = cast("SnapshotKeeper", rig.store), await rig.start("a")
        await keeper.write_snapshot(holder.lease, b"text")
        await holder.succeed()
        await rig.store.delete("a")
        await keeper.write_snapshot(holder.lease, b"late")
        equal(await keeper.read_snapshot(holder.claim.job.scope), None)

    async def test_a_blocking_read_gives_the_same_events(self, rig: Rig) -> None:
        """`read_blocking` gives what `read` does, even on the thread of the event loop."""
        keeper, holder = cast("SnapshotKeeper", rig.store), await rig.start("a")
        await holder.commit(*(MessageAdded(content=text) for text in ("one", "two " * 50_000, "three")))
        for scope in (holder.claim.job.scope, "unknown"):
            for after, limit in ((0, 9), (0, 1), (1, 2), (4, 9)):
                equal(keeper.read_blocking(scope, after, limit), await rig.store.read(scope, after, limit))
