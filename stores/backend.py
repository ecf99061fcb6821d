"""Connecting a client or a worker to the stores and the job queue."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from .bundle import Stores, redis_stores
from .loop_thread import LoopThread
from .queue.celery_broker import CeleryBroker
from .queue.job_queue import JobQueue

if TYPE_CHECKING:
    from ..config.settings import Settings
    from .redis.connection import RedisConnection


@dataclass(frozen=True)
class Backend:
    """The stores and the job queue of one namespace, with the settings that they were opened with."""

    settings: Settings
    stores: Stores
    queue: JobQueue
    connection: RedisConnection | None = None


def connect(settings: Settings, thread: LoopThread) -> Backend:
    """Connections are made on first use, and live on `thread`."""
    # Imported here: redis-py and pydantic-settings take longer to load than all the rest of the client.
    from ..config.dev import redis_url
    from .migration.guard import LocationGuard
    from .migration.locations import Locations
    from .redis.connection import RedisConnection

    connection = RedisConnection(redis_url(settings), settings.namespace, settings.wait_replicas, thread)
    stores = redis_stores(
        connection, settings, lambda database: LocationGuard(Locations(connection, settings, database))
    )
    return Backend(settings, stores, JobQueue(stores, CeleryBroker(connection)), connection)
