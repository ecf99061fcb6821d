"""Workers and queues, and the agents and modes that they offer."""

from __future__ import annotations

from dataclasses import dataclass

from fastapi import APIRouter

from ...client.catalog import Catalog, read_catalog
from ...client.client import backend_of
from ...records import QueueInfo, WorkerInfo, bounds
from ...stores.redis.fleet import backlog_by_agent
from ...stores.tenants.stores import keeps_tenants
from ..callers import needs
from .common import AppClient, Cursor, Limit, Page, page_by_name, page_in_order

router = APIRouter(tags=["Fleet"])


@dataclass(frozen=True)
class AgentBacklog:
    """The jobs of one agent and mode that wait for a worker.

    `abandoned` are still marked as running, but their worker was lost and no other has swept since. `workers` counts
    the live workers that have this agent and this mode.
    """

    mode: str
    agent: str
    ready: int
    abandoned: int
    workers: int


@router.get("/workers")
async def list_workers(client: AppClient, limit: Limit = 100, cursor: Cursor = None) -> Page[WorkerInfo]:
    """The live workers."""
    return page_by_name(await client.workers(), limit, cursor, lambda worker: worker.id)


@router.get("/queues")
async def list_queues(client: AppClient, limit: Limit = 100, cursor: Cursor = None) -> Page[QueueInfo]:
    """For each mode that has had a job, the jobs that are ready for a worker."""
    return page_by_name(await client.queues(), limit, cursor, lambda queue: queue.mode)


@router.get("/backlog")
async def list_backlog(client: AppClient, limit: Limit = 100, cursor: Cursor = None) -> Page[AgentBacklog]:
    """The jobs that wait for a worker, for up to 1,000 pairs of a mode and an agent.

    It is empty with a session store of your own.
    """
    store = keeps_tenants(backend_of(client).stores.sessions)
    rows = await backlog_by_agent(store, bounds.MAX_PAGE) if store else []
    workers = [worker for worker in await client.workers() if not worker.draining]
    backlog = [
        AgentBacklog(mode, agent, ready, abandoned, sum(mode in w.modes and agent in w.agents for w in workers))
        for mode, agent, ready, abandoned in rows
    ]
    return page_in_order(backlog, limit, cursor)


@router.get("/catalog", openapi_extra=needs())
async def get_catalog(client: AppClient) -> Catalog:
    """The agents that live workers have, and the modes. A tenant gets only those that it may submit to."""
    return await read_catalog(backend_of(client))
