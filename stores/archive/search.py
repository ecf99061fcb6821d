"""Listing the archive's jobs and sessions. Each function blocks, and leaves out rows that Redis does not know."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy import Column, Row, Select, and_, exists, false, func, select

from ...records import JobInfo, JobQuery, SessionInfo
from ...records.queries import ceil_millis
from ..redis.listings import parse_session_info
from ..redis.replies import parse_job
from .archive import Archive
from .rows import searchable, terms_of
from .tables import BY_SERIAL, JOBS, SESSIONS, TERMS
from .titles import places_of

T = TypeVar("T")

_CLOCK_STEP_MILLIS = 10_000
"""Serials follow the time of creation, unless Redis's clock has stepped back. A step up to this changes no answer."""


def find_jobs(archive: Archive, query: JobQuery, below: int | None, limit: int) -> list[tuple[int, JobInfo]]:
    c, names = JOBS.c, {"group_name" if name == "group" else name: value for name, value in query.names.items()}
    source, serial = JOBS, c.serial
    conditions = archive.where(JOBS, **names) + ([] if names or query.metadata or query.origin else [BY_SERIAL])
    # Postgres takes conditions to be independent. If two say the same, it expects few rows, and sorts all that match.
    # So a term is joined by one column, and `checks` are hidden from its planner.
    for number, term in enumerate(terms_of(query.metadata, query.origin)):
        terms = TERMS.alias()
        has_term = and_(terms.c.namespace == archive.namespace, terms.c.term == term)
        if number:
            conditions.append(exists().where(has_term, terms.c.serial == serial))
        else:  # its index is in the order of serials, so it can lead
            source, serial = JOBS.join(terms, has_term & (terms.c.job == c.id)), terms.c.serial
    checks = [c.title.contains(searchable(query.text), autoescape=True)] if query.text else []
    above = 0
    if query.since:
        above = _serial_near(archive, (since := ceil_millis(query.since)) - _CLOCK_STEP_MILLIS)
        conditions.append(serial > above)
        checks.append(c.created >= since)
    if query.until:
        after_last = _serial_near(archive, (until := ceil_millis(query.until)) + _CLOCK_STEP_MILLIS) + 1
        below = after_last if below is None else min(below, after_last)
        checks.append(c.created < until)
    if checks:
        conditions.append(func.coalesce(and_(*checks), false()))

    def keep(rows: Sequence[Row[*tuple[Any, ...]]]) -> list[tuple[int, JobInfo]]:
        known = archive.known("job", [row.id for row in rows])
        jobs = (
            (row[0], parse_job(row.id, json.loads(row.fields)).info) for row, k in zip(rows, known, strict=True) if k
        )
        return [(serial, job) for serial, job in jobs if query.matches(job)]

    statement = select(serial, c.id, c.fields).select_from(source).where(*conditions)
    if not query.text or archive.database.is_sqlite:
        return _pages(archive, statement, serial, below, limit, keep)
    found: list[tuple[int, JobInfo]] = []
    for place in places_of(archive, searchable(query.text), above, below, limit):
        found += _pages(archive, statement.where(place), serial, below, limit - len(found), keep)
        if len(found) == limit:
            break
    return found


def _serial_near(archive: Archive, millis: int) -> int:
    """The serial of the last job before that time. As a bound, it spares the scan of the jobs outside a period."""
    c = JOBS.c
    latest = (
        select(c.serial).where(*archive.where(JOBS), c.created < millis).order_by(c.created.desc(), c.serial.desc())
    )
    with archive.read() as connection:
        return connection.scalar(latest.limit(1)) or 0


def list_sessions(archive: Archive, below: int | None, limit: int, tenant: str | None) -> list[tuple[int, SessionInfo]]:
    def keep(rows: Sequence[Row[*tuple[Any, ...]]]) -> list[tuple[int, SessionInfo]]:
        known = archive.known("scope", [row.scope for row in rows])
        return [parse_session_info(json.loads(row.listing)) for row, k in zip(rows, known, strict=True) if k]

    c = SESSIONS.c
    return _pages(
        archive,
        select(c.serial, c.scope, c.listing).where(*archive.where(SESSIONS, tenant=tenant or "")),
        c.serial,
        below,
        limit,
        keep,
    )


def ended_in(archive: Archive, group: str, after: int, limit: int) -> list[tuple[int, str]]:
    def keep(rows: Sequence[Row[*tuple[Any, ...]]]) -> list[tuple[int, str]]:
        known = archive.known("job", [row.id for row in rows])
        return [(row.ended, row.id) for row, k in zip(rows, known, strict=True) if k]

    statement = select(JOBS.c.ended, JOBS.c.id).where(*archive.where(JOBS, group_name=group))
    return _pages(archive, statement, JOBS.c.ended, after, limit, keep, rising=True)


def _pages(
    archive: Archive,
    statement: Select[*tuple[Any, ...]],
    order: Column[int] | Any,
    cursor: int | None,
    limit: int,
    keep: Callable[[Sequence[Row[*tuple[Any, ...]]]], list[T]],
    *,
    rising: bool = False,
) -> list[T]:
    """What `keep` makes of the rows past `cursor`, until there are `limit`. `order` is each row's first column."""
    found: list[T] = []
    while len(found) < limit:
        page = statement if cursor is None else statement.where(order > cursor if rising else order < cursor)
        with archive.read() as connection:
            rows = connection.execute(page.order_by(order if rising else order.desc()).limit(limit)).all()
        found += keep(rows)
        if len(rows) < limit:
            break
        cursor = rows[-1][0]
    return found[:limit]
