"""Documents in this process's memory."""

from __future__ import annotations

import copy
import threading
import time
import uuid
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from ...records.knowledge import Document
from ...records.metadata import Metadata
from ..protocols.documents import CHANGES_PAGE, DEFAULT_LANGUAGE, KEPT_DELETIONS, Changes, Head, Manifest, replaceable
from ..protocols.vectors import Vectors


@dataclass(slots=True)
class _Collection:
    """One collection's documents and its feed."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    language: str = DEFAULT_LANGUAGE
    documents: dict[str, Document] = field(default_factory=dict[str, Document])
    feed: list[tuple[int, str]] = field(default_factory=list[tuple[int, str]])
    positions: dict[str, int] = field(default_factory=dict[str, int])  # each key's position in the feed
    removed: dict[str, None] = field(default_factory=dict[str, None])  # removed keys, oldest first
    position: int = 0
    floor: int = 0  # the position of the last deletion that was dropped
    embedding_model: str | None = None
    vectors: dict[str, Vectors] = field(default_factory=dict[str, Vectors])
    unembedded: dict[str, float] = field(default_factory=dict[str, float])  # each key, and when it may be claimed

    def move_to_feed_end(self, key: str) -> None:
        self.drop_from_feed(key)
        self.positions[key] = self.position = self.position + 1
        self.feed.append((self.position, key))

    def drop_from_feed(self, key: str) -> None:
        self.removed.pop(key, None)
        if position := self.positions.pop(key, None):
            del self.feed[bisect_right(self.feed, (position,))]

    def cursor(self, position: int, began: int = 0) -> str:
        return f"{self.id}:{position}:{max(position, began)}"


class InMemoryDocumentStore:
    """A `DocumentStore`, `MetadataKeeper` and `VectorKeeper` in this process's memory."""

    location = "memory"

    def __init__(self) -> None:
        self._collections: dict[str, _Collection] = {}
        self._lock = threading.Lock()

    def put(self, name: str, documents: Sequence[Document], seen: Manifest | None = None) -> int:
        changed = 0
        with self._lock:
            for new in documents:
                collection = self._get_or_create(name)
                old = collection.documents.get(new.key)
                if old and seen is not None and old.source not in replaceable(new, seen):
                    continue
                if old is None or old.digest != new.digest:
                    collection.move_to_feed_end(new.key)
                    if collection.embedding_model:
                        collection.unembedded[new.key] = 0
                        if (held := collection.vectors.get(new.key)) and held.digest == new.digest:  # changed back
                            del collection.unembedded[new.key]
                elif old.source == new.source:
                    continue
                collection.documents[new.key] = new
                changed += 1
        return changed

    def remove(self, name: str, key: str) -> bool:
        with self._lock:
            collection = self._collections.get(name)
            if collection is None or collection.documents.pop(key, None) is None:
                return False
            collection.move_to_feed_end(key)
            collection.removed[key] = None
            collection.vectors.pop(key, None)
            collection.unembedded.pop(key, None)
            if len(collection.removed) > KEPT_DELETIONS:
                oldest = next(iter(collection.removed))
                collection.floor = collection.positions[oldest]
                collection.drop_from_feed(oldest)
            return True

    def get(self, name: str, key: str) -> Document | None:
        collection = self._collections.get(name)
        return collection.documents.get(key) if collection else None

    def manifest(self, name: str) -> Manifest:
        with self._lock:
            documents = self._collections[name].documents if name in self._collections else {}
            return {key: (each.digest, each.source) for key, each in documents.items()}

    def head(self, name: str) -> Head | None:
        with self._lock:
            found = self._collections.get(name)
            return (
                Head(found.id, found.language, found.cursor(found.position), found.embedding_model) if found else None
            )

    def changes(self, name: str, cursor: str | None, goal: str | None = None) -> Changes | None:
        with self._lock:
            if (collection := self._collections.get(name)) is None:
                return None
            # A reader without a cursor needs no deletion from before it began.
            owner, after, began = (cursor or collection.cursor(0, collection.position)).split(":")
            if owner != collection.id or int(began) < collection.floor:
                return None
            start = bisect_right(collection.feed, (int(after) + 1,))
            page = collection.feed[start : start + CHANGES_PAGE]
            more = start + len(page) < len(collection.feed)
            reached = collection.cursor(page[-1][0] if more else collection.position, int(began))
            return Changes([(key, collection.documents.get(key)) for _, key in page], reached, more)

    def set_language(self, name: str, language: str) -> None:
        with self._lock:
            self._get_or_create(name).language = language

    def collections(self) -> dict[str, str]:
        with self._lock:
            return {name: collection.id for name, collection in self._collections.items()}

    def delete(self, name: str) -> None:
        with self._lock:
            self._collections.pop(name, None)

    def metadata(self, name: str, key: str) -> Metadata | None:
        document = self.get(name, key)
        return document and copy.deepcopy(document.metadata)

    def set_embedding_model(self, name: str, model: str | None, *, if_new: bool = False) -> None:
        with self._lock:
            if if_new and name in self._collections:
                return
            if (collection := self._get_or_create(name)).embedding_model != model:
                collection.embedding_model, collection.vectors = model, {}
                collection.unembedded = dict.fromkeys(collection.documents if model else (), 0.0)
                collection.floor = collection.position = collection.position + 1

    def put_vectors(self, name: str, model: str, vectors: Mapping[str, Vectors]) -> None:
        with self._lock:
            if (collection := self._collections.get(name)) and collection.embedding_model == model:
                for key, given in vectors.items():
                    if key in collection.unembedded and collection.documents[key].digest == given.digest:
                        collection.vectors[key] = given
                        del collection.unembedded[key]
                        collection.move_to_feed_end(key)

    def vectors(self, name: str, keys: Sequence[str]) -> dict[str, Vectors]:
        with self._lock:
            held = self._collections[name].vectors if name in self._collections else {}
            return {key: held[key] for key in keys if key in held}

    def collections_to_embed(self, limit: int) -> list[str]:
        with self._lock:
            return [*islice((name for name, each in self._collections.items() if _claimable(each, 1)), limit)]

    def claim_unembedded(self, name: str, limit: int, seconds: float) -> list[str] | None:
        with self._lock:
            if not (collection := self._collections.get(name)) or not collection.unembedded:
                return None
            keys = _claimable(collection, limit)
            collection.unembedded.update(dict.fromkeys(keys, time.monotonic() + seconds))
            return keys

    def postpone_embedding(self, name: str, keys: Sequence[str], seconds: float) -> None:
        with self._lock:
            pending = self._collections[name].unembedded if name in self._collections else {}
            pending.update((key, time.monotonic() + seconds) for key in keys if key in pending)

    def _get_or_create(self, name: str) -> _Collection:
        return self._collections.get(name) or self._collections.setdefault(name, _Collection())


def _claimable(collection: _Collection, limit: int) -> list[str]:
    now = time.monotonic()
    return [*islice((key for key, due in collection.unembedded.items() if due <= now), limit)]
