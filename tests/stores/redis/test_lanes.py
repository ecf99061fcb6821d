"""The order of claims on Redis: ageing, and lanes that 0.1's scripts left out of date."""

import pytest

from airwing.records.transitions import Lease, Terms
from airwing.stores import RedisSessionStore
from airwing.testing.scheduler_suite import MODES, TERMS, SchedulerRig
from airwing.testing.session_rig import WORKER

LANE = "copilot:0:assistant"


@pytest.fixture
def rig(connection):
    return SchedulerRig(RedisSessionStore(connection))


async def submit(rig, priority, count):
    for number in range(count):
        await rig.submit(f"{priority}{number}", priority=priority)


def has_waited(connection, job_id, seconds):
    connection.call("HINCRBY", connection.keys("job", job_id), "ready", -1000 * seconds)


async def test_old_low_jobs_get_every_tenth_claim_and_young_ones_none(rig, connection):
    await submit(rig, "low", 3)
    await submit(rig, "normal", 1)
    await submit(rig, "high", 40)
    for job_id, seconds in ("low0", 70), ("normal0", 80), ("low1", 65):
        has_waited(connection, job_id, seconds)
    order = await rig.take_all()
    assert {job: n for n, job in enumerate(order, 1) if "high" not in job} == {
        "normal0": 10,
        "low0": 20,
        "low1": 30,
        "low2": 44,
    }


async def test_the_old_low_jobs_of_many_agents_share_that_tenth(rig, connection):
    agents = [f"agent{number}" for number in range(9000)]
    for number in range(24):
        await rig.submit(f"low{number}", priority="low", agent=agents[number % 12 * 800])
        has_waited(connection, f"low{number}", 70)
    for number in range(30):
        await rig.submit(f"high{number}", priority="high", agent=agents[-1])
    order = await rig.take_all(terms=Terms(agents, 0))
    assert [n for n, job in enumerate(order[:33], 1) if "low" in job] == [10, 20, 30]


async def test_a_message_that_a_released_worker_needed_is_soon_sent_again(rig, connection):
    rig.store.renew(WORKER, 600, [], {})  # a worker that claims by id
    await rig.submit("theirs", agent="stranger")
    ready = connection.keys("ready", "copilot:2")
    backed_off = connection.call("ZINCRBY", ready, 30_000, "theirs")
    assert await rig.scheduler.claim_next(Lease("theirs", "w", "token", 60), MODES, TERMS) is None
    assert connection.call("ZSCORE", ready, "theirs") < backed_off


async def test_a_high_job_is_always_next_in_an_old_backlog_that_is_moving(rig, connection):
    await submit(rig, "low", 15)
    for number in range(15):
        has_waited(connection, f"low{number}", 3600)
    for number in range(15):
        await rig.submit(f"high{number}", priority="high")
        assert [await rig.take(), await rig.take()] == [f"high{number}", f"low{number}"]


async def test_entries_of_jobs_that_a_released_script_took_or_deleted_are_skipped(rig, connection):
    await submit(rig, "high", 2)
    await rig.submit("ready", priority="low")
    await rig.hold("high0")
    await rig.store.cancel("high1")
    stale = ["high0", "high1", *(f"deleted{number}" for number in range(500))]
    connection.call("ZADD", connection.keys("lane", LANE), *(part for job in stale for part in (1, job)))
    assert await rig.take_all() == ["ready"]
    assert not connection.call("EXISTS", connection.keys("lane", LANE))


async def test_a_job_that_a_released_script_made_ready_joins_its_lane_with_its_message(rig, connection):
    await rig.submit("old", priority="high")
    connection.call("DEL", connection.keys("lane", LANE), connection.keys("lanes", "copilot"))
    await rig.submit("new")
    claim = await rig.scheduler.claim_next(Lease("old", "w", "token", 60), MODES, TERMS)
    assert claim.job.info.id == "old"


async def test_a_mode_counts_the_jobs_that_its_last_worker_left_behind(rig, connection):
    await rig.submit("orphan")
    await rig.hold("orphan", seconds=0)
    await rig.start("running")
    await rig.submit("due", mode="pilot", delay=600)
    await rig.submit("later", mode="pilot", delay=600)
    connection.call("ZINCRBY", connection.keys("timers"), -700_000, "due")
    copilot, pilot = await rig.store.queues()
    assert (copilot.mode, copilot.depth, pilot.mode, pilot.depth) == ("copilot", 1, "pilot", 1)
    assert pilot.oldest_seconds >= 100
