"""Approvals with edits, and what a person is told when somebody else decided first."""

import pytest

from airwing.client import Conflict, InvalidInput
from airwing.records import ToolCall
from airwing.tools import Callback, tool
from airwing.workers import Agent
from support.agents import call, script
from support.serving import calling, parked, pending


@pytest.fixture
def ran():
    return []


@pytest.fixture
def job(serve, ran):
    @tool(needs_approval=True)
    def refund(order: int, cents: int, slowly: bool = False):
        """Refund."""
        ran.append((order, cents))
        return Callback() if slowly else f"Refunded {cents}."

    model = calling(ToolCall("refund", {"order": 7, "cents": "4900"}))
    return serve(Agent("desk", tools=[refund], model=model)).submit("Go.", agent="desk")


def test_an_edited_call_runs_and_the_log_and_the_model_get_both_versions(job, ran):
    (asked,) = pending(job)
    with pytest.raises(InvalidInput, match="must be a dict"):
        job.approve(asked.id, arguments=[1])
    job.approve(asked.id, "ann", arguments={"order": 7, "cents": "1000"})
    note, result = job.result().output.splitlines()
    assert (ran, result) == ([(7, 1000)], "Refunded 1000.") and "4900" in note and "1000" in note
    logged = {event.type: event.arguments["cents"] for event in job.events() if hasattr(event, "arguments")}
    assert logged == {"call_waiting": 4900, "call_decided": "1000"}

    job.approve(asked.id, "bob", arguments={"cents": "1000", "order": 7})
    for other in (None, {"order": 7, "cents": 1}):
        with pytest.raises(Conflict, match=r'approved by ann, with the arguments {"order": 7, "cents": "1000"}'):
            job.approve(asked.id, "bob", arguments=other)


@pytest.mark.parametrize("arguments", [{"order": 7, "cents": "plenty"}, {"cents": 1}, {}])
def test_edited_arguments_are_validated(job, ran, arguments):
    job.approve(pending(job)[0].id, arguments=arguments)
    output = job.result().output
    assert ran == [] and "A person changed" in output and "did not run" in output


def test_an_edit_that_changes_nothing_is_a_plain_approval(job):
    (asked,) = pending(job)
    job.approve(asked.id, arguments=asked.arguments)
    assert job.result().output == "Refunded 4900."


def test_the_model_hears_of_an_edit_after_a_later_wait(job):
    (asked,) = pending(job)
    job.approve(asked.id, arguments={"order": 7, "cents": 5, "slowly": True})
    assert parked(job, "callback").arguments["cents"] == 5
    job.resolve(asked.id, "Refunded later.")
    assert job.result().output.startswith("[A person changed")


def test_a_second_denial_with_another_reason_returns_the_first(job):
    (asked,) = pending(job)
    assert job.deny(asked.id, "Too much.", by="bob") is None
    job.result()
    assert job.deny(asked.id, "Too much.", by="ann") is None
    earlier = job.deny(asked.id, "Wrong order.", by="ann")
    assert (earlier.by, earlier.text) == ("bob", "Too much.")
    with pytest.raises(Conflict, match=r'denied by bob, who said "Too much\."'):
        job.approve(asked.id)


def test_the_first_decision_is_known_before_any_worker_has_read_it(fleet):
    worker = fleet.fork(AIRWING_MODES__COPILOT__NEEDS_APPROVAL="get_todo")
    job = fleet.client.submit(script(call("get_todo")), agent="actor")
    (asked,) = pending(job)
    worker.terminate()
    worker.wait(60)
    job.deny(asked.id, "No.", by="bob")
    assert job.deny(asked.id, "Never.", by="ann").by == "bob"
    with pytest.raises(Conflict, match="denied by bob"):
        job.approve(asked.id)
