"""An agent for worker processes. With STALL set, its model writes half a reply and goes no further."""

import asyncio
import os

from airwing.records import ModelReply
from airwing.workers import Agent


class Stalling:
    name = "stalling"

    async def reply(self, request, on_text):
        if os.environ.get("STALL"):
            on_text("Half ")
            await asyncio.Event().wait()
        return ModelReply(content="Afresh.")


agent = Agent("a", model=Stalling())
