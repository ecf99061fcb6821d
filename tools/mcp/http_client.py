"""The HTTP client for an MCP server. It records each request's status and Retry-After, which the SDK's errors omit."""

from __future__ import annotations

import json
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import httpx2
from mcp import MCPError, types

from ...config.settings import McpSettings
from ...records.provider_errors import parse_retry_after

_MAX_RETRY_AFTER = 1e12  # a longer wait is ignored as malformed

# Statuses that turn a request away before any tool runs. A gateway can send 408, 409, 424 or a 5xx after one has.
_REFUSALS = frozenset({301, 307, 308, 400, 401, 402, 403, 404, 405, 406, 407, 410, 413, 414, 415, 421, 422, 429, 431})

# The SDK sends a request in the context of the task that made it, so each task sees only its own requests.
_current = ContextVar["RequestLog | None"]("airwing_mcp_exchange", default=None)


@dataclass(slots=True)
class RequestLog:
    """A record of the HTTP requests of one call or one listing. It stays empty on stdio."""

    status: int | None = None
    """The last request's status, unless it succeeded."""
    retry_after: float | None = None
    calls_sent: int = 0
    """One call can take several requests: a redirect, or a round that the server asks for."""
    calls_refused: int = 0

    def never_ran(self, error: BaseException) -> bool:
        """Whether it is certain that the call which ended in `error` did not reach its tool."""
        if not isinstance(error, MCPError) or error.code == types.MISSING_REQUIRED_CLIENT_CAPABILITY:
            return False  # that code comes with a 400, but a tool can raise it halfway through
        unsent = 1 if self.status is None and could_not_connect(error) else 0
        return 0 < self.calls_sent == self.calls_refused + unsent


@contextmanager
def recording() -> Generator[RequestLog]:
    token = _current.set(requests := RequestLog())
    try:
        yield requests
    finally:
        _current.reset(token)


def could_not_connect(error: BaseException) -> bool:
    cause = error.__cause__
    failed = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
    # A GET that fails was resuming the reply to a call that did arrive.
    return failed and cause.request.method == "POST"


def http_client(settings: McpSettings) -> httpx2.AsyncClient:
    async def note_request(request: httpx2.Request) -> None:
        if (requests := _current.get()) and (method := _method_of(request)):
            requests.status = requests.retry_after = None
            if method == "tools/call":
                requests.calls_sent += 1
                # Connecting must fail before the call times out, or a call that was never sent would be unknown.
                connect = min(settings.start_timeout, settings.timeout / 2)
                request.extensions["timeout"] = httpx2.Timeout(None, connect=connect).as_dict()

    return httpx2.AsyncClient(
        headers={name.replace("_", "-"): value.get_secret_value() for name, value in settings.headers.items()},
        timeout=httpx2.Timeout(None, connect=settings.start_timeout),
        limits=httpx2.Limits(max_connections=None),
        event_hooks={"request": [note_request], "response": [_note_response]},
    )


async def _note_response(response: httpx2.Response) -> None:
    if not response.is_success and (requests := _current.get()) and (method := _method_of(response.request)):
        requests.status, wait = response.status_code, parse_retry_after(response.headers)
        requests.retry_after = wait if wait is not None and wait < _MAX_RETRY_AFTER else None
        if method == "tools/call" and response.status_code in _REFUSALS:
            requests.calls_refused += 1


def _method_of(request: httpx2.Request) -> str | None:
    """The JSON-RPC method, if this is a request and not a notification or a reply."""
    # A redirected request has its body only as a stream, which is in memory and can be read again.
    message = json.loads(request.read()) if request.method == "POST" else None
    return message.get("method") if message and "id" in message else None
