"""The conformance suite for a `SessionImporter`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..records import Conflict, Event, HistoryImported, KnowledgeFiltered, MessageAdded, NotFound, log
from ..records.transitions import ImportedSession
from ..stores.protocols.imports import require_session_importer
from ..stores.protocols.sessions import SessionStore
from .session_rig import BaseSessionSuite, Rig
from .suite import equal, false, raises, states_rules


class ImportRig(Rig):
    """A `Rig` whose store is a `SessionImporter`."""

    def __init__(self, store: SessionStore) -> None:
        super().__init__(store)
        self.importer = require_session_importer(store)

    async def reserved(self, *events: Event, **fields: Any) -> ImportedSession:
        """A session of these events and a `HistoryImported`, under the reservation "r"."""
        stamped = [
            replace(event, id=str(position), job_id="old", time=log.moment(position * 1001))
            for position, event in enumerate((*events, HistoryImported()), 1)
        ]
        return ImportedSession(scope=await self.store.reserve("r"), events=stamped, **fields)


@states_rules(lambda suite: ImportRig(suite.make_store()))
class SessionImporterSuite(BaseSessionSuite):
    """The tests that a `SessionImporter` must pass. Subclass it under a name that begins with `Test`."""

    async def test_an_import_keeps_its_scope_and_its_events(self, rig: ImportRig) -> None:
        """The reservation becomes the session, with each event's job and time. A repeat does nothing."""
        session = await rig.reserved(*(MessageAdded(content=str(number)) for number in range(600)))
        for _ in range(2):
            await rig.importer.import_session("r", "s", session)
        equal(await rig.store.read(session.scope, 0, 1000), session.events)
        equal(await rig.log("s"), session.events)
        false(await rig.store.session("r"))
        false(await rig.store.jobs({}, None, 9))

    async def test_the_next_job_inherits_from_an_import(self, rig: ImportRig) -> None:
        """It gets the agent, the mode, the collections, the notebook and the latest filter in the log."""
        filters = [KnowledgeFiltered(where={"team": [team]}) for team in "ab"]
        session = await rig.reserved(*filters, agent="a", mode="pilot", knowledge=("k",), notebook="n")
        await rig.importer.import_session("r", "s", session)
        equal([await rig.importer.session_knowledge(name) for name in ("s", "unknown")], [["k"], None])
        await rig.submit("j", "s")
        job = await rig.info("j")
        equal((job.agent, job.mode, job.knowledge, job.notebook), ("a", "pilot", ("k",), "n"))
        equal(job.knowledge_filter, {"team": ["b"]})

    async def test_a_refused_import_changes_no_session(self, rig: ImportRig) -> None:
        """A name in use is a Conflict, and a reservation that is gone is NotFound."""
        await rig.submit("j", "s")
        session = await rig.reserved()
        with raises(Conflict):
            await rig.importer.import_session("r", "s", session)
        false(await rig.log("s"))
        await rig.store.delete("r")
        with raises(NotFound):
            await rig.importer.import_session("r", "new", session)
        false(await rig.store.session("new"))

    async def test_no_fork_leaves_out_the_mark_of_an_import(self, rig: ImportRig) -> None:
        """A fork that ends before the latest `HistoryImported` gets that event too, as does a fork of that fork."""
        await rig.importer.import_session("r", "s", await rig.reserved(*[MessageAdded(content="Hi.")] * 3))
        for source, fork, length in (("s", "f", 2), ("f", "g", 1)):
            await rig.store.reserve(fork)
            await rig.store.fork(source, fork, length)
            equal([event.type for event in await rig.log(fork)], ["message_added"] * length + ["history_imported"])
