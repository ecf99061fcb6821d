"""The order of a waitlist, and what 0.1's scripts leave behind in it."""

from dataclasses import replace

import pytest

from airwing.records import ModelReplied, Usage
from airwing.stores.protocols.scheduler import AGEING_SECONDS, AGEING_TURN
from airwing.stores.protocols.sessions import SWEEP_BATCH
from airwing.stores.redis.sessions import RedisSessionStore
from airwing.testing.call_gate_suite import DOLLAR, TURN, CallGateRig


@pytest.fixture
def rig(connection):
    return CallGateRig(RedisSessionStore(connection))


async def test_new_jobs_join_the_round_of_started_ones_one_at_a_time(rig):
    await rig.store.pace("m", 1000)
    for job_id in ("new-1", "new-2", "new-3"):
        await rig.start_and_ask(job_id, TURN)
    for job_id in ("started-1", "started-2"):
        await (holder := await rig.start(job_id)).commit(ModelReplied(content=""))
        await rig.ask(holder, TURN)
    assert await rig.serve_turns() == ["new-1", "started-1", "started-2", "new-2", "new-3"]


async def test_a_low_job_that_has_waited_long_gets_every_tenth_turn(rig, connection):
    await rig.store.pace("m", 1000)
    await rig.start_and_ask("low", TURN, priority="low")
    connection.call("ZINCRBY", connection.keys("waitlist", "pace:m"), -1000 * AGEING_SECONDS, "low")
    for number in range(AGEING_TURN + 2):
        await rig.start_and_ask(f"high-{number}", TURN, priority="high")
    assert (await rig.serve_turns()).index("low") == AGEING_TURN - 1


async def test_a_call_passes_a_parked_job_only_while_there_is_room_for_both(rig):
    await rig.store.pace("m", 1000)
    await rig.start_and_ask("parked", brief := replace(TURN, turn_seconds=0.1, patience=2))
    await rig.store.pace("m", -1000)
    assert await rig.start_and_ask("long", replace(brief, turn_seconds=0.6)) == "rate_limited"
    assert await rig.start_and_ask("brief", brief) == "admitted"


async def test_a_long_waitlist_is_woken_in_batches_and_leaves_no_key(rig, connection):
    await rig.store.set_group("g", 1, None, 0)
    await rig.ask(first := await rig.start("first", group="g"), replace(DOLLAR, turn_seconds=1))
    for number in range(SWEEP_BATCH // 2 + 1):
        await rig.start_and_ask(f"job-{number}", DOLLAR, group="g")
    await first.succeed(usage=Usage(input_tokens=1, cost=1))
    sweeps = [await rig.store.sweep({}, take_over=False) for _ in range(2)]
    assert [(len(swept.ready), swept.more) for swept in sweeps] == [(SWEEP_BATCH // 2, True), (1, False)]
    assert not [key for kind in ("waitlist*", "reserved:*") for key in connection.call("KEYS", connection.keys(kind))]


async def test_a_reservation_that_version_0_1_did_not_free_is_dropped(rig, connection):
    await rig.store.set_group("g", 1, None, 0)
    for job_id in ("cancelled", "waits"):
        await rig.start_and_ask(job_id, DOLLAR, group="g")
    connection.call("HDEL", connection.keys("job", "cancelled"), "token")
    await rig.sweep_until(lambda swept: swept.ready)
    assert await rig.ask(await rig.hold("waits"), DOLLAR) == "admitted"


async def test_room_kept_for_a_job_that_never_comes_expires_while_others_are_woken(rig, connection):
    await rig.store.pace("m", 1000)
    await rig.start_and_ask("next", TURN)
    await rig.store.pace("m", -1000)
    connection.call("SET", woken := connection.keys("woken", "pace:m"), 900_000, "PX", 3_600_000)
    assert await rig.woken() == ["next"]
    assert connection.call("PTTL", woken) > 3_000_000  # the wake did not set the expiry anew
