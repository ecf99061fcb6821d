"""The size of a job's first request with and without deferred tools, and how often `search_tools` finds the right one.

    npm install --prefix FOLDER @playwright/mcp @notionhq/notion-mcp-server @hubspot/mcp-server \\
        @modelcontextprotocol/server-{github,gitlab,filesystem,memory,slack,google-maps,everything}
    python benchmarks/deferred_tools.py --npm FOLDER

Without --npm, it measures the servers in the AIRWING_MCP__* variables. Their tools are listed, and none is called.
The queries are model-labelled: lines of a kind, the right tools and a query, between tabs. A query counts only if the
servers have one of its tools.
"""

from __future__ import annotations

import asyncio
import csv
import os
import re
import shlex
import statistics
from collections import defaultdict
from copy import copy
from pathlib import Path

from harness.report import parser, print_table

from airwing.config.settings import load_settings
from airwing.context.tokens import text_tokens, tools_tokens
from airwing.models.http.codec import encode
from airwing.models.http.endpoint import Endpoint
from airwing.models.providers.responses import ResponsesModel
from airwing.testing import ScriptedModel, ToolCall
from airwing.tools.mcp.registry import listing
from airwing.workers import Agent

# Each server's program, and the variables without which it does not start.
NPM_SERVERS = {
    "github": ("mcp-server-github", []),
    "notion": ("notion-mcp-server", []),
    "playwright": ("playwright-mcp", []),
    "filesystem": ("mcp-server-filesystem", []),
    "graph": ("mcp-server-memory", []),
    "gitlab": ("mcp-server-gitlab", ["GITLAB_PERSONAL_ACCESS_TOKEN"]),
    "slack": ("mcp-server-slack", ["SLACK_BOT_TOKEN", "SLACK_TEAM_ID"]),
    "maps": ("mcp-server-google-maps", ["GOOGLE_MAPS_API_KEY"]),
    "everything": ("mcp-server-everything", []),
    "hubspot": ("mcp-hubspot", ["PRIVATE_APP_ACCESS_TOKEN"]),
}


def use_npm_servers(folder):
    for name, (program, variables) in NPM_SERVERS.items():
        prefix = f"AIRWING_MCP__{name.upper()}"
        os.environ[f"{prefix}__COMMAND"] = shlex.quote(str(folder.absolute() / "node_modules/.bin" / program))
        os.environ.update({f"{prefix}__ENV__{variable}": "placeholder" for variable in variables})


async def list_tools():
    tools = []
    for name, server in load_settings().mcp.items():
        if (listed := await listing(name, server, ())).fault:
            raise SystemExit(f"The server {name} is unavailable. {listed.fault}")
        tools += listed.tools
    return tools


def with_deferral(tools, deferred):
    copies = [copy(tool) for tool in tools]
    for tool in copies:
        tool.deferred = deferred
    return copies


def first_request(tools):
    """Its bytes in the Responses protocol, and the estimated tokens of its instructions and tools."""
    Agent("bench", model=(model := ScriptedModel(["done"])), tools=tools).run("Go.", mode="copilot")
    request = model.requests[0]
    body = ResponsesModel("openai", "test", Endpoint("http://127.0.0.1", {}), 1).body(request, {})
    return len(encode(body)), text_tokens(request.instructions) + tools_tokens(request.tools)


def search(tools, query):
    """The tools whose schemas the model is shown, in order, and the result's tokens."""
    model = ScriptedModel([ToolCall("search_tools", {"query": query}), "done"])
    Agent("bench", model=model, tools=tools).run("Go.", mode="copilot")
    result = model.requests[1].messages[-1].content
    names = {tool.name for tool in tools}
    return [name for name in re.findall(r"^## (\S+)$", result, re.MULTILINE) if name in names], text_tokens(result)


def recall_rows(tools, path):
    kinds = defaultdict(list, {"exact name": [(tool.name, {tool.name}) for tool in tools]})
    with path.open(encoding="utf-8") as file:
        for kind, right, query in csv.reader(file, delimiter="\t"):
            if present := set(right.split()) & {tool.name for tool in tools}:
                kinds[kind].append((query, present))
    for kind, queries in kinds.items():
        results = [(right, *search(tools, query)) for query, right in queries]
        first = statistics.fmean(bool(right & set(found[:1])) for right, found, _ in results)
        shown = statistics.fmean(bool(right & set(found)) for right, found, _ in results)
        yield kind, len(queries), first, shown, int(statistics.median(tokens for *_, tokens in results))


def main():
    options = parser(__doc__)
    options.add_argument("--npm", type=Path, help="the folder in which the servers are installed")
    options.add_argument("--queries", type=Path, default=Path(__file__).with_name("deferred_tools_queries.tsv"))
    given = options.parse_args()
    if given.npm:
        use_npm_servers(given.npm)
    if not (tools := asyncio.run(list_tools())):
        options.error("give --npm, or name a server in AIRWING_MCP__<NAME>__COMMAND")
    deferred = with_deferral(tools, True)
    cases = {"none": [], f"{len(tools)}, listed": with_deferral(tools, False), f"{len(tools)}, deferred": deferred}
    sizes = {name: first_request(bound) for name, bound in cases.items()}
    _, (listed, _), (smaller, _) = sizes.values()
    print_table(["MCP tools", "first request, bytes", "tokens"], ([name, *size] for name, size in sizes.items()))
    print(f"\nDeferral makes the first request {1 - smaller / listed:.1%} smaller.")
    head = ["query", "count", "right tool is first", "is shown", "median result, tokens"]
    print_table(head, recall_rows(deferred, given.queries))


if __name__ == "__main__":
    main()
