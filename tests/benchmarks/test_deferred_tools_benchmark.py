"""The benchmark of deferred tools runs on a real MCP server."""

import shlex
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "deferred_tools.py"
SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("filesystem")
server.tool("create_directory", description="Makes a folder.")(lambda path: "")
server.tool("write_file", description="Overwrites a file. " * 200)(lambda path: "")
server.run()
"""


def test_it_measures_the_request_and_the_queries_whose_tools_are_there(tmp_path, monkeypatch):
    (tmp_path / "server.py").write_text(SERVER)
    monkeypatch.setenv("AIRWING_MCP__FILESYSTEM__COMMAND", shlex.join([sys.executable, "server.py"]))
    done = subprocess.run([sys.executable, SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    cells = (line.strip("| ").split(" | ") for line in done.stdout.splitlines())
    rows = {name: [cell.replace(",", "") for cell in rest] for name, *rest in cells}
    assert int(rows["none"][0]) < int(rows["2, deferred"][0]) < int(rows["2, listed"][0])
    assert rows["exact name"][:3] == rows["keywords"][:3] == ["2", "1.00", "1.00"]
