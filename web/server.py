"""Makes the app and serves it. Importing this needs neither FastAPI nor uvicorn."""

from __future__ import annotations

import errno
import resource
import socket
import sys
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ..client import AsyncClient
from ..config.settings import load_settings
from ..records import ConfigError
from .addresses import is_loopback

if TYPE_CHECKING:
    from fastapi import FastAPI

_OPEN_FILES = 10_240


def create_app(client: AsyncClient | None = None) -> FastAPI:
    """The API and the console as an ASGI app, over `client` or else `AsyncClient()`. Keys are `AIRWING_API_KEYS`."""
    if missing := [name for name in ("fastapi", "uvicorn", "prometheus_client", "ag_ui") if not find_spec(name)]:
        raise ConfigError(f"The server needs {' and '.join(missing)}. Install Airwing with its extra `web`.")
    from .app import build_app

    keys, origins = _keys(), load_settings().cors_origins
    if origins and not keys:
        raise ConfigError("AIRWING_CORS_ORIGINS needs AIRWING_API_KEYS, or those sites' pages would be the operator.")
    return build_app(client or AsyncClient(), keys, origins)


def serve(host: str, port: int) -> None:
    """Serve until SIGINT or SIGTERM, and then return. Port 0 takes a free one."""
    family, address = _resolve(host, port)
    if not is_loopback(address) and not _keys():
        raise ConfigError(
            f"Without keys, the server listens on loopback only, not on {host!r}. Set AIRWING_API_KEYS to open it."
        )
    app = create_app()
    from .process import HttpServer

    with _listen(family, address, port) as listener:
        _allow_many_connections()
        shown = f"[{address}]" if family == socket.AF_INET6 else address
        print(f"Console and API: http://{shown}:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
        HttpServer(app).run([listener])


def _keys() -> list[str]:
    return [key.get_secret_value() for key in load_settings().api_keys]


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, str]:
    if not 0 <= port <= 65_535:
        raise ConfigError(f"A port is a number from 0 to 65535, not {port}.")
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot find the address of {host!r}: {error}.") from None
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, str(address[0])


def _listen(family: socket.AddressFamily, address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(f"Port {port} is in use. Stop what listens there, or choose another port.") from None
        raise ConfigError(f"Cannot listen on {address}, port {port}: {error.strerror}.") from None
    # Connections inherit this. asyncio would set it only on a socket that was made with IPPROTO_TCP.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _allow_many_connections() -> None:
    """Raise the limit on open files. Each event stream holds a socket, and the default is 1,024 (256 on macOS)."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
