"""The tables and the bucket's layout: a fixture stays readable on both databases, and their page is complete."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from airwing.records.knowledge import Document
from airwing.stores import Vectors
from airwing.stores.archive.tables import SCHEMA
from airwing.stores.objects.blobs import ObjectBlobStore
from airwing.stores.sql.database import Database
from airwing.stores.sql.documents import SqlDocumentStore
from airwing.stores.sql.identity import database_id
from airwing.stores.sql.notes import SqlNotebooks
from support.postgres import database_from

DUMP = (Path(__file__).with_name("formats") / "sql-v1.sql").read_text()
PAGE = (Path(__file__).parents[2] / "docs/reference/storage-sql.md").read_text()


@pytest.fixture(params=["sqlite", "postgres"])
def restored(request, tmp_path):
    is_sqlite = request.param == "sqlite"
    url = f"sqlite:///{tmp_path}/a.db" if is_sqlite else request.getfixturevalue("postgres").new_database()
    return Database(database_from(DUMP, url))


def test_the_tables_read_as_they_did_and_take_writes(restored):
    store, notes = SqlDocumentStore(restored, "airwing"), SqlNotebooks(restored, "airwing")("named:team", 3)
    refunds = Document("refunds", "Fünf Tage.\0", "Erstattung", "/docs", {"acl": ["staff"], "year": 2026})
    head = store.head("handbook")
    assert (head.language, head.embedding_model) == ("german", "local:model")
    feed = [("new", Document("new", "No vectors yet.")), ("refunds", refunds), ("removed", None)]
    assert list(store.changes("handbook", None).entries) == feed and store.get("handbook", "refunds") == refunds
    assert store.vectors("handbook", ["refunds", "new"]) == {"refunds": Vectors(refunds.digest, (b"\0\1", b"\xff"))}
    store.postpone_embedding("handbook", ["new", "refunds"], -1)
    assert store.claim_unembedded("handbook", 10, 1) == ["new"]
    store.remove("handbook", "new")
    assert list(store.changes("handbook", head.cursor).entries) == [("new", None)]
    notes.save("newest", "É newest", 3, 8)
    assert [(note.content, note.turn) for note in notes.recall()] == [("É vital", 7), ("É newest", 8), ("É newer", 7)]
    assert f"VALUES('{database_id(restored, create=True)}')" in DUMP


def test_the_page_has_every_table_and_column(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/a.db")
    database_id(database, create=True)
    assert not (SqlDocumentStore(database, "n").collections() or SqlNotebooks(database, "n").notebooks())
    with database.read(SCHEMA), closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        columns = connection.execute(query).fetchall()
    rows = dict(re.findall(r"^\| `(airwing_\w+)` \|(.*)", PAGE, re.MULTILINE))
    assert columns and [(t, name) for t, name in columns if name != "namespace" and f"`{name}`" not in rows[t]] == []


def test_the_buckets_layout(tmp_path):
    ObjectBlobStore(tmp_path.as_uri(), "my.app").put("0a1b", "2c3d-at", b"\0data")
    assert (tmp_path / "my=2eapp/v1/blobs/0a1b/2c3d-at").read_bytes() == b"\0data"
