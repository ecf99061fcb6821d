"""One collection: its documents, and search and grep over them."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

import copy
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from ...records import ConfigError, InvalidInput
from ...records.bounds import MAX_PAGE, check_name, check_text
from ...records.errors import unknown
from ...records.knowledge import Document, Hit, Hits, Matches
from ...records.metadata import Filter, Metadata, Where
from ...records.tenants import split_name
from ..loop_thread import PerProcess
from ..memory.documents import InMemoryDocumentStore
from ..protocols.documents import DEFAULT_LANGUAGE, DocumentStore, Head, Manifest, metadata_keeper_of
from ..protocols.vector_cache import VectorCache
from ..protocols.vectors import VectorKeeper, vector_keeper_of
from .batches import Documents, batches
from .embedders.adapter import DOCUMENTS_IN_A_SEARCH
from .embedders.service import EmbedderUnavailable, Embeddings
from .lexical.folders import IndexFolder
from .lexical.grep import Needle
from .vectors.writer import VectorWriter

if TYPE_CHECKING:
    from .lexical.replica import Replica
    from .lexical.view import View

T = TypeVar("T")

LANGUAGES = (
    *("arabic", "danish", "dutch", "english", "finnish", "french", "german", "greek", "hungarian", "italian"),
    *("norwegian", "portuguese", "romanian", "russian", "spanish", "swedish", "tamil", "turkish", "none"),
)
MAX_QUERY_CHARS = 32_000
# No worker looks after a collection in memory, so each search first embeds this much of what lacks vectors.
CATCH_UP_CHARS = 256 << 10

_POLL_SECONDS = 0.2


class KnowledgeStore:
    """A collection of documents by key, with search and grep. `KnowledgeStore()` is a standalone one in memory.

    Methods block and are safe across threads. A search sees every write that has returned.
    """

    _searches_keys = True
    _vector_cache: VectorCache | None = None
    _check_write: Callable[[bool], None] | None = None

    def __init__(
        self, name: str = "default", *, documents: DocumentStore | None = None, data_dir: Path | None = None
    ) -> None:
        self._open(
            check_name("collection's name", name), InMemoryDocumentStore() if documents is None else documents, data_dir
        )

    @classmethod
    def _of_library(
        cls, stored_name: str, documents: DocumentStore, data_dir: Path | None, embeddings: Embeddings
    ) -> Self:
        """`stored_name` may be qualified with a tenant."""
        (store := cls.__new__(cls))._open(stored_name, documents, data_dir)
        store._embeddings = embeddings.paid_by(split_name(stored_name)[0])
        return store

    def _open(self, name: str, store: DocumentStore, data_dir: Path | None) -> None:
        self._stored_name, self.name, self._documents = name, split_name(name)[1], store
        self._root = root = replicas_root(data_dir)
        self._embeddings = Embeddings()
        self._filter: Filter | None = None  # set in a view
        # grep scans texts that are already in this process's memory, so their index needs no trigrams.
        self._scans = scans = isinstance(store, InMemoryDocumentStore) and root is None
        key_words = self._searches_keys

        def replica() -> Replica:  # holds no `self`, so that a dropped store is freed at once
            from .lexical.index import Layout
            from .lexical.replica import Replica

            return Replica(store, name, root, Layout(grams=not scans, key_words=key_words))

        self._replica = PerProcess(replica)

    def __repr__(self) -> str:
        return f"KnowledgeStore({self.name!r})"

    def restricted(self, where: Where | None) -> Self:
        """A view that has only the documents which match `where`, and cannot be written to."""
        view = copy.copy(self)
        view._filter = self._narrowed(where)
        return view

    def _for_tenant(self, tenant: str, check_write: Callable[[bool], None]) -> Self:
        """A view whose embeddings the tenant pays for. `check_write(adds)` raises unless it may write."""
        view = copy.copy(self)
        view._embeddings, view._check_write = self._embeddings.paid_by(tenant), check_write
        return view

    def add(self, key: str, text: str, title: str | None = None, metadata: Metadata | None = None) -> None:
        """Add a document, or replace the one under this key."""
        self._put([Document(key, text, title, metadata={} if metadata is None else metadata)])

    def add_many(self, documents: Documents) -> int:
        """Add documents in batches as they come, and count those that differed from what was stored.

        Takes `Document`s, `(key, text[, title[, metadata]])` tuples, dicts with those names, or a mapping of key to
        text. If one is refused, or the iterable raises, those before it are stored.
        """
        return sum(map(self._put, batches(documents)))

    def remove(self, key: str) -> bool:
        """Remove a document, and say whether it was there."""
        return self._writable(adds=False).remove(self._stored_name, _check_text("key", key))

    def get(self, key: str) -> str | None:
        document = self._get(_check_text("key", key), self._narrowed(None))
        return document.text if document else None

    def metadata(self, key: str) -> Metadata | None:
        """A document's metadata, which may be empty. None if there is no such document."""
        if not (keeper := metadata_keeper_of(self._documents)):
            return None if self.get(key) is None else {}
        found = keeper.metadata(self._stored_name, _check_text("key", key))
        return found if found is not None and self._narrowed(None).matches(found) else None

    def keys(self, where: Where | None = None) -> list[str]:
        """The keys of the documents that match `where`, or of all, sorted."""
        if narrowed := self._narrowed(where):
            return self._query(narrowed, lambda view: view.keys()) or []
        return sorted(self._documents.manifest(self._stored_name))

    def is_empty(self) -> bool:
        """Whether there is no document."""
        return not self._query(self._narrowed(None), lambda view: view.has_passages())

    def delete(self) -> None:
        """Drop the whole collection, and this host's index of it."""
        head = self._writable(adds=False).head(self._stored_name)
        self._documents.delete(self._stored_name)
        self._release()
        if head and self._root:
            IndexFolder.of(self._root, head.id).remove(wait=True)

    def language(self) -> str:
        head = self._documents.head(self._stored_name)
        return head.language if head else DEFAULT_LANGUAGE

    def set_language(self, language: str) -> None:
        """Choose the stemmer and the stop words; "none" matches words as they are. A change rebuilds every index."""
        if (language := _check_text("language", language).lower()) not in LANGUAGES:
            raise InvalidInput(unknown("language", language, LANGUAGES))
        self._head_for_write()
        self._documents.set_language(self._stored_name, language)

    def embedding_model(self) -> str | None:
        """The model by which the collection is searched for meaning. None if it is searched by words alone."""
        head = self._documents.head(self._stored_name)
        return head.embedding_model if head else self._embeddings.default

    def set_embedding_model(self, model: str | None, *, wait: bool = False) -> None:
        """Choose the embedding model, or None for none. Workers then embed the documents in the background.

        With `wait`, this process embeds them too, and returns when all are done.
        """
        documents = self._writable()
        if model is None and not vector_keeper_of(documents):
            documents.set_language(self._stored_name, self.language())  # creates it, without the setting's model
            return
        keeper = self._vector_keeper("An embedding model")
        keeper.set_embedding_model(self._stored_name, None if model is None else self._embeddings.check(model))
        if wait:
            self._embed_all(threading.Event())

    def search(self, query: str, top_k: int = 5, where: Where | None = None) -> Hits:
        """The passages that fit the query best, best first. The query is plain words, with no syntax."""
        found, notice = search_together([self if where is None else self.restricted(where)], query, top_k)
        return Hits((hit for _, hit in found), notice)

    def grep(
        self, query: str, key: str | None = None, *, offset: int = 0, limit: int = 100, where: Where | None = None
    ) -> Matches:
        """The lines that hold `query` literally, in any case, ordered by key and line. `key` names one document."""
        query, key = _check_text("query", query), None if key is None else _check_text("key", key)
        offset, limit, narrowed = _check_count("offset", offset), _check_count("limit", limit), self._narrowed(where)
        if len(query) > MAX_QUERY_CHARS:
            raise InvalidInput(f"The query is over the limit of {MAX_QUERY_CHARS:,} characters. Grep for a part of it.")
        if not query or "\n" in query:
            return Matches()
        needle = Needle(query)
        if self._scans:
            keys = sorted(self._documents.manifest(self._stored_name)) if key is None else [key]
            held = [self._get(each, narrowed) for each in keys]
            return needle.scan(lambda: filter(None, held), offset, limit)
        from .lexical.indexed_grep import grep

        found = self._query(narrowed, lambda view: grep(view, needle, key, offset, limit))
        return Matches() if found is None else found

    def _narrowed(self, where: Where | None) -> Filter:
        narrowed = (self._filter or Filter()).narrowed(where)
        if narrowed:
            self._require_metadata("A filter")
        return narrowed

    def _get(self, key: str, where: Filter) -> Document | None:
        document = self._documents.get(self._stored_name, key)
        return document if document and where.matches(document.metadata) else None

    def _query(self, where: Filter, run: Callable[[View], T]) -> T | None:
        return self._replica.get().query(where, run)

    def _query_own(self, run: Callable[[View], T]) -> T | None:
        """Query what this store, or this view of it, has."""
        return self._query(self._filter or Filter(), run)

    def _put(self, batch: Sequence[Document], seen: Manifest | None = None) -> int:
        if not batch:
            return 0
        if any(document.metadata for document in batch):
            self._require_metadata("Metadata")
        # Embedding comes first, so that no worker finds the documents without vectors and embeds them too.
        writer = self._vector_writer(self._head_for_write())
        vectors = writer.make(batch) if writer else {}
        changed = self._writable().put(self._stored_name, batch, seen)
        if writer and vectors:
            writer.keeper.put_vectors(self._stored_name, writer.model, vectors)
        return changed

    def _writable(self, *, adds: bool = True) -> DocumentStore:
        if self._filter is not None:
            raise InvalidInput(f"Collection {self.name!r} is open under a filter here, so it cannot be changed.")
        if self._check_write:
            self._check_write(adds)
        return self._documents

    def _head_for_write(self) -> Head | None:
        """The head, after a new collection has taken the setting's embedding model."""
        if (head := self._writable().head(self._stored_name)) or not (model := self._embeddings.default):
            return head
        keeper = self._vector_keeper("A new collection takes AIRWING_EMBEDDING_MODEL, which")
        with suppress(InvalidInput, ConfigError):  # a bad setting must not fail an add. A search's notice tells of it
            model = self._embeddings.canonical(model)
        keeper.set_embedding_model(self._stored_name, model, if_new=True)
        return self._documents.head(self._stored_name)

    def _require_metadata(self, what: str) -> None:
        if not metadata_keeper_of(self._documents):
            raise ConfigError(f"{what} needs a document store that is a MetadataKeeper, and {self._kind()} is not.")

    def _vector_keeper(self, what: str) -> VectorKeeper:
        if not (keeper := vector_keeper_of(self._documents)):
            raise ConfigError(
                f"{what} needs a document store that is a VectorKeeper, and {self._kind()} is not. "
                "To search by words alone, call set_embedding_model(None)."
            )
        return keeper

    def _kind(self) -> str:
        return type(self._documents).__name__

    def _vector_writer(self, head: Head | None) -> VectorWriter | None:
        if not head or not (model := head.embedding_model) or not (keeper := vector_keeper_of(self._documents)):
            return None
        return VectorWriter(self._documents, keeper, self._stored_name, model, self._embeddings, self._vector_cache)

    def _embed_all(self, stop: threading.Event) -> None:
        """Embed what lacks vectors, and wait for what others have claimed."""
        while (writer := self._vector_writer(self._documents.head(self._stored_name))) and not writer.catch_up(
            stop=stop
        ):
            if stop.wait(_POLL_SECONDS):
                return

    def _catch_up_in_memory(self, query: str) -> None:
        writer = self._vector_writer(self._documents.head(self._stored_name)) if self._scans else None
        if writer and writer.keeper.collections_to_embed(1):
            with suppress(EmbedderUnavailable):  # the search's notice tells of it
                self._embeddings.embed_query(writer.model, query)  # finds a model that hangs far sooner, and is cached
                replace(writer, purpose=DOCUMENTS_IN_A_SEARCH).catch_up(CATCH_UP_CHARS)

    def _release(self, live_id: str | None = None) -> None:
        if replica := self._replica.peek():
            replica.release(live_id)


def search_together(
    stores: Sequence[KnowledgeStore], query: str, top_k: int
) -> tuple[list[tuple[int, Hit]], str | None]:
    """Rank the passages of several stores as one. Returns each hit with its store's number, and `Hits.notice`."""
    from .lexical.replica import is_damage
    from .ranking.search import search_views

    query = check_query(query)
    if not _check_count("top_k", top_k, MAX_PAGE) or not query.strip():
        return [], None

    def attempt() -> tuple[list[tuple[int, Hit]], str | None]:
        views = {number: view for number, store in enumerate(stores) if (view := store._query_own(lambda it: it))}
        numbers = list(views)
        found, notice = search_views([*views.values()], [stores[at]._embeddings for at in numbers], query, top_k)
        return [(numbers[source], hit) for source, hit in found], notice

    for store in stores:
        store._catch_up_in_memory(query)
    try:
        return attempt()
    except BaseException as error:
        if not is_damage(error):
            raise
    for store in stores:  # searched alone, a damaged index is found out and rebuilt
        store._query_own(lambda view, store=store: search_views([view], [store._embeddings], query, top_k))
    return attempt()


def check_query(query: object) -> str:
    return _check_text("query", query)[:MAX_QUERY_CHARS]


def replicas_root(data_dir: Path | None) -> Path | None:
    return None if data_dir is None else Path(data_dir).absolute() / "knowledge"


def _check_text(what: str, value: object) -> str:
    return check_text(what, value, sys.maxsize, empty=True)


def _check_count(what: str, value: object, most: int = 1 << 53) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= most:
        raise InvalidInput(f"{what} must be a whole number from 0 to {most:,}, not {value!r:.60}.")
    return value
