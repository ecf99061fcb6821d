"""What a worker provides to each of its jobs."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...config.settings import Settings
from ...stores.bundle import Stores
from ...stores.knowledge.store import KnowledgeStore
from ...stores.outages import retry_on_outage
from ...stores.protocols.scheduler import Scheduler
from ...stores.queue.job_queue import JobQueue
from ...stores.tenants.stores import TenantStores, require_tenants
from ...tools.run.threads import ToolThreads
from ..hooks.metrics import Meter
from ..loop.slot_wait import SlotCount
from ..registry import AgentRegistry


class TenantServices(NamedTuple):
    """What a job names notebooks, collections and its children through. Its lease goes through the worker's own."""

    stores: Stores
    queue: JobQueue


@dataclass
class WorkerServices:
    """The objects that all the jobs of one worker share. Only `process/` uses it: the loop is given its parts."""

    id: str
    stores: Stores
    queue: JobQueue
    registry: AgentRegistry
    threads: ToolThreads
    """Run the application's sync code."""
    knowledge: Sequence[KnowledgeStore] = ()
    """Searched beside each job's own collections."""
    attended: bool = True
    """Whether anybody could approve or answer a call."""
    scheduler: Scheduler | None = None
    """Chooses the job at each claim. Without one, the worker claims the job that a message names."""
    meter: Meter = field(default_factory=Meter)
    slots: SlotCount = field(default_factory=SlotCount)
    draining: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def settings(self) -> Settings:
        return self.registry.settings

    async def within(self, tenant: str | None) -> TenantServices:
        """The stores and the queue of a job of this tenant, or of the operator."""
        if not tenant:
            return TenantServices(self.stores, self.queue)
        info = await retry_on_outage(lambda: require_tenants(self.stores.sessions).tenants.read(tenant))
        stores = TenantStores(self.stores, tenant, create=False, shared=info.shared_knowledge)
        return TenantServices(stores, self.queue.on(stores))
