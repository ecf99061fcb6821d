"""An MCP server as one process sees it: its tools, and a connection that is reopened when it is lost."""

from __future__ import annotations

import asyncio
import json
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable
from contextvars import Context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import httpx2
from mcp import Client, MCPError, types
from mcp.shared.exceptions import SessionNotFoundError

from ...config.settings import McpSettings
from ...records import ToolError
from ...stores.loop_thread import LoopThread
from ..catalog import MAX_TOOLS
from ..define.outcomes import OutcomeUnknown, ToolResult
from .connection import Connection
from .http_client import RequestLog, could_not_connect, recording
from .listing import Listing
from .results import call_tool, result_of
from .tools import make_tools

logger = logging.getLogger("airwing.mcp")

RELIST_SECONDS = 60
MAX_PAGES = 1_000
MAX_ATTEMPTS = 4
BACKOFF_SECONDS = 0.5
MAX_WAIT_SECONDS = 5
"""For the waits between a call's attempts, in all. The job holds its slot during them."""
_MAX_FAULT_CHARS = 500
_BAD_CALL = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)

# `Agent.arun` may be called on any loop, and a connection belongs to one.
_THREAD = LoopThread("airwing-mcp")

_Send = Callable[[Client], Awaitable[types.CallToolResult]]


@dataclass(frozen=True, slots=True)
class _Failure:
    """Why a request failed, and whether a later one may succeed."""

    text: str
    status: int | None = None
    temporary: bool = False
    retry_after: float | None = None
    timed_out: bool = False


_DISCONNECTED = _Failure("The connection was lost.", temporary=True)


class Server:
    """An MCP server's tools and its current connection. A call is sent again only if it is known not to have run."""

    def __init__(self, name: str, settings: McpSettings) -> None:
        self._name, self._settings = name, settings
        self._connection: Connection | None = None
        self._refreshing: asyncio.Task[None] | None = None
        self._known = Listing()
        self._listed_at: float | None = None
        self._down_since: float | None = None
        self._last_failure = _DISCONNECTED

    async def listing(self) -> Listing:
        """The tools. Once they are known this never waits, and a server that is down shows in its calls instead."""
        return await _THREAD.run(self._listing())

    async def _listing(self) -> Listing:
        if self._listed_at is None:
            refresh = self._start_refresh()
            if not self._last_failure.timed_out:
                await asyncio.shield(refresh)
        elif time.monotonic() - self._listed_at > RELIST_SECONDS:
            self._start_refresh()
        if self._listed_at is None:
            return Listing(fault=self._last_failure.text, down_seconds=time.monotonic() - (self._down_since or 0))
        return self._known

    async def call(
        self, name: str, arguments: dict[str, Any], idempotent: bool, progress: Callable[[str], None]
    ) -> ToolResult:
        send = partial(call_tool, name=name, arguments=arguments, report=progress)
        return await _THREAD.run(self._call(send, idempotent))

    async def _call(self, send: _Send, idempotent: bool) -> ToolResult:
        attempts, waited = 1, 0.0
        while isinstance(outcome := await self._attempt(send, idempotent), _Failure):
            backoff = BACKOFF_SECONDS * 2 ** (attempts - 1)
            wait = backoff if outcome.retry_after is None else outcome.retry_after
            if not outcome.temporary or attempts == MAX_ATTEMPTS or waited + wait > MAX_WAIT_SECONDS:
                raise self._did_not_run(outcome)
            await asyncio.sleep(wait * random.uniform(1, 1.1))  # so that jobs refused together do not return together
            attempts, waited = attempts + 1, waited + wait
        return result_of(outcome)

    async def _attempt(self, send: _Send, idempotent: bool) -> types.CallToolResult | _Failure:
        """Send the call once. Returns a failure if the tool did not run, and raises if it may have."""
        connection = await self._connected()
        if not connection or not connection.client:
            return self._last_failure
        with connection.in_use(), recording() as requests:
            try:
                async with asyncio.timeout(self._settings.timeout):
                    return await send(connection.client)
            except Exception as caught:
                error = caught
        failure = self._failure_of(error, requests, self._settings.timeout)
        why = f"HTTP {failure.status}: {failure.text}" if failure.status else failure.text
        if requests.never_ran(error):
            if not failure.temporary and await self._session_lost(connection, error):
                return replace(failure, text=why, temporary=True, retry_after=0)
            return replace(failure, text=why)
        if type(error) is MCPError and error.code in _BAD_CALL and not failure.status:
            raise ToolError(f"The MCP server {self._name} refused the call. {why}")
        self._start_refresh()
        lost = f"The MCP server {self._name} gave no result. {why}"
        raise ToolError(f"{lost} It is safe to call again.") if idempotent else OutcomeUnknown(lost)

    async def _session_lost(self, connection: Connection, error: Exception) -> bool:
        """Whether the server refused the session rather than the call. If so, the connection has been dropped."""
        if connection is self._connection:
            if isinstance(error, SessionNotFoundError):
                self._connection = None
                await connection.retire()
            else:
                # The protocol says 404, but many servers say 400, as for a bad call. A listing tells the two apart.
                await asyncio.shield(self._start_refresh())
        return connection is not self._connection

    def _did_not_run(self, failure: _Failure) -> ToolError:
        what, advice = "refused the call" if failure.status else "cannot be reached", ""
        if failure.status in (401, 403):
            advice = " Its credentials are missing, expired or do not allow this. Say so in your answer."
        elif failure.retry_after:
            advice = f" It is safe to call again in {math.ceil(failure.retry_after):,} s."
        elif failure.temporary:
            advice = " It is safe to call again later."
        return ToolError(f"The MCP server {self._name} {what}, so the tool did not run. {failure.text}{advice}")

    async def _connected(self) -> Connection | None:
        if not (self._connection and self._connection.client):
            self._start_refresh()
        if self._refreshing:
            await asyncio.shield(self._refreshing)
        return self._connection

    def _start_refresh(self) -> asyncio.Task[None]:
        """Start a refresh, or join the one under way. It belongs to no job, so that no job's cancel can end it."""
        if not self._refreshing or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._refresh(), context=Context())
        return self._refreshing

    async def _refresh(self) -> None:
        """List the tools, which also shows that the server answers. If it does not, reconnect."""
        if old := self._connection:
            failure = await self._list(old, self._settings.timeout)
            if not failure or failure.status == 429:
                return
            # After any other status the session may still be good, so it is kept until a new one works.
            if failure.status in (None, 400, 404):
                self._connection = None
                await old.retire()
        new = Connection(self._name, self._settings)
        if await self._list(new, self._settings.start_timeout) is not None:
            await new.retire()
            return
        old, self._connection = self._connection, new
        if old:
            await old.retire()

    async def _list(self, connection: Connection, seconds: float) -> _Failure | None:
        with recording() as requests:
            try:
                async with asyncio.timeout(seconds):
                    listed = await self._list_all_pages(await connection.opened())
                tools = await asyncio.to_thread(make_tools, self._name, self._settings, listed, self.call)
            except Exception as error:
                failure = self._failure_of(error, requests, seconds)
                if detail := f"HTTP {failure.status}" if failure.status else await connection.last_stderr_line():
                    failure = replace(failure, text=f"{failure.text} Its last words: {detail[:_MAX_FAULT_CHARS]}")
                if failure.text != self._last_failure.text:
                    logger.warning("MCP server %s is unavailable. %s", self._name, failure.text)
                self._last_failure, self._down_since = failure, self._down_since or time.monotonic()
                return failure
        self._known, self._listed_at = Listing(tools), time.monotonic()
        self._last_failure, self._down_since = _DISCONNECTED, None
        return None

    async def _list_all_pages(self, client: Client) -> list[types.Tool]:
        wanted, tools, cursor = self._settings.tools, list[types.Tool](), None
        for _ in range(MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += [tool for tool in page.tools if not wanted or tool.name in wanted]
            if len(tools) > MAX_TOOLS:
                advice = f"Choose some in AIRWING_MCP__{self._name.upper()}__TOOLS."
                raise ValueError(f"It has more than {MAX_TOOLS} tools. {advice}")
            if not (cursor := page.next_cursor):
                return tools
        raise ValueError(f"Its list of tools has more than {MAX_PAGES:,} pages.")

    def _failure_of(self, error: BaseException, requests: RequestLog, seconds: float) -> _Failure:
        if inner := getattr(error, "exceptions", None):  # the SDK's task groups wrap what they raise
            return self._failure_of(inner[0], requests, seconds)
        if isinstance(error, TimeoutError):
            return _Failure(f"It did not answer within {seconds:g} seconds.", timed_out=True)
        temporary = requests.status in (429, 502, 503, 504) or could_not_connect(error)
        error = error.__cause__ if isinstance(error.__cause__, httpx2.HTTPError) else error
        text = str(error) or type(error).__name__
        if isinstance(error, MCPError) and error.data:
            text += f" {json.dumps(error.data, ensure_ascii=False)}"
        text = f"{self._settings.mask(text)[:_MAX_FAULT_CHARS].rstrip('.')}."
        return _Failure(text, requests.status, temporary, requests.retry_after)
