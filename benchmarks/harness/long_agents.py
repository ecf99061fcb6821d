"""The agent of `long_sessions.py`. Its prompt is "turn", "search", or "grow", a number of results and their size."""

import os
from itertools import count

from airwing.records import Limits, ModelReply, ToolCall
from airwing.stores import RedisSessionStore
from airwing.workers import Agent

CALLS_PER_STEP = 10
_RESULTS = {
    "small": "The order was packed on Monday and left the warehouse the day after. " * 3,
    "offloaded": "1234567890" * 1_300,  # a digit is a token, so this is past the threshold of copilot and navigator
}
_numbers = count()


async def fetch(number: int, size: str):
    """Fetch an order."""
    return _RESULTS[size]


class Follows:
    """Runs one job at a time."""

    name = "follows"
    context_window = 128_000
    left, size = 0, "small"

    async def reply(self, request, on_text):
        if not request.tools:
            return ModelReply(content="Many orders were fetched.")
        if request.messages[-1].role == "user":
            match request.messages[-1].content.split():
                case ["search"]:
                    return ModelReply(calls=(ToolCall("search_history", {"query": "warehouse"}),))
                case ["turn"]:
                    self.left, self.size = 1, "small"
                case ["grow", results, size]:
                    self.left, self.size = int(results), size
        calls = min(self.left, CALLS_PER_STEP)
        self.left -= calls
        made = tuple(ToolCall("fetch", {"number": next(_numbers), "size": self.size}) for _ in range(calls))
        return ModelReply(calls=made) if made else ModelReply(content=str(len(request.messages)))


class KeepsNoSnapshots(RedisSessionStore):
    async def write_snapshot(self, lease, data):
        pass


def without_snapshots():
    return KeepsNoSnapshots(os.environ["AIRWING_REDIS_URL"])


bench = Agent("bench", model=Follows(), tools=[fetch], limits=Limits(max_steps=100_000))
