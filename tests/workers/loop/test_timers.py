"""Sleeps, callbacks, polling and progress: tools that take long without holding a slot."""

import asyncio
import threading
import time
from datetime import timedelta

import pytest

from airwing.client import Conflict, InvalidInput, JobCancelled, JobFailed, Limits, NotFound
from airwing.records import ToolCall
from airwing.stores.queue.job_queue import JobQueue
from airwing.testing import InMemoryClient, ScriptedModel, tool_context
from airwing.tools import Callback, Sleep, ToolContext, groups, register_tool_group, tool
from airwing.workers import Agent, Hook
from support.serving import calling, parked, pending, steps_in, types


def nap(seconds: float):
    """Sleep."""
    return Sleep(seconds)


def build(timeout: float | None = None):
    """Start a build."""
    return Callback(timeout)


def submit(serve, *calls, tools=(nap, build), **options):
    return serve(Agent("a", tools=tools, model=calling(*calls))).submit("Go.", agent="a", **options)


def test_a_sleep_lasts_from_the_tools_return_and_is_off_the_jobs_clock(serve):
    def slow_nap():
        """Work, and then sleep."""
        time.sleep(0.2)
        return Sleep(1.2)

    job = submit(serve, ToolCall("slow_nap"), tools=[slow_nap], limits=Limits(max_seconds=1.1))
    assert job.result().output == "Slept for 1.2 seconds."
    times = {event.type: event.time for event in job.events()}
    assert times["call_finished"] - times["call_started"] >= timedelta(seconds=1.39)
    assert "job_paused" in times


def test_a_slow_reply_from_the_store_does_not_shorten_a_sleep(serve, monkeypatch):
    commit, returned = JobQueue.commit, []

    async def slow_commit(*arguments):
        standing = await commit(*arguments)
        await asyncio.sleep(0.05)
        return standing

    monkeypatch.setattr(JobQueue, "commit", slow_commit)
    timed_nap = tool(lambda: returned.append(time.time()) or Sleep(600), name="nap")
    wait = parked(submit(serve, ToolCall("nap"), tools=[timed_nap]), "sleep")
    assert wait.expires_at.timestamp() - returned[0] > 599.997  # the store counts whole milliseconds


def test_a_sleep_is_for_no_person_and_can_be_cancelled(serve):
    job = submit(serve, ToolCall("nap", {"seconds": 86_400}))
    wait, info = parked(job, "sleep"), job.info()
    assert (wait.kind, round((wait.expires_at - wait.time).total_seconds() / 60)) == ("sleep", 1_440)
    assert (info.pending, info.worker) == ((), None)
    with pytest.raises(NotFound):
        job.approve(wait.call_id)
    with pytest.raises(InvalidInput, match="the end of a sleep"):
        job.resolve(wait.call_id, "Wake up.")
    assert job.cancel()
    with pytest.raises(JobCancelled):
        job.result()


@pytest.mark.parametrize("seconds", [-1, 1e12])
def test_the_model_is_told_of_a_sleep_that_is_out_of_range(monkeypatch, seconds):
    monkeypatch.setenv("AIRWING_MODES__PILOT__TOOL_GROUPS", "timers")
    output = Agent("a", model=calling(ToolCall("sleep", {"seconds": seconds}))).run("Go.", mode="pilot").output
    assert "from 0 to 315,360,000" in output


def test_an_applications_own_group_keeps_the_name_timers(monkeypatch):
    monkeypatch.setattr(groups, "_registered", {})
    monkeypatch.setenv("AIRWING_MODES__PILOT__TOOL_GROUPS", "timers")
    register_tool_group("timers", lambda: [nap])
    Agent("a", model=(model := ScriptedModel(["Done."]))).run("Go.", mode="pilot")
    assert [spec.name for spec in model.requests[0].tools] == ["nap"]


def test_waits_of_every_kind_in_one_step_each_get_their_own_result(serve):
    calls = ToolCall("build"), ToolCall("nap", {"seconds": 0.05}), ToolCall("pay")
    job = submit(serve, *calls, tools=[nap, build, tool(lambda: "paid", name="pay", needs_approval=True)])
    (approval,) = pending(job)
    job.approve(approval.id)
    parked(job, "callback")
    job.resolve(next(e.call_id for e in job.events() if getattr(e, "kind", "") == "callback"), {"ok": "✓"})
    assert job.result().output == '{"ok": "✓"} | Slept for 0.05 seconds. | paid'


def test_resolve_is_safe_to_repeat_and_refuses_another_result(serve):
    job = submit(serve, ToolCall("build"))
    call = parked(job, "callback").call_id
    assert not job.info().pending
    with pytest.raises(NotFound, match="no call 'nope'"):
        job.resolve("nope", "red")
    with pytest.raises(InvalidInput, match="JSON"):
        job.resolve(call, object())
    for _ in range(2):
        job.resolve(call, {"a": 1, "b": 2}, is_error=True)
    assert job.result().output == '{"a": 1, "b": 2}'
    job.resolve(call, {"b": 2, "a": 1}, is_error=True)
    with pytest.raises(Conflict, match="another result"):
        job.resolve(call, {"a": 1, "b": 2})
    assert [event.outcome for event in job.events() if event.type == "call_finished"] == ["error"]
    assert types(job).count("call_resolved") == 1


@pytest.mark.parametrize("options", [{}, {"idempotent": True}, {"needs_approval": True}])
def test_a_callback_may_come_before_its_tool_has_returned(serve, options):
    @tool(**options)
    def quick(ctx: ToolContext):
        """Start something that answers at once."""
        client.job(ctx.job_id).resolve(ctx.call_id, "early")
        return Callback()

    client = serve(Agent("a", tools=[quick], model=calling(ToolCall("quick"))))
    job = client.submit("Go.", agent="a")
    if "needs_approval" in options:
        (call,) = pending(job)
        with pytest.raises(InvalidInput, match="waits for approval"):
            job.resolve(call.id, "approved, trust me")
        job.approve(call.id)
    assert job.result().output == "early"


def test_a_callback_that_is_late_is_refused(serve):
    job = submit(serve, ToolCall("build", {"timeout": 0.05}))
    assert "no result came back in time" in job.result().output
    with pytest.raises(Conflict, match="time has run out"):
        job.resolve(next(event.call_id for event in job.events() if event.type == "call_waiting"), "green")


def test_agent_run_sleeps_but_takes_no_callback():
    assert Agent("a", tools=[nap], model=calling(ToolCall("nap", {"seconds": 0}))).run("Go.").steps == 2
    with pytest.raises(JobFailed, match=r"needs_person.*waits for a callback"):
        Agent("a", tools=[build], model=calling(ToolCall("build"))).run("Go.")


@pytest.mark.parametrize(
    ("polls", "beside", "ends"),
    [
        (False, None, "failed"),
        (True, None, "succeeded"),
        (True, ToolCall("get_todo"), "failed"),
        (False, ToolCall("nap", {"seconds": 0}), "succeeded"),
    ],
)
def test_polling_and_sleeping_are_no_loop(polls, beside, ends):
    calls = [ToolCall("status"), *filter(None, [beside])]
    model = ScriptedModel(lambda request: "Green." if steps_in(request) == 12 else calls)
    agent = Agent("a", tools=[nap, tool(lambda: "running", name="status", polls=polls)], model=model)
    with InMemoryClient([agent]) as client:
        *events, end = client.submit("Go.", agent="a").events()
    assert (end.status, any(event.type == "message_added" for event in events)) == (ends, ends == "failed")


def progress_of(job):
    return [(event.call_id, event.text) for event in job.events(deltas=True) if event.type == "call_progress"]


@pytest.mark.parametrize("is_async", [False, True])
def test_progress_reaches_followers_while_the_tool_runs(serve, is_async):
    seen = threading.Event()

    def work(ctx: ToolContext):
        """Work."""
        ctx.progress("half")
        assert seen.wait(30)
        ctx.progress("all")
        return "done"

    async def awork(ctx: ToolContext):
        """Work."""
        return await asyncio.to_thread(work, ctx)

    job = submit(serve, ToolCall("work"), tools=[tool(awork if is_async else work, name="work")])
    followed = []
    for event in job.events(deltas=True):
        followed.append(event.text if event.type == "call_progress" else event.type)
        if event.type == "call_progress":
            seen.set()
    assert followed[2:6] == ["call_started", "half", "all", "call_finished"]
    assert "call_progress" not in types(job) and "half" not in str(job.context().messages)


def test_a_flood_of_progress_keeps_its_end_and_no_secret(serve, monkeypatch):
    monkeypatch.setenv("BUILD_TOKEN", "hunter2hunter2")

    async def work(ctx: ToolContext):
        """Work."""
        for number in range(10_000):
            ctx.progress(number)
        ctx.progress("hunter2hunter2 " + "x" * 5_000)

    job = submit(serve, ToolCall("work"), tools=[work])
    texts = [text for _, text in progress_of(job)]
    assert texts == [*map(str, range(9_981, 10_000)), "*** " + "x" * 996]


@pytest.mark.parametrize(("method", "expected"), [("on_input", ["card [x]"]), ("on_output", [])])
def test_progress_is_not_streamed_unchecked(serve, method, expected):
    def work(ctx: ToolContext):
        """Work."""
        ctx.progress("card 4111")

    hook = type("Guard", (Hook,), {method: lambda self, ctx, text, source=None: text.replace("4111", "[x]")})()
    job = serve(Agent("a", tools=[work], hooks=[hook], model=calling(ToolCall("work")))).submit("Go.", agent="a")
    assert [text for _, text in progress_of(job)] == expected


def test_progress_outside_a_job_does_nothing():
    assert tool_context().progress("half") is None
