"""An MCP server as one process knows it: its tools, and a connection that is made again when it is lost."""

from __future__ import annotations

import asyncio
import logging
import time
from contextvars import Context
from typing import Any

import httpx2
from mcp import Client, MCPError, types
from mcp.shared.exceptions import SessionNotFoundError

from ..config.settings import McpSettings
from ..records import ToolError
from ..stores.loop_thread import LoopThread
from .catalog import MAX_TOOLS
from .mcp import Listing
from .mcp_connection import Connection
from .mcp_tools import make_tools, result_of
from .outcomes import OutcomeUnknown, ToolResult

logger = logging.getLogger("airwing.mcp")

RELIST_SECONDS = 60
MAX_PAGES = 1_000
_MAX_FAULT_CHARS = 500

# `Agent.arun` may be called on any loop, and a connection belongs to one.
_THREAD = LoopThread("airwing-mcp")


class Server:
    def __init__(self, name: str, settings: McpSettings) -> None:
        self._name, self._settings = name, settings
        self._connection: Connection | None = None
        self._checking: asyncio.Task[None] | None = None
        self._known = Listing()
        self._listed_at: float | None = None
        self._down_since: float | None = None
        self._fault: str = ""
        self._hangs = False

    async def listing(self) -> Listing:
        """The tools. Once they are known this never waits, and a server that is down shows in its calls instead."""
        return await _THREAD.run(self._listing())

    async def _listing(self) -> Listing:
        if self._listed_at is None:
            check = self._check()
            if not self._hangs:
                await asyncio.shield(check)
        elif time.monotonic() - self._listed_at > RELIST_SECONDS:
            self._check()
        if self._listed_at is None:
            return Listing(fault=self._fault, down_seconds=time.monotonic() - (self._down_since or 0))
        return self._known

    async def call(self, name: str, arguments: dict[str, Any], idempotent: bool) -> ToolResult:
        return await _THREAD.run(self._call(name, arguments, idempotent))

    async def _call(self, name: str, arguments: dict[str, Any], idempotent: bool, *, again: bool = True) -> ToolResult:
        client = await self._client()
        try:
            async with asyncio.timeout(self._settings.timeout):
                return result_of(await client.call_tool(name, arguments))
        except Exception as error:
            why = self._describe(error, self._settings.timeout)
            if type(error) is MCPError and error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND):
                raise ToolError(f"The MCP server {self._name} refused the call. {why}") from None
            self._check()
            # In these two cases the call provably did not run: a restarted server refuses an old session outright.
            if isinstance(error, SessionNotFoundError) and again:
                return await self._call(name, arguments, idempotent, again=False)
            cause = error.__cause__  # a GET that fails was resuming the reply to a call that did arrive
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and cause.request.method == "POST":
                raise self._unreachable(why) from None
            lost = f"The MCP server {self._name} gave no result. {why}"
            raise (ToolError(f"{lost} It is safe to call again.") if idempotent else OutcomeUnknown(lost)) from None

    async def _client(self) -> Client:
        if not self._open():
            self._check()
        if self._checking:
            await asyncio.shield(self._checking)
        if not (client := self._open()):
            raise self._unreachable(self._fault)
        return client

    def _open(self) -> Client | None:
        return self._connection.client if self._connection else None

    def _unreachable(self, why: str) -> ToolError:
        return ToolError(f"The MCP server {self._name} cannot be reached, so the tool did not run. {why}")

    def _check(self) -> asyncio.Task[None]:
        """Start a check, or join the one under way. It belongs to no job, so that no job's cancel can end it."""
        if not self._checking or self._checking.done():
            self._checking = asyncio.create_task(self._renew(), context=Context())
        return self._checking

    async def _renew(self) -> None:
        """List the tools, which also shows that the server answers. If it does not, connect anew."""
        if self._connection and not await self._list(self._connection, self._settings.timeout):
            self._connection = None
        if not self._connection:
            connection = Connection(self._name, self._settings)
            self._connection = connection if await self._list(connection, self._settings.start_timeout) else None

    async def _list(self, connection: Connection, seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                listed = await self._pages(await connection.opened())
            self._known = Listing(await asyncio.to_thread(make_tools, self._name, self._settings, listed, self.call))
        except Exception as error:
            await connection.close()
            fault = self._describe(error, seconds)
            if connection.last_words:
                fault += f" Its last words: {connection.last_words[:_MAX_FAULT_CHARS]}"
            if fault != self._fault:
                logger.warning("MCP server %s is unavailable. %s", self._name, fault)
            self._fault, self._hangs = fault, isinstance(error, TimeoutError)
            self._down_since = self._down_since or time.monotonic()
            return False
        self._listed_at, self._down_since, self._fault = time.monotonic(), None, ""
        return True

    async def _pages(self, client: Client) -> list[types.Tool]:
        wanted, tools, cursor = self._settings.tools, list[types.Tool](), None
        for _ in range(MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += [tool for tool in page.tools if not wanted or tool.name in wanted]
            if len(tools) > MAX_TOOLS:
                mend = f"Choose some in AIRWING_MCP__{self._name.upper()}__TOOLS."
                raise ValueError(f"It has more than {MAX_TOOLS} tools. {mend}")
            if not (cursor := page.next_cursor):
                return tools
        raise ValueError(f"Its list of tools has more than {MAX_PAGES:,} pages.")

    def _describe(self, error: BaseException, seconds: float) -> str:
        if inner := getattr(error, "exceptions", None):  # the SDK's task groups wrap what they raise
            return self._describe(inner[0], seconds)
        if isinstance(error, TimeoutError):
            return f"It did not answer within {seconds:g} seconds."
        error = error.__cause__ if isinstance(error.__cause__, httpx2.HTTPError) else error
        return f"{self._settings.mask(str(error) or type(error).__name__)[:_MAX_FAULT_CHARS].rstrip('.')}."
