"""What the document and note stores share: a lock for each name, a snapshot, the clock, and hashes of names."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Generator
from contextlib import contextmanager

from sqlalchemy import Connection, func, select, text

from .database import Database, Schema

IDLE_SECONDS = 20
"""Postgres ends the transaction of a writer that stalls for this long, so that its lock holds up nobody else."""


def name_hash(name: str) -> str:
    """Stands for a name in an index, where Postgres takes neither NUL nor over 2,700 bytes."""
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]


@contextmanager
def locked(database: Database, schema: Schema, namespace: str, name: str) -> Generator[Connection]:
    """A transaction that excludes all others on this name, whether or not it has a row yet."""
    with database.write(schema) as connection:
        if not database.is_sqlite:
            number = int(name_hash(f"{schema.name} {namespace} {name}")[:15], 16)
            limit = func.set_config("idle_in_transaction_session_timeout", f"{IDLE_SECONDS}s", True)
            connection.execute(select(limit, func.pg_advisory_xact_lock(number)))
        yield connection


@contextmanager
def snapshot(database: Database, schema: Schema) -> Generator[Connection]:
    """A connection on which all statements see the same moment. Closing it ends the transaction."""
    with database.read(schema) as connection:
        connection.exec_driver_sql("BEGIN" if database.is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        yield connection


def now_micros(connection: Connection) -> int:
    """By the database's clock, so that all hosts agree."""
    if connection.dialect.name == "sqlite":
        return time.time_ns() // 1_000
    return int(connection.execute(text("SELECT extract(epoch FROM clock_timestamp()) * 1000000")).scalar_one())
