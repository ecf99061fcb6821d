"""The agent and the mode that a session's next job inherits."""

from dataclasses import replace

import pytest

from airwing.client import JobFailed
from airwing.records.codec import dump
from airwing.stores.memory.sessions import InMemorySessionStore
from airwing.stores.redis.sessions import RedisSessionStore
from airwing.testing import ScriptedModel
from airwing.testing.session_rig import WORKER, Rig
from airwing.workers import Agent

WRITER, CLERK = (Agent(name, model=ScriptedModel(lambda request: "Done.")) for name in ("writer", "clerk"))


def names(job):
    return job.info().agent, job.info().mode


def test_a_mistyped_agent_is_not_inherited_by_the_next_job_or_by_a_fork(serve):
    client = serve(WRITER)
    client.submit("One.", agent="writer", session="s").result(30)
    with pytest.raises(JobFailed, match="unknown_agent"):
        client.submit("Two.", agent="wrter", mode="navigator", session="s").result(30)
    for session in (client.session("s").fork().id, "s", "s"):
        (job := client.submit("Three.", session=session)).result(30)
        assert names(job) == ("writer", "navigator")


def test_a_known_agent_is_inherited_although_its_job_never_started(serve):
    client = serve(WRITER, CLERK)
    client.submit("One.", agent="writer", session="s").result(30)
    client.submit("Two.", agent="clerk", mode="navigator", session="s", delay=3600).cancel()
    assert names(client.submit("Three.", session="s")) == ("clerk", "navigator")


@pytest.fixture
def rig():
    rig = Rig(InMemorySessionStore())
    rig.store.renew(replace(WORKER, agents=("assistant", "writer"), modes=("copilot", "pilot")), 60, [], {})
    return rig


async def test_jobs_queued_behind_a_mistyped_one_go_back_to_the_earlier_names(rig):
    running = await rig.start("a", "s", agent="writer", mode="pilot")
    for job_id, options in {"b": {"mode": "pliot"}, "c": {"mode": "plot", "agent": "wrter"}, "d": {}}.items():
        await rig.submit(job_id, "s", **options)
    await running.succeed()
    await rig.store.cancel("b")
    assert [(hint.job_id, hint.mode) for hint in (await rig.store.cancel("c"))[1]] == [("d", "pilot")]
    assert [job.id for job in await rig.store.jobs({"agent": "writer", "mode": "pilot"}, None, 9)] == ["d", "a"]
    assert [job.id for job in await rig.store.jobs({"agent": "wrter"}, None, 9)] == ["c"]


async def test_a_job_that_interrupts_a_sessions_mistyped_first_gets_the_default(rig):
    await rig.submit("a", "s", agent="writer", mode="pliot")
    assert [hint.mode for hint in await rig.submit("b", "s", if_busy="interrupt")] == ["copilot"]
    await rig.submit("c", "s")
    assert [(job.agent, job.mode) for job in await rig.store.jobs({}, None, 2)] == [("writer", "copilot")] * 2


@pytest.mark.parametrize("fleet", ["no worker yet", "0.1", "mixed"])
async def test_a_name_stands_if_only_workers_of_version_0_1_have_it_or_no_worker_is_known(connection, fleet):
    rig = Rig(RedisSessionStore(connection))
    if fleet != "no worker yet":  # its heartbeat does not add to `served`
        connection.call("HSET", connection.keys("workers"), "w", dump(replace(WORKER, agents=("clerk",), modes=("m",))))
        connection.call("ZADD", connection.keys("heartbeats"), 2**50, "w")
    if fleet == "mixed":
        rig.store.renew(replace(WORKER, id="new", agents=("writer",)), 60, [], {})
    await rig.submit("a", "s", agent="clerk", mode="m")
    await rig.submit("b", "s", if_busy="interrupt")
    assert ((await rig.info("b")).agent, (await rig.info("b")).mode) == ("clerk", "m")

    await rig.submit("c", "typo", agent="clerc")
    await rig.store.cancel("c")
    rig.store.renew(replace(WORKER, id="new", agents=("clerk",), modes=("m",)), 60, [], {})
    assert [(await rig.store.session(name)).agent for name in ("s", "typo")] == ["clerk", None]
