"""What a job's page reads beside the job: the jobs next to it, a request that got no reply, and a file's versions."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query

from ...client import AsyncClient
from ...client.session import file_versions, fold_of
from ...context import FileInfo
from ...context.workspace.files import info_of
from ...records import JobInfo, NotFound, View, bounds
from ...records.log import position_of
from ..callers import needs
from ..disclosure import shown_job
from ..names import Name
from .common import AppCaller, AppClient, Cursor, Limit, Page, page_in_order

_NEAR_THE_END = 10
# Listings run from the newest job, so the next one is sought in ever longer periods.
_PERIODS = (*(timedelta(seconds=8**power / 100) for power in range(9)), None)

router = APIRouter()


@dataclass(frozen=True)
class Neighbours:
    """The jobs that were submitted to a session just before and just after one."""

    previous: JobInfo | None
    next: JobInfo | None


@dataclass(frozen=True)
class SessionContext:
    """The instructions and the messages of a request."""

    instructions: str
    messages: list[dict[str, Any]]


@dataclass(frozen=True)
class FileVersion:
    """One version of a file, and the event that wrote it."""

    file: FileInfo
    event: str
    job_id: str
    time: datetime


@router.get("/jobs/{id}/neighbours", openapi_extra=needs("read"))
async def get_neighbours(client: AppClient, caller: AppCaller, id: Name) -> Neighbours:
    """The job that this one follows up in its session, and its own follow-up."""
    job = await client.job(id).info()
    own = client.for_tenant(job.tenant) if job.tenant and not caller.tenant else client
    jobs = await _jobs_from(own, job)
    jobs += await own.jobs(session=job.session, until=job.created_at, limit=1)
    place = next((place for place, each in enumerate(jobs) if each.id == job.id), 0)
    previous = shown_job(caller, jobs[place + 1]) if place + 1 < len(jobs) else None
    return Neighbours(previous, shown_job(caller, jobs[place - 1]) if place else None)


async def _jobs_from(client: AsyncClient, job: JobInfo) -> list[JobInfo]:
    """The session's jobs from this one's millisecond on, at least as far as the next. Newest first."""
    listing = partial(client.jobs, session=job.session, since=job.created_at)
    if not (page := await listing(limit=_NEAR_THE_END)).cursor:
        return list(page)
    jobs = list[JobInfo]()
    for period in _PERIODS:
        until = job.created_at + period if period else None
        jobs = list(page := await listing(until=until, limit=bounds.MAX_PAGE))
        while page.cursor:
            jobs += (page := await listing(until=until, limit=bounds.MAX_PAGE, cursor=page.cursor))
        if jobs and jobs[0].id != job.id:
            break
    return jobs


@router.get("/sessions/{session}/context", openapi_extra=needs("read"))
async def get_session_context(
    client: AppClient,
    session: Name,
    at: Annotated[str | None, Query(description="The id of the last event to count. By default, the latest.")] = None,
) -> SessionContext:
    """What a model is sent after an event, as in a request that failed. A hook's changes to it are not included."""
    length = None if at is None else position_of(at)
    events = await client.session(session).events(limit=length)
    if length and length > len(events):
        raise NotFound(f"Session {session!r} has no event {at}.")
    fold = await asyncio.to_thread(fold_of, events)
    view = View(step=0, instructions=fold.system_prompt, messages=fold.messages).to_dict()
    return SessionContext(view["instructions"], view["messages"])


@router.get("/sessions/{session}/files/{path}/versions", openapi_extra=needs("read"))
async def list_file_versions(
    client: AppClient, session: Name, path: Name, limit: Limit = 100, cursor: Cursor = None
) -> Page[FileVersion]:
    """A file's versions, newest first."""
    written = await file_versions(client.session(session), path)
    page = page_in_order(list(enumerate(written, 1))[::-1], limit, cursor)
    versions = [FileVersion(info_of(each, number), each.id, each.job_id, each.time) for number, each in page.items]
    return Page(versions, page.cursor)
