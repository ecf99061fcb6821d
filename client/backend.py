"""What a client or a worker talks to: the stores and the broker."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..stores.bundle import Stores, redis_stores
from ..stores.loop_thread import LoopThread
from .blocking import THREAD
from .broker import Broker, CeleryBroker

if TYPE_CHECKING:
    from ..config.settings import Settings


@dataclass(frozen=True)
class Backend:
    settings: Settings
    stores: Stores
    broker: Broker


def connect(settings: Settings, thread: LoopThread) -> Backend:
    """Connections are made on first use, and live on `thread`."""
    # Imported here: redis-py and pydantic-settings take longer to load than all the rest of the client.
    from ..config.dev import redis_url
    from ..stores.redis.link import Link

    link = Link(redis_url(settings), settings.namespace, settings.wait_replicas, thread)
    return Backend(settings, redis_stores(link, settings), CeleryBroker(link))


_shared: dict[tuple[str, str, Path], Backend] = {}


def shared_backend(url: str | None, namespace: str | None) -> Backend:
    """Clients with the same settings share their connections, so one per request costs no more than one in all."""
    from ..config.dev import redis_url
    from ..config.settings import load_settings

    settings = load_settings(redis_url=url, namespace=namespace)
    key = (redis_url(settings), settings.model_dump_json(), settings.data_dir.resolve())
    return _shared.get(key) or _shared.setdefault(key, connect(settings, THREAD))
