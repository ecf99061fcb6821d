"""The jobs that wait for a person."""

from __future__ import annotations

from fastapi import APIRouter

from ...records import JobInfo, JobStatus, bounds
from .common import Airwing, Cursor, Limit, Page, not_a_cursor

# A queue can be very long, so it is not searched. A job there shows again once a worker has taken it.
_STATUSES = (JobStatus.WAITING, JobStatus.RUNNING)

router = APIRouter(tags=["Jobs"])


@router.get("/inbox")
async def list_inbox(client: Airwing, limit: Limit = 100, cursor: Cursor = None) -> Page[JobInfo]:
    """The waiting and running jobs that have `pending` calls, children included."""
    first, _, within = (cursor or _STATUSES[0]).partition(":")
    if first not in _STATUSES:
        raise not_a_cursor(cursor)
    found: dict[str, JobInfo] = {}
    for status in _STATUSES[_STATUSES.index(first) :]:
        size = bounds.MAX_PAGE
        while room := limit - len(found):
            jobs = await client.jobs(status=status, limit=size, cursor=within or None)
            places = [place for place, job in enumerate(jobs) if job.pending]
            if len(places) > room:
                size = places[room]  # read it again, so that its cursor stands before the first that does not fit
                continue
            found |= {jobs[place].id: jobs[place] for place in places}
            if not (within := jobs.cursor or ""):
                break
        else:
            return Page(list(found.values()), f"{status}:{within}")
    return Page(list(found.values()), None)
