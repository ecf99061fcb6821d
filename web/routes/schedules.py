"""Schedules: a job for each tick of a cron expression."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from typing import Annotated, Any, cast

from fastapi import APIRouter
from pydantic import Field

from ...client.client import backend_of
from ...records import InvalidInput, ScheduleInfo
from ...stores.queue.cron import Cron
from ...stores.queue.schedules import define, options_of
from ...stores.queue.submission import SubmitOptions
from ...stores.redis.schedules import require_schedules
from ..callers import needs
from ..names import Name
from .common import AppCaller, AppClient, Cursor, Limit, Page
from .job_bodies import EncodedFile, JobFields
from .jobs import check_retention

router = APIRouter(prefix="/schedules", tags=["Schedules"])


class NewSchedule(JobFields):
    """A job to submit at each tick. With `if_busy`, `reject` skips a tick while the last job is unfinished."""

    cron: Annotated[str, Field(examples=["30 9 * * MON-FRI"])]
    """Minute, hour, day of the month, month and day of the week."""
    timezone: Annotated[str | None, Field(examples=["Europe/Paris"])] = None
    """An IANA name. By default, UTC."""


class ScheduleChange(JobFields):
    """Changes to a schedule. A field that is left out stays as it is, and null removes an option."""

    prompt: str | None = None  # pyright: ignore[reportIncompatibleVariableOverride]
    cron: str | None = None
    timezone: str | None = None
    files: dict[str, str | EncodedFile | None] | None = None  # pyright: ignore[reportIncompatibleVariableOverride]
    """Files to add or replace, by name. Null removes one. The others stay."""

    def applied_to(self, old: dict[str, Any]) -> dict[str, Any]:
        """The arguments of `client.schedule`, given those that it has now."""
        new = old | {name: value for name, value in self if name in self.model_fields_set}
        if self.limits:
            new["limits"] = self.limits.record()
        if self.files is not None:
            given = {name: f.decode(name) if isinstance(f, EncodedFile) else f for name, f in self.files.items()}
            files: dict[str, object] = {**(old["files"] or {}), **given}
            new["files"] = {name: content for name, content in files.items() if content is not None} or None
        if new["prompt"] is None or new["cron"] is None:
            raise InvalidInput("A schedule cannot be without its `prompt` or its `cron`. Leave one out to keep it.")
        return new


@router.get("", openapi_extra=needs("read"))
async def list_schedules(client: AppClient, limit: Limit = 100, cursor: Cursor = None) -> Page[ScheduleInfo]:
    """The schedules, sorted by name. The operator gets every tenant's too."""
    page = await client.schedules(limit=limit, cursor=cursor)
    return Page(page, page.cursor)


@router.put("/{schedule}", openapi_extra=needs("submit"))
async def set_schedule(client: AppClient, caller: AppCaller, schedule: Name, body: NewSchedule) -> ScheduleInfo:
    """Make a schedule, or replace one. One that is paused stays so."""
    check_retention(caller, options := body.options())
    handle = await client.schedule(schedule, body.prompt, cron=body.cron, timezone=body.timezone, **options)
    return await handle.info()


@router.patch("/{schedule}", openapi_extra=needs("read", "submit"))
async def update_schedule(client: AppClient, caller: AppCaller, schedule: Name, body: ScheduleChange) -> ScheduleInfo:
    """Change some of a schedule's fields. It keeps the others, and its files."""
    backend, handle = backend_of(client), await client.schedule(schedule)
    records = require_schedules(backend.stores.sessions)
    while True:  # until no tick or other change has come between the read and the write
        old, revision = await records.definition(handle.name)
        kept = await asyncio.to_thread(options_of, old)
        options = body.applied_to(kept | {"prompt": old.prompt, "cron": old.cron, "timezone": old.timezone})
        prompt, cron, timezone = (options.pop(name) for name in ("prompt", "cron", "timezone"))
        if body.model_fields_set & {"session", "retention"}:
            check_retention(caller, options)
        times = await asyncio.to_thread(Cron.checked, cron, "UTC" if timezone is None else timezone)
        new = await define(backend.settings, handle.name, prompt, times, cast("SubmitOptions", options))
        new = replace(new, default_mode=old.default_mode, default_retention=old.default_retention)
        if await records.save(handle.name, new, times.next_after, revision):
            return await handle.info()


@router.get("/{schedule}", openapi_extra=needs("read"))
async def get_schedule(client: AppClient, schedule: Name) -> ScheduleInfo:
    return await (await client.schedule(schedule)).info()


@router.post("/{schedule}/pause", status_code=204, openapi_extra=needs("submit"))
async def pause_schedule(client: AppClient, schedule: Name) -> None:
    """Submit nothing until it is resumed."""
    await (await client.schedule(schedule)).pause()


@router.post("/{schedule}/resume", status_code=204, openapi_extra=needs("submit"))
async def resume_schedule(client: AppClient, schedule: Name) -> None:
    """Go on from the next tick. Those that passed during the pause get no job."""
    await (await client.schedule(schedule)).resume()


@router.delete("/{schedule}", status_code=204, openapi_extra=needs("submit"))
async def delete_schedule(client: AppClient, schedule: Name) -> None:
    """Delete the schedule. The jobs that it has submitted stay."""
    await (await client.schedule(schedule)).delete()
