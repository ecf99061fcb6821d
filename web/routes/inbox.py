"""The jobs that wait for a person."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query

from ... import records
from ...client import AsyncClient
from ...client.client import backend_of
from ...records import JobInfo, JobStatus, bounds
from ...stores.protocols.waits import wait_keeper_of
from ..callers import Caller, needs
from ..disclosure import shown_job
from .common import AppCaller, AppClient, Cursor, Limit, Page, not_a_cursor

MAX_SEARCHED_JOBS = 2_000

_STATUSES = (JobStatus.WAITING, JobStatus.RUNNING)
_Reader = Callable[[str | None, int], Awaitable[tuple[records.Page[JobInfo], int | None]]]
_Text = Annotated[
    str, Query(max_length=4_096, description="A part of the title, session, agent, tenant, tool's name or arguments.")
]

router = APIRouter(tags=["Jobs"])


@dataclass(frozen=True)
class Inbox(Page[JobInfo]):
    """One page of the inbox. `total` counts all of its jobs, whatever `text` is."""

    total: int | None


@router.get("/inbox", openapi_extra=needs("read"))
async def list_inbox(
    client: AppClient, caller: AppCaller, limit: Limit = 100, cursor: Cursor = None, text: _Text = ""
) -> Inbox:
    """The jobs that have `pending` calls, children included. The one that has waited longest is first.

    One request looks at up to 2,000 jobs, so a page can be short or empty and still have a `cursor`.
    """
    keeper = wait_keeper_of(backend_of(client).stores.sessions)
    if keeper and cursor and not bounds.is_count(cursor):
        raise not_a_cursor(cursor)
    read: _Reader = keeper.pending_jobs if keeper else partial(_unfinished_jobs, client)
    found: dict[str, JobInfo] = {}
    unread, wanted = MAX_SEARCHED_JOBS, text.strip().casefold()
    size = limit if keeper and not wanted else bounds.MAX_PAGE
    while True:
        jobs, total = await read(cursor or None, min(size, unread))
        places = [place for place, job in enumerate(jobs) if job.pending and _matches(job, wanted, caller)]
        if len(places) > (room := limit - len(found)):
            size = places[room]  # read again, so that the cursor stops before the first job that does not fit
            continue
        found |= {jobs[place].id: shown_job(caller, jobs[place]) for place in places}
        cursor, unread = jobs.cursor, unread - len(jobs)
        if not cursor or not unread or len(found) == limit:
            return Inbox(list(found.values()), cursor, total)


def _matches(job: JobInfo, text: str, caller: Caller) -> bool:
    if not text:
        return True
    parts = [job.title, job.session, job.agent, "" if caller.tenant else job.tenant or ""]
    for call in job.pending:
        parts.append(f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}")
        parts += (value for value in call.arguments.values() if isinstance(value, str))  # as a card shows it, unescaped
    return any(text in part.casefold() for part in parts)


async def _unfinished_jobs(client: AsyncClient, cursor: str | None, limit: int) -> tuple[records.Page[JobInfo], None]:
    """For a store with no index of pending calls. A queue can be very long, so it is not read."""
    status, _, inner_cursor = (cursor or _STATUSES[0]).partition(":")
    if status not in _STATUSES:
        raise not_a_cursor(cursor)
    jobs = await client.jobs(status=status, limit=limit, cursor=inner_cursor or None)
    following = _STATUSES[1] if status == _STATUSES[0] else None
    return records.Page(jobs, f"{status}:{jobs.cursor}" if jobs.cursor else following), None
