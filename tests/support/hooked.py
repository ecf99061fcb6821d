"""`support.witness` with sleeps, callbacks, files and tenants, and two more agents that also have hooks.

It is a module of its own because 0.1's workers, which have none of these, load `support.witness`.
"""

import random
import re
import secrets
import time
from dataclasses import replace

from airwing.records import UserMessage
from airwing.tools import Callback, File, Sleep, ToolContext, ToolResult, tool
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


def bytes_for(label):
    """A binary file. One in fifty is larger than the pieces in which Redis holds files."""
    rng = random.Random(label)
    return b"\0\xff\0" + rng.randbytes(1_200_000 if rng.random() < 0.02 else rng.randrange(20_000))


@tool
def render(label: str) -> ToolResult:
    """A side effect that returns a file."""
    record(label)
    return ToolResult(f"did {label}", files=[File(f"made/{label}.bin", bytes_for(label))])


@tool(idempotent=True)
def whose(ctx: ToolContext, label: str) -> str:
    """Record the tenant that the tool runs for."""
    record(f"whose {label} {ctx.tenant}")
    return f"did {label}"


@tool
def tick(ctx: ToolContext) -> str:
    """A side effect of a schedule's job."""
    record(ctx.job_id)
    record(f"ticked {ctx.tenant} {ctx.metadata['schedule']} {ctx.metadata['tick']} {ctx.job_id}")
    return "ticked"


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
        # Not among the replies: asked again after its script has ended, this model echoes the mark.
        marks = sum(isinstance(each, UserMessage) and each.content == REQUEST_MARK for each in request.messages)
        if (request.instructions.count(REQUEST_MARK), marks) != (1, 1):
            record(f"misedited {tag}")
        if any(map(SECRET.search, texts)):
            record(f"told {tag}")
        return await super().reply(request, on_text)


_plain = replace(witness.agents[0], tools=[*witness.agents[0].tools, nap, build, reveal, render, whose, tick])
agents = [
    _plain,
    replace(_plain, name=HOOKED, model=ExpectsHooks(), hooks=[Marking()]),
    replace(_plain, name=HOOKED_OUTPUT, model=ExpectsHooks(), hooks=[Marking(), MarkingOutput()]),
]
