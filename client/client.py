"""The clients. `AsyncClient` holds the logic, and `Client` runs it on a background loop."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator, Coroutine, Generator, Mapping, Sequence
from contextlib import closing
from typing import Any, Self, Unpack
from weakref import WeakValueDictionary

from ..records import JobInfo, Page, QueueInfo, ScheduleInfo, SessionInfo, TenantInfo, UsageRow, WorkerInfo
from ..records.queries import Moment
from ..records.tenants import check_tenant
from ..records.usage import check_positive
from ..records.usage_report import DEFAULT_DIMENSIONS
from ..records.webhooks import WebhookInfo
from ..stores.backend import Backend, connect
from ..stores.queue.submission import SubmitOptions, enqueue, new_job_id
from .blocking import THREAD, Blocking, blocking, iterate
from .collection import AsyncCollection, Collection
from .group import AsyncGroup, Group
from .imports.export import import_export
from .job import AsyncJob, Job, mark_unserved
from .listings import job_query, list_jobs, list_sessions
from .notebook import AsyncNotebook, Notebook
from .schedule import AsyncSchedule, Schedule, list_schedules, set_schedule
from .session import AsyncSession, Session
from .tenant import AsyncTenant, Tenant, TenantOptions, set_tenant, tenant_records
from .updates import Update, follow_updates, with_ack
from .usage import report_usage
from .webhook import AsyncWebhook, Webhook, webhook_store

SUBMITS_AT_ONCE = 128
"""Without a cap, a gathered batch is stored whole before its first message goes out, and workers idle meanwhile."""
_submitting = WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore]()
_backends: dict[tuple[object, ...], Backend] = {}


class AsyncClient:
    """The async client. It works from any event loop and after a fork, and has no connections of its own to close."""

    def __init__(self, url: str | None = None, *, namespace: str | None = None, tenant: str | None = None) -> None:
        """With no `url`: `AIRWING_REDIS_URL`, or the `airwing dev` that runs in this folder.

        With `tenant`, the client sees that tenant alone. Without, it is the operator's.
        """
        self._backend = _shared_backend(url, namespace).within(tenant)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        return None

    async def submit(self, prompt: str, **options: Unpack[SubmitOptions]) -> AsyncJob:
        """Queue a job. Once this returns, the job is stored and will reach exactly one end."""
        async with _submitting.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(SUBMITS_AT_ONCE)):
            # Run on the connections' loop, so that its two commands cost one hop between threads and not two.
            work = enqueue(self._backend.queue, self._backend.settings, new_job_id(), prompt, options)
            return AsyncJob(self._backend, await THREAD.run(work), seen=True)

    def job(self, job_id: str) -> AsyncJob:
        return AsyncJob(self._backend, job_id)

    async def jobs(
        self,
        *,
        status: str | None = None,
        agent: str | None = None,
        mode: str | None = None,
        session: str | None = None,
        group: str | None = None,
        parent: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        text: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        tenant: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Page[JobInfo]:
        """A page of jobs, newest first. Pass its `cursor` back for the next, until that is None.

        A job was created from `since` and before `until`; a time without a zone is in UTC. `text` is a part of its
        title, in any case. Each field of `metadata` must equal the job's. The operator gets every tenant's jobs, but
        `session` and `group` are its own unless it names a `tenant`.
        """
        names = {"status": status, "agent": agent, "mode": mode, "session": session, "group": group, "parent": parent}
        query = job_query(names, since, until, text, metadata)
        page = await list_jobs(self._backend.within(tenant).stores.sessions, query, limit, cursor)
        return Page(await mark_unserved(self._backend, page), page.cursor)

    async def sessions(self, *, limit: int = 100, cursor: str | None = None) -> Page[SessionInfo]:
        """A page of sessions, forks included. The one that last got a job, or was last forked off, is first."""
        return await list_sessions(self._backend.stores.sessions, limit, cursor)

    async def usage(
        self, by: Sequence[str] = DEFAULT_DIMENSIONS, *, since: Moment | None = None, until: Moment | None = None
    ) -> list[UsageRow]:
        """Tokens and cost, summed and sorted by any of "day", "agent", "mode", "model" and "tenant".

        Deleted jobs count too. Days are in UTC, and each day that the period touches counts whole.
        `until` is not part of the period.
        """
        return await report_usage(self._backend.stores.sessions, by, since, until)

    def session(self, name: str) -> AsyncSession:
        return AsyncSession(self._backend, name)

    async def import_session(self, export: Mapping[str, Any], name: str | None = None) -> AsyncSession:
        """Restore what `session.export()` gave, as a new session. No job starts. Raises Conflict if it exists."""
        return self.session(await import_export(self._backend, export, name))

    def knowledge(self, name: str = "default") -> AsyncCollection:
        return AsyncCollection(self._backend.stores.library, name)

    async def collections(self) -> list[str]:
        return await asyncio.to_thread(self._backend.stores.library.names)

    def notebook(self, name: str) -> AsyncNotebook:
        return AsyncNotebook(self._backend, name)

    async def group(self, name: str, max_cost: float | None = None, max_running: int | None = None) -> AsyncGroup:
        """The group that `submit(group=name)` adds to. A cap that is given replaces the one that it had."""
        backend, group = self._backend, AsyncGroup(self._backend, name)
        if max_cost is not None:
            check_positive("max_cost", max_cost)
        if max_running is not None:
            check_positive("max_running", max_running, whole=True)
        if max_cost or max_running:
            await backend.queue.set_group(name, max_cost, max_running, backend.settings.retention_seconds)
        return group

    async def schedule(
        self,
        name: str,
        prompt: str | None = None,
        *,
        cron: str | None = None,
        timezone: str | None = None,
        **options: Unpack[SubmitOptions],
    ) -> AsyncSchedule:
        """Submit `prompt` at each tick of `cron`, in `timezone` or else UTC. It replaces a schedule of that name.

        With the name alone, this changes nothing and returns a handle.
        """
        return await set_schedule(self._backend, name, prompt, cron, timezone, options)

    async def schedules(self, *, limit: int = 100, cursor: str | None = None) -> Page[ScheduleInfo]:
        """A page of schedules, by name. The operator gets every tenant's too."""
        return await list_schedules(self._backend, limit, cursor)

    async def tenant(self, name: str, **options: Unpack[TenantOptions]) -> AsyncTenant:
        """The operator's handle on a tenant. A setting that is given replaces the one that it had."""
        return await set_tenant(self._backend, name, options)

    async def tenants(self) -> list[TenantInfo]:
        """Every tenant that has a setting or a key, or has written anything, by name."""
        return await tenant_records(self._backend).all()

    def for_tenant(self, name: str) -> AsyncClient:
        """A client on the same stores that sees this tenant alone."""
        return client_on(self._backend.within(check_tenant(name)))

    def updates(self, consumer: str, timeout: float | None = None) -> AsyncGenerator[Update[Coroutine[Any, Any, None]]]:
        """Every job's status changes, at least once per consumer. Ends only after `timeout` seconds without one."""
        return follow_updates(self._backend.stores.sessions, consumer, timeout)

    async def webhooks(self) -> list[WebhookInfo]:
        """The endpoints that workers have registered, by name. This client need not have their settings."""
        return await webhook_store(self._backend).endpoints()

    def webhook(self, name: str) -> AsyncWebhook:
        """The operator's handle on an endpoint, to list its failed deliveries and send them again."""
        return AsyncWebhook(self._backend, name)

    async def workers(self) -> list[WorkerInfo]:
        """The live workers."""
        return await self._backend.stores.sessions.workers()

    async def queues(self) -> list[QueueInfo]:
        """For each mode that has had a job, the jobs that are ready for a worker."""
        return await self._backend.stores.sessions.queues()


class Client(Blocking[AsyncClient]):
    """`AsyncClient`, blocking. It works across threads, inside a running event loop and after a fork."""

    def __init__(self, url: str | None = None, *, namespace: str | None = None, tenant: str | None = None) -> None:
        super().__init__(AsyncClient(url, namespace=namespace, tenant=tenant))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        return None

    jobs = blocking(AsyncClient.jobs)
    sessions = blocking(AsyncClient.sessions)
    usage = blocking(AsyncClient.usage)
    collections = blocking(AsyncClient.collections)
    schedules = blocking(AsyncClient.schedules)
    tenants = blocking(AsyncClient.tenants)
    webhooks = blocking(AsyncClient.webhooks)
    workers = blocking(AsyncClient.workers)
    queues = blocking(AsyncClient.queues)

    def submit(self, prompt: str, **options: Unpack[SubmitOptions]) -> Job:
        """Queue a job. Once this returns, the job is stored and will reach exactly one end."""
        return Job(THREAD.wait(self._inner.submit(prompt, **options)))

    def job(self, job_id: str) -> Job:
        return Job(self._inner.job(job_id))

    def session(self, name: str) -> Session:
        return Session(self._inner.session(name))

    def import_session(self, export: Mapping[str, Any], name: str | None = None) -> Session:
        """Restore what `session.export()` gave, as a new session. No job starts. Raises Conflict if it exists."""
        return Session(THREAD.wait(self._inner.import_session(export, name)))

    def knowledge(self, name: str = "default") -> Collection:
        return Collection(self._inner.knowledge(name))

    def notebook(self, name: str) -> Notebook:
        return Notebook(self._inner.notebook(name))

    def group(self, name: str, max_cost: float | None = None, max_running: int | None = None) -> Group:
        return Group(THREAD.wait(self._inner.group(name, max_cost, max_running)))

    def schedule(
        self,
        name: str,
        prompt: str | None = None,
        *,
        cron: str | None = None,
        timezone: str | None = None,
        **options: Unpack[SubmitOptions],
    ) -> Schedule:
        return Schedule(THREAD.wait(self._inner.schedule(name, prompt, cron=cron, timezone=timezone, **options)))

    def tenant(self, name: str, **options: Unpack[TenantOptions]) -> Tenant:
        return Tenant(THREAD.wait(self._inner.tenant(name, **options)))

    def webhook(self, name: str) -> Webhook:
        return Webhook(self._inner.webhook(name))

    def for_tenant(self, name: str) -> Client:
        client = Client.__new__(Client)
        client._inner = self._inner.for_tenant(name)
        return client

    def updates(self, consumer: str, timeout: float | None = None) -> Generator[Update[None]]:
        with closing(iterate(self._inner.updates(consumer, timeout))) as updates:
            for update in updates:
                yield with_ack(update, lambda ack=update.ack: THREAD.wait(ack()))


def _shared_backend(url: str | None, namespace: str | None) -> Backend:
    """Clients with the same settings share their connections, so one per request costs no more than one in all."""
    from pydantic import SecretStr

    from ..config.dev import database_url, redis_url
    from ..config.settings import load_settings

    def unmasked(value: object) -> str:
        return value.get_secret_value() if isinstance(value, SecretStr) else str(value)

    settings = load_settings(redis_url=url, namespace=namespace)
    values = json.dumps(settings.model_dump(), default=unmasked)  # `model_dump_json` masks every secret alike
    key = (values, redis_url(settings), database_url(settings), settings.data_dir.resolve())
    return _backends.get(key) or _backends.setdefault(key, connect(settings, THREAD))


def client_on(backend: Backend) -> AsyncClient:
    """A client on stores that are open already."""
    client = AsyncClient.__new__(AsyncClient)
    client._backend = backend  # pyright: ignore[reportPrivateUsage]
    return client


def backend_of(client: AsyncClient) -> Backend:
    return client._backend  # pyright: ignore[reportPrivateUsage]
