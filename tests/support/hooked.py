"""`support.witness` with sleeps and callbacks, and two more agents that also have hooks.

It is a module of its own because the first release's workers, which have none of these, load `support.witness`.
"""

import re
import secrets
import time
from dataclasses import replace

from airwing.records import UserMessage
from airwing.tools import Callback, Sleep, ToolContext, tool
from airwing.workers import Blocked, Hook
from support import witness
from support.agents import this_job
from support.witness import Witnessed, is_shut, record, tag_of

HOOKED, HOOKED_OUTPUT = "hooked", "hooked_output"
SECRET = re.compile(r"secret-[\w-]+")
INPUT_MARK, REQUEST_MARK, OUTPUT_MARK = "<input checked>", "<request edited>", "<output checked>"


def with_secret(prompt, session):
    """A script with a secret near its start, where the job's title has it too. Of two equal keys, the last counts."""
    return f'{{"steps": "secret-{session}", {prompt[1:]}'


def sent_secret(job_id):
    """For a message or a callback's result, which is raw until the job reads it."""
    return f"secret-{job_id}-sent"


@tool(idempotent=True)
def nap(label: str, seconds: float):
    """Sleep, and record when the sleep was asked for."""
    record(f"napping {label} {time.time()}")
    return Sleep(seconds)


@tool
def build(ctx: ToolContext, label: str, plan: str = "late", timeout: float | None = None):
    """Ask another system for a callback. With the plan "early", return only once that has been sent."""
    record(label)
    record(f"building {label} {plan} {ctx.agent} {ctx.job_id} {ctx.call_id}")
    while plan == "early" and is_shut(label):
        time.sleep(0.01)
    return Callback(timeout)


@tool
def reveal(ctx: ToolContext, label: str) -> str:
    """A side effect whose result has a secret."""
    record(label)
    return f"did {label} with secret-{ctx.job_id}"


class Marking(Hook):
    """No method gives the same result when it is applied twice, so the audit can see a second application."""

    def on_input(self, ctx, text, source):
        text = SECRET.sub("[redacted]", text)
        return f'{text[:-1]}, "{INPUT_MARK}": 1}}' if source == "prompt" else f"{INPUT_MARK} {text}"

    async def around_model(self, ctx, request, proceed):
        messages = [*request.messages, UserMessage(REQUEST_MARK)]
        return await proceed(replace(request, instructions=request.instructions + REQUEST_MARK, messages=messages))

    async def around_call(self, ctx, call, proceed):
        label = call.arguments.get("label", "")
        if label.endswith("-block"):
            raise Blocked("Its label says so.")
        if label.endswith("-rewrite"):
            call.arguments["label"] = f"{label}@{secrets.token_hex(4)}"
        return await proceed(call)


class MarkingOutput(Hook):
    async def on_output(self, ctx, output):
        return f"{output} {OUTPUT_MARK}"


class ExpectsHooks(Witnessed):
    """Records a request that the hooks did not edit exactly once, or that has a secret."""

    async def reply(self, request, on_text):
        texts, tag = [message.content for message in request.messages], tag_of(this_job(request.messages)[0].content)
        if (request.instructions.count(REQUEST_MARK), texts.count(REQUEST_MARK)) != (1, 1):
            record(f"misedited {tag}")
        if any(map(SECRET.search, texts)):
            record(f"told {tag}")
        return await super().reply(request, on_text)


_plain = replace(witness.agents[0], tools=[*witness.agents[0].tools, nap, build, reveal])
agents = [
    _plain,
    replace(_plain, name=HOOKED, model=ExpectsHooks(), hooks=[Marking()]),
    replace(_plain, name=HOOKED_OUTPUT, model=ExpectsHooks(), hooks=[Marking(), MarkingOutput()]),
]
