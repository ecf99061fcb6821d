"""From what an MCP server lists and returns, to tools that every provider accepts and text that a model can read."""

from __future__ import annotations

import hashlib
import json
import logging
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from mcp import types

from ..config.settings import McpSettings
from ..records import ConfigError, bounds
from ..records.codec import clean_text
from ..records.errors import InvalidInput, unknown
from .base import Tool
from .catalog import check_tools
from .mcp import prefix_of
from .outcomes import ToolResult

logger = logging.getLogger("airwing.mcp")

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 8_000
MAX_SCHEMA_BYTES = 128 << 10

Call = Callable[[str, dict[str, Any], bool], Awaitable[ToolResult]]


class McpTool(Tool):
    def __init__(self, name: str, listed: types.Tool, idempotent: bool, call: Call) -> None:
        self.name, self.idempotent = name, idempotent
        self.description = clean_text(listed.description or listed.title or "")[:MAX_DESCRIPTION_CHARS]
        self.parameters = bounds.check_json("schema", listed.input_schema, MAX_SCHEMA_BYTES)
        self._own_name, self._call = listed.name, call

    async def execute(self, /, **arguments: Any) -> ToolResult:
        return await self._call(self._own_name, arguments, self.idempotent)


def make_tools(server: str, settings: McpSettings, listed: Sequence[types.Tool], call: Call) -> tuple[Tool, ...]:
    """In the order of their names, so that a provider's prompt cache holds. A tool that cannot be used is left out."""
    by_name = {tool.name: tool for tool in listed}
    for name in {*settings.tools, *settings.idempotent} - {*by_name, "*"}:
        logger.warning("MCP server %s, in its settings: %s", server, unknown("tool", name, by_name))
    tools: list[Tool] = []
    for own, name in _names(prefix_of(server), sorted(by_name)).items():
        try:
            tool = McpTool(name, by_name[own], not {own, "*"}.isdisjoint(settings.idempotent), call)
            check_tools([tool])
            tools.append(tool)
        except (ConfigError, InvalidInput) as error:
            logger.warning("MCP server %s: its tool %.80r is left out. %s", server, own, error)
    return tuple(tools)


def _names(prefix: str, own_names: Sequence[str]) -> dict[str, str]:
    """A name that had to be changed, and that is then too long or another's, ends in a digest of what it was."""
    names = {own: prefix + re.sub(r"[^A-Za-z0-9_-]", "_", own) for own in own_names}
    uses = Counter(names.values())
    for own, name in names.items():
        if len(name) > MAX_NAME_CHARS or (uses[name] > 1 and name != prefix + own):
            names[own] = f"{name[: MAX_NAME_CHARS - 9]}_{hashlib.sha256(ascii(own).encode()).hexdigest()[:8]}"
    return names


def result_of(result: types.CallToolResult) -> ToolResult:
    parts = [_text_of(block) for block in result.content]
    # Servers are asked to repeat structured content as text, so it is shown only where they give none.
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        parts.insert(0, json.dumps(result.structured_content, ensure_ascii=False))
    return ToolResult("\n".join(parts), is_error=result.is_error)


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _binary(block.mime_type, block.data)
        case types.ResourceLink():
            return f"[A link to {block.name}: {block.uri}]"
        case types.EmbeddedResource():
            held = block.resource
            text = held.text if isinstance(held, types.TextResourceContents) else _binary(held.mime_type, held.blob)
            return f"[{held.uri}]\n{text}"


def _binary(kind: str | None, base64: str) -> str:
    return f"[{len(base64.rstrip('=')) * 3 // 4:,} bytes of {kind or 'binary data'}, which cannot be shown as text]"
