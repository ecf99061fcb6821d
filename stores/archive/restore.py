"""Bringing an archived session back into Redis. Its rows stay, and its files are read from the archive."""

from __future__ import annotations

import json
import secrets
from collections.abc import Generator, Mapping
from contextlib import closing
from itertools import chain
from typing import Literal

from sqlalchemy import select

from ..protocols.notes import MAX_NOTES, NoteStoreFactory
from ..redis.connection import Argument
from ..redis.scripts import BATCH_UNITS, BYTES_PER_UNIT
from .archive import Archive, ArchivedSession
from .lookups import session_notes
from .tables import EVENTS, JOBS, NOTES, UNREAD

Item = tuple[str, Argument, Argument, Argument]
"""A kind and its values: see `RESTORE` in `archive/restore.lua`."""

_ROWS_AT_ONCE = 16
_EVENTS_PER_UNIT = 10


def restore(
    archive: Archive, session: ArchivedSession, marker: str, notes: NoteStoreFactory
) -> Literal["done", "busy", "gone"]:
    """Returns "busy" if another process is restoring it, and "gone" if it is no longer archived under that marker."""
    if session.data.has_notes:
        notebook = notes(f"session:{session.scope}", MAX_NOTES)
        there = set(notebook.keys())  # raises if the workers keep notes elsewhere, and so would not find these
        # If notes have left Redis since, they go to their new store. Another restorer's job may have changed some.
        moved = [] if archive.with_notes else session_notes(archive, session.scope)
        for note in reversed(moved if moved and archive.known("scope", [session.scope]) == [int(marker)] else []):
            if note.key not in there:
                notebook.save(note.key, note.content, note.importance, note.turn)
    named = {"name": session.name, "scope": session.scope, "marker": marker, "expires": session.expires}
    nonce = secrets.token_hex(10)
    with closing(_batches(_items(archive, session))) as batches:
        for number, batch in enumerate(batches):
            [answer] = archive.script(
                "archive/restore", chain.from_iterable(batch), **named, nonce=nonce, first=not number
            )
            if answer != b"done":
                return answer.decode()
    return "done"


def _items(archive: Archive, session: ArchivedSession) -> Generator[tuple[Item, float]]:
    """Each item, and its units of work. Raises StoreUnavailable if rows are missing."""
    data, scope, position, jobs = session.data, session.scope, 0, 0
    with archive.read(rows_at_once=_ROWS_AT_ONCE) as connection:
        for row in connection.execute(
            select(EVENTS).where(*archive.where(EVENTS, scope=scope)).order_by(EVENTS.c.last)
        ):
            if row.first == position + 1:
                yield ("events", row.data, "", ""), (row.last - position) / _EVENTS_PER_UNIT
                position = row.last
        for row in connection.execute(select(JOBS).where(*archive.where(JOBS, scope=scope)).order_by(JOBS.c.serial)):
            fields: dict[str, str] = json.loads(row.fields)
            del fields["inbox"]
            yield ("job", row.id, _flat(fields | ({"ended": str(row.ended)} if row.ended else {})), row.input), 1
            jobs += 1
        unread = select(UNREAD).where(*archive.where(UNREAD, scope=scope)).order_by(UNREAD.c.job, UNREAD.c.number)
        for row in connection.execute(unread) if data.unread else ():
            yield ("unread", row.job, row.number, row.data), 0.2
        notes = select(NOTES).where(*archive.where(NOTES, scope=scope))
        for row in connection.execute(notes) if data.has_notes and archive.with_notes else ():
            yield ("note", row.key, row.data, ""), 0.2
    if (position, jobs) == (data.length, data.jobs):
        yield ("session", _flat(data.fields), _flat(data.keys), json.dumps(data.unread)), len(data.keys) / 100
    elif archive.known("scope", [scope]) != [0]:  # and else it was restored or deleted meanwhile
        raise archive.lost()


def _flat(fields: Mapping[str, str]) -> str:
    return json.dumps(list(chain.from_iterable(fields.items())), ensure_ascii=False)


def _batches(items: Generator[tuple[Item, float]]) -> Generator[list[Item]]:
    batch, work = list[Item](), 0.0
    with closing(items):
        for item, units in items:
            units += sum(len(value) for value in item if isinstance(value, bytes | str)) / BYTES_PER_UNIT
            if batch and work + units > BATCH_UNITS:
                yield batch
                batch, work = [], 0
            batch.append(item)
            work += units
    yield batch
