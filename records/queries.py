"""A query for jobs, and what it means for a job to match one."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import Any, cast

from .errors import InvalidInput
from .jobs import JobInfo
from .tenants import qualify

Moment = datetime | date | str
"""A time as a user gives it: see `check_moment`."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAMES = ("status", "agent", "mode", "session", "group", "parent", "tenant")


@dataclass(frozen=True, kw_only=True)
class JobQuery:
    """The filters of a listing of jobs. A job must pass all that are set."""

    status: str | None = None
    agent: str | None = None
    mode: str | None = None
    session: str | None = None
    group: str | None = None
    """A group's own jobs, without their children."""
    parent: str | None = None
    tenant: str | None = None
    """Only Airwing's own store is given one. `session` and `group` are then qualified with it."""
    since: datetime | None = None
    """Created at this time or later. Both times have a zone."""
    until: datetime | None = None
    """Created before this time."""
    text: str | None = None
    """A part of the title. Both are compared after `str.casefold`."""
    metadata: Mapping[str, Any] = field(default_factory=dict[str, Any], hash=False)
    """Top-level fields, each of which must equal the job's as JSON: 1 is 1.0, but not true or "1"."""
    origin: str | None = None
    """The job that they were made from."""

    @property
    def names(self) -> dict[str, str]:
        """The filters that `SessionStore.jobs` takes."""
        return {name: value for name in _NAMES if (value := getattr(self, name)) is not None}

    def matches(self, job: JobInfo) -> bool:
        return (
            all(_stored_name(job, name) == value for name, value in self.names.items())
            and not (self.group and job.parent)
            and self.origin in (None, job.origin)
            and (self.since is None or job.created_at >= self.since)
            and (self.until is None or job.created_at < self.until)
            and self.matches_content(job.title, job.metadata)
        )

    def matches_content(self, title: str, metadata: Mapping[str, Any]) -> bool:
        if self.text and self.text.casefold() not in title.casefold():
            return False
        return all(name in metadata and metadata_term(name, metadata[name]) == term for name, term in self._terms)

    @cached_property
    def _terms(self) -> list[tuple[str, str]]:
        return [(name, metadata_term(name, value)) for name, value in self.metadata.items()]


def _stored_name(job: JobInfo, field: str) -> str | None:
    name = getattr(job, field)
    return qualify(job.tenant, name) if name and field in ("session", "group") else name


def metadata_term(name: str, value: object) -> str:
    """The canonical form of a field and its value, in ASCII. It is part of the stored format.

    Two are the same if the values are equal as JSON: 1 is 1.0, but not true or "1", and the order of keys is ignored.
    """
    return json.dumps([name, _canonical(value)], sort_keys=True, separators=(",", ":"))


def _canonical(value: object) -> object:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, dict):
        return {name: _canonical(item) for name, item in cast("dict[str, object]", value).items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in cast("list[object]", value)]
    return value


def ceil_millis(moment: datetime) -> int:
    """The first whole millisecond that is not before `moment`. Stored times compare with it as with `moment`."""
    return -((_EPOCH - moment) // timedelta(milliseconds=1))


def check_moment(what: str, value: object) -> datetime:
    """A datetime, a date or ISO 8601 text, as a time in UTC. One without a zone is in UTC, and a date is its start."""
    try:
        moment = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
        if isinstance(moment, datetime):
            return moment.replace(tzinfo=UTC) if moment.utcoffset() is None else moment.astimezone(UTC)
        if isinstance(moment, date):
            return datetime.combine(moment, time(), UTC)
    except (ValueError, OverflowError):
        pass
    raise InvalidInput(f"{what} must be a date or a time, such as 2026-03-01 or 2026-03-01T09:30Z, not {value!r:.60}.")


def check_instant(what: str, value: object) -> datetime:
    """As `check_moment`, for a time at which something is to happen. It must have a zone, or it may be hours off."""
    moment = check_moment(what, value)
    given = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
    if not isinstance(given, datetime) or given.utcoffset() is None:
        raise InvalidInput(f"{what} needs a time zone, as in 2026-03-01T09:30+01:00 or 2026-03-01T09:30Z, not {value}.")
    return moment


def check_period(since: object, until: object) -> tuple[datetime | None, datetime | None]:
    start = None if since is None else check_moment("since", since)
    stop = None if until is None else check_moment("until", until)
    if start and stop and start > stop:
        raise InvalidInput(f"since ({start.isoformat()}) is after until ({stop.isoformat()}). Swap them.")
    return start, stop
