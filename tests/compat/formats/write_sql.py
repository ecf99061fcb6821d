"""Wrote sql-v1.sql, once: `python write_sql.py > sql-v1.sql`. A later version gets a new file."""

import sqlite3
import tempfile

from airwing.records.knowledge import Document
from airwing.stores import Vectors
from airwing.stores.sql.database import Database
from airwing.stores.sql.documents import SqlDocumentStore
from airwing.stores.sql.identity import database_id
from airwing.stores.sql.notes import SqlNotebooks

with tempfile.TemporaryDirectory() as folder:
    database_id(database := Database(f"sqlite:///{folder}/a.db"), create=True)
    store, notes = SqlDocumentStore(database, "airwing"), SqlNotebooks(database, "airwing")("named:team", 5)
    store.set_language("handbook", "german")
    store.set_embedding_model("handbook", "local:model")
    refunds = Document("refunds", "Fünf Tage.\0", "Erstattung", "/docs", {"acl": ["staff"], "year": 2026})
    store.put("handbook", [refunds, Document("new", "No vectors yet."), Document("removed", "Gone.")])
    store.put_vectors("handbook", "local:model", {"refunds": Vectors(refunds.digest, (b"\0\1", b"\xff"))})
    store.remove("handbook", "removed")
    for key, importance in (("older", 3), ("vital", 5), ("newer", 3)):
        notes.save(key, f"É {key}", importance, 7)
    for statement in sqlite3.connect(f"{folder}/a.db").iterdump():
        print(" ".join(statement.split()))
