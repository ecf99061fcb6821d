"""What the loop does when the call for a summary fails."""

import pytest

from airwing.records import ModelError
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.workers import Agent
from airwing.workers.loop import slot_wait
from support.redis_server import wait_until
from support.serving import types

LONG = "word " * 500


def model(*summaries, name="main", window=4_000, reply=lambda request: LONG):
    """Its replies to requests for a summary are `summaries`, and then the last of them for ever."""

    def answer(request):
        if request.tools:
            return reply(request)
        scripted.asked.append(request)
        given = summaries[min(len(scripted.asked), len(summaries)) - 1]
        return given(request) if callable(given) else given

    scripted = ScriptedModel(answer, context_window=window)
    scripted.name, scripted.asked = name, []
    return scripted


def agent(main, fallback=None):
    return Agent("a", tool_groups=["planning"], model=main, fallback_model=fallback)


def first_to_summarise(client, summariser):
    """Runs jobs in one session until one of them asks `summariser` for a summary, and returns that job."""
    for _ in range(20):
        job = client.submit("Go.", agent="a", session="chat")
        wait_until(lambda job=job: summariser.asked or job.info().status.ended)
        if summariser.asked:
            return job
    raise AssertionError("no summary was asked for")


def outcome(job):
    """Why each summary is made of excerpts, and the model and kind of each failure."""
    job.result(30)
    events = list(job.events())
    failures = [(event.model, event.kind) for event in events if event.type == "model_failed"]
    return [event.fallback for event in events if event.type == "summarised"], failures


def limited(seconds=0.01):
    return ModelError("Slow down.", "rate_limited", retry_after=seconds)


@pytest.mark.parametrize("kind", ["rate_limited", "transient"])
def test_a_passing_fault_is_waited_out(kind):
    main = model(*[ModelError("Later.", kind, retry_after=0.01)] * 2, "In short.")
    with InMemoryClient([agent(main)]) as client:
        assert outcome(first_to_summarise(client, main)) == ([None], [("main", kind)] * 2)


def test_a_long_wait_parks_the_job_with_no_edit_logged(serve):
    main = model(limited(600))
    job = first_to_summarise(serve(agent(main)), main)
    info = wait_until(lambda: (info := job.info()).status == "waiting" and info)
    assert (info.reason, info.worker) == ("rate_limited", None)
    assert types(job) == ["job_started", "model_failed", "job_paused"]


def test_a_job_that_parked_gets_its_summary_when_it_is_claimed_again(serve, monkeypatch):
    monkeypatch.setattr(slot_wait, "SLOT_WAIT_SECONDS", 0)
    main = model(limited(0.15), "In short.")
    job = first_to_summarise(serve(agent(main)), main)
    assert outcome(job) == ([None], [("main", "rate_limited")])
    assert types(job)[2:5] == ["job_paused", "job_resumed", "summarised"]


def test_excerpts_stand_in_only_once_the_limit_on_retries_is_used_up(monkeypatch):
    monkeypatch.setenv("AIRWING_MODEL_RETRY_SECONDS", "0.2")
    main = model(ModelError("Broke.", retry_after=0.05))
    with InMemoryClient([agent(main)]) as client:
        summaries, failures = outcome(first_to_summarise(client, main))
    assert summaries == ["failed"] and 2 <= len(failures) <= 5


def test_a_summary_that_succeeds_starts_the_limit_afresh(monkeypatch):
    monkeypatch.setenv("AIRWING_MODEL_RETRY_SECONDS", "0.3")
    faults = [broke := ModelError("Broke.", retry_after=0.2)]
    main = model(broke, "In short.", reply=lambda request: faults.pop() if main.asked and faults else LONG)
    with InMemoryClient([agent(main)]) as client:
        assert outcome(first_to_summarise(client, main)) == ([None], [("main", "transient")] * 2)


def test_a_lasting_fault_gives_excerpts_at_once_and_the_step_still_asks_the_first_model():
    main, spare = model(ModelError("No.", "rejected")), model(ModelError("No.", "auth"), name="spare")
    with InMemoryClient([agent(main, spare)]) as client:
        assert outcome(first_to_summarise(client, main)) == (["failed"], [("main", "rejected"), ("spare", "auth")])
    assert len(spare.requests) == 1


def test_the_fallback_writes_the_summary_from_as_much_as_it_can_read():
    def small(request):
        return ModelError("Too long.", "overflow") if len(request.messages[0].content) > 4_000 else "In short."

    main, spare = model(limited(600)), model(small, name="spare")
    with InMemoryClient([agent(main, spare)]) as client:
        assert outcome(first_to_summarise(client, main)) == ([None], [("main", "rate_limited")])
    assert len(spare.requests) == len(spare.asked) > 1


def test_a_transcript_that_is_always_too_long_gives_excerpts():
    main = model(ModelError("Too long.", "overflow"))
    with InMemoryClient([agent(main)]) as client:
        assert outcome(first_to_summarise(client, main)) == (["failed"], [])


def overflows(request):
    too_long = sum(len(message.content) for message in request.messages) > 14_000
    return ModelError("Too long.", "overflow", window=4_000) if too_long else LONG


def test_the_summary_after_an_overflow_waits_too():
    main = model(limited(), "In short.", window=128_000, reply=overflows)
    with InMemoryClient([agent(main)]) as client:
        assert outcome(first_to_summarise(client, main)) == ([None], [("main", "overflow"), ("main", "rate_limited")])


@pytest.mark.parametrize("recovers", [False, True])
def test_the_summary_for_a_fallback_that_overflowed_waits_and_then_the_first_model_is_asked_again(recovers):
    def down_late(request):
        is_down = len(request.messages) > 16 and not (recovers and spare.asked)
        return ModelError("Down.", retry_after=0.01) if is_down else LONG

    spare = model(*[limited()] * (1 if recovers else 5), "In short.", name="spare", reply=overflows)
    with InMemoryClient([agent(model("Unused.", window=128_000, reply=down_late), spare)]) as client:
        summaries, failures = outcome(first_to_summarise(client, spare))
    assert summaries == ([] if recovers else [None])
    assert failures.count(("spare", "rate_limited")) == (1 if recovers else 5)
