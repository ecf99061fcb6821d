"""The agent of `sleepers.py`. Its prompt is a number of seconds to sleep, or "ask" for a call that needs approval."""

from airwing.records import ModelReply, ToolCall
from airwing.tools import Sleep, tool
from airwing.workers import Agent


async def nap(seconds: float):
    """Sleep."""
    return Sleep(seconds)


async def pay():
    """Pay."""
    return "Paid."


class SleepsOnce:
    name = "sleeps-once"
    context_window = 100_000

    async def reply(self, request, on_text):
        if len(request.messages) > 1:
            return ModelReply(content="done")
        prompt = request.messages[0].content
        return ModelReply(calls=(ToolCall("pay") if prompt == "ask" else ToolCall("nap", {"seconds": float(prompt)}),))


bench = Agent("bench", model=SleepsOnce(), tools=[nap, tool(pay, needs_approval=True)], tool_groups=[])
