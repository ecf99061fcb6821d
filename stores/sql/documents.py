"""Documents in Postgres or SQLite."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, delete, select

from ...records.knowledge import Document, slices
from ...records.metadata import Metadata
from ..protocols.documents import CHANGES_PAGE, KEPT_DELETIONS, Changes, Head, Manifest, replaceable
from .document_tables import COLLECTIONS, DOCUMENTS, MARKS, SCHEMA, TEXTS, VECTORS
from .feed import Feed, is_named
from .locks import name_hash, now_micros
from .vectors import SqlVectorKeeper, in_batches

_PAGE_BYTES = 2 << 20
# How long a document that lacks vectors is left to its writer, who stores them next.
_GRACE_MICROS = 2_000_000
_document, _text = DOCUMENTS.c, TEXTS.c


class SqlDocumentStore(SqlVectorKeeper):
    """The `DocumentStore`, `MetadataKeeper` and `VectorKeeper` on a database."""

    @property
    def location(self) -> str:
        return f"{self._database.address} {self._namespace}"

    def put(self, name: str, documents: Sequence[Document], seen: Manifest | None = None) -> int:
        changed = 0
        for batch in in_batches(documents):
            given = {name_hash(document.key): document for document in batch}
            with self._reading(name) as feed:
                stored = feed.rows(list(given)) if feed else {}
            # Compressed before the lock is taken, and only if it differs.
            texts = {which: _pack(each) for which, each in given.items() if _differs(stored.get(which), each)}
            if texts:
                with self._creating(name) as (feed, _):
                    changed += _write(feed, {which: given[which] for which in texts}, texts, seen)
        return changed

    def remove(self, name: str, key: str) -> bool:
        which = name_hash(key)
        with self._changing(name) as feed:
            if not feed or not (row := feed.rows([which]).get(which)) or row.digest is None:
                return False
            feed.drop(TEXTS, [which])
            feed.drop(VECTORS, [which])
            blank = {"digest": None, "size": 0, "vectors_digest": None, "embed_at": None, "source": "null"}
            feed.change({which: {**blank, "position": feed.next_position(moved=True)}})
            feed.state.removed += 1
            if feed.state.removed > KEPT_DELETIONS:
                removed = select(DOCUMENTS).where(feed.owns(DOCUMENTS), _document.digest.is_(None))
                oldest = feed.connection.execute(removed.order_by(_document.position).limit(1)).one()
                feed.drop(DOCUMENTS, [oldest.key_hash])
                feed.state.removed -= 1
                feed.state.floor = max(feed.state.floor, oldest.position)
            feed.save()
            return True

    def get(self, name: str, key: str) -> Document | None:
        with self._reading(name) as feed:
            rows = _with_texts(feed, _document.key_hash == name_hash(key)) if feed else None
        return _unpack(rows[0]) if rows else None

    def manifest(self, name: str) -> Manifest:
        with self._reading(name) as feed:
            if not feed:
                return {}
            columns = select(_document.key, _document.digest, _document.source)
            rows = feed.connection.execute(columns.where(feed.owns(DOCUMENTS), _document.digest.is_not(None))).all()
        return {row.key.decode(): (row.digest, json.loads(row.source)) for row in rows}

    def head(self, name: str) -> Head | None:
        with self._database.read(SCHEMA) as connection:
            feed = Feed.find(connection, self._namespace, name)
        return feed and Head(feed.state.id, feed.state.language, feed.cursor(feed.state.position), feed.state.model)

    def changes(self, name: str, cursor: str | None, goal: str | None = None) -> Changes | None:
        with self._reading(name) as feed:
            # A reader without a cursor needs no removal from before it began.
            if not feed or not (start := feed.parse(cursor) if cursor else (0, feed.state.position)):
                return None
            (after, began), last = start, feed.state.position
            if began < feed.state.floor:
                return None
            end = _page_end(feed, after)
            rows = _with_texts(feed, _document.position.between(after + 1, end))
            # A key that changed before the goal may have moved past it since, so go as far as the last move too.
            enough = max(((goal and feed.parse(goal)) or (last,))[0], feed.state.rewritten)
        return Changes(_entries(rows), feed.cursor(end, began), end < enough)

    def set_language(self, name: str, language: str) -> None:
        with self._creating(name) as (feed, _):
            feed.state.language = language

    def collections(self) -> dict[str, str]:
        with self._database.read(SCHEMA) as connection:
            rows = connection.execute(select(COLLECTIONS).where(COLLECTIONS.c.namespace == self._namespace))
            return {row.name.decode(): row.id for row in rows}

    def delete(self, name: str) -> None:
        with self._changing(name) as feed:
            if feed:
                for table in (VECTORS, TEXTS, DOCUMENTS, MARKS):
                    feed.drop(table)
                feed.connection.execute(delete(COLLECTIONS).where(is_named(self._namespace, name)))

    def metadata(self, name: str, key: str) -> Metadata | None:
        with self._reading(name) as feed:
            found = feed and feed.connection.scalar(select(_text.metadata).where(feed.owns(TEXTS, [name_hash(key)])))
        return json.loads(found) if found else None


def _differs(row: Any, document: Document) -> bool:
    return row is None or (row.digest, json.loads(row.source)) != (document.digest, document.source)


def _write(feed: Feed, given: dict[str, Document], texts: dict[str, dict[str, Any]], seen: Manifest | None) -> int:
    """Store the documents that still differ, now that the lock is held, and count them."""
    stored, rows, sources = feed.rows(list(given)), dict[str, dict[str, Any]](), dict[str, dict[str, Any]]()
    embed_at = now_micros(feed.connection) + _GRACE_MICROS if feed.state.model else None
    for which, document in given.items():
        old = stored.get(which)
        is_taken = old and old.digest and seen is not None and json.loads(old.source) not in replaceable(document, seen)
        if is_taken or not _differs(old, document):
            continue
        if old and old.digest == document.digest:
            sources[which] = {"source": json.dumps(document.source)}
            continue
        if old and old.digest is None:
            feed.state.removed -= 1
        vectors_digest = old.vectors_digest if old else None
        rows[which] = {
            "key_hash": which,
            "position": feed.next_position(moved=old is not None),
            "digest": document.digest,
            "size": sum(map(len, texts[which].values())),
            "vectors_digest": vectors_digest,
            "embed_at": None if vectors_digest == document.digest else embed_at,
            "key": document.key.encode(),
            "source": json.dumps(document.source),
        }
    for table in (DOCUMENTS, TEXTS):
        feed.drop(table, [which for which in rows if which in stored])
    feed.insert(DOCUMENTS, list(rows.values()))
    feed.insert(TEXTS, [{"key_hash": which, **texts[which]} for which in rows])
    feed.change(sources)
    return len(rows) + len(sources)


def _page_end(feed: Feed, after: int) -> int:
    """The last position of the page that follows `after`."""
    sizes = select(_document.position, _document.size).where(feed.owns(DOCUMENTS), _document.position > after)
    room = _PAGE_BYTES
    for count, row in enumerate(
        feed.connection.execute(sizes.order_by(_document.position).limit(CHANGES_PAGE)).all(), 1
    ):
        if (room := room - row.size) <= 0 or count == CHANGES_PAGE:
            return row.position
    return feed.state.position


def _with_texts(feed: Feed, condition: ColumnElement[bool]) -> Sequence[Any]:
    """Documents' rows with their texts, in the feed's order."""
    # Two statements, since a join's plan is slow while Postgres has no statistics on a new collection.
    rows = select(DOCUMENTS).where(feed.owns(DOCUMENTS), condition).order_by(_document.position)
    found = feed.connection.execute(rows).all()
    texts = feed.connection.execute(select(TEXTS).where(feed.owns(TEXTS, [row.key_hash for row in found])))
    by_hash = {text.key_hash: text for text in texts}
    return [(row, by_hash.get(row.key_hash)) for row in found]


def _pack(document: Document) -> dict[str, Any]:
    packer = zlib.compressobj(1)
    text = b"".join([*(packer.compress(piece.encode()) for piece in slices(document.text)), packer.flush()])
    return {"title": json.dumps(document.title), "metadata": json.dumps(document.metadata), "text": text}


def _unpack(rows: tuple[Any, Any]) -> Document | None:
    row, stored = rows
    if row.digest is None:
        return None
    text = zlib.decompress(stored.text).decode()
    return Document(row.key.decode(), text, *map(json.loads, (stored.title, row.source, stored.metadata)))


def _entries(page: Sequence[Any]) -> Iterator[tuple[str, Document | None]]:
    for rows in page:
        yield rows[0].key.decode(), _unpack(rows)
