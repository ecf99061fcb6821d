"""An agent that hands each log to a sub-agent. Workers load it: AIRWING_AGENTS=agents.py."""

import asyncio
import os
import re

from airwing.client import Limits
from airwing.testing import ScriptedModel, ToolCall
from airwing.workers import Agent

# How long each of the stand-in's searches takes, which leaves you time to steer it and to stop its workers.
SEARCH_SECONDS = float(os.environ.get("SEARCH_SECONDS", 15))


async def demo(request):
    """Stands in for a language model, so that this runs with no key. It searches for whatever is put in quotes."""
    said = [message.content for message in request.messages if message.role == "user"]
    results = [message.content for message in request.messages if message.role == "tool"]
    terms = [term for text in said for term in re.findall(r'"([^"]+)"', text)] or ["ERROR"]
    if said[0].startswith("Search "):  # a sub-agent
        if not results:
            await asyncio.sleep(SEARCH_SECONDS)
            return ToolCall("grep_knowledge", {"query": terms[0]})
        total = re.search(r"Matches \S+ of (\d+)", results[0])
        return f"{total[1]} lines with {terms[0]}, the first in {results[0].splitlines()[0]}" if total else "Nothing."
    given = {call.arguments["task"] for message in request.messages for call in getattr(message, "calls", ())}
    logs = re.findall(r"^- (\S+) \(", request.instructions, re.MULTILINE)
    tasks = {f'Search {log} for "{term}".': log for term in terms for log in logs}
    calls = [ToolCall("delegate", {"task": task, "files": [log]}) for task, log in tasks.items() if task not in given]
    return calls or "\n".join(["Findings:", *(f"- {result}" for result in results if result != "Nothing.")])


investigator = Agent(
    "investigator",
    instructions=(
        "You find the cause of incidents in logs that are too large to read. If you have several, delegate each to "
        "a sub-agent, all at once. If you have one, search it with grep_knowledge. Cite the file and line of each fact."
    ),
    model=None if os.environ.get("AIRWING_MODEL") not in (None, "", "offline") else ScriptedModel(demo),
    tool_groups=["knowledge", "files", "delegation"],
    limits=Limits(max_steps=40, max_tokens=2_000_000),  # the tokens are shared with its sub-agents
)
