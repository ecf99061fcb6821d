"""Turns the tools that an MCP server lists into tools that every provider accepts."""

from __future__ import annotations

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from mcp import types

from ...config.settings import McpSettings
from ...records import ConfigError, bounds
from ...records.codec import clean_text
from ...records.errors import InvalidInput, unknown
from ..catalog import check_tools
from ..define.contexts import ToolContext
from ..define.outcomes import ToolResult
from ..define.tool import Tool
from .listing import prefix_of

logger = logging.getLogger("airwing.mcp")

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 8_000
MAX_SCHEMA_BYTES = 128 << 10

Call = Callable[[str, dict[str, Any], bool, Callable[[str], None]], Awaitable[ToolResult]]


class McpTool(Tool):
    """A tool that runs on an MCP server."""

    def __init__(self, name: str, listed: types.Tool, idempotent: bool, call: Call) -> None:
        self.name, self.idempotent = name, idempotent
        self.description = clean_text(listed.description or listed.title or "")[:MAX_DESCRIPTION_CHARS]
        self.parameters = bounds.check_json("schema", listed.input_schema, MAX_SCHEMA_BYTES)
        self._own_name, self._call = listed.name, call

    async def execute(self, _airwing_context: ToolContext, /, **arguments: Any) -> ToolResult:
        # The context's name is one that no server's argument has.
        return await self._call(self._own_name, arguments, self.idempotent, _airwing_context.progress)


def make_tools(server: str, settings: McpSettings, listed: Sequence[types.Tool], call: Call) -> tuple[Tool, ...]:
    """The usable tools, sorted by name so that a provider's prompt cache holds. The others are logged and left out."""
    by_name = {tool.name: tool for tool in listed}
    named = {*settings.tools, *settings.idempotent, *settings.deferred, *settings.polls, *settings.read_only}
    for name in named - {*by_name, "*"}:
        logger.warning("MCP server %s, in its settings: %s", server, unknown("tool", name, by_name))
    tools: list[Tool] = []
    for own, name in _names(prefix_of(server), sorted(by_name)).items():
        try:
            tool = McpTool(name, by_name[own], not {own, "*"}.isdisjoint(settings.idempotent), call)
            tool.deferred = not {own, "*"}.isdisjoint(settings.deferred)
            tool.polls = not {own, "*"}.isdisjoint(settings.polls)
            tool.read_only = not {own, "*"}.isdisjoint(settings.read_only)
            check_tools([tool])
            tools.append(tool)
        except (ConfigError, InvalidInput) as error:
            logger.warning("MCP server %s: its tool %.80r is left out. %s", server, own, error)
    return tuple(tools)


def _names(prefix: str, own_names: Sequence[str]) -> dict[str, str]:
    """Each tool's name for the model. One that is too long, or clashes once changed, ends in a hash of the original."""
    names = {own: prefix + re.sub(r"[^A-Za-z0-9_-]", "_", own) for own in own_names}
    uses = Counter(names.values())
    for own, name in names.items():
        if len(name) > MAX_NAME_CHARS or (uses[name] > 1 and name != prefix + own):
            names[own] = f"{name[: MAX_NAME_CHARS - 9]}_{hashlib.sha256(ascii(own).encode()).hexdigest()[:8]}"
    return names
