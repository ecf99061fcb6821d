"""Erasing a tenant. Each step is safe to repeat, so a worker can take over an erasure whose caller has died."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator

from ...records import ErasureReport, SessionInfo, StoreUnavailable, bounds
from ...records.tenants import split_name
from ..bundle import Stores
from ..redis.tenants import ERASURE_LEASE_SECONDS
from ..redis.webhooks import WebhookStore
from .stores import TenantStores, require_tenants

SETTLE_SECONDS = 1.0
"""The last pass begins no sooner than this after writes were shut out, so that one that was under way has landed."""

_SESSIONS_AT_ONCE = 50
_LEFTOVERS = (
    "group",
    "reserved:group",
    "woken:group",
    "waitlist:group",
    "waitlist-state:group",
    "unacknowledged",
    "usage",
)


async def erase(stores: Stores, tenant: str) -> ErasureReport:
    """Raises StoreUnavailable if a store is down. The tenant then stays shut, and workers do the rest."""
    held = await require_tenants(stores.sessions).tenants.hold_erasure(tenant, None)
    assert held
    return await _Erasure(stores, tenant, held[0]).run()


async def resume_erasures(stores: Stores) -> list[ErasureReport]:
    """Finish the erasures whose process has died."""
    records, reports = require_tenants(stores.sessions).tenants, list[ErasureReport]()
    while found := await records.abandoned_erasure():
        reports.append(await _Erasure(stores, *found).run())
    return reports


class _Ended(Exception):
    """Another process has finished the erasure."""


class _Erasure:
    """One process's work on an erasure."""

    def __init__(self, stores: Stores, tenant: str, began: str) -> None:
        self._stores, self._tenant, self._began = stores, tenant, began
        self._sessions = require_tenants(stores.sessions)
        self._records, self._own = self._sessions.tenants, TenantStores(stores, tenant, create=False, shared=())
        self._schedules = self._sessions.schedules.within(tenant, create=False)
        self._counts: dict[str, int] = {}

    async def run(self) -> ErasureReport:
        renewing = asyncio.create_task(self._renew())
        try:
            await self._records.cancel_jobs(self._tenant)
            await self._count()
            await self._remove_all()
            await asyncio.sleep(SETTLE_SECONDS - await self._hold())
            await self._remove_all()
            await self._records.drop_unused_lanes()
            await self._records.announce_erasure()
            await asyncio.to_thread(self._stores.library.prune)
            report = await self._records.end_erasure(self._tenant, self._began)
        except _Ended:
            report = None
        finally:
            renewing.cancel()
        return report or ErasureReport(tenant=self._tenant, **self._counts)

    async def _hold(self) -> float:
        """Renew the lease, and return the erasure's age in seconds."""
        if not (held := await self._records.hold_erasure(self._tenant, self._began, self._counts)):
            raise _Ended
        return held[1]

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(ERASURE_LEASE_SECONDS / 3)
            try:
                await self._records.hold_erasure(self._tenant, self._began)
            except StoreUnavailable:
                continue

    async def _pages_of_sessions(self) -> AsyncGenerator[list[SessionInfo]]:
        below = None
        while found := await self._sessions._list_sessions(below, _SESSIONS_AT_ONCE, self._tenant):  # pyright: ignore[reportPrivateUsage]
            yield [session for _, session in found]
            below = found[-1][0]

    async def _schedule_names(self) -> AsyncGenerator[str]:
        name = None
        while page := await self._schedules.page(name, bounds.MAX_PAGE):
            for name in (schedule.name for schedule in page):
                yield name

    async def _count(self) -> None:
        """Count for the report. It comes first, since deleting a session deletes its children's sessions."""
        jobs = [session.jobs async for page in self._pages_of_sessions() for session in page]
        notebooks = [self._own.notebook(name) for name in await self._records.notebooks(self._tenant)]
        self._counts = {
            "jobs": sum(jobs),
            "sessions": len(jobs),
            "schedules": len([name async for name in self._schedule_names()]),
            "collections": len(await asyncio.to_thread(self._own.library.names)),
            "notebooks": await asyncio.to_thread(lambda: sum(notes.count() > 0 for notes in notebooks)),
        }

    async def _remove_all(self) -> None:
        await self._hold()
        await WebhookStore(self._sessions).erase(self._tenant)
        await self._records.finish_tasks()
        async for name in self._schedule_names():
            await self._schedules.delete(name)
        async for page in self._pages_of_sessions():
            await asyncio.gather(*(self._own.delete_session(session.id) for session in page))
            await self._hold()
        for name in await asyncio.to_thread(self._own.library.names):
            await asyncio.to_thread(self._own.library.collection(name).delete)
        for name in await self._records.notebooks(self._tenant):
            await asyncio.to_thread(self._own.drop_notebook, name)
        async for kind, name in self._records.scan(self._tenant, ("session", *_LEFTOVERS)):
            if kind == "session":  # reserved for files, and never listed
                await self._own.delete_session(split_name(name)[1])
            else:
                await self._records.unlink(kind, name)
        await self._remove_deleted()

    async def _remove_deleted(self) -> None:
        """Clean up after sessions that were deleted earlier. Workers would, but there may be none."""
        if archiver := self._stores.archiver:
            await asyncio.to_thread(archiver.erase_tenant, self._tenant)
        while scopes := await self._records.garbage():
            await self._stores.collect(scopes)
        if database := self._stores.database:
            await database.run(database.flush_deletions)
