"""For a worker to load: the usual agent, and ways to stall the worker for real."""

import os
import signal
import time
from pathlib import Path

from kombu.asynchronous import get_event_loop

from airwing.tools import tool
from airwing.tools.run import threads
from airwing.workers import Agent
from support.agents import FollowsScript, effect


def wait_for_gate(name):
    while not Path(os.environ["EFFECTS_FILE"]).with_name(f"gate-{name}").exists():
        time.sleep(0.01)


async def block_the_loop() -> str:
    """An async tool that wrongly blocks."""
    wait_for_gate("loop")
    return "unblocked"


@tool(timeout=0.01)
def overstay() -> str:
    """A sync tool that runs on after its timeout."""
    wait_for_gate("threads")


def deafen(*_):
    """Celery's loop goes on, but never asks Redis for a message again: the silent stall seen after reconnects."""
    get_event_loop().on_tick.clear()
    Path(f"deaf-{os.getpid()}").touch()


def hang(*_):
    """Celery's loop itself stands still, which connecting again cannot fix."""
    Path(f"hung-{os.getpid()}").touch()
    wait_for_gate("consumer")


threads.MAX_ABANDONED_THREADS = 10
signal.signal(signal.SIGURG, deafen)
signal.signal(signal.SIGWINCH, hang)
actor = Agent("actor", model=FollowsScript(), tools=[effect, block_the_loop, overstay])
