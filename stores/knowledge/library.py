"""The collections of one document store, as this process sees them."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...records import Forbidden
from ...records.bounds import check_name
from ...records.knowledge import Document
from ...records.tenants import qualify, split_name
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


class _Tenant(NamedTuple):
    """Whose view a `Library` is."""

    name: str
    shared: Callable[[], Collection[str]]
    enter: Callable[[], None]

    def check_write(self, adds: bool) -> None:
        if adds:  # a deletion creates no tenant
            self.enter()


def _refuse_write(name: str, adds: bool) -> None:
    raise Forbidden(f"Collection {name!r} is the operator's. A tenant can read it, but not change it.")


class Library:
    """Opens and caches the `KnowledgeStore` of each collection. With no `data_dir`, indexes are kept in memory."""

    def __init__(self, documents: DocumentStore, data_dir: Path | None, embeddings: Embeddings | None = None) -> None:
        self._documents, self._embeddings = documents, embeddings or Embeddings()
        self._data_dir = None if data_dir is None else Path(data_dir).absolute()
        self._open: dict[str, KnowledgeStore] = {}  # least recently used first
        self._lock = PerProcess(threading.Lock)
        self._tenant: _Tenant | None = None

    def within(self, tenant: str, shared: Callable[[], Collection[str]], enter: Callable[[], None]) -> Library:
        """The library as a tenant sees it: its own collections, and the operator's that `shared` names, to read.

        `enter` is called before each addition, and raises unless the tenant may write.
        """
        view = copy.copy(self)
        view._tenant = _Tenant(tenant, shared, enter)
        return view

    def collection(self, name: str) -> KnowledgeStore:
        """Open a collection. One that does not exist reads as empty, and the first write creates it.

        It does no I/O, but for a tenant's call to `shared`.
        """
        check_name("collection's name", name)
        if not (tenant := self._tenant):
            return self._cached(name)
        if name in tenant.shared():
            return self._cached(name)._for_tenant(tenant.name, partial(_refuse_write, name))
        return self._cached(qualify(tenant.name, name))._for_tenant(tenant.name, tenant.check_write)

    def _cached(self, stored_name: str) -> KnowledgeStore:
        with self._lock.get():
            store = self._open.pop(stored_name, None)
            self._open[stored_name] = store = store or self._make(stored_name)
            if len(self._open) > OPEN_COLLECTIONS:
                del self._open[next(iter(self._open))]
            return store

    def _make(self, stored_name: str) -> KnowledgeStore:
        return KnowledgeStore._of_library(stored_name, self._documents, self._data_dir, self._embeddings)

    def names(self) -> list[str]:
        owner, shared = (self._tenant.name, self._tenant.shared()) if self._tenant else (None, ())
        stored = map(split_name, self._documents.collections())
        return sorted({name for tenant, name in stored if tenant == owner or (not tenant and name in shared)})

    def manifest(self, name: str) -> Manifest:
        """Each key's digest and source. Fetches no text."""
        return self._documents.manifest(self.collection(name)._stored_name)

    def document(self, name: str, key: str) -> Document | None:
        return self._documents.get(self.collection(name)._stored_name, key)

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
