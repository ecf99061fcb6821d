"""Reading one job, log or notebook from the archive. Each function blocks, and gives None if its rows are missing."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

from sqlalchemy import bindparam, select

from ...records import Event, JobInfo, log
from ...records.codec import load
from ...records.transitions import JobInput, JobSpec
from ..protocols.notes import NoteEntry, by_worth
from ..redis.notes import parse_note
from ..redis.replies import parse_job
from .archive import Archive, matches
from .rows import events_in
from .tables import EVENTS, JOBS, NOTES, SESSIONS, UNREAD

_JOB_FIELDS = select(JOBS.c.fields).where(*matches(JOBS, "id"))
_REVISION = select(SESSIONS.c.revision).where(*matches(SESSIONS, "scope"))
_EVENTS = (
    select(EVENTS.c.data)
    .where(*matches(EVENTS, "scope"), EVENTS.c.last > bindparam("after"), EVENTS.c.first <= bindparam("until"))
    .order_by(EVENTS.c.last)
)


def job_fields(archive: Archive, job_id: str) -> dict[str, str] | None:
    with archive.read() as connection:
        fields = archive.execute(connection, _JOB_FIELDS, id=job_id).scalar()
    return fields and json.loads(fields)


def job_input(archive: Archive, job_id: str) -> JobInput | None:
    with archive.read() as connection:
        data = connection.scalar(select(JOBS.c.input).where(*archive.where(JOBS, id=job_id)))
    return load(JobInput, data) if data else None


def job_unread(archive: Archive, job_id: str) -> list[Event] | None:
    if not (fields := job_fields(archive, job_id)):
        return None
    query = select(UNREAD.c.data).where(*archive.where(UNREAD, scope=fields["scope"], job=job_id))
    with archive.read() as connection:
        return [log.decode(data) for data in connection.scalars(query.order_by(UNREAD.c.number))]


def job_of_key(archive: Archive, key: str) -> tuple[str, str] | None:
    """The id and the fingerprint of the job that has this idempotency key of the namespace."""
    query = select(JOBS.c.id, JOBS.c.fields).where(*archive.where(JOBS, idempotency_key=key))
    with archive.read() as connection:
        rows = connection.execute(query).all()  # a deleted job's row may still be there too
    exists = archive.known("job", [row.id for row in rows])
    return next(
        ((row.id, json.loads(row.fields)["fingerprint"]) for row, e in zip(rows, exists, strict=True) if e), None
    )


def metadata_of(archive: Archive, job_ids: Collection[str]) -> dict[str, dict[str, Any]]:
    return {job_id: load(JobSpec, fields["spec"]).metadata for job_id, fields in _fields_of(archive, job_ids).items()}


def job_infos(archive: Archive, job_ids: Collection[str]) -> dict[str, JobInfo]:
    """The archived jobs by id, without those of deleted sessions."""
    found = _fields_of(archive, job_ids)
    deleted = archive.deleted_scopes([fields["scope"] for fields in found.values()])
    return {each: parse_job(each, fields).info for each, fields in found.items() if fields["scope"] not in deleted}


def _fields_of(archive: Archive, job_ids: Collection[str]) -> dict[str, dict[str, str]]:
    with archive.read() as connection:
        rows = connection.execute(select(JOBS.c.id, JOBS.c.fields).where(*archive.where(JOBS), JOBS.c.id.in_(job_ids)))
        return {job_id: json.loads(fields) for job_id, fields in rows}


def events(archive: Archive, scope: str, marker: str, after: int, limit: int) -> list[Event] | None:
    until = after + limit
    with archive.read() as connection:
        if (archive.execute(connection, _REVISION, scope=scope).scalar() or 0) < int(marker):
            return None
        rows = archive.execute(connection, _EVENTS, scope=scope, after=after, until=until).scalars()
        return [event for frames in rows for event in events_in(frames, after, until)]


def session_notes(archive: Archive, scope: str) -> list[NoteEntry]:
    with archive.read() as connection:
        rows = connection.execute(select(NOTES.c.key, NOTES.c.data).where(*archive.where(NOTES, scope=scope)))
        return by_worth(parse_note(key.encode(), data) for key, data in rows)
