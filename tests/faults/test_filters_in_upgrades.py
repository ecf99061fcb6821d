"""Version 0.1 ignores knowledge filters. Its real workers and clients must never run a job without one."""

import json
import os
import signal
import subprocess
import sys

import pytest

from airwing.client import JobFailed
from support.agents import call, script
from support.checks import key, settle, sweeps
from support.fleet import AGENTS
from support.redis_server import wait_until
from support.release import release  # noqa: F401

WHERE = {"acl": "all"}
GREP = call("grep_knowledge", query="pay")
VISIBLE = "open (line 1): We pay monthly.\n\n[Matches 1-1 of 1. This is the end.]"


@pytest.fixture(autouse=True)
def documents(fleet):
    fleet.env["AIRWING_AGENTS"] = AGENTS
    fleet.client.knowledge().add("open", "We pay monthly.", metadata={"acl": "all"})
    fleet.client.knowledge().add("board", "The pay of the board is SECRET.", metadata={"acl": "board"})


@pytest.fixture
def old_client(fleet, release):  # noqa: F811
    """Evaluates an expression with the release's `client`, and returns its value."""

    def evaluate(expression):
        code = f"import json; from airwing.client import Client; client = Client(); print(json.dumps({expression}))"
        return json.loads(subprocess.check_output([sys.executable, "-c", code], env=os.environ | fleet.env | release))

    return evaluate


def submit(fleet, *steps, **options):
    return fleet.client.submit(script(*steps), agent="actor", **options)


def deferred(job):
    return "unsupported_version" in [e.reason for e in job.events(follow=False) if e.type == "job_paused"]


def stop(worker):
    worker.signal_all(signal.SIGKILL)
    worker.wait()


def test_old_workers_leave_filtered_jobs_to_a_new_one_and_run_the_rest(fleet, redis_server, release):  # noqa: F811
    fleet.start(AIRWING_DEFER_SECONDS="0", **release)
    job = submit(fleet, GREP, knowledge_filter=WHERE)
    assert "SECRET" in submit(fleet, GREP).result(60).output
    sweeps(redis_server, fleet, 4)  # by now they would have resent a message that they took for lost
    assert (job.info().status, job.info().attempts) == ("queued", 0)

    fleet.fork()
    assert job.result(60).output == VISIBLE and not deferred(job)


def test_nothing_that_the_release_does_to_a_filtered_session_lifts_its_filter(fleet, redis_server, release, old_client):  # noqa: F811
    new = fleet.fork(AIRWING_LEASE_SECONDS="3600")
    submit(fleet, "Hello.", session="chat").result(60)
    submit(fleet, "Hello.", session="chat", knowledge_filter=WHERE).result(60)
    orphan = submit(fleet, call("effect", label="a", gate="never"), GREP, knowledge_filter=WHERE)
    parked = submit(fleet, call("guarded", label="b"), GREP, knowledge_filter=WHERE)
    wait_until(lambda: "a" in fleet.effects() and parked.info().status == "waiting")
    stop(new)
    settle(redis_server, fleet)
    redis_server.redis.delete(key(fleet, "heartbeats"))
    delayed = submit(fleet, GREP, knowledge_filter=WHERE, delay=0.01)
    unstarted = submit(fleet, GREP, knowledge_filter=WHERE)
    fleet.client.session("chat").fork(at="0", name="new-fork")

    # Each names all that the release would let it inherit.
    follow_up = f"client.submit({script(GREP)!r}, agent='actor', mode='copilot', knowledge='default', session=%s).id"
    made = old_client(
        f"""[
            client.job({parked.id!r}).approve({parked.info().pending[0].id!r}),
            client.job({unstarted.id!r}).cancel(),
            client.job({unstarted.id!r}).retry().id,
            {follow_up % "client.session('chat').fork().id"},
            {follow_up % "'new-fork'"},
            {follow_up % "'chat'"},
        ][2:]"""
    )
    jobs = [orphan, parked, delayed, *map(fleet.client.job, made)]
    old = fleet.start(AIRWING_DEFER_SECONDS="3600", AIRWING_LEASE_SECONDS="1", **release)
    wait_until(lambda: all(map(deferred, jobs)), 60, "the old worker to meet each job")
    assert [job.info().steps for job in jobs] == [1, 1, 0, 0, 0, 0, 0]
    old.send_signal(signal.SIGTERM)

    fleet.fork()
    assert [job.result(60).output for job in jobs] == [VISIBLE] * len(jobs)


def test_a_filtered_job_that_only_old_workers_meet_fails_by_name_and_can_be_retried(fleet, release):  # noqa: F811
    fleet.start(AIRWING_DEFER_SECONDS="0", **release)
    job = submit(fleet, GREP, knowledge_filter=WHERE, delay=0.01)
    with pytest.raises(JobFailed, match=r"unsupported_version.*knowledge_filtered"):
        job.result(60)
    fleet.fork()
    assert job.retry().result(60).output == VISIBLE
