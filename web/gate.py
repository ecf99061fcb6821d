"""The ASGI middleware that every request passes first."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import contextmanager, nullcontext, suppress

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..client import AsyncClient
from .access import Access, bearer_of, route_of
from .callers import CALLER, Caller
from .errors import ApiError, to_api_error
from .names import routable_path
from .pruning import Pruner
from .revocation import while_valid
from .streams import ERROR_FRAME, error_frame

MAX_BODY_BYTES = 64 << 20
MAX_OPEN_REQUESTS = 5_000
MAX_OPEN_PER_TENANT = 500
_LAST_FRAME_SECONDS = 1.0

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class GateMiddleware:
    """Checks access and limits, adds the security headers, and turns exceptions into error responses."""

    def __init__(self, app: ASGIApp, client: AsyncClient, keys: Sequence[str]) -> None:
        self._app, self._client, self._access, self._pruner = app, client, Access(client, keys), Pruner(client)
        self._open_requests, self._open_by_tenant = 0, Counter[str | None]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._pruner.ensure_running()
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, streaming, caller = False, False, None

        async def reply(message: Message) -> None:
            nonlocal started, streaming
            if message["type"] == "http.response.start":
                started, headers = True, MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
                streaming = headers.get("content-type", "").startswith("text/event-stream")
            elif not message.get("more_body"):
                streaming = False
            await send(message)

        try:
            scope["path"] = routable_path(scope)
            request = HTTPConnection(scope)
            caller = scope[CALLER] = await self._access.identify(request)
            with self._admitted(request, caller):
                key = caller.key
                async with while_valid(self._client, key.tenant, bearer_of(request)) if key else nullcontext():
                    await self._app(scope, _capped(receive), reply)
        except Exception as error:
            api_error = to_api_error(error, caller)
            if not started:
                await api_error.response()(scope, receive, reply)
            elif streaming:
                with suppress(TimeoutError, OSError):  # the reader may have stopped reading, or gone
                    async with asyncio.timeout(_LAST_FRAME_SECONDS):
                        frame = scope.get(ERROR_FRAME, error_frame)(api_error)
                        await send({"type": "http.response.body", "body": frame})

    @contextmanager
    def _admitted(self, request: HTTPConnection, caller: Caller) -> Generator[None]:
        """Counts an open request. Those with a wrong key never get here, so they cannot fill the server."""
        tenant = caller.tenant if caller.key else None
        if tenant and self._open_by_tenant[tenant] >= MAX_OPEN_PER_TENANT:
            message = f"This tenant has {MAX_OPEN_PER_TENANT:,} requests open on this server. Close some streams."
            raise ApiError(429, "too_many_requests", message)
        # A full server is not ready, but it is alive: a restart would cut off every stream.
        if self._open_requests >= MAX_OPEN_REQUESTS and route_of(request) != "/healthz":
            raise ApiError(503, "overloaded", f"This server has {MAX_OPEN_REQUESTS:,} requests open. Start another.")
        _check_size(int(request.headers.get("content-length", 0)))
        self._open_requests += 1
        self._open_by_tenant[tenant] += 1
        try:
            yield
        finally:
            self._open_requests -= 1
            self._open_by_tenant[tenant] -= 1
            if not self._open_by_tenant[tenant]:
                del self._open_by_tenant[tenant]


def _capped(receive: Receive) -> Receive:
    """Enforce the size limit while the body is read, since a chunked body has no Content-Length."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        _check_size(size := size + len(message.get("body", b"")))
        return message

    return counted


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise ApiError(413, "too_large", f"The body is over the limit of {MAX_BODY_BYTES:,} bytes. Send it in parts.")
