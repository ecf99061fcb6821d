"""`airwing replay`, on a real worker."""

import signal
from dataclasses import replace

import pytest

from airwing.cli.commands.replay_checks import Scorer
from support.agents import call, script
from support.redis_server import wait_until

CHECKS = """
import asyncio, numpy, sys

print("Loaded.")
loops = set()

def same(pair):
    print("Checking.")
    return numpy.bool_(pair.same_output)

async def length(pair):
    loops.add(asyncio.get_running_loop())
    assert len(loops) == 1
    return len(pair.replay.output) / 10

def broken(pair):
    sys.exit(0)
"""


@pytest.fixture
def past(fleet, tmp_path):
    """Two jobs to replay, the newest first, and others that are never selected."""
    (tmp_path / "replay_checks.py").write_text(CHECKS)
    fleet.worker, client = fleet.fork("--mode", "copilot", "--mode", "navigator"), fleet.client
    jobs = [
        client.submit(script(call("effect", label="a")), agent="actor"),
        client.submit(
            script(call("delegate", task=script("[red]Deep\x1b.")), "Done well."), agent="actor", mode="navigator"
        ),
    ]
    for job in (*jobs, client.for_tenant("acme").submit(script("Theirs."), agent="actor")):
        job.result(60)
    client.submit("Later.", agent="actor", delay=600)
    return [job.id for job in reversed(jobs)]


def test_past_jobs_are_replayed_under_one_cap_compared_and_checked(past, airwing, fleet):
    selected = "replay", "--agent", "actor", "--since", "7d"
    report = airwing.json(*selected, "--check", "replay_checks.same")
    assert [(pair["original"]["id"], pair["score"]) for pair in report["pairs"]] == [(each, 1) for each in past]
    group = fleet.client.group(report["group"]).info()
    assert (report["failed"], group.jobs, group.max_cost, fleet.effects()) == (0, 2, 1, ["a"])

    report = airwing.json(*selected, "--check", "replay_checks.length", "--min-score", "0.9", code=1)
    assert [(pair["score"], pair["passed"]) for pair in report["pairs"]] == [(1, True), (0.5, False)]
    printed = airwing(*selected, "--limit", "1", "--with", "assistant", "--check", "replay_checks.broken", code=1)
    for words in ("SystemExit", "[red]Deep", "Done well.", "changed", "0 passed, 1 failed"):
        assert words in printed.out
    assert "Raise --limit" in printed.err and "--tenant" in printed.err
    unchanged = airwing("replay", past[0]).out
    assert "Cost $0.0300 → $0.0300" in unchanged and "110 tokens (cost $0.0100) for sub-agents" in unchanged
    [capped] = airwing.json("replay", past[1], "--max-cost", "0.005", code=1)["pairs"]
    assert "group_max_cost" in capped["problem"]

    [theirs], [unstarted] = fleet.client.jobs(tenant="acme"), fleet.client.jobs(status="queued")
    for arguments, code, words in (
        ([], 2, "either"),
        ([past[0], "--since", "1d"], 2, "either"),
        ([past[0], "--check", "replay_checks.none"], 2, "names nothing"),
        ([past[0], "--with", "actr"], 2, "actor"),
        ([theirs.id], 2, "--tenant"),
        (["--agent", "nobody"], 4, "No job"),
        ([unstarted.id], 5, "has ended"),
    ):
        assert words in airwing("replay", *arguments, code=code).err

    pair = fleet.client.job(capped["replay"]["id"]).comparison()
    unstarted = replace(pair, original=pair.replay, replay=replace(pair.replay, reason="config_error", model=None))
    assert "config_error" in Scorer(None, 0.5).score(unstarted).problem  # though its original failed too

    acme, as_tenant = fleet.client.for_tenant("acme"), (*selected, "--tenant", "acme")
    acme.submit(script("Theirs too."), agent="actor").result(60)
    fleet.client.tenant("acme", max_queued=2)
    assert [pair["replay"]["output"] for pair in airwing.json(*as_tenant)["pairs"]] == ["Theirs too.", "Theirs."]
    fleet.worker.signal_all(signal.SIGKILL)
    report = airwing.json(*as_tenant, "--timeout", "0", code=124)  # one at a time, so the queue has room for a real job
    assert report["timed_out"] and [pair["replay"]["status"] for pair in report["pairs"]] == ["cancelled"]


def test_ctrl_c_cancels_the_replays(past, shared, fleet):
    fleet.worker.signal_all(signal.SIGKILL)
    command = shared.at_terminal("replay", *past)
    command.shows("Replaying ")
    wait_until(lambda: all(fleet.client.job(each).derived() for each in past))
    command.shows("0/2")
    command.type("\x03")
    command.shows("Cancelled 2 replays.")
    assert command.process.wait(60) == 130
    assert [fleet.client.job(each).derived()[0].status for each in past] == ["cancelled"] * 2
