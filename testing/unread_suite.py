"""The conformance suite for an `UnreadKeeper`."""

from __future__ import annotations

from ..records import MessageAdded
from ..records.transitions import Standing
from ..stores.protocols.sessions import SessionStore
from ..stores.protocols.unread import unread_keeper_of
from .session_rig import BaseSessionSuite, LeaseHolder, Rig
from .session_suite import APPROVAL, APPROVED
from .suite import equal, false, states_rules


class UnreadRig(Rig):
    """A `Rig` whose store is an `UnreadKeeper`."""

    def __init__(self, store: SessionStore) -> None:
        super().__init__(store)
        keeper = unread_keeper_of(store)
        assert keeper, "the store must define `unread`"
        self._keeper = keeper

    async def send(self, job_id: str, *texts: str) -> None:
        for text in texts:
            await self.store.send(job_id, MessageAdded(content=text), text)

    async def unread(self, job_id: str) -> tuple[int, list[str]]:
        inbox = await self._keeper.unread(job_id)
        return (await self.info(job_id)).unread, [e.content if isinstance(e, MessageAdded) else e.type for e in inbox]


async def _read_all(holder: LeaseHolder) -> list[tuple[str, bool]]:
    """Take the inbox one event at a time. Returns each message's text, and whether it was carried."""
    read: list[tuple[str, bool]] = []
    standing: Standing = await holder.commit()
    while standing.inbox:
        messages = [event for event in standing.inbox[:1] if isinstance(event, MessageAdded)]
        read += [(message.content, standing.carried) for message in messages]
        standing = await holder.commit(*messages, inbox_taken=1)
    return read


@states_rules(lambda suite: UnreadRig(suite.make_store()))
class UnreadKeeperSuite(BaseSessionSuite):
    """The tests that an `UnreadKeeper` must pass. Subclass it under a name that begins with `Test`."""

    async def test_unread_messages_are_counted_and_outlast_their_job(self, rig: UnreadRig) -> None:
        """`unread` gives the inbox's events, and `JobInfo.unread` counts its messages, until the session is deleted."""
        holder = await rig.start("a")
        await holder.commit(APPROVAL)
        await rig.store.decide("a", APPROVED, "yes")
        await rig.send("a", "one", "two")
        equal(await rig.unread("a"), (2, ["call_decided", "one", "two"]))
        await holder.commit(APPROVED, MessageAdded(content="one"), inbox_taken=2)
        await rig.store.cancel("a")
        equal(await rig.unread("a"), (1, ["two"]))
        equal([job.unread for job in await rig.store.jobs({}, None, 9)], [1])
        await rig.store.delete("a")
        false(await _read_all(await rig.start("b", "a")))

    async def test_the_next_job_reads_what_earlier_ones_left_before_its_own(self, rig: UnreadRig) -> None:
        """A job gets the inboxes of its session's ended jobs, in order and marked as carried, and then its own. What it
        does not take stays for the job after it."""
        for job_id in "abcd":
            await rig.submit(job_id, "s")
            await rig.send(job_id, f"{job_id}1", f"{job_id}2")
        for job_id in "ab":
            await rig.store.cancel(job_id)
        await (await rig.hold("c")).commit(MessageAdded(content="a1"), inbox_taken=1)
        await rig.store.cancel("c")
        carried = [(text, True) for text in ("a2", "b1", "b2", "c1", "c2")]
        equal(await _read_all(await rig.hold("d")), [*carried, ("d1", False), ("d2", False)])
        equal([await rig.unread(job_id) for job_id in "abcd"], [(0, [])] * 4)

    async def test_a_job_that_has_started_does_not_read_a_later_jobs_messages(self, rig: UnreadRig) -> None:
        """The inbox of a job that ends while another of its session runs goes to the next job that starts."""
        running = await rig.start("a", "s")
        await rig.submit("b", "s")
        await rig.send("b", "for b")
        await rig.store.cancel("b")
        false(await _read_all(running))
        await running.succeed()
        equal(await _read_all(await rig.start("c", "s")), [("for b", True)])
