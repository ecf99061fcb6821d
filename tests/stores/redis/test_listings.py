"""Listings and usage on Redis: work in batches, and what 0.1 left."""

import asyncio
from datetime import date

import pytest

from airwing.records import JobQuery, log
from airwing.records.transitions import JobSpec
from airwing.stores.redis.scripts import _script
from airwing.stores.redis.sessions import RedisSessionStore
from airwing.testing.session_rig import Rig

MANY = 2_100  # more than a script looks at


@pytest.fixture
def rig(connection, monkeypatch):
    """`scripts` lists those that were run."""
    rig, aeval = Rig(RedisSessionStore(connection)), connection.aeval
    rig.scripts = []

    def counted(script, *arguments, **options):
        rig.scripts.append(script)
        return aeval(script, *arguments, **options)

    monkeypatch.setattr(connection, "aeval", counted)
    return rig


async def test_a_long_search_goes_in_batches_and_a_range_of_time_skips_the_rest(rig, redis_server, connection):
    await rig.submit("first", spec=JobSpec(title="Needle"), agent="rare")
    for start in range(0, MANY, 100):
        await asyncio.gather(
            *(rig.submit(f"j{n}", "long", spec=JobSpec(title="Hay")) for n in range(start, start + 100))
        )
    order = [job_id.decode() for job_id in redis_server.redis.zrange(connection.keys("jobs"), 0, -1)]
    with redis_server.redis.pipeline() as pipe:
        for millis, job_id in enumerate(order):
            pipe.hset(connection.keys("job", job_id), "created", millis)
        pipe.execute()

    async def find(limit=1_000, **filters):
        rig.scripts.clear()
        found = await rig.store.find_jobs(JobQuery(**filters), None, limit)
        return [job.id for _, job in found], rig.scripts.count(_script("find_jobs"))

    assert await find(text="needle") == (["first"], 2)
    assert await find(text="hay", since=log.moment(5), until=log.moment(8)) == (order[7:4:-1], 1)
    for filters in ({"text": "hay"}, {"since": log.moment(1)}, {"session": "long", "mode": "copilot"}):
        assert (await find(400, **filters))[0] == order[:-401:-1]
    assert [session.id for _, session in await rig.store.list_sessions(None, 10)] == ["long", "first"]
    assert rig.scripts.count(_script("list_sessions")) > 2


async def test_forks_by_version_0_1_are_found_and_its_deletions_are_noticed(rig, redis_server, connection):
    redis, keys = redis_server.redis, connection.keys

    def old_fork(name):
        fields = {"scope": name, "fork_nonce": "n", "agent": "a", "mode": "copilot", "retention": 1_000}
        redis.hset(keys("session", name), mapping=fields)
        redis.zadd(keys("idle"), {name: 6_000})

    async def listed():
        return {session.id: session for _, session in await rig.store.list_sessions(None, 10)}

    old_fork("old*")
    old_fork("used")
    await rig.submit("job", "used")
    await rig.store.reserve("reserved")
    redis.mset(filler := {keys("filler", str(n)): "" for n in range(3_000)})  # so the search takes several batches
    found = await listed()
    redis.delete(*filler)
    assert list(found) == ["old*", "used"] and found["old*"].created_at == log.moment(5_000) and found["used"].forked

    old_fork("later")
    redis.delete(keys("session", "old*"))
    for _ in range(1_000):  # each listing searches one more batch of the shared Redis
        if "later" in (found := await listed()):
            break
    assert list(found) == ["later", "used"] and redis.zrange(keys("forks"), 0, -1) == [b"later"]


async def test_many_days_and_a_large_day_are_read_in_batches(rig, redis_server, connection):
    with redis_server.redis.pipeline() as pipe:
        for day in range(250):
            fields = (f"agent=a{n}\tmode=m\tmodel=x" for n in range(4_000 if day == 120 else 1))
            pipe.hset(connection.keys("usage", str(day)), mapping=dict.fromkeys(fields, "1 0 0 0 0 0 0"))
            pipe.zadd(connection.keys("usage-days"), {day: day})
        pipe.execute()
    assert len(await rig.store.daily_usage(date(1970, 1, 1), None)) == 4_249 and len(rig.scripts) > 3
    assert len(await rig.store.daily_usage(None, date(1970, 1, 1))) == 1
