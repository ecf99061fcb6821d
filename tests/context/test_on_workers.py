"""The engine and the tools together, in real workers on a real Redis."""

import itertools
import json
import re
import signal
import threading

import pytest

from airwing.client import Client
from support.agents import call, script
from support.forking import ForkingFleet
from support.model_server import Call, HttpError, ModelServer, Reply
from support.redis_server import wait_until

KILL = object()


@pytest.fixture
def fleet(redis_server, namespace, tmp_path):
    env = {"AIRWING_AGENTS": "support.context_agents", "AIRWING_MODEL": "offline"}
    with ForkingFleet(redis_server.url, namespace, tmp_path, **env) as fleet:
        yield fleet


def detour():
    """A model's replies. It is sent each next request. At KILL its worker dies, and another must ask the same."""
    yield
    yield [Call("add_todo", {"item": "Look"}), Call("dmail", {"action": "checkpoint"})]
    request = yield Call("report", {"words": 20_000})
    path = re.search(r'path="(.*?)"', request.messages[-1].content)[1]
    while not any("[Summary of" in message.content for message in request.messages):
        request = yield Reply("musing " * 400, [Call("report", {"words": 100})])
    yield KILL
    yield Call("dmail", {"action": "send", "checkpoint_id": 1, "message": "Nothing there."})
    request = yield KILL
    assert not any("musing" in message.content for message in request.messages)
    asks = [Call("grep_knowledge", {"query": "walrus", "key": path}), Call("search_history", {"query": "musing"})]
    request = yield [*asks, Call("get_todo")]
    yield json.dumps([result.content for result in request.results])


def test_a_checkpoint_an_offload_a_summary_and_a_rewind_outlive_a_killed_worker(fleet):
    model, killed_in = detour(), []
    next(model)

    def reply(request):
        if not request.tools:
            return "What happened so far."
        if (given := model.send(request)) is not KILL:
            return given
        killed_in.append(request)
        return Reply(gate=threading.Event())

    with ModelServer(reply, window=6_000) as server:
        env = {"AIRWING_MODEL": "openai:test", "AIRWING_CONTEXT_WINDOW": "6000", "AIRWING_LEASE_SECONDS": "2"}
        fleet.env |= server.env | env | {"AIRWING_MODE": "navigator"}
        for _ in range(3):
            fleet.fork(wait=False)
        job = fleet.client.submit("Find the walrus.", agent="reporter", mode="navigator")
        for kills in range(2):
            wait_until(lambda kills=kills: len(killed_in) > kills or job.info().status.ended, 60)
            fleet.process_of(job.info().worker).kill()
        found, recalled, todos = json.loads(job.result(60).output)
    assert "walrus-4711" in found and "musing musing" in recalled and todos == "1. [ ] Look"
    bodies = [request.body for request in server.requests]
    assert all(bodies.count(request.body) > 1 for request in killed_in) and not server.refusals


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["drain", "takeover"])
def test_a_summary_that_met_a_429_is_written_for_the_next_worker(fleet, stop):
    stopped, steps = threading.Event(), itertools.count()

    def reply(request):
        if not request.tools:
            return "What happened so far." if stopped.is_set() else HttpError(429, headers={"Retry-After": "1"})
        if any("[Summary of" in message.content for message in request.messages):
            return "Done."
        return Reply("musing " * 400, [Call("report", {"words": 100 + next(steps)})])

    with ModelServer(reply, window=6_000) as server:
        env = {"AIRWING_MODEL": "openai:test", "AIRWING_CONTEXT_WINDOW": "6000", "AIRWING_LEASE_SECONDS": "2"}
        fleet.env |= server.env | env
        first = fleet.fork()
        job = fleet.client.submit("Find the walrus.", agent="reporter")
        next(event for event in job.events() if event.type == "model_failed")
        first.send_signal(stop)
        first.wait(60)
        stopped.set()
        fleet.fork(wait=False)
        assert job.result(60).output == "Done."
    assert [event.fallback for event in job.events() if event.type == "summarised"] == [None]


def test_concurrent_jobs_each_get_their_own_context_at_every_level(fleet):
    fleet.fork("--concurrency", "4")
    jobs = []
    for word in "abcd":
        steps = script(*[call("meet", word=word)] * 2, [call("ids"), call("spent")], call("roles"))
        jobs.append(fleet.client.submit(steps, agent="aware", metadata={"word": word}))
    for word, job in zip("abcd", jobs, strict=True):
        job.result(60)
        assert {e.name: json.loads(e.content) for e in job.events() if e.type == "call_finished"} == {
            "meet": [job.id, word, word],
            "ids": [job.id, {"word": word}],
            "spent": [3, 300, 48_000],
            "roles": ["user", *["assistant", "tool"] * 3, "tool", "assistant"],
        }


def test_a_note_store_from_the_settings_or_from_code_holds_the_notes(fleet, redis_server, namespace, monkeypatch):
    monkeypatch.setenv("AIRWING_NOTE_STORE", "support.context_agents.FolderNotes")
    fleet.fork()
    client = Client(redis_server.url, namespace=namespace)

    def run(agent, *steps, **options):
        return client.submit(script(*steps), agent=agent, **options).result(60).output

    saves = [call("save_note", key=key, content="text", importance=int(key)) for key in "213"]
    assert "evicted: '1'" in run("noter", saves, notebook="shared")
    assert client.notebook("shared").keys() == ["2", "3"]
    run("noter", saves[0], session="s")
    assert [note.key for note in client.session("s").notes()] == ["2"]
    run("owner", saves[1])
    assert run("owner", call("recall_notes")) == "[1] (importance 1) text"
    assert not redis_server.redis.keys(f"{namespace}:v1:notes:*")
    client.session("s").delete()
    assert sorted(path.name for path in fleet.folder.glob("notes/*/*")) == ["1", "2", "3"]


def test_a_note_store_that_cannot_open_a_notebook_stops_the_worker(fleet):
    worker = fleet.fork(wait=False, AIRWING_NOTE_STORE="airwing.stores.InMemoryNoteStore")
    assert worker.wait(30) and "(notebook, max_notes)" in worker.output()
