"""SQLAlchemy's engine for a database's URL, with the timeouts and the durability that Airwing needs."""

from __future__ import annotations

import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from ...records import ConfigError

CONNECTIONS = 8
CONNECT_SECONDS = 5
REPLY_SECONDS = 30

_EXAMPLES = "such as sqlite:///airwing.db or postgresql://user:password@host/database"


def parse_url(text: str) -> URL:
    """Raises ConfigError, which never quotes the URL."""
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise ConfigError(f"AIRWING_DATABASE_URL is not a URL {_EXAMPLES}.") from None
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql"):  # whichever driver the application itself names
        if "@" in f"{url.host}{url.database}":
            raise ConfigError("AIRWING_DATABASE_URL has a stray @. In a password, write it as %40.")
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise ConfigError(f"AIRWING_DATABASE_URL must name Postgres or SQLite, {_EXAMPLES}.")
    if url.host or url.query or url.database in (None, "", ":memory:"):
        raise ConfigError("AIRWING_DATABASE_URL must name a file: sqlite:///relative.db or sqlite:////absolute.db.")
    return URL.create("sqlite", database=str(Path(url.database).expanduser().resolve()))


def make_engine(url: URL) -> Engine:
    options: dict[str, Any] = {
        "pool_size": CONNECTIONS,
        "max_overflow": 0,
        "pool_timeout": REPLY_SECONDS,
        "hide_parameters": True,  # or an error would quote users' text
    }
    return _sqlite(url, options) if url.drivername == "sqlite" else _postgres(url, options)


def _sqlite(url: URL, options: dict[str, Any]) -> Engine:
    Path(url.database or "").parent.mkdir(parents=True, exist_ok=True)
    # The driver begins no transaction. `Database.write` begins one that takes the write lock at once.
    engine = create_engine(url, connect_args={"timeout": REPLY_SECONDS, "isolation_level": None}, **options)

    def configure(connection: sqlite3.Connection, _: object) -> None:
        # Redis drops what a commit has acknowledged, so each is synced. What is deleted is overwritten.
        for pragma in ("synchronous = FULL", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")

    event.listen(engine, "connect", configure)
    return engine


def _postgres(url: URL, options: dict[str, Any]) -> Engine:
    import psycopg
    from psycopg.errors import _WaitTimeout  # pyright: ignore[reportPrivateUsage]

    class TimedConnection(psycopg.Connection[Any]):
        """Gives up on a server that has stopped answering. No setting of the server or of TCP covers that."""

        def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
            try:
                return super().wait(gen, interval, REPLY_SECONDS if timeout is None else timeout)
            except _WaitTimeout:
                self.close()
                raise psycopg.OperationalError(f"no reply in {REPLY_SECONDS:g} seconds") from None

    def connect(dialect: object, record: object, arguments: list[Any], named: dict[str, Any]) -> TimedConnection:
        # No prepared statements: a pooler may not keep them, and a listing's best plan depends on its values.
        defaults = {"connect_timeout": CONNECT_SECONDS, "application_name": "airwing", "prepare_threshold": None}
        return TimedConnection.connect(*arguments, **(defaults | named))

    engine = create_engine(url, pool_pre_ping=True, **options)
    event.listen(engine, "do_connect", connect)
    return engine
