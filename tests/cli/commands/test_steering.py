"""Edited approvals, second decisions and callbacks, from the command line."""

from pathlib import Path

import pytest

from support.agents import call, script
from support.serving import parked, pending


@pytest.fixture
def submit(forking_fleet, airwing):
    forking_fleet.fork(AIRWING_AGENTS="support.waiting_agents")
    return lambda *steps: forking_fleet.client.submit(script(*steps), agent="waiter")


def test_approve_changes_one_argument_or_all_and_a_late_decision_is_told_of_the_first(submit, airwing):
    job = submit([call("guarded", label=label) for label in "abc"])
    one, every, denied = (each.id for each in pending(job, 3))
    assert "takes a JSON object" in airwing("approve", job.id, one, "--arguments", "label=x", code=2).err
    assert "could mean two things" in airwing("approve", job.id, one, "--set", "label=5", code=2).err
    assert airwing("approve", job.id, one, "--set", "label=x", "--by", "ann").err == 'Approved guarded  label="x"\n'
    assert airwing("approve", job.id, one, "--set", "label=x").err == "Approved already.\n"
    assert 'approved by ann, with the arguments {"label": "x"}' in airwing("deny", job.id, one, code=5).err
    airwing("approve", job.id, every, "--arguments", '{"label": "y"}')
    assert airwing("deny", job.id, denied, "--reason", "No.", "--by", "bob").err == "Denied.\n"
    assert (
        'denied by bob, who said "No.". The model is told' in airwing("deny", job.id, denied, "--reason", "Never.").err
    )
    assert 'Approved by ann, with label="x"' in airwing("watch", job.id).err
    assert sorted(Path("effects.log").read_text().split()) == ["x", "y"]


def test_resolve_finds_the_call_and_show_says_how(submit, airwing):
    job = submit(call("nap", seconds=0), [call("build", label="a"), call("build", label="b")])
    last = parked(job, "callback").call_id
    shown = airwing("show", job.id).out
    assert f"airwing resolve {job.id} {last} RESULT" in shown and "Sleeps until" in shown
    assert "2 calls wait" in airwing("resolve", job.id, "green", code=2).err
    assert airwing("resolve", job.id, last, "red", "--error").err == "Resolved.\n"
    airwing("resolve", job.id, last, "green", code=5)
    next(event for event in job.events() if event.type == "call_finished" and event.call_id == last)
    airwing("resolve", job.id, "green")
    job.result(60)
    results = {(message.content, message.is_error) for message in job.context().messages[-2:]}
    assert results == {("red", True), ("green", False)}
    assert "no call that waits for a callback" in airwing("resolve", job.id, "green", code=5).err
