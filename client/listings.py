"""The clients' listings of jobs and sessions: checking the arguments, and making pages."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, cast

from ..records import InvalidInput, JobInfo, JobQuery, JobStatus, Page, SessionInfo, bounds
from ..records.errors import unknown
from ..records.queries import check_period
from ..records.usage import check_positive
from ..stores.protocols.listings import lister_of, require_lister
from ..stores.protocols.sessions import SessionStore

T = TypeVar("T")

_MAX_TEXT_BYTES = 4 << 10
_FILTERED_PAGE = 200


def job_query(names: Mapping[str, object], since: object, until: object, text: object, metadata: object) -> JobQuery:
    checked = {name: str(bounds.check_name(name, value)) for name, value in names.items() if value is not None}
    if "status" in checked and checked["status"] not in tuple(JobStatus):
        raise InvalidInput(unknown("status", checked["status"], map(str, JobStatus)))
    if "mode" in checked:
        checked["mode"] = checked["mode"].lower()
    start, stop = check_period(since, until)
    part = None if text is None else bounds.check_text("text", text, _MAX_TEXT_BYTES, empty=True)
    return JobQuery(**checked, since=start, until=stop, text=part or None, metadata=_check_metadata(metadata))


def _check_metadata(metadata: object) -> dict[str, Any]:
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise InvalidInput(f'metadata must be a dict, such as {{"customer": 42}}, not {type(metadata).__name__}.')
    return bounds.check_json("metadata", dict(cast("Mapping[Any, Any]", metadata)), bounds.MAX_METADATA_BYTES)


async def list_jobs(store: SessionStore, query: JobQuery, limit: int, cursor: str | None) -> Page[JobInfo]:
    below = check_page("jobs", limit, cursor)
    if not (query.since or query.until or query.text or query.metadata or query.origin):
        return await fill_page(partial(store.jobs, query.names), limit, cursor)
    if lister := lister_of(store):
        return page_of(await lister.find_jobs(query, below, limit + 1), limit)
    return await _filter_pages(store, query, limit, cursor)


async def all_jobs(store: SessionStore, filters: Mapping[str, str]) -> list[JobInfo]:
    """The jobs of every page, oldest first."""
    jobs = list(page := await store.jobs(filters, None, bounds.MAX_PAGE))
    while page.cursor:
        jobs += (page := await store.jobs(filters, page.cursor, bounds.MAX_PAGE))
    return jobs[::-1]


async def fill_page(read: Callable[[str | None, int], Awaitable[Page[T]]], limit: int, cursor: str | None) -> Page[T]:
    """Call `read(cursor, limit)` until the page is full or the listing ends, since a store may give a short page."""
    page = Page[T](cursor=cursor)
    while True:
        more = await read(page.cursor, limit - len(page))
        page = Page([*page, *more], more.cursor)
        if len(page) == limit or not page.cursor:
            return page


async def _filter_pages(store: SessionStore, query: JobQuery, limit: int, cursor: str | None) -> Page[JobInfo]:
    """For a store that is no `Lister`."""
    page, size = Page[JobInfo](cursor=cursor), _FILTERED_PAGE
    while True:
        more, room = await store.jobs(query.names, page.cursor, size), limit - len(page)
        places = [place for place, job in enumerate(more) if query.matches(job)]
        if len(places) > room:  # a cursor cannot point into a page, so ask for one that ends at the right job
            size = places[room - 1] + 1
            continue
        passed = query.since and more and more[-1].created_at < query.since
        page, size = Page([*page, *(more[place] for place in places)], None if passed else more.cursor), _FILTERED_PAGE
        if len(page) == limit or not page.cursor:
            return page


async def list_sessions(store: SessionStore, limit: int, cursor: str | None) -> Page[SessionInfo]:
    below = check_page("sessions", limit, cursor)
    return page_of(await require_lister(store).list_sessions(below, limit + 1), limit)


def check_limit(what: str, limit: int) -> None:
    check_positive("limit", limit, whole=True)
    if limit > bounds.MAX_PAGE:
        raise InvalidInput(f"A page holds up to {bounds.MAX_PAGE:,} {what}, not {limit:,}. Follow its cursor.")


def check_page(what: str, limit: int, cursor: str | None) -> int | None:
    """Returns the cursor as a number."""
    check_limit(what, limit)
    if cursor is not None and not bounds.is_count(cursor):
        raise InvalidInput(f"{cursor!r:.60} is not a cursor. Pass the `cursor` of the page before.")
    return None if cursor is None else int(cursor)


def page_of(found: Sequence[tuple[int, T]], limit: int) -> Page[T]:
    """`found` has one item more than the page if there is a next page."""
    return Page((item for _, item in found[:limit]), str(found[limit - 1][0]) if len(found) > limit else None)
