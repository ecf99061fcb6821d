"""`around_call` and `around_model` hooks: what they can change, and that they fail closed."""

import asyncio
import json
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest

from airwing.client import Limits
from airwing.records import ModelError, ModelReply, ToolCall, Usage, UserMessage, log
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.tools import ContextAwareTool, Sleep, tool
from airwing.workers import Agent, Blocked
from airwing.workers.hooks import failures
from airwing.workers.loop import slot_wait
from support.hooks import CARD, CARDS, failure_of, hook, run
from support.pictures import screenshot
from support.serving import calling, pending, steps_in, types


@pytest.fixture
def in_memory():
    """As `serve`, where the kind of store does not matter."""
    with ExitStack() as stack:
        yield lambda agent: stack.enter_context(InMemoryClient([agent]))


async def blocks(ctx, given, proceed):
    raise Blocked("Over budget.")


async def blocks_after(ctx, given, proceed):
    await proceed(given)
    raise Blocked("Over budget.")


async def raises(ctx, given, proceed):
    raise KeyError(CARD)


async def exits(ctx, given, proceed):
    sys.exit(1)


async def hangs(ctx, given, proceed):
    await asyncio.sleep(60)


async def forgets(ctx, given, proceed):
    await proceed(given)


async def renames(ctx, given, proceed):
    return await proceed(replace(given, name="other") if isinstance(given, ToolCall) else "other")


@pytest.mark.parametrize(
    ("around", "runs", "told"),
    [
        (blocks, 0, "did not run. The reason: Over budget."),
        (blocks_after, 1, "withheld. The reason: Over budget."),
        *((around, 0, "did not run. A check on it failed.") for around in (raises, exits, hangs, renames)),
        (forgets, 1, "withheld. A check on it failed."),
    ],
)
def test_around_call_refuses_the_call_and_tells_the_model(in_memory, pay, ran, monkeypatch, caplog, around, runs, told):
    monkeypatch.setattr(failures, "HOOK_SECONDS", 0.05 if around is hangs else 60)
    job = run(in_memory, hook(around_call=around), tools=[pay])
    assert job.result().output.endswith(told) and len(ran) == types(job).count("call_started") == runs
    assert job.session.files() == [] and CARD not in caplog.text + str(list(job.events()))


@pytest.mark.parametrize("around", [blocks, blocks_after, raises, exits, hangs, forgets, renames])
def test_around_model_fails_the_job_and_the_fallback_is_no_way_round(in_memory, monkeypatch, around):
    monkeypatch.setattr(failures, "HOOK_SECONDS", 0.05 if around is hangs else 60)
    model = ScriptedModel([ModelReply(content="Secret.", usage=Usage(input_tokens=9, cost=0.5))])
    fallback = ScriptedModel(["Secret."])
    job = run(in_memory, hook(around_model=around), model=model, fallback_model=fallback)
    assert failure_of(job)[0] == ("blocked" if around in (blocks, blocks_after) else "hook_failed")
    assert not fallback.requests and "model_replied" not in types(job)
    assert job.info().usage.input_tokens == 9 * len(model.requests)


@pytest.mark.parametrize("method", ["on_input", "on_output"])
@pytest.mark.parametrize("does", [lambda: None, lambda: 1 / 0, lambda: time.sleep(0.5), lambda: b"bytes"])
def test_a_check_that_fails_fails_the_job(in_memory, monkeypatch, method, does):
    monkeypatch.setattr(failures, "HOOK_SECONDS", 0.1)
    job = run(in_memory, hook(**{method: lambda *_: does()}), model=ScriptedModel(["Secret."]))
    reason, error = failure_of(job)
    assert reason == "hook_failed" and f"Guard.{method}" in error and "Secret" not in str(job.session.events())


def test_the_time_inside_proceed_is_not_the_hooks(monkeypatch):
    async def passes(ctx, call, proceed):
        return await proceed(call)

    monkeypatch.setattr(failures, "HOOK_SECONDS", 0.3)
    slow = tool(lambda: time.sleep(0.5) or "Done.", name="slow")
    agent = Agent("a", hooks=[hook(around_call=passes), CARDS], tools=[slow], model=calling(ToolCall("slow")))
    assert agent.run("Go.").output == "Done."


@pytest.mark.parametrize(("cents", "runs", "told"), [("3", [3], "Paid 3."), ("plenty", [], "A hook changed")])
def test_changed_arguments_are_validated_and_logged(serve, pay, ran, cents, runs, told):
    async def cap(ctx, call, proceed):
        call.arguments["cents"] = cents
        return await proceed(call)

    job = run(serve, hook(around_call=cap), tools=[pay])
    assert job.result().output.startswith(told) and ran == runs
    assert [e.arguments for e in job.events() if e.type == "call_rewritten"] == [{"cents": cents}] * len(runs)
    assert job.context().messages[1].calls[0].arguments == {"cents": 5}


def test_around_call_sees_a_persons_edit(serve, pay, ran):
    async def cap(ctx, call, proceed):
        return await (blocks if call.arguments["cents"] > 100 else forgets)(ctx, call, proceed)

    job = run(serve, hook(around_call=cap), tools=[tool(pay, needs_approval=True)])
    job.approve(pending(job)[0].id, arguments={"cents": 500})
    assert "Over budget" in job.result().output and ran == []


@pytest.mark.parametrize(("value", "told"), [({"cached": 1}, '"cached"'), ("Cached.", "Cached."), (Sleep(0), "Slept")])
def test_around_call_may_answer_for_the_tool(serve, pay, ran, value, told):
    async def cache(ctx, call, proceed):
        return value

    assert told in run(serve, hook(around_call=cache), tools=[pay]).result().output and ran == []


def test_around_call_may_try_again(serve, pay, ran):
    async def twice(ctx, call, proceed):
        await proceed(call)
        return await proceed(call)

    job = run(serve, hook(around_call=twice), tools=[pay])
    assert job.result().output.count("Paid") == 1 and ran == [5, 5] and len(job.session.files()) == 1


def test_around_model_covers_fallbacks_summaries_and_children(monkeypatch):
    monkeypatch.setenv("AIRWING_MODES__NAVIGATOR__WORKING_TOKENS", "3000")
    seen = []

    async def mark(ctx, request, proceed):
        seen.append((ctx.model, ctx.summary, bool(ctx.parent)))
        return await proceed(replace(request, instructions="Marked."))

    def reply(request):
        if not request.tools or request.messages[0].content == "Help.":
            return "Short."
        next_call = ToolCall("delegate", {"task": "Help."}) if len(seen) < 3 else ToolCall("get_todo", {})
        done = any(summary for _, summary, _ in seen)
        return "Done." if done else ModelReply(content=f"Step {len(seen)}. " * 150, calls=(next_call,))

    down, fallback = ScriptedModel(lambda request: ModelError("Down.", "transient")), ScriptedModel(reply)
    fallback.name = "spare"
    todo = tool(lambda: str(len(seen)), name="get_todo")
    agent = Agent("a", hooks=[hook(around_model=mark)], tools=[todo], model=down, fallback_model=fallback)
    assert agent.run("Go.", mode="navigator").output == "Done."
    assert {request.instructions for request in (*down.requests, *fallback.requests)} == {"Marked."}
    assert {("spare", True, False), ("spare", False, True), ("scripted", False, False)} <= set(seen)


def test_a_hook_cannot_swallow_a_wait_for_the_rate_limit(serve, monkeypatch):
    async def swallows(ctx, request, proceed):
        try:
            return await proceed(request)
        except Exception:
            return ModelReply(content="Made up.")

    monkeypatch.setenv("AIRWING_RATE_LIMITS", '{"scripted": {"requests_per_minute": 0.01}}')
    job = run(serve, hook(around_model=swallows), model=ScriptedModel(lambda request: ToolCall("get_todo")))
    assert next(event for event in job.events() if event.type in ("job_paused", "job_ended")).reason == "rate_limited"


@pytest.mark.parametrize("asks", [0, 2])
def test_a_job_pays_for_each_request_that_a_hook_sent(serve, asks):
    async def ask(ctx, request, proceed):
        for _ in range(asks):
            await proceed(request)
        return ModelReply(content="Mine.", usage=Usage(input_tokens=1))

    model = ScriptedModel(lambda request: ModelReply(content="Theirs.", usage=Usage(input_tokens=50, cost=0.25)))
    result = run(serve, hook(around_model=ask), model=model).result()
    assert (result.output, result.usage.input_tokens, result.usage.cost) == ("Mine.", 50 * asks, 0.25 * asks)


def test_the_context_is_what_the_model_was_sent_and_the_log_grows_with_the_work(serve):
    async def rewrite(ctx, request, proceed):
        step = steps_in(request)
        if step == 3:
            return await proceed(request)
        loud = [replace(m, content=m.content.upper()) if m.role != "assistant" else m for m in request.messages]
        rules = "Be brief. " * 200 + ("" if step < 20 else "Finish.")
        return await proceed(replace(request, instructions=rules, messages=[*loud, UserMessage(f"Step {step}.")]))

    def reply(request):
        step = steps_in(request)
        return "Done." if step == 24 else ToolCall("look" if step not in (10, 22) else "nap", {"n": step})

    tools = [tool(lambda n: f"result {n} " * 9, name="look"), tool(lambda n: Sleep(0), name="nap")]
    job = run(serve, hook(around_model=rewrite), model=(model := ScriptedModel(reply)), tools=tools)
    job.result()
    for step, request in enumerate(model.requests, 1):
        view = job.context(step)
        assert (view.instructions, view.messages) == (request.instructions, request.messages)
    sizes = [len(str(event.request_edit)) for event in job.events() if event.type == "model_replied"]
    assert sizes[23] < sizes[6] + 20 and log.decode(log.encode(list(job.events())[1])).request_edit


async def asks_for_ever(ctx, request, proceed):
    while True:
        await proceed(request)


@pytest.mark.parametrize(
    ("limits", "reason", "asks"), [(Limits(max_tokens=120), "max_tokens", 3), (None, "hook_failed", 16)]
)
def test_a_hook_that_keeps_asking_is_held_to_the_limits(serve, limits, reason, asks):
    model = ScriptedModel(lambda request: ModelReply(content="Poor.", usage=Usage(input_tokens=50)))
    job = run(serve, hook(around_model=asks_for_ever), model=model, limits=limits)
    assert (failure_of(job)[0], len(model.requests), job.info().usage.input_tokens) == (reason, asks, 50 * asks)


def test_a_hooks_second_request_does_not_park_and_lose_the_first(serve, monkeypatch):
    async def twice(ctx, request, proceed):
        await proceed(request)
        return await proceed(request)

    monkeypatch.setenv("AIRWING_RATE_LIMITS", '{"scripted": {"requests_per_minute": 200}}')
    monkeypatch.setattr(slot_wait, "SLOT_WAIT_SECONDS", 0)
    job = run(serve, hook(around_model=twice), model=ScriptedModel(["First.", "Second."]))
    assert job.result(30).output == "Second." and "job_paused" not in types(job)


def test_a_call_that_a_hook_gave_up_on_does_not_lend_its_arguments_to_the_next(serve, ran):
    started = asyncio.Event()

    async def fetch(region: str):
        """Fetch."""
        ran.append(region)
        started.set()
        return await asyncio.sleep(60 if region == "eu" else 0, region)

    async def eu_first(ctx, call, proceed):
        first = asyncio.ensure_future(proceed(replace(call, arguments={"region": "eu"})))
        await started.wait()
        first.cancel()
        return await proceed(call)

    job = run(serve, hook(around_call=eu_first), tools=[fetch], model=calling(ToolCall("fetch", {"region": "us"})))
    assert job.result(30).output == "us" and ran == ["eu", "us"]


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        *(("around_call", each) for each in ({"outcome": "blocked"}, {"traceback": 3}, {"content": None})),
        *(("around_model", each) for each in ({"stop": "bogus"}, {"content": None}, {"calls": ({"name": "x"},)})),
    ],
)
def test_a_record_that_could_not_be_read_again_is_not_logged(in_memory, pay, method, fields):
    async def forge(ctx, given, proceed):
        return replace(await proceed(given), **fields)

    job = run(in_memory, hook(**{method: forge}), tools=[pay])
    *_, end = job.events()
    assert end.reason == "hook_failed" if method == "around_model" else end.output.endswith("A check on it failed.")


def test_a_withheld_result_takes_its_messages_and_writes_with_it(serve):
    class Fetch(ContextAwareTool):
        name = "fetch"

        def execute(self):
            """Fetch."""
            self.context.add("SECRET")
            self.context.workspace.write("page.txt", "SECRET")

    job = run(serve, hook(around_call=blocks_after), tools=[Fetch()], model=calling(ToolCall("fetch")))
    assert "withheld" in job.result().output and "SECRET" not in json.dumps(job.session.export())


def test_the_context_is_what_was_sent_to_a_model_that_takes_no_images(serve):
    async def underline(ctx, request, proceed):
        messages = [replace(m, content=f"_{m.content}_") if m.role == "tool" else m for m in request.messages]
        return await proceed(replace(request, messages=messages))

    model = ScriptedModel([ToolCall("get_todo"), ToolCall("get_todo"), "Done."], max_images=0)
    client = serve(Agent("a", hooks=[hook(around_model=underline)], model=model))
    job = client.submit("Look.", agent="a", files={"shot.png": screenshot()})
    assert job.result() and job.context().messages == model.requests[-1].messages
