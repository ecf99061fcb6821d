"""Start-up checks that Airwing supports a Redis server and the format of its data."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from redis.exceptions import ResponseError

from ...records import ConfigError
from .connection import RedisConnection
from .keys import KEY_VERSION
from .scripts import start_blocking

MIN_VERSION = 7


def server_info(connection: RedisConnection) -> dict[str, Any]:
    """The reply to INFO. Empty if the server refuses it, as it does for a restricted user."""
    connection.call("PING")
    with suppress(ResponseError, ConfigError):
        return connection.call("INFO")
    return {}


def require_usable(connection: RedisConnection) -> None:
    """Refuse a Cluster, an old server or newer data, and mark a new namespace with its format."""
    require_supported(connection, server_info(connection))
    start_blocking(connection, "mark_format", {"format": KEY_VERSION})


def require_no_archive(connection: RedisConnection) -> None:
    """For a process that has no database: refuse a namespace of which anything has moved to an archive."""
    if start_blocking(connection, "archive/attach", {})[3]:
        raise ConfigError("This namespace has archived sessions. Set AIRWING_DATABASE_URL to their database.")


def require_supported(connection: RedisConnection, info: dict[str, Any]) -> None:
    if info.get("cluster_enabled"):
        raise connection.cluster_refusal()
    version = str(info.get("redis_version", MIN_VERSION))
    if int(version.partition(".")[0]) < MIN_VERSION:
        raise ConfigError(f"Redis at {connection.address} is version {version}. Airwing needs {MIN_VERSION} or later.")
