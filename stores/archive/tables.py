"""The archive's tables. docs/reference/storage-sql.md describes them."""

from __future__ import annotations

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Index,
    LargeBinary,
    MetaData,
    Table,
    Text,
    literal_column,
)

from ..sql.database import Schema

_METADATA = MetaData()


def _table(name: str, key: dict[str, Any], required: dict[str, Any], optional: dict[str, Any] | None = None) -> Table:
    columns: list[Column[Any]] = [Column("namespace", Text, primary_key=True)]
    columns += [Column(name, kind, primary_key=True, autoincrement=False) for name, kind in key.items()]
    columns += [Column(name, kind, nullable=False) for name, kind in required.items()]
    columns += [Column(name, kind) for name, kind in (optional or {}).items()]
    return Table(f"airwing_{name}", _METADATA, *columns)


def _index(table: Table, *names: str, only: ColumnElement[bool] | None = None) -> None:
    """Rows whose first column is null are left out."""
    first = table.c[names[0]]
    only = first.is_not(None) if first.nullable else only
    where: dict[str, Any] = {f"{kind}_where": only for kind in ("postgresql", "sqlite") if only is not None}
    Index(f"{table.name}_by_{names[0]}", table.c.namespace, *(table.c[name] for name in names), **where)


ARCHIVES = _table("archives", {}, {"id": Text})
SESSIONS = _table(
    "sessions",
    {"scope": Text},
    {"name": Text, "tenant": Text, "revision": BigInteger, "serial": BigInteger, "listing": Text, "data": Text},
    {"expires": BigInteger, "parent_scope": Text},
)
JOBS = _table(
    "jobs",
    {"id": Text},
    {"scope": Text, "serial": BigInteger, "created": BigInteger, "fields": Text, "input": LargeBinary}
    | dict.fromkeys(("status", "agent", "mode", "session", "title"), Text),
    {"group_name": Text, "ended": BigInteger, "parent": Text, "idempotency_key": Text, "tenant": Text},
)
TERMS = _table("job_terms", {"scope": Text, "job": Text, "term": Text}, {"serial": BigInteger})
EVENTS = _table("events", {"scope": Text, "last": BigInteger}, {"first": BigInteger, "data": LargeBinary})
UNREAD = _table("unread", {"scope": Text, "job": Text, "number": BigInteger}, {"data": LargeBinary})
NOTES = _table("session_notes", {"scope": Text, "key": Text}, {"data": LargeBinary})
FILES = _table("files", {"scope": Text, "name": Text}, {"data": LargeBinary})

OF_A_COPY = (SESSIONS, JOBS, TERMS, EVENTS, UNREAD, NOTES)
"""What each move of a session writes anew. Its files only ever grow in number."""

BY_SERIAL = JOBS.c.id != literal_column("''")
"""True of every job. Only a query that says it can use the index of all jobs by serial.

Postgres would also use that one for an agent with many jobs, and read through all newer jobs if those are old.
"""

for _name in ("name", "revision", "expires", "parent_scope"):
    _index(SESSIONS, _name)
_index(SESSIONS, "tenant", "serial")
for _name in ("scope", "idempotency_key"):
    _index(JOBS, _name)
for _name in ("created", "status", "agent", "mode", "session", "group_name", "parent", "tenant"):
    _index(JOBS, _name, "serial")
_index(JOBS, "serial", only=BY_SERIAL)
_index(JOBS, "ended")
_index(TERMS, "term", "serial")


TITLE_GRAM = 4
TITLE_BLOCK_BITS = 16
_TITLE_INDEX = (  # see titles.py
    f"""CREATE FUNCTION airwing_title_keys(serial bigint, title text) RETURNS tsvector
    LANGUAGE sql IMMUTABLE STRICT COST 1000 AS $$
    SELECT array_to_tsvector(array(
        SELECT (serial >> {TITLE_BLOCK_BITS})::text || ' ' || substr(title, start, {TITLE_GRAM})
        FROM generate_series(1, length(title)) start
    )) $$""",
    # A search reads all the entries that are still pending, once for each block. So few may wait.
    "CREATE INDEX airwing_jobs_by_title ON airwing_jobs USING gin (airwing_title_keys(serial, title))"
    " WITH (gin_pending_list_limit = 512)",
)


def _create(connection: Connection) -> None:
    _METADATA.create_all(connection)
    for statement in _TITLE_INDEX if connection.dialect.name == "postgresql" else ():
        connection.exec_driver_sql(statement)


SCHEMA = Schema("archive", [_create])
