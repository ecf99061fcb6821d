"""An agent whose tool returns files. It takes them from the worker's folder, so that a test knows their bytes."""

from pathlib import Path

from airwing.tools import File, ToolResult, tool
from airwing.workers import Agent
from support.agents import _act


@tool(idempotent=True)
def report() -> ToolResult:
    """Draw a chart and make a credit note, once the gate is open."""
    _act("report", gate="report")
    return ToolResult("Credited.", files=[File(name, Path(name).read_bytes()) for name in ("chart.png", "credit.xlsx")])


support = Agent("support", tools=[report])
