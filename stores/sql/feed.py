"""`Feed`: one collection within one transaction, with its counters and its cursors."""

from __future__ import annotations

import re
import secrets
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, bindparam, delete, insert, select, update

from ..protocols.documents import DEFAULT_LANGUAGE
from .document_tables import COLLECTIONS, DOCUMENTS, MARKS

KEPT_MARKS = 100_000


@dataclass
class State:
    """A collection's row."""

    id: str
    language: str = DEFAULT_LANGUAGE
    model: str | None = None
    position: int = 0
    floor: int = 0
    rewritten: int = 0
    removed: int = 0
    writes: int = 0
    mark: str = ""


def is_named(namespace: str, name: str) -> ColumnElement[bool]:
    return (COLLECTIONS.c.namespace == namespace) & (COLLECTIONS.c.name == name.encode(errors="surrogatepass"))


class Feed:
    """A collection's state, and the statements on its rows. A writer holds the collection's lock, and calls `save`."""

    def __init__(self, connection: Connection, namespace: str, name: str, state: State) -> None:
        self.connection, self.state, self._namespace, self._name = connection, state, namespace, name
        self._saved_position = state.position

    @classmethod
    def find(cls, connection: Connection, namespace: str, name: str) -> Feed | None:
        columns = (COLLECTIONS.c[field.name] for field in fields(State))
        row = connection.execute(select(*columns).where(is_named(namespace, name))).first()
        return None if row is None else cls(connection, namespace, name, State(*row))

    @classmethod
    def create(cls, connection: Connection, namespace: str, name: str) -> Feed:
        state = State(uuid.uuid4().hex)
        connection.execute(insert(COLLECTIONS), {"namespace": namespace, "name": name.encode(), **asdict(state)})
        return cls(connection, namespace, name, state)

    def owns(self, table: Table, hashes: Sequence[str] | None = None) -> ColumnElement[bool]:
        """The condition for the collection's rows, or for those of some of its keys."""
        own = (table.c.namespace == self._namespace) & (table.c.collection == self.state.id)
        return own if hashes is None else own & table.c.key_hash.in_(hashes)

    def rows(self, hashes: Sequence[str]) -> dict[str, Any]:
        """The documents' rows, removed ones included, by the hash of their key."""
        return {
            row.key_hash: row for row in self.connection.execute(select(DOCUMENTS).where(self.owns(DOCUMENTS, hashes)))
        }

    def insert(self, table: Table, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            own = {"namespace": self._namespace, "collection": self.state.id}
            self.connection.execute(insert(table), [own | row for row in rows])

    def change(self, changes: dict[str, dict[str, Any]]) -> None:
        """Set the same columns of several documents, given by the hash of their key."""
        if changes:
            statement = update(DOCUMENTS).where(self.owns(DOCUMENTS), DOCUMENTS.c.key_hash == bindparam("which"))
            self.connection.execute(statement, [{"which": which, **values} for which, values in changes.items()])

    def drop(self, table: Table, hashes: Sequence[str] | None = None) -> None:
        if hashes is None or hashes:
            self.connection.execute(delete(table).where(self.owns(table, hashes)))

    def next_position(self, *, moved: bool) -> int:
        """`moved` says that the key was in the feed already."""
        self.state.position += 1
        if moved:
            self.state.rewritten = self.state.position
        return self.state.position

    def save(self) -> None:
        state = self.state
        if state.position != self._saved_position:
            state.writes, state.mark = state.writes + 1, secrets.token_hex(8)
            self.insert(MARKS, [{"number": state.writes, "mark": state.mark}])
            if state.writes > KEPT_MARKS:
                self.connection.execute(
                    delete(MARKS).where(self.owns(MARKS), MARKS.c.number <= state.writes - KEPT_MARKS)
                )
        self.connection.execute(update(COLLECTIONS).where(is_named(self._namespace, self._name)), asdict(state))

    def cursor(self, position: int, began: int = 0) -> str:
        """For a reader that has the feed up to `position`, and needs no removal from before `began`."""
        return f"{self.state.id}:{position}:{max(position, began)}:{self.state.writes}:{self.state.mark}"

    def parse(self, cursor: str) -> tuple[int, int] | None:
        """`position` and `began`. None if it is another collection's, or a restore has undone its latest write."""
        found = re.fullmatch(r"(\w+):(\d{1,18}):(\d{1,18}):(\d{1,18}):(\w*)", cursor, re.ASCII)
        if not found or found[1] != self.state.id:
            return None
        if found[4] != "0" and found[5] != self.state.mark:
            marked = select(MARKS.c.mark).where(self.owns(MARKS), MARKS.c.number == int(found[4]))
            if self.connection.scalar(marked) != found[5]:
                return None
        return int(found[2]), int(found[3])
