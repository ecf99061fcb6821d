"""The `VectorKeeper` half of the SQL document store."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import case, exists, func, select, update

from ..protocols.vectors import Vectors
from .database import Database
from .document_tables import COLLECTIONS, DOCUMENTS, SCHEMA, VECTORS
from .feed import Feed
from .locks import locked, name_hash, now_micros, snapshot

T = TypeVar("T")

BATCH_KEYS = 250
_document = DOCUMENTS.c


def in_batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + BATCH_KEYS] for start in range(0, len(items), BATCH_KEYS)]


class SqlVectorKeeper:
    """Embedding models, vectors and the claims on documents that lack them. The base of `SqlDocumentStore`."""

    def __init__(self, database: Database, namespace: str) -> None:
        self._database, self._namespace = database, namespace

    @contextmanager
    def _reading(self, name: str) -> Generator[Feed | None]:
        with snapshot(self._database, SCHEMA) as connection:
            yield Feed.find(connection, self._namespace, name)

    @contextmanager
    def _changing(self, name: str) -> Generator[Feed | None]:
        """Writers of a collection take turns, so positions are committed in order and a reader skips none."""
        with locked(self._database, SCHEMA, self._namespace, name) as connection:
            yield Feed.find(connection, self._namespace, name)

    @contextmanager
    def _creating(self, name: str) -> Generator[tuple[Feed, bool]]:
        """The collection, and whether it is new. Saves it after the block."""
        with locked(self._database, SCHEMA, self._namespace, name) as connection:
            found = Feed.find(connection, self._namespace, name)
            yield (feed := found or Feed.create(connection, self._namespace, name)), found is None
            feed.save()

    def set_embedding_model(self, name: str, model: str | None, *, if_new: bool = False) -> None:
        with self._creating(name) as (feed, is_new):
            if feed.state.model != model and (is_new or not if_new):
                feed.drop(VECTORS)
                embed_at = case((_document.digest.is_not(None), 0)) if model else None
                statement = update(DOCUMENTS).where(feed.owns(DOCUMENTS)).values(vectors_digest=None, embed_at=embed_at)
                feed.connection.execute(statement)
                # Every cursor so far is now below the floor, so each replica starts over.
                feed.state.model, feed.state.floor = model, feed.next_position(moved=False)

    def put_vectors(self, name: str, model: str, vectors: Mapping[str, Vectors]) -> None:
        for keys in in_batches(list(vectors)):
            given = {name_hash(key): vectors[key] for key in keys}
            with self._changing(name) as feed:
                if not feed or feed.state.model != model:
                    return
                rows = feed.rows(list(given))
                new = {
                    which: each
                    for which, each in given.items()
                    if (row := rows.get(which)) and row.digest == each.digest != row.vectors_digest
                }
                feed.drop(VECTORS, list(new))
                pieces = ((which, *piece) for which, each in new.items() for piece in enumerate(each.pieces, 1))
                feed.insert(VECTORS, [{"key_hash": which, "number": n, "piece": piece} for which, n, piece in pieces])
                feed.change(
                    {
                        which: {
                            "vectors_digest": each.digest,
                            "embed_at": None,
                            "position": feed.next_position(moved=True),
                        }
                        for which, each in new.items()
                    }
                )
                feed.save()

    def vectors(self, name: str, keys: Sequence[str]) -> dict[str, Vectors]:
        found: dict[str, Vectors] = {}
        with self._reading(name) as feed:
            if not feed:
                return found
            for batch in in_batches([name_hash(key) for key in keys]):
                pieces: dict[str, list[bytes]] = {}
                for row in feed.connection.execute(select(VECTORS).where(feed.owns(VECTORS, batch)).order_by("number")):
                    pieces.setdefault(row.key_hash, []).append(row.piece)
                for which, row in feed.rows(list(pieces)).items():
                    found[row.key.decode()] = Vectors(row.vectors_digest, tuple(pieces[which]))
        return found

    def collections_to_embed(self, limit: int) -> list[str]:
        collection = COLLECTIONS.c
        with self._database.read(SCHEMA) as connection:
            has_work = exists().where(
                _document.namespace == self._namespace,
                _document.collection == collection.id,
                _document.embed_at <= now_micros(connection),
            )
            due = select(collection.name).where(collection.namespace == self._namespace, collection.model.is_not(None))
            # At random, so that each has its turn when more than `limit` are due.
            return [
                name.decode() for name in connection.scalars(due.where(has_work).order_by(func.random()).limit(limit))
            ]

    def claim_unembedded(self, name: str, limit: int, seconds: float) -> list[str] | None:
        with self._changing(name) as feed:
            if not feed:
                return None
            waiting = select(DOCUMENTS).where(feed.owns(DOCUMENTS), _document.embed_at.is_not(None))
            if not (rows := feed.connection.execute(waiting.order_by(_document.embed_at).limit(limit)).all()):
                return None
            now = now_micros(feed.connection)
            due = [row for row in rows if row.embed_at <= now]
            feed.change({row.key_hash: {"embed_at": now + round(seconds * 1e6)} for row in due})
            return [row.key.decode() for row in due]

    def postpone_embedding(self, name: str, keys: Sequence[str], seconds: float) -> None:
        with self._changing(name) as feed:
            if not feed:
                return
            embed_at = now_micros(feed.connection) + round(seconds * 1e6)
            for batch in in_batches([name_hash(key) for key in keys]):
                waiting = update(DOCUMENTS).where(feed.owns(DOCUMENTS, batch), _document.embed_at.is_not(None))
                feed.connection.execute(waiting.values(embed_at=embed_at))
