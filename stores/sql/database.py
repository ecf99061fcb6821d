"""`Database`: the connections to one Postgres or SQLite database, its migrations, and its errors as Airwing's."""

from __future__ import annotations

import asyncio
import sqlite3
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Column, Connection, Integer, MetaData, Table, Text, delete, exc, func, insert, inspect, select
from sqlalchemy.dialects import postgresql, sqlite

from ...records import ConfigError, StoreUnavailable, UnsupportedVersion
from ...records.secrets import MASK, redact
from ..loop_thread import PerProcess
from .engines import CONNECTIONS, REPLY_SECONDS, make_engine, parse_url

T = TypeVar("T")

_MIGRATION_LOCK = 0x41697277  # any number that the application's own advisory locks are unlikely to use
# The SQLSTATE classes of a lost connection, a read-only or rolled-back transaction, a full disk and a shutdown.
_TRANSIENT_STATES = ("08", "25", "40", "53", "57")
_VERSIONS = Table(
    "airwing_versions", MetaData(), Column("schema", Text, primary_key=True), Column("version", Integer, nullable=False)
)


@dataclass(frozen=True, eq=False)
class Schema:
    """One store's tables. Its version is the number of `migrations` that have run, so only ever append to them."""

    name: str
    migrations: Sequence[Callable[[Connection], object]]


class Database:
    """The connections to one database, opened on first use. Safe across threads and forks.

    Each schema's tables are created or migrated when a process first uses it.
    """

    def __init__(self, url: str) -> None:
        self._url = parse_url(url)
        self.is_sqlite = self._url.drivername == "sqlite"
        server = "" if self.is_sqlite else f"{self._url.host or ''}:{self._url.port or 5432}/"
        self.address = f"{server}{self._url.database or ''}"
        """Where it is, without the credentials."""
        self._engine = PerProcess(lambda: make_engine(self._url))
        self._threads = PerProcess(lambda: ThreadPoolExecutor(CONNECTIONS, thread_name_prefix="airwing-sql"))
        self._current: set[Schema] = set()

    async def run(self, work: Callable[[], T], seconds: float | None = 2 * REPLY_SECONDS) -> T:
        """Run blocking work on the database's own threads, so that its outage holds up nothing else.

        `seconds` covers the wait for a thread too. With None, only each statement has a limit.
        """
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.get_running_loop().run_in_executor(self._threads.get(), work)
        except TimeoutError:
            raise self._unavailable(f"no reply in {seconds:g} seconds") from None

    @contextmanager
    def read(self, schema: Schema, *, rows_at_once: int | None = None) -> Generator[Connection]:
        """A connection on which each statement sees what was committed before it began.

        With `rows_at_once`, results are fetched as they are iterated over.
        """
        self._migrate(schema)
        with self._faults(), self._engine.get().connect() as connection:
            if rows_at_once:
                yield connection.execution_options(yield_per=rows_at_once)
            else:  # without a transaction, which would cost two round trips
                yield connection if self.is_sqlite else connection.execution_options(isolation_level="AUTOCOMMIT")

    @contextmanager
    def write(self, schema: Schema) -> Generator[Connection]:
        """A transaction, which is committed if the block raises nothing. On SQLite, one runs at a time."""
        self._migrate(schema)
        with self._transaction() as connection:
            yield connection

    def upsert(self, table: Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def flush_deletions(self) -> None:
        """On SQLite, overwrite deleted rows in the file and its write-ahead log. Postgres does so when it vacuums."""
        if self.is_sqlite:
            with self._faults(), self._engine.get().connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """Close this process's idle connections. The next use opens new ones."""
        if engine := self._engine.peek():
            engine.dispose()

    @contextmanager
    def _transaction(self) -> Generator[Connection]:
        with self._faults(), self._engine.get().begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def _migrate(self, schema: Schema) -> None:
        if schema in self._current:
            return
        with self._faults(), self._engine.get().connect() as connection:
            is_behind = self._version(connection, schema) < len(schema.migrations)
            if is_behind and self.is_sqlite:
                _use_write_ahead_log(connection)
        if is_behind:  # and not otherwise, so that a user who may only read can connect
            with self._transaction() as connection:
                if not self.is_sqlite:
                    connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
                _VERSIONS.create(connection, checkfirst=True)
                for migration in schema.migrations[self._version(connection, schema) :]:
                    migration(connection)
                connection.execute(delete(_VERSIONS).where(_VERSIONS.c.schema == schema.name))
                connection.execute(insert(_VERSIONS).values(schema=schema.name, version=len(schema.migrations)))
        self._current.add(schema)

    def _version(self, connection: Connection, schema: Schema) -> int:
        if not inspect(connection).has_table(_VERSIONS.name):
            return 0
        version = connection.scalar(select(_VERSIONS.c.version).where(_VERSIONS.c.schema == schema.name)) or 0
        if version > len(schema.migrations):
            raise UnsupportedVersion(
                f"The database at {self.address} holds version {version} of the tables for {schema.name}; "
                f"this Airwing reads up to {len(schema.migrations)}. Upgrade it."
            )
        return version

    @contextmanager
    def _faults(self) -> Generator[None]:
        """Translate the driver's errors in the block into Airwing's. Others, such as a broken constraint, pass."""
        try:
            yield
        except exc.TimeoutError:
            raise self._unavailable("all connections are busy") from None
        except StoreUnavailable:
            raise
        except OSError as error:
            raise self._unavailable(error.strerror or type(error).__name__) from None
        except exc.DBAPIError as error:
            cause: Any = error.orig
            state, line = getattr(cause, "sqlstate", None) or "", str(cause).strip().partition("\n")[0]
            text = self._masked(line)  # only to be shown: a password such as "auth" masks the words tested below
            if state == "42501" or "authentication failed" in line or "file is not a database" in line:
                raise ConfigError(
                    f"The database at {self.address} refused: {text}. Check AIRWING_DATABASE_URL."
                ) from None
            if isinstance(error, exc.OperationalError | exc.InterfaceError) or state.startswith(_TRANSIENT_STATES):
                raise self._unavailable(text) from None
            raise

    def _masked(self, line: str) -> str:
        line = " ".join(line.split())
        return redact(line.replace(str(self._url.password), MASK) if self._url.password else line).rstrip(".")

    def _unavailable(self, why: str) -> StoreUnavailable:
        return StoreUnavailable(
            f"Cannot use the database at {self.address} ({why}). Check that it runs, and AIRWING_DATABASE_URL."
        )


def _use_write_ahead_log(connection: Connection) -> None:
    """So that readers and the writer do not wait for each other. SQLite's own busy timeout does not cover this."""
    deadline = time.monotonic() + REPLY_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            return
        except exc.OperationalError as error:
            if getattr(error.orig, "sqlite_errorcode", 0) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.01)
