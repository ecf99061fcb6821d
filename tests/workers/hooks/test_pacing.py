"""Model calls under a rate limit that the fleet shares."""

import asyncio

import pytest

from airwing.client.blocking import inner
from airwing.client.client import backend_of
from airwing.config.rate_limits import PACE_SHARE
from airwing.records import ModelError
from airwing.stores.redis.sessions import LuaSessionStore
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.workers import Agent
from airwing.workers.loop import slot_wait
from airwing.workers.loop.limits import JobLimits
from airwing.workers.process import setup
from support.redis_server import wait_until
from support.serving import types

TURN = 600 / PACE_SHARE


@pytest.fixture(autouse=True)
def a_call_every_ten_minutes(own_environment, monkeypatch):
    monkeypatch.setenv("AIRWING_RATE_LIMITS", '{"scripted": {"requests_per_minute": 0.1}}')


def store_of(client):
    return backend_of(inner(client)).stores.sessions


def book(client, turns):
    """Returns the turns that were booked before. A negative number lets turns pass."""
    return round(asyncio.run(store_of(client).pace("scripted", turns * TURN)) / TURN)


def parked(job):
    info = wait_until(lambda: (info := job.info()).status == "waiting" and info)
    assert (info.reason, info.worker) == ("rate_limited", None)
    return job


def prompts(model):
    return [request.messages[0].content for request in model.requests]


def test_jobs_park_for_a_far_turn_and_a_high_one_gets_the_next(serve):
    client = serve(Agent("a", model=(model := ScriptedModel(lambda request: "Hi."))))
    book(client, 1)
    for name in ("low-1", "low-2", "low-3", "high"):
        parked(client.submit(name, agent="a", priority=name.partition("-")[0]))
    for count in (1, 2):
        assert book(client, -1) == 1
        wait_until(lambda: len(model.requests) == count)  # noqa: B023
    assert prompts(model) == ["high", "low-1"]


def test_interrupted_jobs_book_no_turns(serve):
    client = serve(Agent("a", model=ScriptedModel(lambda request: "Hi.")))
    book(client, 1)
    for _ in range(10):
        last = parked(client.submit("Go.", agent="a", session="chat", if_busy="interrupt"))
    assert book(client, -1) == 1
    assert last.result(30).output == "Hi."


@pytest.mark.parametrize("gate", [True, False], ids=["call gate", "released store"])
@pytest.mark.parametrize("how", ["cancel", "drain"])
def test_a_turn_that_a_job_waited_for_in_its_slot_is_given_back(monkeypatch, how, gate):
    monkeypatch.setattr(slot_wait, "SLOT_WAIT_SECONDS", 2 * TURN)
    if not gate:
        monkeypatch.setattr(setup, "call_gate_of", lambda store: None)
    drains, check = [], JobLimits.check

    def noting_the_drain(limits):
        drains.append((asyncio.get_running_loop(), limits.draining))
        check(limits)

    monkeypatch.setattr(JobLimits, "check", noting_the_drain)
    with InMemoryClient([Agent("a", model=(model := ScriptedModel(["Hi."])))]) as client:
        book(client, 1)
        job = client.submit("Go.", agent="a")
        wait_until(lambda: book(client, 0) == 2)
        loop, draining = drains[0]
        job.cancel() if how == "cancel" else loop.call_soon_threadsafe(draining.set)
        wait_until(lambda: job.info().status != "running" and book(client, 0) == 1)
        assert not model.requests


def test_a_drain_that_began_while_a_turn_was_booked_starts_no_call_and_frees_the_turn(monkeypatch):
    """A booking can last as long as an outage does, and may then need no wait."""
    model, drains, check, admit = ScriptedModel(["Hi."]), [], JobLimits.check, LuaSessionStore.admit
    monkeypatch.setattr(JobLimits, "check", lambda limits: drains.append(limits.draining) or check(limits))
    monkeypatch.setattr(LuaSessionStore, "admit", lambda *arguments: drains[0].set() or admit(*arguments))
    with InMemoryClient([Agent("a", model=model)]) as client:
        job = client.submit("Go.", agent="a")
        stop = next(event for event in job.events() if event.type in ("job_paused", "job_ended"))
        assert (stop.type, stop.reason, model.requests, book(client, 0)) == ("job_paused", "drained", [], 0)


def test_a_job_that_parked_for_its_fallbacks_turn_goes_on_with_the_fallback():
    down = ScriptedModel(lambda request: ModelError("Down."))
    down.name = "down"
    with InMemoryClient([Agent("a", model=down, fallback_model=ScriptedModel(["Fine."]))]) as client:
        book(client, 1)
        job = parked(client.submit("Go.", agent="a"))
        book(client, -1)
        assert (job.result(30).output, len(down.requests), types(job).count("model_failed")) == ("Fine.", 1, 1)


def test_a_summary_for_a_fallback_that_overflowed_waits_for_its_turn_without_parking(monkeypatch):
    """The overflow is not logged yet, so a job that parked here would overflow again, for ever."""
    monkeypatch.setenv("AIRWING_RATE_LIMITS", '{"scripted": {"requests_per_minute": 200}}')
    monkeypatch.setattr(slot_wait, "SLOT_WAIT_SECONDS", 0)
    overflows = []

    def spare(request):
        if request.instructions.startswith("The user's message is the transcript"):
            return "In short."
        if sum(len(message.content) for message in request.messages) > 14_000:
            overflows.append(request)
            return ModelError("Too long.", "overflow", window=4_000)
        return "Fine."

    main = ScriptedModel(lambda request: ModelError("Down.") if len(request.messages) > 16 else "word " * 500)
    main.name = "main"
    with InMemoryClient([Agent("a", tool_groups=[], model=main, fallback_model=ScriptedModel(spare))]) as client:
        job = [client.submit("Go.", agent="a", session="chat", mode="navigator") for _ in range(9)][-1]
        wait_until(lambda: job.info().status == "succeeded" or len(overflows) > 2)
        assert len(overflows) == 1
        assert [event.fallback for event in job.events() if event.type == "summarised"] == [None]
