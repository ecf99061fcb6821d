"""The jobs that wait for a person."""

from __future__ import annotations

from fastapi import APIRouter

from ... import records
from ...client import AsyncClient
from ...client.client import backend_of
from ...records import JobInfo, JobStatus, bounds
from ...stores.protocols.waits import wait_keeper_of
from ..callers import needs
from ..disclosure import shown_job
from .common import AppCaller, AppClient, Cursor, Limit, Page, not_a_cursor

MAX_SEARCHED_JOBS = 2_000

# A queue can be very long, so it is not searched. A job there shows again once a worker has taken it.
_STATUSES = (JobStatus.WAITING, JobStatus.RUNNING)

router = APIRouter(tags=["Jobs"])


@router.get("/inbox", openapi_extra=needs("read"))
async def list_inbox(client: AppClient, caller: AppCaller, limit: Limit = 100, cursor: Cursor = None) -> Page[JobInfo]:
    """The waiting and running jobs that have `pending` calls, children included.

    One request looks at up to 2,000 jobs, so a page can be short or empty and still have a `cursor`.
    """
    first, _, inner_cursor = (cursor or _STATUSES[0]).partition(":")
    if first not in _STATUSES:
        raise not_a_cursor(cursor)
    found: dict[str, JobInfo] = {}
    unread = MAX_SEARCHED_JOBS
    for status in _STATUSES[_STATUSES.index(first) :]:
        while (room := limit - len(found)) and unread:
            jobs = await _read_page(client, status, inner_cursor or None, min(unread, bounds.MAX_PAGE), room)
            found |= {job.id: shown_job(caller, job) for job in jobs if job.pending}
            unread -= len(jobs)
            if not (inner_cursor := jobs.cursor or ""):
                break
        else:
            return Page(list(found.values()), f"{status}:{inner_cursor}")
    return Page(list(found.values()), None)


async def _read_page(
    client: AsyncClient, status: JobStatus, cursor: str | None, size: int, room: int
) -> records.Page[JobInfo]:
    """Up to `size` jobs, of which no more than `room` have pending calls."""
    keeper = wait_keeper_of(backend_of(client).stores.sessions) if status is JobStatus.WAITING else None
    if keeper and cursor and not bounds.is_count(cursor):
        raise not_a_cursor(cursor)
    while True:
        if keeper:  # which skips the jobs that sleep
            jobs = await keeper.waiting_for_people(cursor, size)
        else:
            jobs = await client.jobs(status=status, limit=size, cursor=cursor)
        positions = [position for position, job in enumerate(jobs) if job.pending]
        if len(positions) <= room:
            return jobs
        size = positions[room]  # re-read, so that the cursor stops before the first job that does not fit
