"""The conformance suite for a `FilterKeeper`."""

from __future__ import annotations

from ..records import KnowledgeFiltered, SessionBusy
from ..stores.protocols.filters import filter_keeper_of
from ..stores.protocols.sessions import SessionStore
from .session_rig import BaseSessionSuite, Rig
from .suite import equal, false, raises, states_rules

GERMAN = {"locale": ["de"], "year": [2**62, "2024", True]}
NOTHING: dict[str, list[object]] = {"acl": []}


class FilterRig(Rig):
    """A `Rig` whose store is a `FilterKeeper`."""

    def __init__(self, store: SessionStore) -> None:
        super().__init__(store)
        keeper = filter_keeper_of(store)
        assert keeper, "the store must define `knowledge_filter`"
        self.filter_of = keeper.knowledge_filter

    async def run(self, job_id: str, session: str, where: object = None) -> object:
        """Run a job to its end, and return the filter that its claim had."""
        holder = await self.start(job_id, session, knowledge_filter=where)
        await holder.succeed()
        equal((await self.info(job_id)).knowledge_filter, holder.claim.job.info.knowledge_filter)
        return holder.claim.job.info.knowledge_filter

    async def logged(self, session: str) -> list[object]:
        return [event.where for event in await self.log(session) if isinstance(event, KnowledgeFiltered)]


@states_rules(lambda suite: FilterRig(suite.make_store()))
class FilterKeeperSuite(BaseSessionSuite):
    """The tests that a `FilterKeeper` must pass. Subclass it under a name that begins with `Test`."""

    async def test_a_filter_holds_until_a_job_gives_another(self, rig: FilterRig) -> None:
        """A job without a filter has its session's. Another filter replaces that, and `{}` lifts it. Each change is
        logged once."""
        given = [{}, GERMAN, None, GERMAN, NOTHING, None, {}, None]
        had = [await rig.run(f"job{n}", "s", where) for n, where in enumerate(given)]
        equal(had, [None, GERMAN, GERMAN, GERMAN, NOTHING, NOTHING, {}, {}])
        equal(await rig.logged("s"), [GERMAN, NOTHING, {}])
        equal((await rig.filter_of("s"), await rig.filter_of("unknown")), ({}, None))

    async def test_a_filter_is_logged_by_the_submit(self, rig: FilterRig) -> None:
        """`KnowledgeFiltered` is in the log before any claim, and the filter outlasts a job that never starts."""
        await rig.submit("a", "s", knowledge_filter=GERMAN)
        await rig.store.cancel("a")
        equal(await rig.logged("s"), [GERMAN])
        equal(await rig.run("b", "s"), GERMAN)

    async def test_a_filter_changes_only_between_jobs(self, rig: FilterRig) -> None:
        """A submit that changes the filter of a busy session raises `SessionBusy` and writes nothing, unless it
        interrupts. The same filter queues as usual."""
        holder = await rig.start("a", "s", knowledge_filter=GERMAN)
        await rig.submit("b", "s", knowledge_filter=GERMAN)
        with raises(SessionBusy):
            await rig.submit("c", "s", knowledge_filter=NOTHING)
        false(await rig.store.job("c"))
        await holder.commit()
        await rig.submit("d", "s", knowledge_filter=NOTHING, if_busy="interrupt")
        equal([event.type for event in await rig.log("s")][-2:], ["job_ended", "knowledge_filtered"])

    async def test_a_delayed_job_gets_a_filter_that_its_session_has_gained(self, rig: FilterRig) -> None:
        """A job that was submitted without any filter is claimed with the one that its session has by then."""
        await rig.submit("a", "s", delay=0.001)
        await rig.run("b", "s", GERMAN)
        await rig.sweep_until(lambda swept: swept.ready)
        equal((await rig.hold("a")).claim.job.info.knowledge_filter, GERMAN)

    async def test_a_fork_has_the_filter_wherever_it_begins(self, rig: FilterRig) -> None:
        """A fork has its source's latest filter, and the event that says so, also if it is made from before that."""
        await rig.run("a", "s")
        await rig.run("b", "s", GERMAN)
        for length in range(len(await rig.log("s")) + 1):
            await rig.store.reserve(fork := f"fork{length}")
            await rig.store.fork("s", fork, length)
            equal((await rig.filter_of(fork), await rig.logged(fork)), (GERMAN, [GERMAN]))
            equal(await rig.run(f"in-{fork}", fork), GERMAN)
