"""Storing a whole session, so that it appears at once or not at all."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from ...records import Event, HistoryImported, InvalidInput, StoreUnavailable
from ...records.transitions import ImportedSession
from ...stores.backend import Backend
from ...stores.bundle import Stores
from ...stores.protocols.imports import require_session_importer
from ...stores.protocols.notes import NoteEntry
from ...stores.protocols.refusals import refusal
from ...stores.queue.submission import new_job_id

MAX_EVENTS = 200_000
MAX_LOG_BYTES = 256 << 20
_PAST = "imported"


@dataclass
class Past:
    """What an export said and the stores cannot hold. It is kept in a blob, only for the next export."""

    jobs: list[dict[str, Any]] = field(default_factory=list[dict[str, Any]])
    unread: dict[str, list[str]] = field(default_factory=dict[str, list[str]])
    note_times: dict[str, list[str]] = field(default_factory=dict[str, list[str]])
    """By a note's key: when the import saved it, and when the export says that it was last used."""

    @staticmethod
    def of(stores: Stores, scope: str) -> Past:
        """Blocks. Empty for a session that was not imported."""
        return Past(**json.loads(stores.blobs.get(scope, _PAST) or "{}"))

    def exported(self, note: NoteEntry) -> dict[str, Any]:
        """The note as JSON data. If nothing has used it since the import, it keeps its imported `used_at`."""
        data = note.to_dict()
        saved, used = self.note_times.get(note.key, (None, None))
        return data | {"used_at": used} if data["used_at"] == saved else data


@dataclass
class NewSession:
    """A session that has been checked, and is ready to store."""

    events: Sequence[Event]
    blobs: Mapping[str, bytes]
    log_bytes: int
    notes: Sequence[NoteEntry] = ()
    inherited: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """Fields of `ImportedSession`."""
    past: Past | None = None


@contextmanager
def located(place: str) -> Generator[None]:
    """Begin an InvalidInput's message with the place in the input that caused it."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{place}: {error}") from None


def check_log_size(events: int, size: int) -> None:
    if events > MAX_EVENTS or size > MAX_LOG_BYTES:
        raise InvalidInput(f"This passes the limit of {MAX_EVENTS:,} events and {MAX_LOG_BYTES:,} bytes for a log.")


async def store_session(backend: Backend, name: str, new: NewSession) -> None:
    """Everything goes under a reservation with a random name. If this process dies, that expires unseen."""
    stores = backend.stores
    importer = require_session_importer(stores.sessions)
    if await stores.sessions.session(name):
        raise refusal("name_in_use", name)
    await asyncio.to_thread(stores.require_room, new.log_bytes + sum(map(len, new.blobs.values())), 0)
    events, reservation = [*new.events, HistoryImported(time=datetime.now(UTC))], f"import-{new_job_id()}"
    session = ImportedSession(scope="", events=events, retention=backend.settings.retention_seconds, **new.inherited)
    try:
        async with stores.reserve(reservation) as scope:
            await asyncio.to_thread(_store_contents, stores, scope, new)
            await importer.import_session(reservation, name, replace(session, scope=scope))
    except Exception:
        with suppress(StoreUnavailable):
            await stores.delete_session(reservation)
        raise


def _store_contents(stores: Stores, scope: str, new: NewSession) -> None:
    for blob, data in new.blobs.items():
        stores.blobs.put(scope, blob, data)
    notebook, times = stores.notebook(None, scope), dict[str, list[str]]()
    for note in reversed(new.notes):
        saved = notebook.save(note.key, note.content, note.importance, note.turn)
        times[note.key] = [saved.to_dict()["used_at"], note.to_dict()["used_at"]]
    if new.past:
        stores.blobs.put(scope, _PAST, json.dumps(vars(replace(new.past, note_times=times))).encode())
