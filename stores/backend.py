"""Connecting a client or a worker to the stores and the job queue."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from ..records.tenants import check_tenant
from .bundle import Stores, redis_stores
from .loop_thread import LoopThread
from .queue.celery_broker import CeleryBroker
from .queue.job_queue import JobQueue
from .tenants.sessions import operators_alone
from .tenants.stores import TenantStores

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
    tenant: str | None = None
    _whole: Backend | None = None

    @property
    def fleet(self) -> Backend:
        """The operator's backend. What it gives must not reach a tenant."""
        return self._whole or self

    def within(self, tenant: str | None, *, create: bool = True) -> Backend:
        """The backend of a tenant. The operator may take any tenant's, and None changes nothing."""
        if tenant is None or check_tenant(tenant) == self.tenant:
            return self
        if self.tenant:
            raise operators_alone("name another tenant")
        stores = TenantStores(self.stores, tenant, create=create, known_modes=self._known_modes)
        return replace(self, stores=stores, queue=self.queue.on(stores), tenant=tenant, _whole=self)

    @cached_property
    def _known_modes(self) -> list[str]:
        return list(self.settings.all_modes())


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
