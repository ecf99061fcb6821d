"""A database's own random id. Unlike its address, it is the same from every host, and follows a dump and a restore."""

from __future__ import annotations

import secrets

from sqlalchemy import Column, Connection, MetaData, Table, Text, insert, inspect, select

from .database import Database, Schema

_IDENTITY = Table("airwing_identity", MetaData(), Column("id", Text, primary_key=True))


def _create(connection: Connection) -> None:
    _IDENTITY.create(connection)
    connection.execute(insert(_IDENTITY).values(id=secrets.token_hex(8)))


_SCHEMA, _NO_TABLES = Schema("identity", [_create]), Schema("nothing", [])


def database_id(database: Database, *, create: bool) -> str | None:
    """None if the database has none yet, and `create` is false."""
    with database.read(_SCHEMA if create else _NO_TABLES) as connection:
        return connection.scalar(select(_IDENTITY.c.id)) if inspect(connection).has_table(_IDENTITY.name) else None
