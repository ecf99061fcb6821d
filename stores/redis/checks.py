"""Whether a Redis is one that Airwing can work on."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from redis.exceptions import ResponseError

from ...records import ConfigError
from .keys import FORMAT_VERSION
from .link import Link
from .scripts import run_blocking

MIN_VERSION = 7


def server_info(link: Link) -> dict[str, Any]:
    """Empty where the server does not tell, as a restricted user's does not."""
    link.call("PING")
    with suppress(ResponseError, ConfigError):
        return link.call("INFO")
    return {}


def require_usable(link: Link) -> None:
    """Refuse a Cluster, an old server or newer data, and mark the namespace with this format."""
    require_supported(link, server_info(link))
    run_blocking(link, "mark_format", {"format": FORMAT_VERSION})


def require_supported(link: Link, info: dict[str, Any]) -> None:
    if info.get("cluster_enabled"):
        raise link.cluster_refusal()
    version = str(info.get("redis_version", MIN_VERSION))
    if int(version.partition(".")[0]) < MIN_VERSION:
        raise ConfigError(f"Redis at {link.address} is version {version}. Airwing needs {MIN_VERSION} or later.")
