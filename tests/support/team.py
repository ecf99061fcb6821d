"""Three agents, each a sub-agent of the one before. Only the first is at the module's top level."""

import os

from airwing.workers import Agent
from support.agents import FollowsScript, call, effect, guarded, script
from support.redis_server import wait_until

ASKS = call("guarded", label="it")


def _agent(name, *subagents):
    return Agent(name, model=FollowsScript(), tools=[effect, guarded], subagents=subagents)


LEAD = _agent("lead") if os.environ.get("NO_SUBAGENTS") else _agent("lead", _agent("middle", _agent("leaf")))


def hand(name, *steps):
    return call("delegate", task=script(*steps), agent=name)


def submit(client, *steps):
    return client.submit(script(*steps), agent="lead", mode="navigator")


def waiting_below(job, count):
    return wait_until(lambda: len(calls := job.info().children_pending) == count and calls, 60)
