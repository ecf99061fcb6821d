"""An agent that researches one supplier into a typed result. Workers load it: AIRWING_AGENTS=agents.py."""

import os
import re
from typing import Literal

from pydantic import BaseModel, Field

from airwing.client import Limits
from airwing.testing import ScriptedModel, ToolCall
from airwing.workers import Agent


class Assessment(BaseModel):
    risk: Literal["low", "medium", "high"]
    late_deliveries: int = Field(ge=0)
    source: str = Field(description="The key of the report that this rests on.")


def demo(request):
    """Stands in for a language model, so that the batch runs with no key."""
    last = request.messages[-1]
    if last.role == "user":
        return ToolCall("grep_knowledge", {"query": re.findall(r"supplier-\d+", request.messages[0].content)[0]})
    late = int(re.findall(r"(\d+) late", last.content)[0])
    risk = "high" if late > 8 else "medium" if late > 4 else "low"
    return Assessment(risk=risk, late_deliveries=late, source=last.content.split()[0]).model_dump_json()


researcher = Agent(
    "researcher",
    instructions="Find the supplier's report. Over 4 late deliveries is a medium risk, and over 8 a high one.",
    model=None if os.environ.get("AIRWING_MODEL") not in (None, "", "offline") else ScriptedModel(demo),
    tool_groups=["knowledge"],
    output_type=Assessment,
    limits=Limits(max_steps=8),
)
