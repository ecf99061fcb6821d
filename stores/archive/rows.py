"""What the archive's rows hold, and how that is made from Redis's records and read again."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...records import Event, log
from ...records.queries import metadata_term
from ...records.transitions import StoredSession

Row = dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionData:
    """The column `data` of a session: what Redis had of it beside its log, jobs, notes and files."""

    fields: dict[str, str]
    keys: dict[str, str]
    """Its own idempotency keys, and their jobs."""
    unread: list[str]
    """Its jobs that left something in their inbox."""
    length: int
    jobs: int
    agent: str | None
    mode: str | None
    """With `agent`, what its next job inherits."""
    last_serial: int
    """The namespace's, when the session was copied."""
    has_notes: bool

    @property
    def stored(self) -> StoredSession:
        scope, notebook = self.fields["scope"], self.fields.get("notebook")
        return StoredSession(scope=scope, length=self.length, notebook=notebook, agent=self.agent, mode=self.mode)


def job_rows(job_id: str, fields: Mapping[str, str], given: bytes, ended: int | None) -> tuple[Row, list[Row]]:
    """A job's row, and a row for each of its terms. `ended` is its place in its group's endings."""
    spec, serial, parent = json.loads(fields["spec"]), int(fields["serial"]), fields.get("parent")
    job = {name: fields[name] for name in ("status", "agent", "mode", "session")} | {
        "id": job_id,
        "serial": serial,
        "created": int(fields["created"]),
        "title": searchable(spec.get("title", "")),
        "group_name": None if parent else fields.get("group"),
        "ended": ended,
        "parent": parent,
        "tenant": fields.get("tenant"),
        "idempotency_key": fields.get("idempotency_key"),
        "fields": json.dumps(fields),
        "input": given,
    }
    terms = terms_of(spec.get("metadata", {}), fields.get("origin"))
    return job, [{"job": job_id, "term": term, "serial": serial} for term in terms]


def searchable(text: str) -> str:
    """Postgres's text cannot hold NUL. A match is checked again on the real title."""
    return text.casefold().replace("\0", "\ufffd")


def terms_of(metadata: Mapping[str, Any], origin: str | None) -> list[str]:
    """What a job is found by: its origin, and each top-level field of its metadata."""
    texts = [*([f"origin {origin}"] if origin else []), *(metadata_term(*item) for item in metadata.items())]
    return [hashlib.sha256(text.encode()).hexdigest()[:32] for text in texts]


def events_in(frames: bytes, after: int, until: int) -> Iterator[Event]:
    """The events of one row that are in this range. `archive/read.lua` gives the framing."""
    start = 0
    while start < len(frames):
        body = frames.index(b"\n", start) + 1
        entry_id, job_id, size = frames[start : body - 1].decode().split(" ")
        (position, millis), start = map(int, entry_id.split("-")), body + int(size)
        if after < position <= until:
            yield log.stamp(log.decode(frames[body:start]), position, job_id, millis)
