"""The tables of the document store. docs/reference/storage-sql.md describes each column."""

from __future__ import annotations

from typing import Any

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, Table, Text, text

from .database import Schema

_TABLES = MetaData()


def _collection_key() -> tuple[Column[Any], ...]:
    return Column("namespace", Text, primary_key=True), Column("collection", Text, primary_key=True)


def _partial_index(name: str, column: str, where: str) -> Index:
    return Index(name, "namespace", "collection", column, postgresql_where=text(where), sqlite_where=text(where))


COLLECTIONS = Table(
    "airwing_collections",
    _TABLES,
    Column("namespace", Text, primary_key=True),
    Column("name", LargeBinary, primary_key=True),
    Column("id", Text, nullable=False),
    Column("language", Text, nullable=False),
    Column("model", Text),
    *(
        Column(counter, BigInteger, nullable=False)
        for counter in ("position", "floor", "rewritten", "removed", "writes")
    ),
    Column("mark", Text, nullable=False),
)
DOCUMENTS = Table(
    "airwing_documents",
    _TABLES,
    *_collection_key(),
    Column("key_hash", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("digest", Text),
    Column("size", BigInteger, nullable=False),
    Column("vectors_digest", Text),
    Column("embed_at", BigInteger),
    Column("key", LargeBinary, nullable=False),
    Column("source", Text, nullable=False),
    Index("airwing_documents_feed", "namespace", "collection", "position"),
    _partial_index("airwing_documents_removed", "position", "digest IS NULL"),
    _partial_index("airwing_documents_unembedded", "embed_at", "embed_at IS NOT NULL"),
)
# Apart from the row above, which changes more often: SQLite rewrites a whole row to change one column.
TEXTS = Table(
    "airwing_document_texts",
    _TABLES,
    *_collection_key(),
    Column("key_hash", Text, primary_key=True),
    Column("title", Text, nullable=False),
    Column("metadata", Text, nullable=False),
    Column("text", LargeBinary, nullable=False),
)
VECTORS = Table(
    "airwing_document_vectors",
    _TABLES,
    *_collection_key(),
    Column("key_hash", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("piece", LargeBinary, nullable=False),
)
MARKS = Table(
    "airwing_document_marks",
    _TABLES,
    *_collection_key(),
    Column("number", BigInteger, primary_key=True),
    Column("mark", Text, nullable=False),
)
SCHEMA = Schema("documents", [_TABLES.create_all])
