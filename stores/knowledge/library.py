"""The collections of one document store, as this process sees them."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

import threading
from pathlib import Path

from ...records.bounds import check_name
from ...records.knowledge import Document
from ..loop_thread import PerProcess
from ..protocols.documents import DocumentStore, Manifest
from ..protocols.vectors import vector_keeper_of
from .batches import Documents, batches
from .embedders.service import EmbedderUnavailable, Embeddings
from .lexical.folders import prune
from .store import KnowledgeStore, replicas_root

# How many collections' indexes are kept open. Opening another takes a few milliseconds.
OPEN_COLLECTIONS = 128
# How much of one collection a worker embeds before the next has its turn.
_TURN_CHARS = 256 << 10
_COLLECTIONS_PER_ROUND = 16


class Library:
    """Opens and caches the `KnowledgeStore` of each collection. With no `data_dir`, indexes are kept in memory."""

    def __init__(self, documents: DocumentStore, data_dir: Path | None, embeddings: Embeddings | None = None) -> None:
        self._documents, self._embeddings = documents, embeddings or Embeddings()
        self._data_dir = None if data_dir is None else Path(data_dir).absolute()
        self._open: dict[str, KnowledgeStore] = {}  # least recently used first
        self._lock = PerProcess(threading.Lock)

    def collection(self, name: str) -> KnowledgeStore:
        """Open a collection, without I/O. One that does not exist reads as empty, and the first write creates it."""
        check_name("collection's name", name)
        with self._lock.get():
            store = self._open.pop(name, None)
            self._open[name] = store = store or self._make(name)
            if len(self._open) > OPEN_COLLECTIONS:
                del self._open[next(iter(self._open))]
            return store

    def _make(self, name: str) -> KnowledgeStore:
        store = KnowledgeStore(name, documents=self._documents, data_dir=self._data_dir)
        store._embeddings = self._embeddings
        return store

    def names(self) -> list[str]:
        return sorted(self._documents.collections())

    def manifest(self, name: str) -> Manifest:
        """Each key's digest and source. Fetches no text."""
        return self._documents.manifest(check_name("collection's name", name))

    def document(self, name: str, key: str) -> Document | None:
        return self._documents.get(name, key)

    def add_unless_taken(self, name: str, documents: Documents, seen: Manifest) -> None:
        """Like `add_many`, but skip each document whose key another source has taken since `seen` was read."""
        for batch in batches(documents):
            self.collection(name)._put(batch, seen)

    def embed_pending(self, stop: threading.Event) -> None:
        """Embed the documents of all collections that lack their vectors, until none is due or `stop` is set.

        It also returns when every collection that is due has a model that is down, since each try fails at once.
        """
        keeper = vector_keeper_of(self._documents)
        while keeper and not stop.is_set() and (names := keeper.collections_to_embed(_COLLECTIONS_PER_ROUND)):
            failures = 0
            for name in names:
                if writer := self._make(name)._vector_writer(self._documents.head(name)):
                    try:
                        writer.catch_up(_TURN_CHARS, stop)
                    except EmbedderUnavailable:  # the service has logged it, and the documents are postponed
                        failures += 1
                else:
                    keeper.claim_unembedded(name, 1, 0)  # lets the store forget a collection that has gone
            if failures == len(names):
                return

    def prune(self) -> None:
        """Free this host's replicas of deleted collections."""
        if stores := self._open.copy():
            live = self._documents.collections()
            for name, store in stores.items():
                store._release(live.get(name))
        if root := replicas_root(self._data_dir):
            prune(root, self._documents)
