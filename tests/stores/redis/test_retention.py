"""Once retention has passed, nothing of a session remains in Redis: no key, and no trace inside a shared key."""

import signal
import time

import pytest

from airwing.client import Conflict, Limits, NotFound
from airwing.stores.protocols.sessions import FEED_SECONDS, RESERVATION_SECONDS
from airwing.stores.redis.blobs import RedisBlobStore
from support.agents import call, script
from support.fleet import AGENTS
from support.forking import ForkingFleet
from support.redis_server import RedisServer, wait_until
from support.stored import dump

DAY = 86_400
SETTINGS = {
    "AIRWING_AGENTS": AGENTS,
    "AIRWING_MODE": "navigator",
    "AIRWING_LEASE_SECONDS": "2",
    "AIRWING_DEFER_SECONDS": "0",
    "AIRWING_RATE_LIMITS": '{"follows-script": {"requests_per_minute": 60000}}',
}
FLEET = {"format", "v1:serial", "v1:counts", "v1:modes", "v1:served", "v1:claimed", "v1:changes", "v1:locations"}
FLEET |= {f"v1:celery:_kombu.{kind}.airwing.navigator" for kind in ("binding", "binding_permanent")}
ONE_WORKER = {"v1:workers", "v1:heartbeats", "v1:schedulers"}


@pytest.fixture
def server(tmp_path):
    """Of its own, so that a key outside the namespace is seen too."""
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def fleet(server, tmp_path):
    with ForkingFleet(server.url, "n", tmp_path, **SETTINGS) as fleet:
        yield fleet


def pass_time(redis, seconds):
    """Move every deadline that retention depends on that much nearer, and the feed of changes that much back."""
    millis, ids = seconds * 1000, {}
    for name in redis.zrange("n:v1:idle", 0, -1):
        redis.zadd("n:v1:idle", {name: -millis}, xx=True, incr=True)
    for key in redis.keys("*"):
        if (left := redis.pttl(key)) > 0:
            redis.pexpire(key, left - millis)
    with redis.pipeline() as pipe:
        pipe.delete("n:v1:changes")
        for entry, fields in redis.xrange("n:v1:changes"):
            moment, number = entry.split(b"-")
            ids[entry] = b"%d-%s" % (int(moment) - millis, number)
            pipe.xadd("n:v1:changes", fields, ids[entry])
        for consumer, cursor in redis.hgetall("n:v1:consumers").items():
            pipe.hset("n:v1:consumers", consumer, ids.get(cursor, cursor))
        pipe.execute()


def leaks(redis):
    keys = {key.decode().removeprefix("n:") for key in redis.keys("*")}
    return {key for key in keys - FLEET - ONE_WORKER if not key.startswith("v1:usage")}  # usage outlives retention


def expect_no_leak(redis):
    deadline = time.monotonic() + 30
    while (leaks(redis) or redis.xlen("n:v1:changes")) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (leaks(redis), redis.xlen("n:v1:changes")) == (set(), 0)


def test_nothing_remains_of_sessions_consumers_or_workers(fleet, server, monkeypatch):
    client, doomed = fleet.client, fleet.fork()

    def submit(*steps, **options):
        defaults = {"agent": "actor", "mode": "navigator", "files": {"in.txt": "private"}, "group": "private-group"}
        return client.submit(script(*steps), **defaults | {"metadata": {"who": "private"}} | options)

    client.group("private-group", max_running=20)
    client.group("private-unused", max_cost=1)
    orphan = submit(call("effect", label="private", gate="never"), "Taken over.", session="private-orphan")
    wait_until(fleet.effects)
    doomed.kill()
    drained, _survivor = fleet.fork(), fleet.fork()
    note = call("save_note", key="private", content="private")
    parent = submit(
        call("delegate", task=script(note), files=["in.txt"]), session="private-1", idempotency_key="private"
    )
    parent.result(60)
    client.session("private-1").fork(name="private-fork")
    client.session(client.jobs(parent=parent.id)[0].session).fork(name="private-fork-of-a-child")

    waiting, denied = (submit(call("guarded", label="private"), session=f"private-{n}") for n in (2, 3))
    denied.deny(wait_until(lambda: denied.info().pending)[0].id)
    wait_until(lambda: waiting.info().pending)
    waiting.send("private")
    submit("Behind it.", session="private-2")
    submit("Interrupts both.", session="private-2", if_busy="interrupt")
    failed = submit(note, "Too late.", limits=Limits(max_steps=1), idempotency_key="private")
    assert submit(note, "Too late.", limits=Limits(max_steps=1), idempotency_key="private").id == failed.id
    with pytest.raises(Conflict):
        submit("Other arguments.", idempotency_key="private")
    submit("Unknown.", agent="private-agent")
    submit("Never starts.", delay=DAY).cancel()
    running = submit(call("effect", label="running", gate="g"))
    wait_until(lambda: "running" in fleet.effects())
    running.cancel()
    fleet.open_gate("g")
    list(client.group("private-group").as_completed(60))
    failed.retry(Limits(max_steps=5)).result(60)
    assert {job.reason for job in client.jobs()} == {None, "cancelled", "interrupted", "max_steps", "unknown_agent"}
    assert orphan.info().attempts > 1
    assert len(list(client.updates("private-consumer", timeout=0))) > 20  # and it acknowledges none

    class Died(BaseException):
        pass

    def store_then_die(*arguments, put=RedisBlobStore.put):
        put(*arguments)
        raise Died

    monkeypatch.setattr(RedisBlobStore, "put", store_then_die)
    for half_done in (lambda: submit("Lost.", session="private-lost"), client.session("private-1").fork):
        with pytest.raises(Died):
            half_done()
    drained.send_signal(signal.SIGTERM)
    assert drained.wait(60) == 0

    assert {"blobs", "notes", "sent", "unacknowledged", "ended"} <= {key.split(":")[1] for key in leaks(server.redis)}
    pass_time(server.redis, 30 * DAY + RESERVATION_SECONDS)
    wait_until(lambda: not client.jobs(), 30, "the sessions to go")
    pass_time(server.redis, max(30 * DAY, FEED_SECONDS))  # a group outlives its last job by the retention
    expect_no_leak(server.redis)
    wait_until(lambda: server.redis.hlen("n:v1:workers") == 1)
    left = str(dump(server.redis, "n"))
    assert "private" not in left
    assert not [worker for worker in (doomed, drained) if f"-{worker.pid}-" in left or f"-{worker.pid}@" in left]


def test_files_stored_for_a_session_that_is_deleted_meanwhile_are_dropped(fleet, server, monkeypatch):
    client, put = fleet.client, RedisBlobStore.put

    def delete_then_store(*arguments):
        client.session("s").delete()
        put(*arguments)

    job = client.submit(script("Done."), agent="actor", mode="navigator", files={"in.txt": "Given."})
    fleet.fork()
    job.result(60)
    monkeypatch.setattr(RedisBlobStore, "put", delete_then_store)
    with pytest.raises(Conflict):
        client.submit("Hello.", session="s", files={"in.txt": "Given."})
    with pytest.raises(NotFound):
        client.session(job.id).fork(name="s")
    pass_time(server.redis, 31 * DAY)
    expect_no_leak(server.redis)


def test_what_is_unfinished_or_shared_or_kept_for_good_does_not_expire(fleet, server):
    client, options = fleet.client, {"agent": "actor", "mode": "navigator"}
    fleet.fork()
    client.notebook("team").save("k", "Stays.")
    client.knowledge().add("k", "Stays.")
    kept, expires = (client.submit(script("Done."), retention=seconds, **options) for seconds in (0, 1_000))
    waiting = client.submit(script(call("guarded", label="late")), retention=0.001, **options)
    assert kept.result(60) and expires.result(60) and wait_until(lambda: waiting.info().pending)
    pass_time(server.redis, 365 * DAY)
    wait_until(lambda: {job.id for job in client.jobs()} == {kept.id, waiting.id})
    assert (client.notebook("team").keys(), client.knowledge().get("k")) == (["k"], "Stays.")
