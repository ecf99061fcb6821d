"""A handle on a group: jobs that share a budget and a cap on how many run at once."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Generator
from contextlib import closing, suppress

from ..records import GroupInfo, NotFound, Usage, bounds
from ..stores.backend import Backend
from ..stores.outages import CLIENT_SECONDS, retry_on_outage
from .blocking import Blocking, blocking, iterate
from .job import AsyncJob, Job


class AsyncGroup:
    """A handle on a group of jobs, from `AsyncClient.group`."""

    def __init__(self, backend: Backend, name: str) -> None:
        self.name = bounds.check_name("group", name)
        self._backend = backend
        self._store = backend.stores.sessions

    def __repr__(self) -> str:
        return f"AsyncGroup({self.name!r})"

    async def info(self) -> GroupInfo:
        return await self._store.group(self.name)

    async def usage(self) -> Usage:
        """What the group's jobs and their children have spent."""
        return (await self.info()).usage

    async def as_completed(self, timeout: float | None = None) -> AsyncGenerator[AsyncJob]:
        """Each of the group's jobs as it ends, however it ends, until none is unfinished."""
        deadline = None if timeout is None else time.monotonic() + bounds.check_seconds("timeout", timeout)
        after, info = 0, await self.info()
        with self._store.watch(f"group:{self.name}") as watch:
            while True:
                while ended := await self._ended_after(after):
                    for after, job_id in ended:  # noqa: B007
                        yield AsyncJob(self._backend, job_id, seen=True)
                earlier, info = info, await retry_on_outage(self.info, CLIENT_SECONDS)
                if info.ended == info.jobs:
                    if earlier == info:
                        return
                    continue
                try:
                    async with asyncio.timeout(deadline and deadline - time.monotonic()):
                        await watch.wait()
                except TimeoutError:
                    raise TimeoutError(
                        f"Group {self.name!r} has {info.jobs - info.ended} unfinished jobs after {timeout:g} s."
                    ) from None

    async def _ended_after(self, after: int) -> list[tuple[int, str]]:
        return await retry_on_outage(lambda: self._store.ended_in(self.name, after, bounds.MAX_PAGE), CLIENT_SECONDS)

    async def cancel(self) -> int:
        """Cancel the group's unfinished jobs, and return how many there were."""
        count = 0
        # The queued ones first, or each running job that is cancelled would make room for one to start.
        # The last pass finds any whose status changed meanwhile. It is the only one that needs the archive.
        for filters in (*({"status": status} for status in ("queued", "waiting", "running")), dict[str, str]()):
            cursor = None
            while True:
                page = await self._store.jobs({"group": self.name, **filters}, cursor, bounds.MAX_PAGE)
                for job in page:
                    with suppress(NotFound):
                        count += not job.status.ended and await self._backend.queue.cancel(job.id)
                if not (cursor := page.cursor):
                    break
        return count


class Group(Blocking[AsyncGroup]):
    """The sync twin of `AsyncGroup`."""

    info = blocking(AsyncGroup.info)
    usage = blocking(AsyncGroup.usage)
    cancel = blocking(AsyncGroup.cancel)

    @property
    def name(self) -> str:
        return self._inner.name

    def as_completed(self, timeout: float | None = None) -> Generator[Job]:
        with closing(iterate(self._inner.as_completed(timeout))) as jobs:
            yield from map(Job, jobs)
