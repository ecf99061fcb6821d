"""The agent of `tenants.py`. Its prompt is the number of seconds for which its one model call holds a slot."""

import asyncio

from airwing.records import ModelReply
from airwing.workers import Agent


class TakesTime:
    name = "takes-time"
    context_window = 100_000

    async def reply(self, request, on_text):
        await asyncio.sleep(float(request.messages[0].content))
        return ModelReply(content="done")


bench = Agent("bench", model=TakesTime(), tools=[], tool_groups=[])
