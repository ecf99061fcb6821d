"""Notebooks in Postgres or SQLite. docs/reference/storage-sql.md describes the table."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)

from ...records.bounds import MAX_NAME_CHARS, check_name
from ..protocols.notes import NoteEntry, by_worth, check_capacity, check_note, matches, query_words
from .database import Database, Schema
from .locks import locked, name_hash, now_micros

_NOTES = Table(
    "airwing_notes",
    MetaData(),
    Column("namespace", Text, primary_key=True),
    Column("notebook_hash", Text, primary_key=True),
    Column("key_hash", Text, primary_key=True),
    Column("importance", Integer, nullable=False),
    Column("used_at", BigInteger, nullable=False),
    Column("turn", BigInteger, nullable=False),
    Column("notebook", LargeBinary, nullable=False),
    Column("key", LargeBinary, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Index("airwing_notes_eviction", "namespace", "notebook_hash", "importance", "used_at"),
)
SCHEMA = Schema("notes", [_NOTES.create])
_note = _NOTES.c


class SqlNotebooks:
    """The `NoteStoreFactory` and `NotebookLister` of one namespace."""

    def __init__(self, database: Database, namespace: str) -> None:
        self._database, self._namespace = database, namespace

    def __call__(self, notebook: str, max_notes: int) -> SqlNoteStore:
        return SqlNoteStore(self._database, self._namespace, notebook, max_notes)

    def notebooks(self) -> list[str]:
        with self._database.read(SCHEMA) as connection:
            names = connection.scalars(select(_note.notebook).where(_note.namespace == self._namespace).distinct())
            return [name.decode() for name in names]


class SqlNoteStore:
    """The `NoteStore` on a database. Any number of workers can share a notebook."""

    def __init__(self, database: Database, namespace: str, notebook: str, max_notes: int) -> None:
        self._name = check_name("notebook's name", notebook, 2 * MAX_NAME_CHARS)  # room for a prefix
        self.max_notes = check_capacity(max_notes)
        self._database, self._namespace, self._hash = database, namespace, name_hash(notebook)
        self._own = (_note.namespace == namespace) & (_note.notebook_hash == self._hash)

    def save(self, key: str, content: str, importance: int, turn: int) -> NoteEntry:
        note = check_note(key, content, importance, turn)
        with self._locked() as connection:
            used_at = self._next_stamp(connection)
            if not self._drop(connection, name_hash(key)) and self._count(connection) >= self.max_notes:
                least = select(_note.key_hash).where(self._own).order_by(_note.importance, _note.used_at).limit(1)
                self._drop(connection, connection.execute(least).scalar_one())
            row = {"namespace": self._namespace, "notebook_hash": self._hash, "key_hash": name_hash(key)}
            texts = {"notebook": self._name.encode(), "key": key.encode(), "content": note.content.encode()}
            connection.execute(
                insert(_NOTES), row | texts | {"importance": importance, "used_at": used_at, "turn": turn}
            )
        return replace(note, used_at=_time(used_at))

    def recall(self, query: str | None = None) -> list[NoteEntry]:
        if not (words := query_words(query)):
            with self._database.read(SCHEMA) as connection:
                return self._all(connection)
        with self._locked() as connection:
            # Last first, so that notes used together keep their order.
            found = [note for note in reversed(self._all(connection)) if matches(note, words)]
            used = list(enumerate(found, self._next_stamp(connection)))
            if used:
                statement = update(_NOTES).where(self._own, _note.key_hash == bindparam("which"))
                connection.execute(statement, [{"which": name_hash(note.key), "used_at": at} for at, note in used])
        return by_worth(replace(note, used_at=_time(at)) for at, note in used)

    def delete(self, key: str) -> bool:
        with self._locked() as connection:
            return self._drop(connection, name_hash(key))

    def count(self) -> int:
        with self._database.read(SCHEMA) as connection:
            return self._count(connection)

    def keys(self) -> list[str]:
        with self._database.read(SCHEMA) as connection:
            return sorted(key.decode() for key in connection.scalars(select(_note.key).where(self._own)))

    def _locked(self) -> AbstractContextManager[Connection]:
        return locked(self._database, SCHEMA, self._namespace, self._name)

    def _all(self, connection: Connection) -> list[NoteEntry]:
        return by_worth(map(_entry, connection.execute(select(_NOTES).where(self._own))))

    def _count(self, connection: Connection) -> int:
        return connection.execute(select(func.count()).where(self._own)).scalar_one()

    def _drop(self, connection: Connection, key_hash: str) -> bool:
        return connection.execute(delete(_NOTES).where(self._own, _note.key_hash == key_hash)).rowcount > 0

    def _next_stamp(self, connection: Connection) -> int:
        """Later than every note's, even within one microsecond or after the clock was set back."""
        return max(
            now_micros(connection), (connection.scalar(select(func.max(_note.used_at)).where(self._own)) or 0) + 1
        )


def _entry(row: Any) -> NoteEntry:
    return NoteEntry(row.key.decode(), row.content.decode(), row.importance, row.turn, _time(row.used_at))


def _time(micros: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=micros)
