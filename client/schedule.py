"""A handle on a schedule: a job for each tick of a cron expression."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from ..records import InvalidInput, Page, ScheduleInfo, bounds
from ..stores.backend import Backend
from ..stores.queue.submission import SubmitOptions
from .blocking import Blocking, blocking
from .listings import check_limit, fill_page

if TYPE_CHECKING:
    from ..stores.redis.schedules import ScheduleRecords


class AsyncSchedule:
    """A handle on a schedule, from `AsyncClient.schedule`."""

    def __init__(self, backend: Backend, name: str) -> None:
        self.name = bounds.check_name("schedule's name", name)
        self._records = _records(backend)

    def __repr__(self) -> str:
        return f"AsyncSchedule({self.name!r})"

    async def info(self) -> ScheduleInfo:
        return await self._records.read(self.name)

    async def pause(self) -> None:
        """Submit nothing until `resume`. A job that has been submitted goes on."""
        await self._records.pause(self.name)

    async def resume(self) -> None:
        """Go on from the next tick. Those that passed during the pause get no job."""
        from ..stores.queue.cron import Cron

        while True:
            info = await self.info()
            after = max(await self._records.now(), round(info.last_at.timestamp() * 1000) if info.last_at else 0)
            if await self._records.resume(info, Cron(info.cron, info.timezone).next_after(after)):
                return

    async def delete(self) -> None:
        """Delete the schedule, if there is one. Its jobs stay."""
        await self._records.delete(self.name)


class Schedule(Blocking[AsyncSchedule]):
    """The sync twin of `AsyncSchedule`."""

    info = blocking(AsyncSchedule.info)
    pause = blocking(AsyncSchedule.pause)
    resume = blocking(AsyncSchedule.resume)
    delete = blocking(AsyncSchedule.delete)

    @property
    def name(self) -> str:
        return self._inner.name


async def set_schedule(
    backend: Backend, name: str, prompt: str | None, cron: str | None, timezone: str | None, options: SubmitOptions
) -> AsyncSchedule:
    from ..stores.queue.cron import Cron
    from ..stores.queue.schedules import define

    handle, records = AsyncSchedule(backend, name), _records(backend)
    if prompt is None and cron is None and timezone is None and not options:
        return handle
    if prompt is None or cron is None:
        raise InvalidInput(
            "A schedule is set whole, so it needs a prompt and cron=. For a handle on one, give its name alone."
        )
    # In a thread, since the first call lists the time zones on disk.
    times = await asyncio.to_thread(Cron.checked, cron, "UTC" if timezone is None else timezone)
    definition = await define(backend.settings, name, prompt, times, options)
    await records.save(name, definition, times.next_after)
    return handle


async def list_schedules(backend: Backend, limit: int, cursor: str | None) -> Page[ScheduleInfo]:
    check_limit("schedules", limit)
    cursor = cursor and bounds.check_text("cursor", cursor, 16 * bounds.MAX_NAME_CHARS)
    return await fill_page(_records(backend).page, limit, cursor)


def _records(backend: Backend) -> ScheduleRecords:
    from ..stores.redis.schedules import require_schedules  # here, since redis-py is slow to load

    return require_schedules(backend.stores.sessions)
