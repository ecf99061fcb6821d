"""`on_input` hooks: what they see, and that what they remove is kept nowhere."""

import asyncio
import json
import logging
import threading
import time

import pytest

from airwing.context import Context
from airwing.records import ModelError, ToolCall
from airwing.testing import ScriptedModel
from airwing.tools import Callback, ContextAwareTool, tool
from airwing.workers import Agent, Blocked
from support.hooks import CARD, CARDS, block, failure_of, hook, run
from support.serving import calling, parked, pending, types
from support.stored import everything_in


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


def test_a_rewinds_message_is_checked(serve):
    class Rewind(ContextAwareTool):
        name = "rewind"

        def execute(self):
            """Rewind."""
            self.context.rewind(0, f"Found {CARD}.")

    job = run(serve, CARDS, tools=[Rewind()], model=ScriptedModel([ToolCall("rewind"), "Ok."]))
    assert job.result() and [event.message for event in job.events() if event.type == "rewound"] == ["Found [card]."]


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


def test_a_blocked_message_to_an_earlier_job_does_not_fail_the_next(serve):
    client = serve(Agent("a", hooks=[block("bad")], model=(model := ScriptedModel(["Ok."]))))
    earlier = client.submit("First.", agent="a", session="s", delay=3_600)
    earlier.send("Something bad.")
    earlier.cancel()
    assert client.submit("Second.", session="s").result().output == "Ok." and "bad" not in str(model.requests)


def test_a_message_that_always_fails_its_hook_does_not_fail_the_session(serve):
    def on_input(ctx, text, source):
        return "" if text == "<img>" else text.encode("ascii").decode()

    client = serve(Agent("a", hooks=[hook(on_input=on_input)], model=(model := ScriptedModel(["Ok."]))))
    earlier = client.submit("First.", agent="a", session="s", delay=3_600)
    earlier.send("<img>"), earlier.send("Grüße")
    earlier.cancel()
    assert client.submit("Second.", session="s").result().output == "Ok."
    assert [m.content for m in model.requests[0].messages] == [
        "[removed]",
        "[A guardrail blocked a message.]",
        "Second.",
    ]


def test_a_running_call_gets_its_result_before_a_blocked_sibling_fails_the_job(serve):
    blocked = threading.Event()

    def on_input(ctx, text, source):
        if ctx.tool == "read":
            blocked.set()
            raise Blocked("No.")
        return text

    async def read():
        """Read."""
        await asyncio.to_thread(paying.wait)
        return "Text."

    paying = threading.Event()
    pay = tool(lambda: paying.set() or (blocked.wait(30) and time.sleep(0.05)) or "Paid.", name="pay")
    job = run(serve, hook(on_input=on_input), tools=[pay, read], model=calling(ToolCall("pay"), ToolCall("read")))
    assert failure_of(job) == ("blocked", "No.") and job.retry().result().output.startswith("Paid. | A guardrail")


def test_a_repeat_of_a_denial_is_known_after_its_reason_was_redacted(serve, pay):
    job = run(serve, CARDS, tools=[tool(pay, needs_approval=True)])
    (call,) = pending(job)
    job.deny(call.id, f"Not {CARD}.")
    job.result()
    assert job.deny(call.id, f"Not {CARD}.") is None and job.deny(call.id, "Other.").text == "Not [card]."
