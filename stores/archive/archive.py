"""`Archive`: one namespace's Redis and database together, and the lookups that the rest of the package shares."""

from __future__ import annotations

import secrets
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Connection, CursorResult, Executable, Table, bindparam, select

from ...records import ConfigError, StoreUnavailable
from ...records.codec import load
from ..redis.connection import Argument, RedisConnection
from ..redis.scripts import BATCH_UNITS, start_blocking
from ..sql.database import Database
from .rows import SessionData
from .tables import ARCHIVES, SCHEMA, SESSIONS

T = TypeVar("T")


def matches(table: Table, *columns: str) -> list[ColumnElement[bool]]:
    """Conditions that the namespace and each of these columns equal the parameter of that name."""
    return [table.c[name] == bindparam(name) for name in ("namespace", *columns)]


_SESSIONS = select(*SESSIONS.c["name", "scope", "revision", "expires", "data"]).where(*matches(SESSIONS))
_CHILDREN = _SESSIONS.where(SESSIONS.c.parent_scope == bindparam("parent_scope"))
_COPIES_SINCE = _SESSIONS.where(
    SESSIONS.c.name == bindparam("name"), SESSIONS.c.revision >= bindparam("revision")
).order_by(SESSIONS.c.revision)


class State(NamedTuple):
    """What Redis knows of the archive."""

    id: str
    in_use: bool
    """Something has moved there."""
    revision: int
    """The latest that a claim was given."""
    sessions: int
    millis: int


@dataclass(frozen=True)
class ArchivedSession:
    """A session's row."""

    name: str
    scope: str
    revision: int
    expires: int | None
    data: SessionData


class Archive:
    """A namespace's Redis and its archive database. Every method blocks.

    `with_files` and `with_notes` say whether files and notes are in Redis, and so move with their sessions.
    """

    def __init__(self, redis: RedisConnection, database: Database, *, with_files: bool, with_notes: bool) -> None:
        self.redis, self.database, self.namespace = redis, database, redis.keys.namespace
        self.with_files, self.with_notes = with_files, with_notes
        self._is_ours = False

    def script(self, name: str, /, rest: Iterable[Argument] = (), **named: Argument | bool | None) -> list[Any]:
        """A script's own results. The workers' sweeps do any work that it defers."""
        return start_blocking(self.redis, name, named, rest)[2:]

    def state(self, new_id: str | None = None) -> State:
        archive_id, in_use, *numbers = self.script("archive/attach", id=new_id)
        return State(archive_id.decode(), bool(in_use), *numbers)

    def attach(self) -> State:
        """Make this database the namespace's archive, unless another is. Raises ConfigError then."""
        self._is_ours = False
        if not (archive_id := self._id()) and not self.state().in_use:
            with self.database.write(SCHEMA) as connection:
                new = {"namespace": self.namespace, "id": secrets.token_hex(10)}
                connection.execute(self.database.upsert(ARCHIVES).values(new).on_conflict_do_nothing())
            archive_id = self._id()
        self._require_ours(state := self.state(archive_id), archive_id)
        return state

    def _id(self) -> str | None:
        with self.database.read(SCHEMA) as connection:
            return connection.scalar(select(ARCHIVES.c.id).where(*self.where(ARCHIVES)))

    def _require_ours(self, state: State, archive_id: str | None) -> None:
        if state.in_use and state.id != archive_id:
            raise ConfigError(
                f"The database at {self.database.address} is not the archive of the namespace {self.namespace!r}. "
                "Set AIRWING_DATABASE_URL to the one that the workers have used, or restore that one's backup here."
            )
        self._is_ours = state.in_use

    def verify(self) -> None:
        """Raise ConfigError if the namespace has another archive, since this one would then read as empty."""
        if not self._is_ours and (state := self.state()).in_use:
            self._require_ours(state, self._id())

    @contextmanager
    def read(self, *, rows_at_once: int | None = None) -> Generator[Connection]:
        self.verify()
        with self.database.read(SCHEMA, rows_at_once=rows_at_once) as connection:
            yield connection

    @contextmanager
    def write(self) -> Generator[Connection]:
        self.verify()
        with self.database.write(SCHEMA) as connection:
            yield connection

    def execute(self, connection: Connection, statement: Executable, **values: object) -> CursorResult[Any]:
        """Run a statement that was built once, with `matches`. Building one takes longer than a lookup by key."""
        return connection.execute(statement, {"namespace": self.namespace, **values})

    def where(self, table: Table, **equal: object) -> list[ColumnElement[bool]]:
        return [table.c.namespace == self.namespace, *(table.c[name] == value for name, value in equal.items())]

    def sessions(
        self, *conditions: ColumnElement[bool], order: Any = None, limit: int | None = None
    ) -> list[ArchivedSession]:
        return self._sessions(_SESSIONS.where(*conditions).order_by(order).limit(limit))

    def children(self, scope: str) -> list[ArchivedSession]:
        return self._sessions(_CHILDREN, parent_scope=scope)

    def _sessions(self, query: Executable, **values: object) -> list[ArchivedSession]:
        with self.read() as connection:
            rows = self.execute(connection, query, **values).all()
        return [ArchivedSession(r.name, r.scope, r.revision, r.expires, load(SessionData, r.data)) for r in rows]

    def session(self, name: str, marker: str) -> ArchivedSession | None:
        """None if the row is missing, or is older than the copy that Redis's marker names."""
        found = self._sessions(_COPIES_SINCE, name=name, revision=int(marker))
        return found[0] if found else None

    def known(self, kind: str, names: Sequence[str]) -> list[int]:
        """For each job, whether it exists in either tier. For each scope, the revision that is archived, or 0."""
        return [
            answer
            for batch in batches(names, 10 * BATCH_UNITS)
            for answer in self.script("archive/known", batch, kind=kind)[0]
        ]

    def deleted_scopes(self, scopes: Sequence[str]) -> set[str]:
        """Those of the scopes whose sessions are deleted, and whose rows are yet to go."""
        scores = self.redis.call("ZMSCORE", self.redis.keys("archive-garbage"), *scopes) if scopes else ()
        return {scope for scope, score in zip(scopes, scores, strict=True) if score is not None}

    def lost(self) -> StoreUnavailable:
        return StoreUnavailable(
            f"This was archived, but the database at {self.database.address} lacks it. Its backup may be "
            "older than Redis. Restore a newer one, or delete the session to free its name."
        )


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
