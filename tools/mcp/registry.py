"""The MCP servers of the settings, as tool groups. The `mcp` package is loaded only where a mode binds one."""

from __future__ import annotations

import asyncio
import logging
import shutil
import sys
from collections.abc import Collection
from copy import copy
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from ...records import ConfigError
from ...records.errors import unknown
from ...stores.loop_thread import PerProcess
from ..define.tool import Tool
from ..groups import RESERVED_GROUPS, registered_groups
from .listing import Listing, prefix_of

if TYPE_CHECKING:
    from ...config.settings import McpSettings
    from .server import Server

logger = logging.getLogger("airwing.mcp")

REQUIREMENT = "mcp>=2.4,<3"

_servers = PerProcess(list[tuple[str, "McpSettings", "Server"]])


def check_server(name: str, settings: McpSettings) -> None:
    """Raise ConfigError for a problem that no retry would fix. It starts nothing, so a worker may fork after it."""
    where = f"AIRWING_MCP__{name.upper()}"
    if name in (*RESERVED_GROUPS, *registered_groups()):
        raise ConfigError(f"{where}: there is a tool group named {name!r} already. Give the server another name.")
    if settings.argv and not shutil.which(settings.argv[0], path=settings.variables.get("PATH")):
        raise ConfigError(f"{where}__COMMAND: there is no program {settings.argv[0]!r}. Install it, or give its path.")
    try:
        import_module(".server", __package__)
    except ImportError as error:
        raise ConfigError(
            f"{where} needs Airwing's extra `mcp` ({error}). Add [mcp] to what you installed Airwing from, "
            f"as in `pip install '.[mcp]'`, or run `{sys.executable} -m pip install '{REQUIREMENT}'`."
        ) from None


async def listing(name: str, settings: McpSettings, needs_approval: Collection[str]) -> Listing:
    """The server's tools, for a mode that has these in `needs_approval`."""
    if not (server := _find(name, settings)):
        await asyncio.to_thread(check_server, name, settings)
        from .server import Server

        _servers.get().append((name, settings, Server(name, settings)))
        server = _find(name, settings)  # the first, if two jobs came at once
        assert server
    found, gated = await server.listing(), {entry.lower() for entry in needs_approval}
    known = frozenset(tool.name.lower() for tool in found.tools)
    # These names cannot be checked at start-up, and a misspelt one must not let its tool run without approval.
    misspelt = [entry for entry in gated - known if entry.startswith(prefix_of(name))] if known else []
    for entry in misspelt:
        _warn_once(f"All of MCP server {name}'s tools need approval. In the mode: {unknown('tool', entry, known)}")
    return Listing(tuple(map(_gated, found.tools))) if known and (misspelt or name in gated) else found


def _find(name: str, settings: McpSettings) -> Server | None:
    return next((server for known, given, server in _servers.get() if (known, given) == (name, settings)), None)


def _gated(tool: Tool) -> Tool:
    tool = copy(tool)
    tool.needs_approval = True
    return tool


@cache
def _warn_once(text: str) -> None:
    logger.warning("%s", text)
