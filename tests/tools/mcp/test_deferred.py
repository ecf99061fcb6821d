"""An MCP server whose schemas crowd the window: the warnings, and deferring its tools."""

import shlex
import sys

import pytest

from airwing.cli.checks.agents import check_agents
from airwing.config.settings import load_settings
from airwing.testing import ScriptedModel, ToolCall
from airwing.tools.run.schema_size import warn_once
from airwing.workers import Agent
from airwing.workers.registry import load_registry

SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")
for n in range(40):
    server.tool(f"t{n}", description=f"Counts shelf {n}. " + "It is so. " * 100)(lambda: "three")
server.run()
"""


@pytest.fixture
def shop(tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text(SERVER)
    monkeypatch.setenv("AIRWING_MCP__SHOP__COMMAND", shlex.join([sys.executable, str(tmp_path / "shop.py")]))
    monkeypatch.setenv("AIRWING_MODES__COPILOT__TOOL_GROUPS", "shop")
    monkeypatch.setenv("AIRWING_MODES__COPILOT__WORKING_TOKENS", "24000")
    warn_once.cache_clear()


def doctor():
    findings = check_agents(load_settings(model="offline"), (), request=False)
    return {found.check: f"{found.status}: {found.message}" for found in findings}


def test_doctor_and_the_worker_warn_once_until_the_tools_are_deferred(shop, monkeypatch, caplog):
    warning = doctor()["tools"]
    assert warning.startswith("warn: Agent 'assistant' in mode 'copilot': tool schemas take about 1")
    assert "AIRWING_MCP__<NAME>__DEFERRED=true" in warning and "AIRWING_MODES__COPILOT__WORKING_TOKENS" in warning
    for _ in range(2):
        Agent("assistant", model=ScriptedModel(["done"])).run("Go.")
    assert caplog.messages == [warning.removeprefix("warn: ")]

    monkeypatch.setenv("AIRWING_MCP__SHOP__DEFERRED", "true")
    found = doctor()
    assert "tools" not in found and found["mcp"] == "ok: shop: 40 tools, 40 of them deferred."
    use = ToolCall("call_tool", {"name": "shop__t17", "arguments": {}})
    model = ScriptedModel([ToolCall("search_tools", {"query": "shelf 17"}), use, lambda r: r.messages[-1].content])
    assert Agent("assistant", model=model).run("Go.").output == "three"
    assert [spec.name for spec in model.requests[-1].tools] == ["search_tools", "call_tool"]
    assert model.requests[1].messages[-1].content.startswith("## shop__t17\n")
    assert len(caplog.messages) == 1


def test_doctor_reports_a_server_that_does_not_start(shop, tmp_path):
    (tmp_path / "shop.py").write_text("raise SystemExit('No token.')")
    assert "shop is unavailable" in (found := doctor()["mcp"]) and "No token." in found


def test_a_worker_without_servers_warns_as_it_starts_and_not_again(monkeypatch, caplog):
    warn_once.cache_clear()
    monkeypatch.setenv("AIRWING_MODES__COPILOT__WORKING_TOKENS", "2000")
    load_registry(load_settings(model="offline"))
    assert len(caplog.messages) == 1
    Agent("assistant", model="offline").run("Go.")
    assert len(caplog.messages) == 1
