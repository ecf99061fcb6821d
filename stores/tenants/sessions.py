"""`TenantSessionStore`: the one place where a tenant's jobs, sessions, groups and feed are kept from all others."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

import secrets
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from ...records import (
    CallDecided,
    CallResolved,
    Event,
    Forbidden,
    GroupInfo,
    JobInfo,
    JobQuery,
    MessageAdded,
    Page,
    SessionInfo,
    StatusChange,
    UsageRow,
)
from ...records import transitions as t
from ...records.tenants import qualify
from ..protocols.refusals import refusal
from ..protocols.signals import Watch
from .cursors import Cursors

if TYPE_CHECKING:
    from ..redis.schedules import ScheduleRecords
    from ..redis.sessions import LuaSessionStore

T = TypeVar("T")

_REMEMBERED_JOBS = 1_000


def operators_alone(what: str) -> Forbidden:
    return Forbidden(f"Only the operator can {what}. Use a client, or a key, that has no tenant.")


class TenantSessionStore:
    """The session store as one tenant sees it.

    Names are qualified on their way in, and another tenant's job is unknown. It forwards nothing by default: a method
    that is not written here does not exist for a tenant. A scope is a random id that only the store gives out.
    """

    def __init__(self, store: LuaSessionStore, tenant: str, known_modes: Collection[str], *, create: bool) -> None:
        self._store, self._tenant, self._known_modes, self._create = store, tenant, known_modes, create
        self._own_jobs: set[str] = set()

    def _name(self, name: str) -> str:
        return qualify(self._tenant, name)

    def _optional(self, name: str | None) -> str | None:
        return name and self._name(name)

    async def _owns(self, job_id: str) -> bool:
        """A job never changes hands, so what follows the check cannot race it."""
        return job_id in self._own_jobs or await self.job(job_id) is not None

    async def _own(self, job_id: str) -> str:
        if not await self._owns(job_id):
            raise refusal("no_job", job_id)
        return job_id

    async def _enter(self) -> None:
        await self._store.tenants.enter(self._tenant, create=self._create)

    # Jobs

    async def submit(self, submission: t.Submission) -> tuple[str, Sequence[t.Ready]]:
        qualified = replace(
            submission,
            session=self._name(submission.session),
            group=self._optional(submission.group),
            idempotency_key=self._optional(submission.idempotency_key),
        )
        # Without a list of its own, the tenant may use `known_modes`.
        named = {"new_tenant": self._create and secrets.token_hex(10), "known_modes": "\n".join(self._known_modes)}
        return await self._store._submit(qualified, named)

    async def job(self, job_id: str) -> t.StoredJob | None:
        if not (job := await self._store.job(job_id)) or job.info.tenant != self._tenant:
            return None
        if len(self._own_jobs) >= _REMEMBERED_JOBS:
            self._own_jobs.clear()
        self._own_jobs.add(job_id)
        return job

    async def input(self, job_id: str) -> t.JobInput | None:
        return await self._store.input(job_id) if await self._owns(job_id) else None

    async def unread(self, job_id: str) -> list[Event]:
        return await self._store.unread(job_id) if await self._owns(job_id) else []

    async def read_draft(self, job_id: str, position: int, start: int) -> list[str]:
        return await self._store.read_draft(job_id, position, start) if await self._owns(job_id) else []

    async def read_progress(self, job_id: str, position: int, index: int) -> list[t.ProgressBatch]:
        return await self._store.read_progress(job_id, position, index) if await self._owns(job_id) else []

    async def cancel(self, job_id: str) -> tuple[bool, Sequence[t.Ready]]:
        return await self._store.cancel(await self._own(job_id))

    async def send(self, job_id: str, message: MessageAdded, nonce: str) -> None:
        await self._store.send(await self._own(job_id), message, nonce)

    async def decide(self, job_id: str, decision: CallDecided, fingerprint: str) -> Sequence[t.Ready]:
        return await self._store.decide(await self._own(job_id), decision, fingerprint)

    async def resolve(
        self, job_id: str, resolution: CallResolved, fingerprint: str, *, repeat_only: bool = False
    ) -> Sequence[t.Ready]:
        return await self._store.resolve(await self._own(job_id), resolution, fingerprint, repeat_only=repeat_only)

    # Listings

    async def jobs(self, filters: Mapping[str, str], cursor: str | None, limit: int) -> Page[JobInfo]:
        named: Any = filters
        names = self._query(JobQuery(**named)).names
        return await self._page(lambda inner: self._store.jobs(names, inner, limit), cursor)

    async def pending_jobs(self, cursor: str | None, limit: int) -> tuple[Page[JobInfo], int]:
        return await self._store._pending_jobs(cursor, limit, self._tenant)  # the cursor is a time, and counts nothing

    async def find_jobs(self, query: JobQuery, below: int | None, limit: int) -> list[tuple[int, JobInfo]]:
        return await self._listing(lambda inner: self._store.find_jobs(self._query(query), inner, limit), below)

    async def list_sessions(self, below: int | None, limit: int) -> list[tuple[int, SessionInfo]]:
        return await self._listing(lambda inner: self._store._list_sessions(inner, limit, self._tenant), below)

    def _query(self, query: JobQuery) -> JobQuery:
        session, group = self._optional(query.session), self._optional(query.group)
        return replace(query, tenant=self._tenant, session=session, group=group)

    async def _cursors(self) -> Cursors:
        return Cursors(await self._store.tenants.cursor_secret(), self._tenant)

    async def _page(self, read: Callable[[str | None], Awaitable[Page[T]]], cursor: str | None) -> Page[T]:
        cursors = await self._cursors()
        page = await read(cursor and str(cursors.reveal(int(cursor))))
        return Page(page, page.cursor and str(cursors.hide(int(page.cursor))))

    async def _listing(
        self, read: Callable[[int | None], Awaitable[list[tuple[int, T]]]], below: int | None
    ) -> list[tuple[int, T]]:
        cursors = await self._cursors()
        found = await read(None if below is None else cursors.reveal(below))
        return [(cursors.hide(serial), item) for serial, item in found]

    async def daily_usage(self, first: date | None, last: date | None) -> list[UsageRow]:
        return await self._store._daily_usage(first, last, self._tenant)

    # Sessions

    async def session(self, name: str) -> t.StoredSession | None:
        return await self._store.session(self._name(name))

    async def knowledge_filter(self, session: str) -> dict[str, list[Any]] | None:
        return await self._store.knowledge_filter(self._name(session))

    async def reserve(self, name: str) -> str:
        await self._enter()
        return await self._store.reserve(self._name(name))

    async def read(self, scope: str, after: int, limit: int) -> list[Event]:
        return await self._store.read(scope, after, limit)

    async def fork(self, source: str, target: str, length: int) -> None:
        await self._store.fork(self._name(source), self._name(target), length)

    async def import_session(self, reservation: str, name: str, session: t.ImportedSession) -> None:
        await self._store.import_session(self._name(reservation), self._name(name), session)

    async def session_knowledge(self, name: str) -> list[str] | None:
        return await self._store.session_knowledge(self._name(name))

    async def delete(self, name: str) -> Sequence[str]:
        return await self._store.delete(self._name(name))

    async def collected(self, scope: str) -> None:
        await self._store.collected(scope)

    # Schedules, groups and the feed

    @property
    def schedules(self) -> ScheduleRecords:
        return self._store.schedules.within(self._tenant, create=self._create, known_modes=self._known_modes)

    def watch(self, *topics: str) -> AbstractContextManager[Watch]:
        """A job's topics are watched only for one that has been read, and no other signal carries data."""

        def own(topic: str) -> str:
            kind, _, name = topic.partition(":")
            return {"changes": f"changes:{self._tenant}", "group": f"group:{self._name(name)}"}.get(kind, topic)

        return self._store.watch(*map(own, topics))

    async def set_group(
        self, name: str, max_cost: float | None, max_running: int | None, retention: float
    ) -> Sequence[t.Ready]:
        await self._enter()
        return await self._store.set_group(self._name(name), max_cost, max_running, retention)

    async def group(self, name: str) -> GroupInfo:
        return await self._store.group(self._name(name))

    async def ended_in(self, group: str, after: int, limit: int) -> list[tuple[int, str]]:
        return await self._store.ended_in(self._name(group), after, limit)

    async def changes(self, consumer: str, limit: int, *, reopen: bool) -> list[StatusChange]:
        return await self._store.changes(self._name(consumer), limit, reopen=reopen)

    async def acknowledge(self, consumer: str, change_id: str) -> None:
        await self._store.acknowledge(self._name(consumer), change_id)

    async def workers(self) -> NoReturn:
        raise operators_alone("see the fleet")

    queues = counts = workers
