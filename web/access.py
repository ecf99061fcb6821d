"""Who may make a request: the holder of a key or, where there are no keys, this machine's own user."""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Sequence

from starlette.requests import HTTPConnection

from .addresses import is_loopback, names_this_machine
from .errors import Refusal

# These hold no data, and a browser or a probe must reach them before it has a key.
_OPEN_PATHS = ("/", "/docs", "/openapi.json", "/healthz", "/readyz")


def is_open(path: str) -> bool:
    return path in _OPEN_PATHS or path.startswith("/static/")


def route_of(request: HTTPConnection) -> str:
    """The path, less any prefix that the app is mounted under."""
    return request.scope["path"].removeprefix(request.scope.get("root_path", ""))


class Access:
    def __init__(self, keys: Sequence[str]) -> None:
        self._digests = [hashlib.sha256(key.encode()).digest() for key in keys]

    def check(self, request: HTTPConnection) -> None:
        guarded = not is_open(route_of(request))
        if not self._digests:
            _check_local(request)
            if guarded:
                _check_same_origin(request)
        elif guarded:
            self._check_key(request.headers.get("authorization", ""))

    def _check_key(self, header: str) -> None:
        scheme, _, key = header.partition(" ")
        # Digests have one length, and every one is compared, so the time taken says nothing of any key.
        given = hashlib.sha256(key.strip().encode("latin-1")).digest()
        if not sum(hmac.compare_digest(given, digest) for digest in self._digests) or scheme.lower() != "bearer":
            message = "Send one of the server's AIRWING_API_KEYS in the header `Authorization: Bearer KEY`."
            raise Refusal(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})


def _check_local(request: HTTPConnection) -> None:
    """The Host check stops DNS rebinding; the peer check, an app that another server has put on a public address."""
    if not names_this_machine(request.headers.get("host", "")) or (
        request.client and not is_loopback(request.client.host)
    ):
        message = "Without keys, this server answers only on localhost or 127.0.0.1. Set AIRWING_API_KEYS to open it."
        raise Refusal(403, "forbidden", message)


def _check_same_origin(request: HTTPConnection) -> None:
    """Browsers set these two headers, and a page cannot. Another port of localhost is another origin."""
    host, origin = request.headers["host"], request.headers.get("origin")
    site = request.headers.get("sec-fetch-site", "none")
    if site not in ("same-origin", "none") or origin not in (None, f"http://{host}", f"https://{host}"):
        raise Refusal(403, "forbidden", "Another site's page cannot use this API. Call it from a server.")
