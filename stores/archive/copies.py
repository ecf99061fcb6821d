"""Writing sessions' rows in one transaction, and checking that the database has exactly those."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import Connection, Table, delete, exc, insert, select

from .archive import Archive
from .rows import Row
from .tables import OF_A_COPY, SESSIONS

_FLUSH_BYTES = 8 << 20
_FLUSH_ROWS = 5_000
_VERIFIED_ROWS_AT_ONCE = 64


class CopyWriter:
    """Takes rows as they are read from Redis, so that a large session is never in memory whole."""

    def __init__(self, archive: Archive, connection: Connection) -> None:
        self._archive, self._connection = archive, connection
        self._unwritten = defaultdict[Table, list[Row]](list)
        self._bytes = self._count = 0
        self.checksums = Counter[str]()
        """By scope: the sum of its rows' hashes."""

    def begin(self, revisions: dict[str, int]) -> set[str]:
        """Delete these scopes' older copies. Returns the scopes that have a newer one, and must be left alone."""
        c = SESSIONS.c
        query = select(c.scope, c.revision).where(*self._archive.where(SESSIONS), c.scope.in_(revisions))
        earlier = dict(self._connection.execute(query.order_by(c.scope).with_for_update()).all())
        newer = {scope for scope, revision in earlier.items() if revision >= revisions[scope]}
        self.delete(earlier.keys() - newer)
        return newer

    def delete(self, scopes: Collection[str]) -> None:
        self.flush()
        for table in OF_A_COPY if scopes else ():
            self._connection.execute(delete(table).where(*self._archive.where(table), table.c.scope.in_(scopes)))

    def add(self, table: Table, scope: str, row: Row) -> None:
        row = {"namespace": self._archive.namespace, "scope": scope, **row}
        self._unwritten[table].append(row)
        self.checksums[scope] += _checksum(table, (row[column] for column in table.c.keys()))  # noqa: SIM118
        self._bytes += sum(len(value) for value in row.values() if isinstance(value, bytes | str))
        self._count += 1
        if self._bytes > _FLUSH_BYTES or self._count > _FLUSH_ROWS:
            self.flush()

    def flush(self) -> None:
        for table in OF_A_COPY:
            if rows := self._unwritten.pop(table, None):
                self._insert(table, rows)
        self._bytes = self._count = 0

    def _insert(self, table: Table, rows: list[Row]) -> None:
        if self._archive.database.is_sqlite:
            self._connection.execute(insert(table), rows)
        else:
            _copy_in(self._connection, table, rows)


def _copy_in(connection: Connection, table: Table, rows: list[Row]) -> None:
    """An INSERT for each row would make Postgres open every index, and plan the title's function, each time."""
    names, dialect = table.c.keys(), connection.dialect
    statement = f"COPY {table.name} ({', '.join(names)}) FROM STDIN (FORMAT binary)"
    cursor: Any = connection.connection.cursor()
    try:
        with cursor, cursor.copy(statement) as copy:
            copy.set_types([column.type.compile(dialect).lower() for column in table.c])
            for row in rows:
                copy.write_row([row[name] for name in names])
    except dialect.loaded_dbapi.Error as error:  # as SQLAlchemy's own, which `Database` translates
        raise exc.DBAPIError.instance(statement, None, error, dialect.loaded_dbapi.Error, dialect=dialect) from None


def read_checksums(archive: Archive, scopes: Collection[str]) -> Counter[str]:
    """What `CopyWriter.checksums` should be, by the rows that are committed."""
    checksums = Counter[str]()
    with archive.read(rows_at_once=_VERIFIED_ROWS_AT_ONCE) as connection:
        for table in OF_A_COPY:
            for row in connection.execute(select(table).where(*archive.where(table), table.c.scope.in_(scopes))):
                checksums[row.scope] += _checksum(table, row)
    return checksums


def _checksum(table: Table, values: Iterable[object]) -> int:
    """Only ever compared within one process."""
    return hash((table.name, *values))
