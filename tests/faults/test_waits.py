"""Sleeps, callbacks, edits and hooks on real workers: through their deaths, on a plain store, and in an upgrade."""

import signal

import pytest

from airwing.client import ConfigError, JobFailed
from support.agents import call, script
from support.checks import key, settle
from support.fleet import AGENTS
from support.redis_server import wait_until
from support.release import release  # noqa: F401
from support.serving import parked, pending


@pytest.fixture(autouse=True)
def agents(fleet):
    fleet.env |= {"AIRWING_AGENTS": "support.waiting_agents", "AIRWING_LEASE_SECONDS": "3", "STAMP": "first"}


def submit(fleet, *steps, agent="waiter"):
    return fleet.client.submit(script(*steps), agent=agent)


def kill(worker):
    worker.signal_all(signal.SIGKILL)
    worker.wait()


def test_waits_hold_no_slot_and_outlive_every_worker(fleet, redis_server):
    worker = fleet.fork("--concurrency", "1")
    sleepers = [submit(fleet, call("nap", seconds=86_400)) for _ in range(4)]
    short, built = submit(fleet, call("nap", seconds=0.5)), submit(fleet, call("build", label="a"))
    callback = parked(built, "callback")
    kill(worker)
    built.resolve(callback.call_id, "green")
    settle(redis_server, fleet)

    fleet.fork("--concurrency", "1")
    assert (built.result(60).output, short.result(60).output) == ("green", "Slept for 0.5 seconds.")
    assert fleet.effects() == ["a"] and [job.info().reason for job in sleepers] == ["sleep"] * 4
    assert all(job.cancel() for job in sleepers) and not redis_server.redis.exists(key(fleet, "timers"))


def test_a_takeover_keeps_an_early_callback_and_what_the_hooks_decided(fleet, redis_server):
    worker = fleet.fork()
    built = submit(fleet, call("build", label="a", gate="never"))
    stamped = submit(fleet, call("effect", label="b"), call("lookup", label="c", gate="open"), agent="stamped")
    wait_until(lambda: len(fleet.effects()) == 3)
    built.resolve(next(event.call_id for event in built.events() if event.type == "call_started"), "green")
    kill(worker)
    fleet.open_gate("open")
    settle(redis_server, fleet)

    fleet.fork(STAMP="second")
    assert built.result(60).output == "green"
    stamped.result(60)
    first, second = (message.content for message in stamped.context().messages if message.role == "tool")
    assert first == "did b <first> <first>" and second.startswith("did c <first> ") and second.endswith(" <second>")
    assert sorted(effect.split(" ")[0] for effect in fleet.effects()) == ["a", "b", "c", "c"]


def test_a_store_with_only_the_released_methods_sleeps_and_names_what_it_lacks(fleet, monkeypatch):
    fleet.fork(AIRWING_SESSION_STORE="support.released_store:make")
    assert submit(fleet, call("nap", seconds=0.1)).result(60).output == "Slept for 0.1 seconds."
    job = submit(fleet, call("guarded", label="a"))
    job.approve(pending(job)[0].id, arguments={"label": "b"})
    assert job.result(60).output.endswith("did b")
    for job, lacks in (
        (submit(fleet, call("build", label="c")), "WaitKeeper"),
        (submit(fleet, agent="stamped"), "Input"),
    ):
        with pytest.raises(JobFailed, match=f"config_error.*airwing.stores.{lacks}"):
            job.result(60)
    for name, value in (fleet.env | {"AIRWING_SESSION_STORE": "support.released_store:make"}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match="WaitKeeper"):
        type(fleet.client)().job(job.id).resolve("c1", "green")


def test_a_released_worker_takes_plain_approvals_and_never_runs_an_edited_call(fleet, release):  # noqa: F811
    fleet.env["AIRWING_AGENTS"] = AGENTS
    old = fleet.start(AIRWING_DEFER_SECONDS="3600", **release)
    plain, edited = (submit(fleet, call("guarded", label=label), agent="actor") for label in "ab")
    edited.approve(pending(edited)[0].id, arguments={"label": "edited"})
    plain.approve(pending(plain)[0].id)
    assert plain.result(60).output == "did a"
    wait_until(lambda: edited.info().reason == "unsupported_version")
    old.send_signal(signal.SIGTERM)

    fleet.fork()
    assert edited.result(60).output.endswith("did edited") and fleet.effects() == ["a", "edited"]
