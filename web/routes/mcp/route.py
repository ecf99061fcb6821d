"""The MCP endpoint. It speaks JSON-RPC, so the OpenAPI document leaves it out."""

from __future__ import annotations

import asyncio
from importlib import import_module
from importlib.util import find_spec

from fastapi import APIRouter, Request, Response

from ...access import MCP_PATH, is_own_origin
from ...callers import needs
from ...errors import ApiError
from ..common import AppCaller
from ..url_options import UrlOptions

HEADERS = ("Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name", "Mcp-Session-Id")
"""What an MCP client in a browser sends."""

router = APIRouter(include_in_schema=False)


@router.post(MCP_PATH, openapi_extra=needs("read"))
async def serve_mcp(caller: AppCaller, request: Request, options: UrlOptions) -> Response:
    # The protocol requires this even with keys. Without them, the gate has checked the origin and the host.
    if not is_own_origin(request) and not {"*", request.headers["origin"]} & set(request.app.state.cors_origins):
        raise ApiError(403, "forbidden", "This origin's pages cannot use /mcp. List it in AIRWING_CORS_ORIGINS.")
    if not find_spec("mcp"):
        raise ApiError(501, "not_installed", "The MCP server needs the package mcp. Install Airwing's extra `mcp`.")
    await asyncio.to_thread(import_module, "mcp.server")  # slow the first time, which must hold up no stream
    from .server import McpResponse

    return McpResponse(caller, options, request.app.state.stopping)
