"""Connecting to a database, migrating its tables, and what its failures become."""

import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from sqlalchemy import text

from airwing.records import ConfigError, StoreUnavailable, UnsupportedVersion
from airwing.stores.sql import engines
from airwing.stores.sql.database import Database, Schema
from support.postgres import PostgresServer


def schema(name, *statements):
    return Schema(name, [lambda connection, sql=sql: connection.execute(text(sql)) for sql in statements])


def rows(database, tables):
    with database.read(tables) as connection:
        return connection.execute(text(f"SELECT * FROM {tables.name}")).all()


def test_processes_that_start_together_migrate_once_and_an_older_one_is_refused(database_url, namespace):
    steps = f"CREATE TABLE {namespace} (a INTEGER)", f"INSERT INTO {namespace} VALUES (1)"
    with ThreadPoolExecutor(4) as pool:
        assert (
            list(pool.map(lambda _: rows(Database(database_url), schema(namespace, *steps)), range(4))) == [[(1,)]] * 4
        )
    assert rows(Database(database_url), schema(namespace, *steps, f"UPDATE {namespace} SET a = 2")) == [(2,)]
    with pytest.raises(UnsupportedVersion, match=r"holds version 3 .* reads up to 2"):
        rows(Database(database_url), schema(namespace, *steps))


def test_a_write_that_raises_is_rolled_back(database_url, namespace):
    database, tables = Database(database_url), schema(namespace, f"CREATE TABLE {namespace} (a INTEGER)")
    with pytest.raises(KeyError), database.write(tables) as connection:
        connection.execute(text(f"INSERT INTO {namespace} VALUES (1)"))
        raise KeyError
    assert rows(database, tables) == []


@pytest.mark.parametrize(
    "url", ["airwing.db", "mysql://u:hunter2@h/d", "sqlite://", "sqlite://a.db", "postgres://u:hun@ter2@h/d"]
)
def test_a_url_that_cannot_work_is_refused_without_being_quoted(url):
    with pytest.raises(ConfigError, match="AIRWING_DATABASE_URL") as caught:
        Database(url)
    assert "ter2" not in str(caught.value)


@pytest.mark.parametrize("password", ["hunter2", "auth"])
def test_a_wrong_password_is_no_outage_even_if_it_is_part_of_the_servers_message(postgres, password):
    database = Database(postgres.url().replace("//postgres", f"//stranger:{password}"))
    with pytest.raises(ConfigError, match="refused") as caught:
        rows(database, schema("t"))
    assert password not in str(caught.value)


def test_a_server_that_hangs_or_is_down_is_unavailable_and_then_used_again(monkeypatch):
    tables = schema("t", "CREATE TABLE t (a INTEGER)")
    with PostgresServer() as server:
        database = Database(server.url().replace("postgresql://postgres", "postgres://postgres:hunter2"))
        with pytest.raises(StoreUnavailable, match="no reply"), database.read(tables) as connection:
            backend = psutil.Process(connection.scalar(text("SELECT pg_backend_pid()")))
            backend.send_signal(signal.SIGSTOP)
            monkeypatch.setattr(engines, "REPLY_SECONDS", 0.2)
            connection.execute(text("SELECT 1"))
        monkeypatch.undo()
        backend.send_signal(signal.SIGCONT)
        assert rows(database, tables) == []
        server.kill()
        with pytest.raises(StoreUnavailable, match="AIRWING_DATABASE_URL") as caught:
            rows(database, tables)
        server.start()
        assert rows(database, tables) == [] and "hunter2" not in str(caught.value)
