"""The conformance suite for a `Lister`."""

from __future__ import annotations

import asyncio
from datetime import timedelta
from typing import Any, cast

from ..records import JobQuery, SessionInfo
from ..records.transitions import JobSpec
from ..stores.protocols.listings import Lister, lister_of
from .session_rig import BaseSessionSuite, Rig
from .suite import equal, recognized, states_rules


async def _found(rig: Rig, **filters: Any) -> str:
    """The ids of the jobs, joined. They are read one at a time, so each serial is used as a cursor."""
    lister, query, ids, below = cast("Lister", rig.store), JobQuery(**filters), "", None
    while page := await lister.find_jobs(query, below, 1):
        ((below, job),) = page
        ids += job.id
    equal("".join(job.id for _, job in await lister.find_jobs(query, None, 100)), ids)
    return ids


async def _sessions(rig: Rig) -> dict[str, SessionInfo]:
    lister, below = cast("Lister", rig.store), None
    sessions: list[SessionInfo] = []
    while page := await lister.list_sessions(below, 1):
        ((below, session),) = page
        sessions.append(session)
    equal([session for _, session in await lister.list_sessions(None, 100)], sessions)
    equal(len({session.id for session in sessions}), len(sessions))
    return {session.id: session for session in sessions}


async def _fork(rig: Rig, source: str, target: str, length: int) -> None:
    await rig.store.reserve(target)
    await rig.store.fork(source, target, length)


@states_rules(lambda suite: Rig(recognized(suite.make_store(), lister_of)))
class ListerSuite(BaseSessionSuite):
    """The tests that a `Lister` must pass. Subclass it under a name that begins with `Test`."""

    async def test_jobs_are_found_by_time(self, rig: Rig) -> None:
        """`since` includes a job that was created at that very time, and `until` leaves it out."""
        for job_id in "abcd":
            await rig.submit(job_id, agent="odd" if job_id in "ac" else "even")
            await asyncio.sleep(0.003)
        b, d, instant = (await rig.info("b")).created_at, (await rig.info("d")).created_at, timedelta(microseconds=1)
        equal([await _found(rig, since=b), await _found(rig, until=b)], ["dcb", "a"])
        equal([await _found(rig, since=b + instant), await _found(rig, until=b + instant)], ["dc", "ba"])
        equal([await _found(rig, since=b, until=d), await _found(rig, since=b, until=b)], ["cb", ""])
        equal(await _found(rig, since=b, agent="even", status="queued"), "db")

    async def test_jobs_are_found_by_a_part_of_the_title(self, rig: Rig) -> None:
        """`text` is compared after `str.casefold`, with the title alone, and has no wildcards."""
        for job_id, title in zip("abc", ("Die STRASSE", 'straße "100%"', "Other"), strict=True):
            await rig.submit(job_id, spec=JobSpec(title=title, metadata={"note": "strasse"}))
        equal(await _found(rig, text="Straße"), "ba")
        equal([await _found(rig, text=text) for text in ("%", '"1', "_", ".", "*")], ["b", "b", "", "", ""])

    async def test_jobs_are_found_by_metadata(self, rig: Rig) -> None:
        """Each field must equal its value as JSON: 1 is 1.0, but not true or "1", and null is not a missing field."""
        values: list[object] = [1, 1.0, True, "1", None, {"x": [2.0], "y": 0}, 2**62 + 1]
        for job_id, value in zip("abcdefg", values, strict=True):
            await rig.submit(job_id, spec=JobSpec(metadata={"n": value, "id": job_id}))
        await rig.submit("h")
        wanted: list[object] = [1, True, "1", None, {"y": 0, "x": [2]}, {"y": 0}, 2**62 + 1, 2**62]
        equal([await _found(rig, metadata={"n": n}) for n in wanted], ["ba", "c", "d", "e", "f", "", "g", ""])
        equal(await _found(rig, metadata={"n": 1.0, "id": "a"}), "a")

    async def test_a_session_is_listed_once_at_its_latest_use(self, rig: Rig) -> None:
        """A job or a fork puts its session first. A reservation and a deleted session are not listed."""
        await (await rig.start("a", "one")).succeed()
        await _fork(rig, "one", "fork", 2)
        await rig.submit("b", "two")
        await rig.store.reserve("reserved")
        equal(list(await _sessions(rig)), ["two", "fork", "one"])
        await _fork(rig, "one", "gone", 0)
        await rig.submit("c", "fork")
        await rig.submit("d", "one")
        equal(list(await _sessions(rig)), ["one", "fork", "gone", "two"])
        await rig.store.delete("gone")
        await rig.store.reserve("gone")
        equal(list(await _sessions(rig)), ["one", "fork", "two"])

    async def test_a_session_tells_its_state(self, rig: Rig) -> None:
        """A session has its counts and its latest job. A fork has its source's agent, and a child its parent."""
        await (await rig.start("a", "one", agent="first")).succeed()
        await _fork(rig, "one", "fork", 2)
        await rig.start("b", "one", agent="second", spec=JobSpec(title="Next"))
        await rig.submit("c", parent="b", parent_call="c1")
        child, one, fork = (await _sessions(rig)).values()
        equal((one.agent, one.mode, one.jobs, one.events, one.busy), ("second", "copilot", 2, 3, True))
        equal((one.latest_job, one.status, one.title, one.forked, one.parent), ("b", "running", "Next", False, None))
        equal((one.created_at, one.used_at), ((await rig.info("a")).created_at, (await rig.info("b")).created_at))
        equal((fork.agent, fork.jobs, fork.events, fork.busy, fork.forked), ("first", 0, 2, False, True))
        equal((fork.latest_job, fork.status, fork.title, fork.used_at), (None, None, None, fork.created_at))
        equal(child.parent, "b")
