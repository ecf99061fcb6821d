"""Jobs, through the client."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pydantic import BaseModel

from airwing.client import Conflict, InvalidInput, JobCancelled, JobFailed, Limits, NotFound, SessionBusy
from airwing.records import ModelError, ModelReply, ToolCall, Usage
from airwing.testing import ScriptedModel
from airwing.workers import Agent
from support.redis_server import wait_until
from support.serving import steps_in, types


def echo():
    return Agent("echo", model=ScriptedModel(lambda request: request.messages[-1].content))


class Gated:
    """An agent whose model answers, with the last thing said, only once the gate is open."""

    def __init__(self):
        self.gate = threading.Event()
        self.agent = Agent("gated", model=ScriptedModel(self._reply))

    async def _reply(self, request):
        while not self.gate.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        return ModelReply(content=request.messages[-1].content, usage=Usage(input_tokens=1, cost=1))

    def asked(self, times=1):
        wait_until(lambda: len(self.agent.model.requests) >= times)


def test_events_follow_to_the_end_and_resume_from_any_id(serve):
    model = ScriptedModel([ToolCall("add_todo", {"item": "x"}), "Done.", "Later."])
    client = serve(Agent("a", model=model))
    job = client.submit("Go.", agent="a", session="s", metadata={"user": 42})
    events = list(job.events())
    client.submit("More.", session="s").result()
    assert (events[0].type, events[-1].type, events[-1].output) == ("job_started", "job_ended", "Done.")
    for index, event in enumerate(events):
        assert list(job.events(after=event.id)) == events[index + 1 :]
        assert json.loads(json.dumps(event.to_dict()))["job_id"] == job.id
    info = client.job(job.id).info()
    assert (info.status, info.agent, info.mode, info.metadata) == ("succeeded", "a", "copilot", {"user": 42})
    assert info.created_at <= info.started_at <= info.finished_at


def test_an_idempotency_key_gives_one_job_and_refuses_other_arguments(serve):
    client = serve(echo())
    options = {"agent": "echo", "idempotency_key": "k", "files": {"a.txt": "text"}}
    job = client.submit("Hi.", **options, metadata={"a": 1, "b": 2})
    assert client.submit("Hi.", **options, metadata={"b": 2, "a": 1}).id == job.id
    with pytest.raises(Conflict, match=job.id):
        client.submit("Bye.", **options)
    assert client.submit("Hi.", **options, session="s").id != job.id
    assert len(client.jobs()) == 2


def test_a_busy_session_queues_rejects_or_is_interrupted(serve):
    gated = Gated()
    client = serve(gated.agent)
    first = client.submit("First.", agent="gated", session="s")
    gated.asked()
    second = client.submit("Second.", session="s")
    assert (second.info().status, second.info().reason) == ("queued", "session_busy")
    with pytest.raises(SessionBusy):
        client.submit("Third.", session="s", if_busy="reject")
    last = client.submit("Last.", session="s", if_busy="interrupt")
    gated.gate.set()
    assert last.result().output == "Last."
    for job in (first, second):
        with pytest.raises(JobCancelled, match=rf"^Job {job.id} was cancelled \(interrupted\)"):
            job.result()
    assert [(event.type, event.status) for event in second.events()] == [("job_ended", "cancelled")]
    assert not list(second.events(after=next(second.events()).id))


def test_a_message_reaches_the_model_even_as_it_gives_its_answer(serve):
    gated = Gated()
    job = serve(gated.agent).submit("Go left.", agent="gated")
    gated.asked()
    job.send("No, go right.")
    gated.gate.set()
    assert job.result().output == "No, go right."
    with pytest.raises(Conflict, match="has ended"):
        job.send("Too late.")


def test_a_retry_goes_on_from_the_failed_jobs_log(serve):
    model = ScriptedModel(lambda r: ToolCall("add_todo", {"item": str(steps_in(r))}) if steps_in(r) < 3 else "Done.")
    client = serve(Agent("a", model=model))
    job = client.submit("Go.", agent="a", limits=Limits(max_steps=2), metadata={"user": 1})
    with pytest.raises(JobFailed, match="max_steps"):
        job.result()
    again = job.retry(Limits(max_steps=10))
    assert (again.result().output, again.result().steps, again.info().metadata) == ("Done.", 2, {"user": 1})
    assert [message.content for message in model.requests[-1].messages].count("Go.") == 1
    assert len(client.session(job.info().session).todos()) == 3
    with pytest.raises(Conflict, match="succeeded"):
        again.retry()


@pytest.fixture
def stopped(serve):
    """A job that has failed after one step, its client and its model."""
    model = ScriptedModel(lambda r: ToolCall("add_todo", {"item": str(steps_in(r))}) if steps_in(r) < 2 else "Done.")
    client = serve(Agent("a", model=model))
    job = client.submit("Go.", agent="a", session="s", limits=Limits(max_steps=1))
    with pytest.raises(JobFailed, match="max_steps"):
        job.result()
    return job, client, model


def test_a_repeated_retry_does_no_work_twice(stopped):
    job, client, _ = stopped
    with pytest.raises(JobFailed, match="max_steps"):
        job.retry().result()
    with ThreadPoolExecutor(4) as threads:
        (only,) = set(threads.map(lambda _: job.retry(Limits(max_steps=5)).id, range(4)))
    assert client.job(only).result().output == "Done."
    assert job.retry().id == only
    with pytest.raises(Conflict, match=f"retried as {only}"):
        job.retry(Limits(max_steps=6))
    assert len(client.jobs(session="s")) == 3


def test_a_retry_of_a_retry_that_never_started_goes_on_from_the_first(serve):
    async def reply(request):
        if request.messages[0].content == "Hold the group's one place.":
            await asyncio.Future()
        return "Done." if steps_in(request) else ToolCall("get_todo")

    client = serve(Agent("a", model=(model := ScriptedModel(reply))))
    client.group("g", max_running=1)
    job = client.submit("Go.", agent="a", group="g", limits=Limits(max_steps=1))
    with pytest.raises(JobFailed):
        job.result()
    holder = client.submit("Hold the group's one place.", agent="a", group="g")
    assert (unstarted := job.retry()).cancel() and holder.cancel()
    assert unstarted.retry().result().output == "Done."
    last = next(request for request in model.requests if steps_in(request))
    assert [message.content for message in last.messages].count("Go.") == 1


@pytest.mark.parametrize("limits", [5, {"max_steps": 3}])
def test_a_retry_with_bad_limits_stores_nothing(stopped, limits):
    job, client, _ = stopped
    with pytest.raises(InvalidInput, match="must be a Limits"):
        job.retry(limits)
    assert len(client.jobs()) == 1


def test_a_retry_after_another_job_is_told_not_to_repeat_its_work(stopped):
    job, client, model = stopped
    client.submit("Other.", session="s").result()
    job.retry().result()
    prompt, notice = model.requests[-1].messages[-2:]
    assert prompt.content == "Go." and "do not repeat" in notice.content


def test_a_job_that_never_started_is_retried_with_its_prompt_and_files(serve):
    client = serve(echo())
    job = client.submit("Hi.", agent="echo", delay=3600, files={"a.txt": "text"}, session="s")
    assert job.info().reason == "delayed" and job.cancel() and not job.cancel()
    assert job.retry().result().output == "Hi."
    assert client.session("s").read_file("a.txt") == "text"


def test_a_delayed_job_starts_no_sooner(serve):
    job = serve(echo()).submit("Hi.", agent="echo", delay=0.3)
    job.result()
    assert (job.info().started_at - job.info().created_at).total_seconds() >= 0.299


def test_a_result_comes_as_the_type_that_is_asked_for(serve):
    class Point(BaseModel):
        x: int

    job = serve(Agent("a", output_type=list[Point], model=ScriptedModel(['[{"x": 1}]']))).submit("Go.", agent="a")
    assert (job.result().output, job.result(output_type=list[Point]).output) == ([{"x": 1}], [Point(x=1)])
    with pytest.raises(InvalidInput):
        job.result(output_type=Point)


def test_an_unknown_agent_fails_by_name(serve):
    with pytest.raises(JobFailed, match=r"unknown_agent.*Did you mean 'echo'"):
        serve(echo()).submit("Hi.", agent="ecko").result()


def test_in_memory_an_unknown_mode_fails_by_name(serve):
    with pytest.raises(JobFailed, match=r"config_error.*Did you mean 'pilot'"):
        serve(echo()).submit("Hi.", agent="echo", mode="pilto").result()


def test_jobs_are_listed_by_filter_in_pages(serve):
    client = serve(echo(), Agent("bad", model=ScriptedModel(lambda request: ModelError("No.", "auth"))))
    jobs = [client.submit(str(n), agent="bad" if n == 2 else "echo") for n in range(5)]
    wait_until(lambda: all(job.info().status.ended for job in jobs))
    page = client.jobs(status="succeeded", limit=3)
    assert [job.title for job in [*page, *client.jobs(status="succeeded", cursor=page.cursor)]] == ["4", "3", "1", "0"]
    assert [job.reason for job in client.jobs(agent="bad")] == ["model_auth"]
    with pytest.raises(InvalidInput, match="Did you mean 'failed'"):
        client.jobs(status="faild")


def test_a_group_runs_few_at_a_time_and_stops_at_its_cap(serve):
    gated = Gated()
    client = serve(gated.agent)
    group = client.group("night", max_cost=4, max_running=2)
    jobs = [client.submit(str(n), agent="gated", group="night") for n in range(8)]
    gated.asked()  # alone, since nobody knows yet what this model's calls cost
    assert [job.info().reason for job in jobs[2:]] == ["group_full"] * 6
    with pytest.raises(TimeoutError, match="8 unfinished"):
        next(group.as_completed(timeout=0.05))
    gated.gate.set()
    ended = [job.info() for job in group.as_completed()]
    assert sorted(info.id for info in ended) == sorted(job.id for job in jobs)
    assert {info.reason for info in ended} == {None, "group_max_cost"}
    assert 4 <= group.usage().cost <= 5  # one other call may have been in flight


def test_cancelling_a_group_starts_none_of_its_jobs(serve):
    gated = Gated()
    client = serve(gated.agent)
    group = client.group("night", max_running=1)
    for n in range(5):
        client.submit(str(n), agent="gated", group="night")
    gated.asked()
    assert (group.cancel(), group.info().ended, len(gated.agent.model.requests)) == (5, 5, 1)


def test_updates_come_again_until_they_are_acknowledged(serve):
    client = serve(echo())
    job = client.submit("Hi.", agent="echo", metadata={"user": 42})
    for update in client.updates("app"):
        if update.status == "succeeded":
            break
        update.ack()
    (again,) = client.updates("app", timeout=0)
    assert (again.job_id, again.to_dict()["status"], again.metadata) == (job.id, "succeeded", {"user": 42})
    again.ack()
    assert not list(client.updates("app", timeout=0))


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prompt": " \n"}, "prompt is empty"),
        ({"prompt": None}, "must be a string"),
        ({"prompt": "é" * (5 << 20)}, "over the limit"),
        ({"session": "s" * 257}, "limit is 256"),
        ({"session": "a\x00b"}, "control character"),
        ({"agent": ""}, "non-empty"),
        ({"mode": "a:b"}, "not a mode's name"),
        ({"metadata": {"at": object()}}, "JSON data"),
        ({"metadata": {"n": float("nan")}}, "JSON data"),
        ({"metadata": {"a": "x" * 70_000}}, "over the limit"),
        ({"metadata": nested(100)}, "nested"),
        ({"metadata": [1]}, "must be a dict"),
        ({"limits": {"max_steps": 1}}, "must be a Limits"),
        ({"delay": -1}, "number of seconds"),
        ({"priority": "hihg"}, "Did you mean 'high'"),
        ({"files": ["a.txt"]}, "must be a dict"),
        ({"files": {"../a": "x"}}, r"\.\."),
        ({"files": {"a": Path("missing.txt")}}, "Cannot read"),
        ({"files": {"a": "x", "./a": "y"}}, "Two of the files"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_writes_nothing(serve, options, words):
    client = serve(echo())
    with pytest.raises(InvalidInput, match=words):
        client.submit(**{"prompt": "Hi.", **options})
    assert not client.jobs()


def test_any_text_survives(serve):
    job = serve(echo()).submit("nul \x00, emoji 🎄, half \ud83c", agent="echo", session="a:b*/é {x}")
    assert job.result().output == "nul \x00, emoji 🎄, half \ufffd"
    assert types(job) == ["job_started", "model_replied", "job_ended"]


def test_an_unknown_job_is_not_found(serve):
    job = serve().job("nope")
    for act in (job.info, job.result, job.cancel, job.retry, lambda: list(job.events()), lambda: job.send("Hi.")):
        with pytest.raises(NotFound, match="no job 'nope'"):
            act()


def test_a_prompt_that_is_too_large_to_come_with_the_claim_is_fetched(serve):
    client = serve(Agent("a", model=ScriptedModel(["Done."])))
    job = client.submit(prompt := "word " * 400_000, agent="a", session="s")
    job.result(60)
    assert client.session("s").read_file(next(e.path for e in job.events() if e.type == "job_started")) == prompt
