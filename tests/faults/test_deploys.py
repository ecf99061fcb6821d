"""Drains, changed code, and Celery's own command."""

import signal

import pytest

from airwing.client import JobFailed
from support.agents import call
from support.audit import audit
from support.checks import began, key, outcomes, run, settle, takes_work
from support.proxy import Proxy
from support.redis_server import free_port, wait_until

LONG = {"AIRWING_LEASE_SECONDS": "3600"}


def pauses(job):
    return [event.reason for event in job.events(follow=False) if event.type == "job_paused"]


def test_a_rolling_deploy_moves_jobs_to_changed_code_without_using_an_attempt(fleet):
    old = fleet.fork(AIRWING_DRAIN_SECONDS="3600", **LONG)
    moved = run(fleet, call("effect", label="a", gate="g"), call("lookup", label="gone"), call("effect", label="b"))
    early = run(fleet, "hello", agent="newcomer")
    wait_until(lambda: "a" in fleet.effects())
    assert (early.info().status, early.info().reason) == ("queued", "no_worker")

    fleet.fork(RELEASE="2", **LONG)
    assert early.result(60).output == "hello"
    old.send_signal(signal.SIGTERM)
    wait_until(lambda: any(worker.draining for worker in fleet.client.workers()))
    takes_work(fleet)
    fleet.open_gate("g")
    assert old.wait(60) == 0

    assert (moved.result(60).output, moved.info().attempts, pauses(moved)) == ("did b", 1, ["drained"])
    assert outcomes(moved) == ["ok", "error", "ok"], (
        "the call in flight finishes, and the tool that is gone is an error"
    )
    assert moved.context().instructions == "Release 1." and early.context().instructions == "Release 2."
    assert audit(fleet, [moved.id, early.id]).faults == {}


def test_a_drain_exits_although_a_tool_hangs(fleet):
    worker = fleet.start(AIRWING_DRAIN_SECONDS="0.2", **LONG)
    job = run(fleet, call("effect", label="a", gate="never"), "done")
    wait_until(lambda: "a" in fleet.effects())
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0
    fleet.fork()
    assert (job.result(60).output, job.info().attempts, outcomes(job)) == ("done", 1, ["unknown"])


def test_a_drain_exits_although_a_tool_blocks_the_event_loop(fleet, redis_server):
    worker = fleet.fork(AIRWING_DRAIN_SECONDS="0", **LONG)
    run(fleet, call("hog", label="a", gate="never"))
    wait_until(lambda: "a" in fleet.effects())
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(40) == 1 and "did not finish" in worker.output()


def test_a_drain_exits_although_redis_is_gone(fleet, redis_server):
    with Proxy(redis_server.port) as proxy:
        worker = fleet.fork(AIRWING_REDIS_URL=proxy.url, AIRWING_DRAIN_SECONDS="0", **LONG)
        job = run(fleet, call("linger", label="g"))
        began(fleet, "g")
    wait_until(lambda: "Waiting for the store" in worker.output())
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(40) == 0
    assert "EMERGENCY" not in worker.output(), "Celery would dump the messages that it holds to a file"
    fleet.open_gate("g")
    settle(redis_server, fleet)
    fleet.fork(AIRWING_LEASE_SECONDS="4")
    assert job.result(60).output == "did g"


def test_a_job_that_is_drained_before_its_first_event_keeps_its_prompt_and_files(fleet):
    worker = fleet.fork(AIRWING_DRAIN_SECONDS="0", **LONG)
    job = run(fleet, call("read_file", path="a.txt"), metadata={"gate": "g"}, files={"a.txt": "kept"})
    began(fleet, "g")
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0 and pauses(job) == ["drained"]
    fleet.open_gate("g")
    fleet.fork()
    assert job.result(60).output == "kept"


def test_a_job_whose_agent_never_comes_fails_by_name_and_can_be_retried_with_its_files(fleet):
    fleet.fork(AIRWING_DEFER_SECONDS="0.5")
    job = run(fleet, call("get_knowledge", key="a.txt"), agent="newcomer", files={"a.txt": "kept"})
    with pytest.raises(JobFailed, match=r"unknown_agent.*'newcomer'"):
        job.result(60)
    fleet.fork(RELEASE="2")
    assert job.retry().result(60).output == "kept"


def test_an_event_of_a_newer_version_defers_each_job_and_then_fails_it_by_name(fleet, redis_server):
    redis, newer = redis_server.redis, b'message_added/9 {"content": "From the future."}'
    fleet.fork(AIRWING_DEFER_SECONDS="1")
    in_log, in_inbox = (run(fleet, call("guarded", label=label)) for label in "ab")
    wait_until(lambda: in_log.info().status == in_inbox.info().status == "waiting")
    log = key(fleet, f"log:{redis.hget(key(fleet, f'job:{in_log.id}'), 'scope').decode()}")
    redis.xadd(log, {"j": in_log.id, "e": newer}, id=f"{redis.xlen(log) + 1}-1")
    redis.rpush(key(fleet, f"inbox:{in_inbox.id}"), newer)
    # One after the other: that the first was given up must not cost the second its time.
    for job in (in_log, in_inbox):
        job.approve(job.info().pending[0].id)
        with pytest.raises(JobFailed, match=r"unsupported_version.*message_added/9"):
            job.result(60)
        assert "unsupported_version" in pauses(job) and job.info().attempts == 1
    assert not {"a", "b"} & set(fleet.effects())


def test_a_new_job_that_is_deferred_for_its_sessions_newer_event_keeps_its_prompt(fleet, redis_server):
    fleet.fork()
    run(fleet, "first", session="s").result(60)
    redis = redis_server.redis
    log = key(fleet, f"log:{redis.hget(key(fleet, 'session:s'), 'scope').decode()}")
    length = redis.xlen(log)
    redis.xadd(log, {"j": "", "e": b'job_paused/9 {"reason": "x"}'}, id=f"{length + 1}-1")
    job = run(fleet, "second", session="s")
    wait_until(lambda: pauses(job))
    # As good as a newer worker: the event becomes one that this worker can read.
    entries = redis.xrange(log)
    entries[length][1][b"e"] = b'job_paused/1 {"reason": "x"}'
    with redis.pipeline() as atomic:
        atomic.delete(log)
        for entry_id, fields in entries:
            atomic.xadd(log, fields, id=entry_id)
        atomic.execute()
    assert job.result(60).output == "second"


@pytest.mark.parametrize("pool", ["threads", "prefork"])
def test_plain_celery_serves_the_queues_it_is_given_and_ignores_the_applications_broker(fleet, redis_server, pool):
    foreign = {name: f"redis://127.0.0.1:{free_port()}" for name in ("CELERY_BROKER_URL", "CELERY_RESULT_BACKEND")}
    arguments = ("--pool", pool, "--concurrency", "2", "-Q", "airwing.pilot")
    worker = fleet.start(*arguments, celery=True, AIRWING_DRAIN_SECONDS="0.2", AIRWING_LEASE_SECONDS="4", **foreign)
    assert {info.modes for info in fleet.client.workers()} == {("pilot",)}
    takes_work(fleet, mode="pilot")
    redis_server.redis.client_kill_filter(_type="normal", skipme=True)
    takes_work(fleet, mode="pilot")

    if pool == "prefork":
        killed = run(fleet, call("poison", label="dose"), call("effect", label="after"), mode="pilot")
        assert (killed.result(60).output, outcomes(killed)) == ("did after", ["unknown", "ok"])

    jobs = [run(fleet, call("effect", label=label, gate="never"), "done", mode="pilot") for label in "ab"]
    wait_until(lambda: {"a", "b"} <= set(fleet.effects()), 60, "both slots to be in use")
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0
    assert [(job.info().status, pauses(job)) for job in jobs] == [("queued", ["drained"])] * 2


def test_plain_celery_refuses_a_queue_that_is_no_modes(fleet):
    worker = fleet.start("-Q", "pilot", celery=True, wait=False)
    assert worker.wait(60) != 0 and "Unknown queue 'pilot'" in worker.output()
