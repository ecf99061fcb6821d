"""The document and note stores on SQLite and Postgres."""

import shutil
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import func, select

from airwing.records.knowledge import Document
from airwing.stores import Vectors
from airwing.stores.sql import document_tables as tables
from airwing.stores.sql.database import Database
from airwing.stores.sql.documents import SqlDocumentStore
from airwing.stores.sql.notes import SqlNotebooks
from airwing.testing import DocumentStoreSuite, MetadataKeeperSuite, NoteStoreSuite, VectorKeeperSuite


@pytest.fixture
def database(database_url, monkeypatch):
    monkeypatch.setattr("airwing.stores.sql.documents._GRACE_MICROS", 20_000)
    yield (database := Database(database_url))
    database.close()


class TestSql(DocumentStoreSuite, MetadataKeeperSuite, VectorKeeperSuite):
    @pytest.fixture(autouse=True)
    def connect(self, database, namespace, monkeypatch):
        monkeypatch.setattr("airwing.stores.sql.documents.KEPT_DELETIONS", 10)
        self.store = SqlDocumentStore(database, namespace)

    def make_store(self):
        return self.store


class TestSqlNotes(NoteStoreSuite):
    @pytest.fixture(autouse=True)
    def connect(self, database, namespace):
        self.notebooks = SqlNotebooks(database, namespace)

    def make_store(self, max_notes):
        return self.notebooks(uuid.uuid4().hex, max_notes)


def unrepeating(length):
    """Four bytes to a character, which Postgres cannot compress to fit an index."""
    return "".join(chr(0x20000 + number * 7919 % 40_000) for number in range(length))


def test_the_longest_names_and_any_text_are_kept_and_namespaces_stay_apart(database, namespace):
    name, document = unrepeating(256), Document(unrepeating(1_024), "\0", "\0", "\0", {"a": "\0"})
    store, notebooks = SqlDocumentStore(database, namespace), SqlNotebooks(database, namespace)
    store.put(name, [document])
    note = notebooks(unrepeating(512), 5).save(name, "\0", 3, 2**53 - 1)
    other, other_notes = SqlDocumentStore(database, f"{namespace}x"), SqlNotebooks(database, f"{namespace}x")
    other.delete(name)
    assert (other.collections(), other_notes.notebooks(), other_notes(unrepeating(512), 5).count()) == ({}, [], 0)
    assert (store.get(name, document.key), notebooks(unrepeating(512), 5).recall()) == (document, [note])
    for odd in ("\0", "\ud800"):
        assert (store.get(name, odd), store.head(odd), notebooks("n", 5).delete(odd)) == (None, None, False)


def test_writers_that_create_and_delete_a_collection_at_once_leave_no_rows(database, namespace):
    store = SqlDocumentStore(database, namespace)

    def write(number):
        store.set_embedding_model("c", "m")
        store.put("c", [document := Document(f"k{number % 3}", str(number))])
        store.put_vectors("c", "m", {document.key: Vectors(document.digest, (b"1",))})
        store.delete("c")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(18)))
    with database.read(tables.SCHEMA) as connection:
        for table in (tables.COLLECTIONS, tables.DOCUMENTS, tables.TEXTS, tables.VECTORS, tables.MARKS):
            assert connection.scalar(select(func.count()).where(table.c.namespace == namespace)) == 0


def test_a_reader_starts_over_after_a_restore_even_if_as_much_was_written_since(tmp_path):
    store = SqlDocumentStore(Database(f"sqlite:///{tmp_path}/live.db"), "n")
    store.put("c", [Document("kept", "text")])
    before = store.head("c").cursor
    with closing(sqlite3.connect(tmp_path / "live.db")) as live:
        live.execute("VACUUM INTO 'backup.db'")
    store.put("c", [Document("lost", "text")])
    restored = SqlDocumentStore(Database(f"sqlite:///{shutil.move('backup.db', tmp_path / 'restored.db')}"), "n")
    restored.put("c", [Document("other", "text")])
    assert restored.changes("c", store.head("c").cursor) is None
    assert [key for key, _ in restored.changes("c", before).entries] == ["other"]
