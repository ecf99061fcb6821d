"""An MCP server's progress reaches followers, and its tools can be marked as polling."""

import shlex
import sys

from airwing.testing import InMemoryClient, ScriptedModel, ToolCall
from support.serving import steps_in

SERVER = """
import asyncio
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("ci")

@server.tool()
async def status(context: str, ctx: Context) -> str:
    await ctx.report_progress(1, 4, f"Building {context}")
    await asyncio.sleep(0.02)
    return "running"

server.run()
"""


def test_progress_is_passed_on_and_a_polling_tool_is_no_loop(tmp_path, monkeypatch):
    (tmp_path / "ci.py").write_text(SERVER)
    monkeypatch.setenv("AIRWING_MCP__CI__COMMAND", shlex.join([sys.executable, str(tmp_path / "ci.py")]))
    monkeypatch.setenv("AIRWING_MCP__CI__POLLS", "status")
    monkeypatch.setenv("AIRWING_MODES__COPILOT__TOOL_GROUPS", "ci")
    model = ScriptedModel(lambda r: "Green." if steps_in(r) == 10 else ToolCall("ci__status", {"context": "main"}))
    with InMemoryClient(model=model) as client:
        *events, end = client.submit("Watch the build.").events(deltas=True)
    assert end.output == "Green."
    assert {event.text for event in events if event.type == "call_progress"} == {"Building main (1 of 4)"}
