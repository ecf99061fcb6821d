"""Serves one HTTP request with the MCP SDK."""

from __future__ import annotations

import logging
import threading
from importlib.metadata import version
from typing import Any

from fastapi import Request, Response
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from ....stores.queue.submission import SubmitOptions
from ...callers import Caller
from ...errors import to_api_error
from ..jobs import callers_trace
from .calls import ToolCalls
from .tools import list_tools

MAX_BODY_BYTES = 16 << 20
_VERSION = version("airwing")
_INSTRUCTIONS = (
    "Each agent's tool starts a background job and waits for its answer. If the job takes longer, you get its "
    "job_id: call get_job with that, and do not start the job again."
)

# It announces its start and its end, which here would be two lines for each request.
logging.getLogger(StreamableHTTPSessionManager.__module__).setLevel(logging.WARNING)


class McpResponse(Response):
    """A stateless MCP server that lives for one request, and knows only its caller.

    The SDK's usual one lives in the app's lifespan, which never runs for an app that is mounted in another.
    """

    def __init__(self, caller: Caller, options: SubmitOptions, stopping: threading.Event) -> None:
        super().__init__()
        self._caller, self._calls = caller, ToolCalls(caller, options, stopping)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server = Server[Any](
            "airwing",
            version=_VERSION,
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            get_tool_input_schema=lambda _: None,  # no argument is a header, so a call need not list the tools
        )
        manager = StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=MAX_BODY_BYTES)
        with callers_trace(Request(scope)):
            async with manager.run():
                await manager.handle_request(scope, receive, send)

    async def _list_tools(self, _: ServerRequestContext[Any], __: object) -> types.ListToolsResult:
        try:
            return types.ListToolsResult(tools=await list_tools(self._caller, self._calls.options.get("mode")))
        except Exception as error:
            raise MCPError(types.INTERNAL_ERROR, to_api_error(error, self._caller).message) from None

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """An error is a result, so that the calling model reads it. Only an unknown tool is the protocol's error."""
        try:
            return await self._calls.call(params.name, params.arguments or {}, context.session.report_progress)
        except MCPError:
            raise
        except Exception as error:
            text = to_api_error(error, self._caller).message
            return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
