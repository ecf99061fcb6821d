"""`on_output` hooks: nothing that they have not checked reaches a follower."""

import asyncio
import json
from dataclasses import replace

import pytest
from pydantic import BaseModel

from airwing.records import ModelReply, ToolCall, Usage
from airwing.testing import ScriptedModel
from airwing.tools import tool
from airwing.workers import Agent, Blocked
from support.hooks import CARD, CARDS, failure_of, hook, run
from support.serving import calling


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


@pytest.mark.parametrize("reply", ['SECRET:\n```json\n{"score": 1}\n```', '{"score": 1, "debug": "SECRET"}'])
def test_what_a_typed_reply_has_beside_its_data_is_not_let_through(serve, pay, reply):
    async def strip(ctx, request, proceed):
        return await proceed(
            replace(request, messages=[replace(m, content=m.content.strip()) for m in request.messages])
        )

    model = ScriptedModel([ModelReply(content=" SECRET ", calls=(ToolCall("pay", {"cents": 1}),)), reply])
    guard = hook(on_output=lambda ctx, output: output, around_model=strip)
    job = run(serve, guard, model=model, tools=[pay], output_type=Verdict)
    assert "SECRET" not in str(list(job.events(deltas=True))) and job.result().output == {"score": 1}
