"""`support.agents`' actor with tools that wait, and the same under hooks."""

import os
from dataclasses import replace

from airwing.tools import Callback, Sleep
from airwing.workers import Agent, Hook
from support.agents import FollowsScript, _act, effect, guarded, lookup


def nap(seconds: float):
    """Sleep."""
    return Sleep(seconds)


def build(label: str, gate: str = ""):
    """As effect, and then wait for a callback."""
    _act(label, gate)
    return Callback()


class Stamps(Hook):
    """Gives each worker's own answer, so that a decision that is made twice shows."""

    def on_input(self, ctx, text, source):
        return text if source == "prompt" else f"{text} <{os.environ['STAMP']}>"

    async def around_call(self, ctx, call, proceed):
        label = f"{call.arguments['label']} <{os.environ['STAMP']}>"
        return await proceed(replace(call, arguments=call.arguments | {"label": label}))


waiter = Agent("waiter", model=FollowsScript(), tools=[effect, lookup, guarded, nap, build])
stamped = replace(waiter, name="stamped", hooks=[Stamps()])
