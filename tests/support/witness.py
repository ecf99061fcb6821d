"""An agent that records, outside Redis, each model call and each side effect. `support.audit` reads that record."""

import asyncio
import hashlib
import json
import os
import re
import secrets
import signal
import time
from dataclasses import replace
from pathlib import Path

from airwing.records import AssistantMessage
from airwing.tools import ContextAwareTool, tool
from airwing.workers import Agent
from support.agents import FollowsScript, effect, guarded, lookup, this_job

OWNER_MARK = re.compile(r"~([a-z]+)~")
"""In a run with tenants, every prompt, note and document names its owner so."""


def tag_of(prompt):
    return hashlib.sha256(prompt.encode()).hexdigest()[:16]


def record(line):
    with Path(os.environ["EFFECTS_FILE"]).open("a") as file:
        file.write(f"{line}\n")


def is_shut(gate):
    return not Path(os.environ["EFFECTS_FILE"]).with_name(f"gate-{gate}").exists()


def recital(nonce):
    """The pieces of a streamed reply. Each attempt has another nonce, so that a mix of two attempts shows."""
    return [f"{nonce} ", *(f"{nonce[:2]}é{number} " for number in range(60))]


async def _recite(label, on_text):
    record(f"reciting {label} {(nonce := secrets.token_hex(4))}")
    for piece in (pieces := recital(nonce)):
        on_text(piece)
        await asyncio.sleep(0.025)
    return "".join(pieces)


async def _await_gate(label):
    record(f"began {label}")
    try:
        while is_shut(label):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        record(f"stopped {label} {time.time()}")
        raise


class Witnessed(FollowsScript):
    """Numbers its steps. The answer "ponder LABEL" waits for that gate, and "recite LABEL" is streamed slowly."""

    async def reply(self, request, on_text):
        prompt, *since = this_job(request.messages)
        step = sum(isinstance(message, AssistantMessage) for message in since)
        record(f"asked {tag_of(prompt.content)}")
        texts = [request.instructions, *(message.content for message in request.messages)]
        if owners := sorted(set(OWNER_MARK.findall(" ".join(texts)))):
            record(f"shown {tag_of(prompt.content)} {' '.join(owners)}")
        reply = await super().reply(request, lambda text: text.startswith("recite ") or on_text(text))
        if reply.content.startswith("recite "):
            return replace(reply, content=await _recite(reply.content.split()[1], on_text))
        if reply.content.startswith("ponder "):
            await _await_gate(reply.content.split()[1])
        return replace(reply, content=f"step {step}") if reply.calls else reply


@tool(idempotent=True)
async def linger(label: str) -> str:
    """Wait for the label's gate, and record a cancel."""
    await _await_gate(label)
    return f"did {label}"


@tool
def slow(label: str, seconds: float) -> str:
    """A side effect that takes a while."""
    record(label)
    time.sleep(seconds)
    return f"did {label}"


@tool
def bulky(label: str) -> str:
    """A side effect whose result is too large for the window."""
    record(label)
    return json.dumps([label, *range(20_000)])


@tool
def spin(label: str, gate: str) -> str:
    """Burn CPU on a thread until the gate opens."""
    record(label)
    while is_shut(gate):
        sum(number * number for number in range(20_000))
    return f"did {label}"


@tool
async def hog(label: str, gate: str) -> str:
    """Block the worker's event loop until the gate opens."""
    record(label)
    while is_shut(gate):
        time.sleep(0.01)  # noqa: ASYNC251
    return f"did {label}"


@tool(idempotent=os.environ.get("POISON_IS_IDEMPOTENT") == "1")
def poison(label: str) -> str:
    """Kill the process that runs it."""
    record(label)
    os.kill(os.getpid(), signal.SIGKILL)


class Announce(ContextAwareTool):
    name = "announce"

    def execute(self, label: str, gate: str) -> str:
        """Once the gate opens, add a message that is too large for the window."""
        record(label)
        while is_shut(gate):
            time.sleep(0.01)
        self.context.add(json.dumps([label, *range(20_000)]))
        return f"did {label}"


async def _instructions(metadata):
    if "gate" in metadata:
        await _await_gate(metadata["gate"])
    return f"Release {os.environ.get('RELEASE', '1')}."


_TOOLS = [effect, lookup, guarded, linger, slow, bulky, spin, hog, poison, Announce()]
agents = [Agent("witness", model=Witnessed(), instructions=_instructions, tools=_TOOLS)]
if os.environ.get("RELEASE") == "2":  # a deploy that changes one agent and adds another
    agents = [replace(agents[0], tools=[effect, linger]), replace(agents[0], name="newcomer")]
