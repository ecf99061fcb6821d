"""A replay repeats no side effect when its worker dies, or when 0.1 is in the fleet."""

import json
import os
import signal
import subprocess
import sys

import pytest

from airwing.client import JobFailed
from support.agents import call, script
from support.checks import key
from support.fleet import AGENTS
from support.redis_server import wait_until
from support.release import release  # noqa: F401

LOOKERS = """
from dataclasses import replace
from airwing.tools import tool
from support import agents

@tool(read_only=True)
def look(gate: str) -> str:
    "Waits for the gate."
    return agents._act("look", gate)

class Looks(agents.FollowsScript):
    async def reply(self, request, on_text):
        first, *rest = request.messages
        content = first.content.replace('"get_todo", "arguments": {}', '"look", "arguments": {"gate": "g"}')
        return await super().reply(replace(request, messages=(replace(first, content=content), *rest)), on_text)

actor, looker = agents.actor, replace(agents.actor, name="looker", model=Looks(), tools=[agents.lookup, look])
"""


def stop(worker):
    worker.signal_all(signal.SIGKILL)
    worker.wait()


def test_a_takeover_goes_on_from_the_same_place_in_the_recording(fleet, tmp_path):
    (tmp_path / "lookers.py").write_text(LOOKERS)
    fleet.env["AIRWING_AGENTS"] = str(tmp_path / "lookers.py")
    first, same = fleet.fork(AIRWING_LEASE_SECONDS="1"), call("lookup", label="a")
    (job := fleet.client.submit(script(same, call("get_todo"), same), agent="actor")).result(60)
    effects, replay = fleet.effects(), job.replay("looker")
    wait_until(lambda: "look" in fleet.effects())
    stop(first)
    fleet.open_gate("g")
    fleet.fork(AIRWING_LEASE_SECONDS="1")
    replay.result(60)
    old, new = (pair := replay.comparison()).original.calls, pair.replay.calls
    assert old[0].result != old[2].result and replay.info().attempts == 2
    assert [each.result for each in new] == [old[0].result, "did look", old[2].result]
    assert sorted(fleet.effects()) == sorted([*effects, "look", "look"])


def test_nothing_that_the_release_does_to_a_replay_runs_its_tools(fleet, redis_server, release):  # noqa: F811
    fleet.env["AIRWING_AGENTS"] = AGENTS
    new = fleet.fork()
    (job := fleet.client.submit(script(call("effect", label="a")), agent="actor")).result(60)
    stop(new)
    redis_server.redis.delete(key(fleet, "heartbeats"))
    untouched, resent, stopped = job.replay(), job.replay(), job.replay()
    # As the release's own scripts leave a job that they make ready: due for a message that its workers read.
    redis_server.redis.zadd(key(fleet, "ready:copilot:3"), {resent.id: 0}, xx=True)
    code = f"""import json; from airwing.client import Client
(job := Client().job({stopped.id!r})).cancel()
print(json.dumps(job.retry().id))"""
    made = subprocess.check_output([sys.executable, "-c", code], env=os.environ | fleet.env | release)
    retry = fleet.client.job(json.loads(made))

    old = fleet.start(AIRWING_DEFER_SECONDS="3600", **release)

    def deferred(job):
        return "unsupported_version" in [e.reason for e in job.events(follow=False) if e.type == "job_paused"]

    wait_until(lambda: deferred(resent) and deferred(retry), 60, "the old worker to meet both")
    assert untouched.info().attempts == 0
    old.send_signal(signal.SIGTERM)
    fleet.fork()
    assert [each.result(60).output for each in (untouched, resent)] == ["did a"] * 2
    with pytest.raises(JobFailed, match=r"config_error.*replay's session"):
        retry.result(60)
    assert fleet.effects() == ["a"]
