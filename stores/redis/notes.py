"""A notebook in Redis, which any number of workers can share. `lua/notes/notes.lua` gives the stored format."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from ...records.bounds import MAX_NAME_CHARS, check_name
from ...records.codec import clean_text
from ..protocols.notes import DEFAULT_MAX_NOTES, NoteEntry, by_worth, check_capacity, check_note, matches, query_words
from .connection import Argument, RedisConnection, Script

_SCRIPT = Script("format", "notes/notes")
_BATCH = 100  # notes per command, so that a large notebook does not block Redis
_USE_BATCH = 25  # fewer in a script, since Lua copies each note several times


class RedisNoteStore:
    """The `NoteStore` on Redis. `redis` is a URL."""

    def __init__(
        self,
        notebook: str,
        redis: str | RedisConnection,
        max_notes: int = DEFAULT_MAX_NOTES,
        *,
        namespace: str = "airwing",
    ) -> None:
        check_name("notebook's name", notebook, 2 * MAX_NAME_CHARS)  # room for a prefix before a user's name
        self.max_notes = check_capacity(max_notes)
        self._connection = RedisConnection(redis, namespace) if isinstance(redis, str) else redis
        self._notes = self._connection.keys("notes", notebook)
        self._order = self._connection.keys("note-order", notebook)

    def save(self, key: str, content: str, importance: int, turn: int) -> NoteEntry:
        note = check_note(key, content, importance, turn)
        payload = json.dumps([turn, note.content], ensure_ascii=False)
        return replace(note, used_at=_time(self._change("save", key, importance, payload, self.max_notes)))

    def recall(self, query: str | None = None) -> list[NoteEntry]:
        words = query_words(query)
        notes = (parse_note(key, value) for key, value in self._connection.scan_hash(self._notes, _BATCH).items())
        found = by_worth(note for note in notes if matches(note, words))
        if not words:
            return found
        found.reverse()  # last first, so that notes used together keep their order
        used: list[NoteEntry] = []
        for start in range(0, len(found), _USE_BATCH):
            batch = found[start : start + _USE_BATCH]
            stamps = self._change("use", *(note.key for note in batch))
            used += [replace(note, used_at=_time(stamp)) for note, stamp in zip(batch, stamps, strict=True) if stamp]
        return by_worth(used)

    def delete(self, key: str) -> bool:
        if clean_text(key) != key:
            return False
        existed = self._connection.call("HEXISTS", self._notes, key)  # a resent delete finds nothing
        return bool(self._change("delete", key) or existed)

    def count(self) -> int:
        return self._connection.call("HLEN", self._notes)

    def keys(self) -> list[str]:
        return sorted(key.decode() for key in self._connection.scan_hash(self._notes, _BATCH))

    def _change(self, *arguments: Argument) -> Any:
        return self._connection.eval(_SCRIPT, (self._notes, self._order), arguments)


class RedisNotebooks:
    """The `NoteStoreFactory` and `NotebookLister` of one namespace."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection

    def __call__(self, notebook: str, max_notes: int) -> RedisNoteStore:
        return RedisNoteStore(notebook, self._connection, max_notes)

    def notebooks(self) -> Iterable[str]:
        return self._connection.scan_names("notes")


def parse_note(key: bytes, value: bytes) -> NoteEntry:
    turn, content = json.loads(value[17:])
    return NoteEntry(key.decode(), content, int(value[16:17]), turn, _time(value[:16]))


def _time(stamp: bytes) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(stamp))
