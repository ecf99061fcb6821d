"""What the loop does when the model gives no reply."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest

from airwing.client import JobFailed, Limits
from airwing.records import ModelError, ModelReply, ToolCall, Usage
from airwing.testing import ScriptedModel
from airwing.workers import Agent
from airwing.workers.loop import drafts
from support.redis_server import wait_until
from support.serving import steps_in, types


def always(error):
    return ScriptedModel(lambda request: error)


def test_a_passing_fault_is_retried_and_logged(serve):
    job = serve(Agent("a", model=ScriptedModel([ModelError("Broke."), "Fine."]))).submit("Go.", agent="a")
    assert (job.result().output, job.info().steps, job.info().attempts) == ("Fine.", 1, 1)
    assert types(job) == ["job_started", "model_failed", "model_replied", "job_ended"]


def test_retry_after_is_honoured_and_a_long_one_frees_the_slot(serve):
    model = ScriptedModel([ModelError("Slow down.", "rate_limited", retry_after=600)])
    job = serve(Agent("a", model=model)).submit("Go.", agent="a")
    info = wait_until(lambda: (info := job.info()).status == "waiting" and info)
    assert (info.reason, info.worker, info.attempts) == ("rate_limited", None, 1)
    assert 600 <= next(e for e in job.events() if e.type == "model_failed").retry_seconds <= 660


def test_waiting_for_the_model_is_off_the_jobs_clock():
    model = ScriptedModel([ModelError("Slow down.", "rate_limited", retry_after=2.1), "Fine."])
    assert Agent("a", model=model).run("Go.", limits=Limits(max_seconds=2)).output == "Fine."


def test_a_model_that_stays_down_fails_the_job_by_name(monkeypatch):
    monkeypatch.setenv("AIRWING_MODEL_RETRY_SECONDS", "0.6")
    with pytest.raises(JobFailed, match=r"model_unavailable.*Broke"):
        Agent("a", model=always(ModelError("Broke."))).run("Go.")


@pytest.mark.parametrize("kind", ["auth", "not_found", "quota", "rejected"])
def test_a_lasting_fault_fails_at_once_and_without_the_key(kind, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-very-secret")
    model = always(ModelError("No good: sk-very-secret.", kind))
    with pytest.raises(JobFailed) as caught:
        Agent("a", model=model).run("Go.")
    assert (caught.value.reason, caught.value.info.error, len(model.requests)) == (f"model_{kind}", "No good: ***.", 1)


def test_any_error_of_an_applications_own_model_is_named():
    with pytest.raises(JobFailed, match=r"model_rejected.*KeyError"):
        Agent("a", model=always(KeyError("oops"))).run("Go.")


def test_the_fallback_answers_when_the_model_fails(serve):
    fallback = ScriptedModel(["Fine."])
    fallback.name = "spare"
    job = serve(Agent("a", model=always(ModelError("Out.", "quota")), fallback_model=fallback)).submit("Go.", agent="a")
    assert job.result().output == "Fine."
    assert [e.model for e in job.events() if e.type.startswith("model_")] == ["scripted", "spare"]


def lorem(n: int) -> str:
    """A page of text."""
    return f"Page {n}. " + "lorem ipsum dolor " * 150


def test_an_overflow_shrinks_the_context_and_the_job_goes_on(serve):
    pages = iter(range(30))

    def reply(request):
        if sum(len(message.content) for message in request.messages) > 20_000:
            return ModelError("Too long.", "overflow")
        return ToolCall("lorem", {"n": n}) if request.tools and (n := next(pages, None)) is not None else "Done."

    job = serve(Agent("a", tools=[lorem], model=ScriptedModel(reply))).submit("Go.", agent="a")
    assert (job.result().output, job.result().steps) == ("Done.", 31)
    assert 1 <= types(job).count("model_failed") <= 2


def test_an_overflow_that_no_cut_mends_fails_by_name():
    model = always(ModelError("Too long.", "overflow"))
    with pytest.raises(JobFailed, match="context_overflow"):
        Agent("a", model=model).run("Go.")
    assert len(model.requests) <= 5


@pytest.mark.parametrize("summary", ["So far, so good.", ModelError("No.", "rejected")])
def test_summaries_count_toward_usage_and_a_failed_one_fails_no_job(serve, summary):
    steps, summaries = iter(range(40)), []

    def reply(request):
        usage = Usage(input_tokens=1, cost=1)
        if not request.tools:
            summaries.append(request)
            return ModelReply(content=summary, usage=usage) if isinstance(summary, str) else summary
        calls = tuple(ToolCall("lorem", {"n": n}) for n in [next(steps, None)] if n is not None)
        return ModelReply(content="I think at length. " * 60, calls=calls, usage=usage)

    agent = Agent("a", tools=[lorem], tool_groups=[], model=ScriptedModel(reply, context_window=4000))
    job = (client := serve(agent)).submit("Go.", agent="a")
    assert job.result().usage.cost == 41 + (len(summaries) if isinstance(summary, str) else 0)
    assert [row.cost for row in client.usage("model")] == [job.result().usage.cost]
    assert summaries and "summarised" in types(job)


def test_a_rate_limit_spaces_the_calls_of_all_jobs(serve, monkeypatch):
    monkeypatch.setenv("AIRWING_RATE_LIMITS", '{"scripted": {"requests_per_minute": 0.1}}')
    model = ScriptedModel(lambda request: "Hi.")
    client = serve(Agent("a", model=model))
    client.submit("Go.", agent="a").result()
    with pytest.raises(TimeoutError):
        client.submit("Go.", agent="a").result(timeout=0.3)
    assert len(model.requests) == 1


class Stutters:
    """Streams half a reply, fails, and streams a whole one. The test lets it go on each time."""

    name = "stutters"

    def __init__(self):
        self.tries, self.allowed = 0, 0

    async def reply(self, request, on_text):
        self.tries += 1
        on_text("Wrong " if self.tries == 1 else "Right ")
        while self.allowed < self.tries:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        if self.tries == 1:
            raise ModelError("The stream broke.")
        return ModelReply(content="Right answer.")


def test_a_follower_gets_deltas_and_is_told_when_the_reply_starts_over(serve):
    job, seen = serve(Agent("a", model=(model := Stutters()))).submit("Go.", agent="a"), []
    for event in job.events(deltas=True):
        seen.append(event.text if event.type == "text_delta" else event.type)
        model.allowed += event.type == "text_delta"
    assert seen[1:] == ["Wrong ", "reply_restarted", "model_failed", "Right ", "answer.", "model_replied", "job_ended"]
    assert "text_delta" not in types(job)


async def test_a_reply_that_nobody_follows_is_shared_less_often(monkeypatch):
    monkeypatch.setattr(drafts, "UNFOLLOWED_SECONDS", 3600)
    writes = Counter()

    async def write_draft(lease, position, index, text):
        writes[lease] += 1
        return lease == "followed"

    def draft(lease):
        return drafts.DraftWriter(SimpleNamespace(write_draft=write_draft), SimpleNamespace(lease=lease, position=1))

    with draft("alone") as alone, draft("followed") as followed:
        while writes["followed"] < 5:
            alone.add("word ")
            followed.add("word ")
            await asyncio.sleep(0.01)
    assert writes["alone"] == 1


def test_deltas_add_up_to_each_reply_for_a_late_follower_too(serve):
    first = ModelReply(content="Let me see.", calls=(ToolCall("get_todo"),))
    job = serve(Agent("a", model=ScriptedModel(lambda r: "Nothing." if steps_in(r) else first))).submit(
        "Go.", agent="a"
    )
    job.result()
    assert [e.text for e in job.events(deltas=True) if e.type == "text_delta"] == ["Let me see.", "Nothing."]


@pytest.mark.parametrize("window", [4_000, None])
def test_a_fallbacks_overflow_leaves_the_main_models_window_alone(serve, window):
    pages, sizes = iter(range(30)), []

    def size(request):
        return sum(len(message.content) for message in request.messages)

    def main(request):
        if steps_in(request) == 10 and not answered:
            return ModelError("Down.")
        sizes.append(size(request))
        return ToolCall("lorem", {"n": n}) if (n := next(pages, None)) is not None else "Done."

    def spare(request):
        if size(request) > 14_000:
            return ModelError("Too long.", "overflow", window=window)
        answered.append(request)
        return ToolCall("lorem", {"n": -1})

    answered, fallback = [], ScriptedModel(spare)
    fallback.name = "spare"
    agent = Agent("a", tools=[lorem], tool_groups=[], model=ScriptedModel(main), fallback_model=fallback)
    job = serve(agent).submit("Go.", agent="a", mode="navigator")
    assert job.result().output == "Done."
    assert len(answered) == 1 and sizes[-1] > 50_000
    assert "window_corrected" not in types(job)


def test_a_fallback_that_nothing_fits_leaves_the_main_model_to_be_retried():
    fallback = always(ModelError("Too long.", "overflow"))
    fallback.name = "spare"
    replies = iter([ModelError("Down.", retry_after=0.01)] * 6 + ["Back."])
    model = ScriptedModel(lambda request: next(replies))
    assert Agent("a", model=model, fallback_model=fallback).run("Go.").output == "Back."
