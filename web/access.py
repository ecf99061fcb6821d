"""Authentication: a tenant's key, the operator's or, where the operator has none, a request from this machine."""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

from starlette.requests import HTTPConnection

from ..client import AsyncClient
from ..client.keys import client_for_key, find_key, has_tenants
from ..client.tenant import KEY_PREFIX
from ..records import Forbidden, InvalidInput
from .addresses import is_local_host, is_loopback
from .callers import OPERATOR, Caller
from .errors import ApiError, unauthorized
from .guesses import GuessThrottle

TENANT_HEADER = "Airwing-Tenant"
MCP_PATH = "/mcp"

# These hold no data, and a browser or a probe must reach them before it has a key.
_PUBLIC_PATHS = ("/", "/docs", "/openapi.json", "/healthz", "/readyz")


def is_public(path: str) -> bool:
    return path in _PUBLIC_PATHS or path.startswith("/static/")


def route_of(request: HTTPConnection) -> str:
    """The path, less any prefix that the app is mounted under."""
    return request.scope["path"].removeprefix(request.scope.get("root_path", ""))


def bearer_of(request: HTTPConnection) -> str:
    """The key that the request brings. Two headers that differ bring none, since either might be the one meant."""
    headers = set(request.headers.getlist("authorization"))
    scheme, _, key = (headers.pop() if len(headers) == 1 else "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


class Access:
    """Finds out who makes a request. Without the operator's keys, it must also be local and same-origin."""

    def __init__(self, client: AsyncClient, keys: Sequence[str]) -> None:
        self._client, self._guesses = client, GuessThrottle()
        self._digests = [hashlib.sha256(key.encode()).digest() for key in keys]

    async def identify(self, request: HTTPConnection) -> Caller:
        if not self._digests:
            _check_local(request)
        if is_public(route := route_of(request)):
            return Caller(self._client)
        if not self._digests:
            _check_same_origin(request)
        caller = await self._authenticate(request)
        if (tenant := _tenant_named(request)) and tenant != caller.tenant:
            if caller.key:
                raise Forbidden(f"Only the operator can act as another tenant. Leave out the header {TENANT_HEADER}.")
            caller = Caller(self._client.for_tenant(tenant), tenant)
        # This also covers what an application mounts here, which `authorize` never sees.
        if not route.startswith("/v1/") and route != MCP_PATH:
            caller.require(OPERATOR)
        return caller

    async def _authenticate(self, request: HTTPConnection) -> Caller:
        secret = bearer_of(request)
        if await self._is_operator(request, secret):
            return Caller(self._client)
        if key := await find_key(self._client, secret):
            return Caller(client_for_key(self._client, key), key.tenant, key)
        if secret:
            await self._guesses.hold()
        raise unauthorized("Send a valid key in the header `Authorization: Bearer KEY`.")

    async def _is_operator(self, request: HTTPConnection, secret: str) -> bool:
        if self._digests:
            # Constant time: the digests have equal length, and all of them are compared.
            given = hashlib.sha256(secret.encode("latin-1")).digest()
            return bool(sum(hmac.compare_digest(given, digest) for digest in self._digests))
        # The header is ignored only where it cannot be a tenant's key that is mistyped, blank or revoked.
        sent = " ".join(request.headers.getlist("authorization"))
        return "authorization" not in request.headers or not (KEY_PREFIX in sent or await has_tenants(self._client))


def _tenant_named(request: HTTPConnection) -> str | None:
    if not (given := request.headers.getlist(TENANT_HEADER)):
        return None
    if len(given) == 1 and given[0] and given[0].isascii():
        with suppress(UnicodeDecodeError):
            return unquote(given[0], errors="strict")
    raise InvalidInput(f"Send {TENANT_HEADER} once, with a tenant's name in percent-encoded UTF-8.")


def _check_local(request: HTTPConnection) -> None:
    """The Host check stops DNS rebinding. The peer check protects an app that is mounted on a public server."""
    if not is_local_host(request.headers.get("host", "")) or (request.client and not is_loopback(request.client.host)):
        message = "Without keys, this server answers only on localhost or 127.0.0.1. Set AIRWING_API_KEYS to open it."
        raise ApiError(403, "forbidden", message)


def is_own_origin(request: HTTPConnection) -> bool:
    """Whether the request comes from one of this server's pages, or from no page."""
    host = request.headers.get("host")
    return request.headers.get("origin") in (None, f"http://{host}", f"https://{host}")


def _check_same_origin(request: HTTPConnection) -> None:
    """Browsers set these two headers, and a page cannot. Another port of localhost is another origin."""
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none") or not is_own_origin(request):
        raise ApiError(403, "forbidden", "Another site's page cannot use this API. Call it from a server.")
