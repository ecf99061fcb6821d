"""An application's hooks: what they see, what they can change, and that they fail closed."""

import asyncio
import json
import logging
import sys
import time
from dataclasses import replace

import pytest
from pydantic import BaseModel

from airwing.client import ConfigError, JobFailed
from airwing.context import Context
from airwing.records import ModelError, ModelReply, ToolCall, Usage, UserMessage, log
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.tools import Callback, ContextAwareTool, File, Sleep, ToolResult, tool
from airwing.workers import Agent, Blocked, Hook, Redact
from airwing.workers.hooks import failures
from support.serving import calling, parked, pending, steps_in, types
from support.stored import everything_in

CARD = "4111-1111-1111-1111"
CARDS = Redact({"card": r"\d{4}(?:-\d{4}){3}"})


def hook(**methods):
    return type("Guard", (Hook,), {name: staticmethod(method) for name, method in methods.items()})()


@pytest.fixture
def ran():
    return []


@pytest.fixture
def pay(ran):
    def pay(cents: int):
        """Pay."""
        ran.append(cents)
        return ToolResult(f"Paid {cents}.", files=[File("receipt.txt", "Thanks.")])

    return pay


def run(serve, *hooks, model=None, prompt="Go.", **definition):
    model = model or calling(ToolCall("pay", {"cents": 5}))
    client = serve(Agent("a", hooks=hooks, model=model, **definition))
    job = client.submit(prompt, agent="a", metadata={"user": 7})
    job.session = client.session(job.id)
    return job


def failure_of(job):
    with pytest.raises(JobFailed) as caught:
        job.result()
    return caught.value.reason, caught.value.info.error


class Remind(ContextAwareTool):
    name = "remind"
    context: Context

    def execute(self):
        """Add a message."""
        self.context.add(f"Reminder: {CARD}")
        return "Added."


@pytest.mark.parametrize("serve", ["redis"], indirect=True)
def test_what_on_input_removed_is_nowhere(serve, redis_server, namespace, monkeypatch, caplog):
    def broken():
        """Fail."""
        raise RuntimeError(f"No such card: {CARD}")

    monkeypatch.setenv("AIRWING_MODES__COPILOT__TOOL_GROUPS", "human,files,knowledge")
    caplog.set_level(logging.DEBUG, "airwing")
    tools = [
        tool(lambda: f"{CARD} " + "filler " * 30_000, name="large"),
        tool(lambda: Callback(), name="slow"),
        tool(lambda: "Paid.", name="pay", needs_approval=True),
        broken,
        Remind(),
    ]
    calls = [ToolCall(name) for name in ("large", "slow", "pay", "broken", "remind")]
    model = ScriptedModel([[*calls, ToolCall("ask_user", {"question": "Card?"})], ModelError("No.", "rejected"), "Ok."])
    client = serve(Agent("a", hooks=[CARDS], tools=tools, model=model))
    job = client.submit(f"My card is {CARD}.", agent="a", idempotency_key="k")
    approval, question = pending(job, 2)
    job.send(f"Again: {CARD}")
    job.resolve(next(e.call_id for e in job.events() if getattr(e, "kind", "") == "callback"), {"card": CARD})
    job.deny(approval.id, f"Not {CARD}.")
    job.answer(question.id, CARD)
    failure_of(job)
    retry = job.retry()
    assert retry.result().output == "Ok." and retry.info().title == job.info().title == "My card is [card]."
    assert str(model.requests[-1].messages).count("[card]") == 7
    assert CARD not in everything_in(redis_server.redis, namespace) + caplog.text + str(model.requests)
    assert client.submit(f"My card is {CARD}.", agent="a", idempotency_key="k").id == job.id


def test_a_citation_has_the_passage_as_the_model_saw_it(serve):
    model = ScriptedModel([ToolCall("search_knowledge", {"query": "card"}), "It is on file [1]."])
    client = serve(Agent("a", hooks=[CARDS], model=model))
    client.knowledge().add("account", f"The card is {CARD}.")
    job = client.submit("Which card?", agent="a")
    assert [citation.text for citation in job.result().citations] == ["The card is [card]."]
    assert CARD not in json.dumps(client.session(job.id).export())


def test_hooks_nest_and_know_their_job(serve, pay, monkeypatch, tmp_path):
    (tmp_path / "mode_hooks.py").write_text(
        "from airwing.workers import Hook\n"
        "class Outer(Hook):\n"
        "    def on_input(self, ctx, text, source): return text + ' mode'\n"
        "    def on_output(self, ctx, output): return output + ' /mode'\n"
    )
    monkeypatch.setenv("AIRWING_MODES__COPILOT__HOOKS", f"{tmp_path / 'mode_hooks.py'}:Outer")
    seen = []

    async def on_input(ctx, text, source):
        seen.append((ctx.job_id, ctx.metadata, source, ctx.tool))
        return text + " agent"

    job = run(serve, hook(on_input=on_input, on_output=lambda ctx, output: output + " /agent"), tools=[pay])
    assert job.result().output.startswith("Paid 5. mode agent") and job.result().output.endswith(" /agent /mode")
    assert seen == [(job.id, {"user": 7}, "prompt", ""), (job.id, {"user": 7}, "result", "pay")]


def test_a_retry_does_not_check_its_prompt_again(serve):
    model = ScriptedModel([ModelError("No.", "rejected"), "Ok."])
    job = run(serve, hook(on_input=lambda ctx, text, source: text + "!"), model=model)
    failure_of(job)
    assert job.retry().result() and model.requests[-1].messages[0].content == "Go.!"


def block(word):
    def on_input(ctx, text, source):
        if word in text:
            raise Blocked("Off topic.")
        return text

    return hook(on_input=on_input)


def test_a_blocked_prompt_reaches_no_model_and_keeps_an_earlier_hooks_change(serve):
    job = run(serve, CARDS, block("Go"), model=(model := ScriptedModel([])), prompt=f"Go {CARD}")
    assert failure_of(job) == ("blocked", "Off topic.")
    assert (model.requests, types(job), job.info().title) == ([], ["job_ended"], "Go [card]")


def test_a_blocked_result_is_withheld_and_its_call_is_not_repeated(serve, pay, ran):
    job = run(serve, block("Paid"), tools=[pay])
    assert failure_of(job) == ("blocked", "Off topic.")
    assert "withheld" in job.retry().result().output and ran == [5] and job.session.files() == []


@pytest.mark.parametrize(("error", "unread"), [(Blocked("No."), 1), (OSError(), 2)])
def test_a_blocked_message_is_dropped_and_one_whose_hook_failed_is_kept(serve, error, unread):
    errors = [error]

    def on_input(ctx, text, source):
        if text == "two" and errors:
            raise errors.pop()
        return text

    model = ScriptedModel([ToolCall("wait"), "Ok."])
    job = run(serve, hook(on_input=on_input), model=model, tools=[tool(lambda: Callback(), name="wait")])
    call = parked(job, "callback").call_id
    for text in ("one", "two", "three"):
        job.send(text)
    job.resolve(call, "Done.")
    failure_of(job)
    assert job.info().unread == unread
    job.retry().result()
    said = [m.content for m in model.requests[-1].messages if m.role == "user" and not m.notice]
    assert said == ["Go.", "one", *(["two"] if unread == 2 else []), "three"]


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
def test_around_call_refuses_the_call_and_tells_the_model(pay, ran, monkeypatch, caplog, around, runs, told):
    monkeypatch.setattr(failures, "HOOK_SECONDS", 0.05 if around is hangs else 60)
    job = run(lambda agent: InMemoryClient([agent]), hook(around_call=around), tools=[pay])
    assert job.result().output.endswith(told) and len(ran) == types(job).count("call_started") == runs
    assert job.session.files() == [] and CARD not in caplog.text + str(list(job.events()))


@pytest.mark.parametrize("around", [blocks, blocks_after, raises, exits, hangs, forgets, renames])
def test_around_model_fails_the_job_and_the_fallback_is_no_way_round(monkeypatch, around):
    monkeypatch.setattr(failures, "HOOK_SECONDS", 0.05 if around is hangs else 60)
    model = ScriptedModel([ModelReply(content="Secret.", usage=Usage(input_tokens=9, cost=0.5))])
    fallback = ScriptedModel(["Secret."])
    job = run(lambda agent: InMemoryClient([agent]), hook(around_model=around), model=model, fallback_model=fallback)
    assert failure_of(job)[0] == ("blocked" if around in (blocks, blocks_after) else "hook_failed")
    assert not fallback.requests and "model_replied" not in types(job)
    assert job.info().usage.input_tokens == 9 * len(model.requests)


@pytest.mark.parametrize("method", ["on_input", "on_output"])
@pytest.mark.parametrize("does", [lambda: None, lambda: 1 / 0, lambda: time.sleep(0.5), lambda: b"bytes"])
def test_a_check_that_fails_fails_the_job(monkeypatch, method, does):
    monkeypatch.setattr(failures, "HOOK_SECONDS", 0.1)
    job = run(lambda a: InMemoryClient([a]), hook(**{method: lambda *_: does()}), model=ScriptedModel(["Secret."]))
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
        return "Done." if step == 24 else ToolCall("look" if step != 10 else "nap", {"n": step})

    tools = [tool(lambda n: f"result {n} " * 9, name="look"), tool(lambda n: Sleep(0), name="nap")]
    job = run(serve, hook(around_model=rewrite), model=(model := ScriptedModel(reply)), tools=tools)
    job.result()
    for step, request in enumerate(model.requests, 1):
        view = job.context(step)
        assert (view.instructions, view.messages) == (request.instructions, request.messages)
    sizes = [len(str(event.request_edit)) for event in job.events() if event.type == "model_replied"]
    assert sizes[23] < sizes[6] + 20 and log.decode(log.encode(list(job.events())[1])).request_edit


def test_no_unchecked_text_is_streamed_or_answered(serve, pay):
    async def slowly(request):
        await asyncio.sleep(0.1)
        return f"It is {CARD}."

    model = ScriptedModel([ModelReply(content=f"Paying with {CARD}.", calls=(ToolCall("pay", {"cents": 5}),)), slowly])
    job = run(serve, hook(on_output=lambda ctx, output: output.replace(CARD, "hidden")), model=model, tools=[pay])
    events = list(job.events(deltas=True))
    assert "".join(event.text for event in events if event.type == "text_delta") == "It is hidden."
    assert CARD not in str(events) and job.result().output == "It is hidden."
    assert model.requests[1].messages[1].content == f"Paying with {CARD}."
    assert f"It is {CARD}" not in str(job.session.events())


def test_a_blocked_answer_is_paid_for_and_not_logged(serve):
    def on_output(ctx, output):
        raise Blocked("Rude.")

    model = ScriptedModel([ModelReply(content="Go away.", usage=Usage(input_tokens=9))])
    job = run(serve, hook(on_output=on_output), model=model)
    assert failure_of(job) == ("blocked", "Rude.") and "Go away" not in str(job.session.events())
    assert (job.info().usage.input_tokens, job.info().steps) == (9, 1)


class Verdict(BaseModel):
    score: int


@pytest.mark.parametrize("score", [2, "high"])
def test_on_output_gets_typed_data_and_must_keep_its_type(serve, score):
    seen = []

    def on_output(ctx, output):
        seen.append(dict(output))
        output["score"] = score
        return output

    job = run(serve, hook(on_output=on_output), model=ScriptedModel(["Nine.", '{"score": "9"}']), output_type=Verdict)
    if score == 2:
        assert job.result(output_type=Verdict).output == Verdict(score=2)
    else:
        assert failure_of(job)[0] == "hook_failed"
    assert seen == [{"score": 9}]


@pytest.mark.parametrize(
    ("hooks", "error"),
    [
        (CARDS, "as a list"),
        ([Redact], r"Give an instance: Redact\(\)"),
        ([print], "subclass of airwing.workers.Hook"),
        ([hook(on_inputs=lambda ctx, text, source: text)], "Did you mean on_input"),
        ([hook(on_input=lambda text: text)], r"def on_input\(self, ctx, text, source\)"),
        ([hook(around_call=lambda ctx, call, proceed: proceed(call))], "async def around_call"),
    ],
)
def test_a_hook_that_would_never_run_is_refused(hooks, error):
    with pytest.raises(ConfigError, match=error):
        Agent("a", hooks=hooks)


@pytest.mark.parametrize("path", ["nowhere.Guard", "json.nothing", "json.dumps", "airwing.workers.Redact"])
def test_a_modes_hook_that_cannot_be_loaded_is_named(monkeypatch, path):
    monkeypatch.setenv("AIRWING_MODES__COPILOT__HOOKS", path)
    with pytest.raises(ConfigError, match="AIRWING_MODES__COPILOT__HOOKS"):
        Agent("a", model="offline").run("Go.")


@pytest.mark.parametrize("patterns", [[], ["("], ["a*"], [b"a"], {"x": None}])
def test_redact_refuses_patterns_that_cannot_work(patterns):
    with pytest.raises(ConfigError, match="Redact"):
        Redact(patterns)


def test_a_named_child_has_its_parents_hooks_but_not_the_check_on_its_parents_answer(serve):
    def on_output(ctx, output):
        return output + " Regards."

    reader = ScriptedModel(
        [ToolCall("account"), lambda request: json.dumps({"score": len(request.messages[-1].content)})]
    )
    child = Agent(
        "reader", description="Reads.", tools=[tool(lambda: CARD, name="account")], model=reader, output_type=Verdict
    )
    model = calling(ToolCall("delegate", {"task": "Read.", "agent": "reader"}))
    client = serve(Agent("a", hooks=[CARDS, hook(on_output=on_output)], subagents=[child], model=model))
    assert client.submit("Go.", agent="a", mode="navigator").result().output == '{"score": 6} Regards.'


def test_a_blocked_message_to_an_earlier_job_does_not_fail_the_next(serve):
    client = serve(Agent("a", hooks=[block("bad")], model=(model := ScriptedModel(["Ok."]))))
    earlier = client.submit("First.", agent="a", session="s", delay=3_600)
    earlier.send("Something bad.")
    earlier.cancel()
    assert client.submit("Second.", session="s").result().output == "Ok." and "bad" not in str(model.requests)
