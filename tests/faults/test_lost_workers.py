"""Workers that freeze, are cut off, or are held up or killed by a tool."""

import signal

import pytest

from airwing.client import JobFailed
from support.agents import call
from support.audit import audit
from support.checks import began, outcomes, renewals, run, settle, takes_work
from support.proxy import Proxy
from support.redis_server import wait_until

SHORT = {"AIRWING_LEASE_SECONDS": "1"}
LONG = {"AIRWING_LEASE_SECONDS": "3600"}


def outlive_a_freeze(fleet, **env):
    """A worker is frozen in a tool and in a model call, another ends both jobs, and then the first wakes."""
    frozen = fleet.fork(**SHORT, **env)
    jobs = [run(fleet, call("effect", label="a", gate="g"), call("effect", label="b")), run(fleet, "ponder g")]
    wait_until(lambda: {"a", "began g"} <= set(fleet.effects()))
    frozen.send_signal(signal.SIGSTOP)
    fleet.open_gate("g")
    heir = fleet.fork(**LONG)
    assert [job.result(60).output for job in jobs] == ["did b", "ponder g"]
    heir.kill()
    frozen.send_signal(signal.SIGCONT)
    return frozen, jobs


def test_a_worker_that_wakes_after_its_lease_writes_nothing_and_works_on(fleet):
    frozen, jobs = outlive_a_freeze(fleet)
    wait_until(lambda: frozen.output().count("taken over") >= 2)
    assert audit(fleet, [job.id for job in jobs]).faults == {}
    assert outcomes(jobs[0]) == ["unknown", "ok"]
    takes_work(fleet)


def test_the_audit_fails_once_the_fence_is_broken(fleet):
    _, jobs = outlive_a_freeze(fleet, AIRWING_AGENTS="support.unfenced")
    wait_until(lambda: "not one end" in audit(fleet, [job.id for job in jobs]).faults)


def test_a_worker_that_is_cut_off_loses_its_jobs_and_its_late_writes_are_refused(fleet, redis_server):
    with Proxy(redis_server.port) as proxy:
        severed = fleet.fork(AIRWING_REDIS_URL=proxy.url, **SHORT)
        job = run(fleet, call("effect", label="a", gate="g"), call("effect", label="b"))
        wait_until(lambda: "a" in fleet.effects())
        proxy.cut()
        fleet.open_gate("g")
        heir = fleet.fork(**LONG)
        assert job.result(60).output == "did b"
        heir.kill()
        proxy.heal()
        wait_until(lambda: "taken over" in severed.output())
        assert (audit(fleet, [job.id]).faults, outcomes(job)) == ({}, ["unknown", "ok"])
        takes_work(fleet)


@pytest.mark.parametrize("tool", ["spin", "hog"])
def test_a_tool_that_blocks_or_spins_for_longer_than_the_lease_keeps_it(fleet, redis_server, tool):
    fleet.fork(AIRWING_LEASE_SECONDS="3")
    job = run(fleet, call(tool, label="a", gate="g"))
    wait_until(lambda: "a" in fleet.effects())
    fleet.fork("--mode", "pilot")  # it sweeps, whatever the first is doing
    renewals(redis_server, fleet, job, seconds=3.5)
    fleet.open_gate("g")
    assert (job.result(60).output, job.info().attempts) == ("did a", 1)


@pytest.mark.parametrize("idempotent", ["1", "0"])
def test_a_tool_that_kills_its_worker_fails_by_name_and_the_jobs_beside_it_finish(fleet, redis_server, idempotent):
    env = {"POISON_IS_IDEMPOTENT": idempotent, **LONG}
    worker = fleet.fork(**env)
    innocents = [run(fleet, call("linger", label=f"innocent{n}")) for n in range(3)]
    began(fleet, "innocent0", "innocent1", "innocent2")
    guilty = run(fleet, *(call("poison", label=f"dose{n}") for n in range(10)))

    def supervise():
        nonlocal worker
        if worker.poll() is not None:
            settle(redis_server, fleet)
            if len(fleet.workers) == 3:  # so far they could not have finished: they die as often as is allowed
                for n in range(3):
                    fleet.open_gate(f"innocent{n}")
            worker = fleet.fork(wait=False, **env)
        return all(job.info().status.ended for job in (guilty, *innocents))

    wait_until(supervise, 100)
    with pytest.raises(JobFailed, match=r"max_attempts.* 5 times .* poison"):
        guilty.result()
    assert guilty.info().attempts == sum(line.startswith("dose") for line in fleet.effects()) == 5
    assert [job.result().output for job in innocents] == [f"did innocent{n}" for n in range(3)]


def test_a_cancel_stops_a_model_call_and_a_tool_also_during_a_drain(fleet):
    worker = fleet.fork(AIRWING_DRAIN_SECONDS="3600", **LONG)
    jobs = {label: run(fleet, call("linger", label=label)) for label in ("tool", "draining")}
    jobs["model"] = run(fleet, "ponder model")
    began(fleet, *jobs)
    for label in ("tool", "model", "draining"):
        if label == "draining":
            worker.send_signal(signal.SIGTERM)
            wait_until(lambda: fleet.client.workers()[0].draining)
        assert jobs[label].cancel() and jobs[label].info().status == "cancelled"
        wait_until(lambda label=label: any(line.startswith(f"stopped {label}") for line in fleet.effects()))
    assert worker.wait(60) == 0
    assert audit(fleet, [job.id for job in jobs.values()]).faults == {}
