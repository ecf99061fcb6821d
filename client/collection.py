"""A named knowledge base, as a client sees it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterable

from ..records.bounds import check_name
from ..records.knowledge import Hits, Matches
from ..records.metadata import Metadata, Where
from ..stores.knowledge.batches import Documents
from ..stores.knowledge.ingest.sync import FileEncoding, FileMetadata, IngestReport, Progress, StrPath, ingest
from ..stores.knowledge.library import Library
from ..stores.knowledge.store import KnowledgeStore
from .blocking import Blocking, blocking


class AsyncCollection:
    """A handle on a collection, which is empty until its first write. A search sees every write that has returned."""

    def __init__(self, library: Library, name: str) -> None:
        self.name = check_name("collection's name", name)
        self._library = library

    def __repr__(self) -> str:
        return f"AsyncCollection({self.name!r})"

    @property
    def _store(self) -> KnowledgeStore:
        """Opening the collection may block, so use this on a thread."""
        return self._library.collection(self.name)

    async def add(self, key: str, text: str, title: str | None = None, metadata: Metadata | None = None) -> None:
        """Add a document, or replace the one under this key."""
        await asyncio.to_thread(lambda: self._store.add(key, text, title, metadata))

    async def add_many(self, documents: Documents) -> int:
        """Add documents in batches as they come, and count those that differed from what was stored.

        Takes `Document`s, `(key, text[, title[, metadata]])` tuples, dicts with those names, or a mapping of key to
        text. If one is refused, or the iterable raises, those before it are stored.
        """
        return await asyncio.to_thread(lambda: self._store.add_many(documents))

    async def ingest(
        self,
        paths: StrPath | Iterable[StrPath],
        *,
        prune: bool = False,
        hidden: bool = False,
        moved: bool = False,
        metadata: FileMetadata | None = None,
        encoding: FileEncoding | None = None,
        progress: Progress | None = None,
    ) -> IngestReport:
        """Read files and folders, and write the documents that changed.

        `prune` removes those whose files have gone. `hidden` also takes hidden and git-ignored files. `moved` says
        that the paths were ingested before from another place. `metadata` is given to every file, or is a function of
        a file's key. So is `encoding`, which replaces detection for text files. `progress(done, total, key)` is called
        after each file, on another thread.
        """
        cancelled = threading.Event()

        def step(done: int, total: int, key: str) -> None:
            if cancelled.is_set():
                raise asyncio.CancelledError
            if progress:
                progress(done, total, key)

        try:
            return await asyncio.to_thread(
                ingest,
                self._library,
                self.name,
                paths,
                prune=prune,
                hidden=hidden,
                moved=moved,
                metadata=metadata,
                encoding=encoding,
                progress=step,
            )
        finally:
            cancelled.set()

    async def get(self, key: str) -> str | None:
        return await asyncio.to_thread(lambda: self._store.get(key))

    async def remove(self, key: str) -> bool:
        """Remove a document, and say whether it was there."""
        return await asyncio.to_thread(lambda: self._store.remove(key))

    async def metadata(self, key: str) -> Metadata | None:
        """A document's metadata, which may be empty. None if there is no such document."""
        return await asyncio.to_thread(lambda: self._store.metadata(key))

    async def keys(self, where: Where | None = None) -> list[str]:
        """The keys of the documents that match `where`, or of all, sorted."""
        return await asyncio.to_thread(lambda: self._store.keys(where))

    async def delete(self) -> None:
        """Drop the whole collection. Each host frees its index by itself."""
        await asyncio.to_thread(lambda: self._store.delete())

    async def language(self) -> str:
        return await asyncio.to_thread(lambda: self._store.language())

    async def set_language(self, language: str) -> None:
        """Choose the stemmer and the stop words; "none" matches words as they are. A change rebuilds every index."""
        await asyncio.to_thread(lambda: self._store.set_language(language))

    async def embedding_model(self) -> str | None:
        """The model by which the collection is searched for meaning. None if it is searched by words alone."""
        return await asyncio.to_thread(lambda: self._store.embedding_model())

    async def set_embedding_model(self, model: str | None, *, wait: bool = False) -> None:
        """Choose the embedding model, or None for none. Workers then embed the documents in the background.

        With `wait`, this process embeds them too, and returns when all are done.
        """
        await asyncio.to_thread(lambda: self._store.set_embedding_model(model))
        cancelled = threading.Event()
        try:
            if wait:
                await asyncio.to_thread(lambda: self._store._embed_all(cancelled))  # pyright: ignore[reportPrivateUsage]
        finally:
            cancelled.set()

    async def search(self, query: str, top_k: int = 5, where: Where | None = None) -> Hits:
        """The passages that fit the query best, best first. The query is plain words, with no syntax."""
        return await asyncio.to_thread(lambda: self._store.search(query, top_k, where))

    async def grep(
        self, query: str, key: str | None = None, *, offset: int = 0, limit: int = 100, where: Where | None = None
    ) -> Matches:
        """The lines that hold `query` literally, in any case, ordered by key and line. `key` names one document."""
        return await asyncio.to_thread(lambda: self._store.grep(query, key, offset=offset, limit=limit, where=where))


class Collection(Blocking[AsyncCollection]):
    """`AsyncCollection`, blocking. What can take long runs on the caller's thread, where Ctrl-C stops it."""

    add = blocking(AsyncCollection.add)
    get = blocking(AsyncCollection.get)
    remove = blocking(AsyncCollection.remove)
    metadata = blocking(AsyncCollection.metadata)
    embedding_model = blocking(AsyncCollection.embedding_model)
    keys = blocking(AsyncCollection.keys)
    delete = blocking(AsyncCollection.delete)
    language = blocking(AsyncCollection.language)
    set_language = blocking(AsyncCollection.set_language)

    @property
    def name(self) -> str:
        return self._inner.name

    @property
    def _store(self) -> KnowledgeStore:
        return self._inner._store  # pyright: ignore[reportPrivateUsage]

    def add_many(self, documents: Documents) -> int:
        """See `AsyncCollection.add_many`."""
        return self._store.add_many(documents)

    def ingest(
        self,
        paths: StrPath | Iterable[StrPath],
        *,
        prune: bool = False,
        hidden: bool = False,
        moved: bool = False,
        metadata: FileMetadata | None = None,
        encoding: FileEncoding | None = None,
        progress: Progress | None = None,
    ) -> IngestReport:
        """See `AsyncCollection.ingest`. Here `progress` is called on the caller's thread."""
        library = self._inner._library  # pyright: ignore[reportPrivateUsage]
        return ingest(
            library,
            self.name,
            paths,
            prune=prune,
            hidden=hidden,
            moved=moved,
            metadata=metadata,
            encoding=encoding,
            progress=progress,
        )

    def set_embedding_model(self, model: str | None, *, wait: bool = False) -> None:
        """See `AsyncCollection.set_embedding_model`."""
        self._store.set_embedding_model(model, wait=wait)

    def search(self, query: str, top_k: int = 5, where: Where | None = None) -> Hits:
        """See `AsyncCollection.search`."""
        return self._store.search(query, top_k, where)

    def grep(
        self, query: str, key: str | None = None, *, offset: int = 0, limit: int = 100, where: Where | None = None
    ) -> Matches:
        """See `AsyncCollection.grep`."""
        return self._store.grep(query, key, offset=offset, limit=limit, where=where)
