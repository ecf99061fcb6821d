"""A Redis that restarts, stalls, fills up or goes silent. Workers and followers resume by themselves."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from airwing.client import StoreUnavailable
from support.agents import call
from support.audit import audit
from support.checks import began, key, outcomes, renewals, run, sweeps, takes_work
from support.forking import ForkingFleet
from support.proxy import Proxy
from support.redis_server import RedisServer, wait_until

LONG = {"AIRWING_LEASE_SECONDS": "3600"}


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path, "--appendonly", "yes", "--appendfsync", "always") as server:
        yield server


@pytest.fixture
def fleet(server, namespace, tmp_path):
    with ForkingFleet(server.url, namespace, tmp_path) as fleet:
        yield fleet


def test_a_restart_under_load_loses_no_acknowledged_job_and_a_follower_misses_nothing(fleet, server):
    for _ in range(2):
        fleet.fork(**LONG)
    followed = run(fleet, call("effect", label="first"), call("linger", label="g"), call("effect", label="last"))
    acknowledged, refused, going = [], [], True

    def load():
        while going:
            name = len(acknowledged) + len(refused)
            try:
                acknowledged.append(job := run(fleet, *(call("slow", label=f"{name}.{n}", seconds=0.02) for n in "ab")))
                if name % 20 == 0:
                    job.result(100)
            except StoreUnavailable as error:
                refused.append(error)

    with ThreadPoolExecutor() as threads:
        follower, loader = threads.submit(lambda: list(followed.events())), threads.submit(load)
        try:
            for harm in ("restart", "flush scripts", "restart", None):
                goal = len(acknowledged) + 30
                wait_until(lambda goal=goal: len(acknowledged) >= goal or loader.done(), 60)
                if harm == "restart":
                    server.kill()
                    with pytest.raises(StoreUnavailable):
                        run(fleet, "refused")
                    server.start()
                elif harm:
                    wait_until(lambda: fleet.client.workers())
                    server.redis.script_flush()
        finally:
            going = False
            fleet.open_gate("g")
        loader.result()
        assert [event.id for event in follower.result()] == [event.id for event in followed.events()]
    for job in acknowledged:
        job.result(60)
    found = audit(fleet, [followed.id, *(job.id for job in acknowledged)])
    assert (found.faults, found.counts["unknown outcomes"]) == ({}, 0)

    # No worker has silently stopped consuming: between them they fill every slot.
    labels = [f"slot{n}" for n in range(64)]
    for label in labels:
        run(fleet, call("linger", label=label))
    began(fleet, *labels)


@pytest.mark.parametrize("outage", ["restart", "stall"])
def test_an_outage_longer_than_the_lease_costs_a_live_worker_no_job(fleet, server, outage):
    with Proxy(server.port) as proxy:
        fleet.fork(AIRWING_REDIS_URL=proxy.url, AIRWING_LEASE_SECONDS="3")
        fleet.fork("--mode", "pilot", AIRWING_LEASE_SECONDS="3")
        job = run(fleet, call("effect", label="a", gate="g"))
        wait_until(lambda: "a" in fleet.effects())
        sweeps(server, fleet, 1)
        proxy.cut()  # so that the other's sweep comes before the holder's renewal
        server.kill() if outage == "restart" else server.process.send_signal(signal.SIGSTOP)
        time.sleep(3.1)  # the fault itself
        server.start() if outage == "restart" else server.process.send_signal(signal.SIGCONT)
        swept = calls(server, "xtrim")
        wait_until(lambda: calls(server, "xtrim") > swept)
        proxy.heal()
        renewals(server, fleet, job, seconds=0.1)
        fleet.open_gate("g")
        assert (job.result(60).output, job.info().attempts) == ("did a", 1)


def calls(server, command):
    return server.redis.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


def test_a_worker_whose_connections_go_silent_makes_new_ones(fleet, server):
    with Proxy(server.port) as proxy:
        fleet.fork(AIRWING_REDIS_URL=proxy.url, **LONG)
        jobs = [run(fleet, *(call("effect", label=f"{n}{step}") for step in "ab")) for n in range(40)]
        for job in jobs:  # so that its pool holds many
            job.result(60)
        proxy.forget()
        takes_work(fleet)


def test_a_full_redis_refuses_submits_keeps_leases_and_resumes_once_sessions_are_deleted(fleet, server):
    worker = fleet.fork("--mode", "navigator", AIRWING_LEASE_SECONDS="3")
    options = {"mode": "navigator"}
    ballast = run(fleet, call("save_note", key="k", content="v"), files={"big.txt": "x" * 8_000_000}, **options)
    ballast.result(60)
    gate = call("announce", label="a", gate="g")
    held = run(fleet, [gate, call("write_file", path="p", content="c")], call("bulky", label="b"), "done", **options)
    doomed = run(fleet, call("linger", label="doomed"), **options)
    wait_until(lambda: {"a", "began doomed"} <= set(fleet.effects()))

    server.redis.config_set("maxmemory", server.redis.info("memory")["used_memory"] - 4_000_000)
    with pytest.raises(StoreUnavailable, match="is full"):
        run(fleet, "refused", **options)
    assert len(fleet.client.jobs()) == 3
    fleet.open_gate("g")
    renewals(server, fleet, held, seconds=3.5)
    assert doomed.cancel()
    fleet.fork("--mode", "pilot")

    assert fleet.client.session(ballast.id).delete()
    assert (held.result(60).output, held.info().attempts, outcomes(held)) == ("done", 1, ["ok"] * 3)
    takes_work(fleet, **options)
    takes_work(fleet, mode="pilot")
    assert worker.poll() is None and not server.redis.exists(key(fleet, "garbage"))


def test_a_drain_hands_its_jobs_back_although_redis_is_full(fleet, server):
    worker = fleet.fork(AIRWING_DRAIN_SECONDS="0", **LONG)
    job = run(fleet, call("linger", label="g"))
    began(fleet, "g")
    server.redis.config_set("maxmemory", 1)
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0 and job.info().status == "queued"


def test_a_built_in_tool_waits_out_an_outage_and_the_model_never_hears_of_it(fleet, server):
    fleet.client.knowledge().add("doc", "Refunds take three days.")
    refusals = dict.fromkeys((b":blobs:", b":notes:", b":doc"), 0)

    def breaks(command):
        """Fails each store's commands for long enough to get past the connection's own resend."""
        for kind in refusals:
            if any(kind in part[:80] for part in command[1:5]):
                refusals[kind] += 1
                return "before" if refusals[kind] <= 4 else None
        return None

    steps = [call("read_file", path="a.txt"), call("save_note", key="k", content="v"), call("get_knowledge", key="doc")]
    with Proxy(server.port, breaks) as proxy:
        fleet.fork(AIRWING_REDIS_URL=proxy.url, **LONG)
        job = run(fleet, *steps, files={"a.txt": "text"})
        assert "three days" in job.result(60).output
    assert min(refusals.values()) > 4 and outcomes(job) == ["ok"] * 3
