"""An agent for worker processes, whose prompt is its script. It keeps no state, so any worker can go on with a job."""

import asyncio
import json
import os
import time
from pathlib import Path

from airwing.records import AssistantMessage, ModelReply, ToolCall, Usage, UserMessage
from airwing.tools import ToolContext, tool
from airwing.workers import Agent


def script(*steps):
    """A prompt. Each step is a call, a list of calls, or the answer; after the last, the answer is the last result."""
    return json.dumps({"steps": steps})


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def this_job(messages):
    """The latest script, and the messages after it."""
    start = max(n for n, m in enumerate(messages) if isinstance(m, UserMessage) and m.content[:9] == '{"steps":')
    return messages[start:]


class FollowsScript:
    name = "follows-script"
    context_window = 1_000_000

    async def reply(self, request, on_text):
        messages = this_job(request.messages)
        steps = json.loads(messages[0].content)["steps"]
        done = sum(isinstance(message, AssistantMessage) for message in messages)
        step = steps[done] if done < len(steps) else messages[-1].content
        usage = Usage(input_tokens=100, output_tokens=10, cost=0.01)
        await asyncio.sleep(float(os.environ.get("MODEL_SECONDS", 0)))
        if isinstance(step, str):
            on_text(step)
            return ModelReply(content=step, usage=usage)
        calls = step if isinstance(step, list) else [step]
        return ModelReply(calls=tuple(ToolCall(c["name"], c["arguments"]) for c in calls), usage=usage)


def _act(label, gate):
    with Path(os.environ["EFFECTS_FILE"]).open("a") as file:
        file.write(f"{label}\n")
    while gate and not Path(os.environ["EFFECTS_FILE"]).with_name(f"gate-{gate}").exists():
        time.sleep(0.01)
    return f"did {label}"


@tool
def effect(label: str, gate: str = "") -> str:
    """Record the label, then wait until the gate is open."""
    return _act(label, gate)


@tool(idempotent=True)
def lookup(ctx: ToolContext, label: str, gate: str = "") -> str:
    """As effect, but safe to repeat. The result has the call's idempotency key."""
    return _act(f"{label} {ctx.idempotency_key}", gate)


@tool(needs_approval=True)
def guarded(label: str) -> str:
    """As effect, once a person approves."""
    return _act(label, "")


actor = Agent("actor", model=FollowsScript(), tools=[effect, lookup, guarded])
