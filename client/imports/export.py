"""Reading an export, which is untrusted input.

Its blobs go under the new session's own scope, its jobs are never stored as jobs, and its collections and notebook
are only names, which each job looks up within its tenant. So nothing in it can refer to another session's data.
"""

from __future__ import annotations

import asyncio
import re
from base64 import b64decode
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from ...config.modes import SLUG
from ...context.workspace.files import MAX_WORKSPACE_BYTES
from ...records import FileWritten, InvalidInput, bounds
from ...records.codec import clean_text
from ...stores.backend import Backend
from ...stores.protocols.notes import MAX_NOTES, NoteEntry, check_note
from ...stores.queue.contents import check_file_size
from ...stores.queue.submission import check_collections
from .log_check import CheckedLog, parse
from .storing import NewSession, Past, located, store_session

T = TypeVar("T")

EXPORT_FORMAT = 1
MAX_PAST_BYTES = 64 << 20
_BLOB_NAME = re.compile(r"[0-9a-f]{32}")


async def import_export(backend: Backend, export: object, name: str | None) -> str:
    """Store the session, and return its name."""
    if not isinstance(export, Mapping) or "events" not in export:
        raise InvalidInput("This is not an export: an object with 'format' and 'events'. For a chat history, use load.")
    export = cast("Mapping[str, Any]", export)
    if (version := export.get("format")) != EXPORT_FORMAT:
        raise InvalidInput(f"The export has the format {version!r:.40}, and this Airwing reads {EXPORT_FORMAT}.")
    name = bounds.check_name("session", export.get("session") if name is None else name)
    await store_session(backend, name, await asyncio.to_thread(_read, export))
    return name


def _read(export: Mapping[str, Any]) -> NewSession:
    log, blobs = CheckedLog(), _Blobs(export)
    for index, given in enumerate(_part(export, "events", list[Any])):
        if isinstance(event := log.add(given), FileWritten):
            with located(f"events[{index}]"):
                blobs.take(event)
    log.finish()
    past = _past(export)
    # Exports of 0.1 lack `inherited`, and their latest job has the same fields.
    inherited = _part(export, "inherited", dict[str, Any]) or (past.jobs[-1] if past.jobs else {})
    with located("inherited"):
        inherited = _inherited(inherited)
    notes = _notes(export)
    size = log.size + sum(len(note.content) for note in notes)
    return NewSession(log.events, blobs.taken, size, notes, inherited, past)


def _part(export: Mapping[str, Any], name: str, make: type[T]) -> T:
    empty = make()
    if not isinstance(value := export.get(name, empty), type(empty)):
        raise InvalidInput(f"The export's {name!r} must be a {type(empty).__name__}, not {value!r:.60}.")
    return value


class _Blobs:
    """The contents that the export's files name. Any others are left out."""

    def __init__(self, export: Mapping[str, Any]) -> None:
        self.taken: dict[str, bytes] = {}
        self._texts = _part(export, "blobs", dict[str, Any])
        self._originals = _part(export, "originals", dict[str, Any])
        self._bytes = 0

    def take(self, file: FileWritten) -> None:
        if not all(map(_BLOB_NAME.fullmatch, (file.blob, file.original or file.blob))):
            raise InvalidInput(f"A blob of {file.path!r} is not named by 32 hex digits.")
        if not isinstance(self._texts.get(file.blob), str):
            raise InvalidInput(f"The export's 'blobs' lacks the text of {file.path!r}.")
        self._keep(file, file.blob, file.size, lambda: self._text(file.blob))
        if file.original in self._texts:  # the bytes of one file may be the text of another
            self._keep(file, file.original, file.original_size, lambda: self._text(file.original))
        elif file.original in self._originals:  # a fork that 0.1 made has none
            self._keep(file, file.original, file.original_size, lambda: self._original(file))

    def _text(self, blob: str) -> bytes:
        return clean_text(str(self._texts[blob])).encode()

    def _original(self, file: FileWritten) -> bytes:
        try:
            return b64decode(self._originals[file.original], validate=True)
        except (TypeError, ValueError):
            raise InvalidInput(f"The original of {file.path!r} is not valid base64.") from None

    def _keep(self, file: FileWritten, blob: str, size: int, read: Callable[[], bytes]) -> None:
        if blob not in self.taken:
            self.taken[blob] = read()
            self._bytes += len(self.taken[blob])
        if len(self.taken[blob]) != size:
            raise InvalidInput(f"{file.path!r} should have {size:,} bytes, and has {len(self.taken[blob]):,}.")
        check_file_size(file.path, size)
        if self._bytes > MAX_WORKSPACE_BYTES:
            raise InvalidInput(f"The files are over the limit of {MAX_WORKSPACE_BYTES:,} bytes for a workspace.")


def _past(export: Mapping[str, Any]) -> Past:
    given = {"jobs": _part(export, "jobs", list[Any]), "unread": _part(export, "unread", dict[str, Any])}
    with located("jobs and unread"):
        return parse(Past, given, MAX_PAST_BYTES)[0]


def _inherited(given: Mapping[str, Any]) -> dict[str, Any]:
    names = {key: bounds.check_name(key, given[key]) for key in ("agent", "mode", "notebook") if given.get(key)}
    if "mode" in names and not re.fullmatch(SLUG, names["mode"]):
        raise InvalidInput(f"{names['mode']!r} is not a mode's name.")
    return names | {"knowledge": None if given.get("knowledge") is None else check_collections(given["knowledge"])}


def _notes(export: Mapping[str, Any]) -> list[NoteEntry]:
    notes, given = list[NoteEntry](), _part(export, "notes", list[Any])
    if len(given) > MAX_NOTES:
        raise InvalidInput(f"The export has {len(given):,} notes; the limit is {MAX_NOTES:,}.")
    for index, data in enumerate(given):
        with located(f"notes[{index}]"):
            notes.append(note := parse(NoteEntry, data, bounds.MAX_TEXT_BYTES)[0])
            check_note(note.key, note.content, note.importance, note.turn)
    return notes
