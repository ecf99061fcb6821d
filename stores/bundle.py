"""The four stores together, and the operations that involve more than one."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from ..config.imports import import_extra, import_object
from ..records import ConfigError, Conflict, NotFound
from .knowledge.embedders.fleet import Fleet
from .knowledge.embedders.service import Embeddings
from .knowledge.library import Library
from .knowledge.scratch.store import ScratchVectors
from .memory.blobs import InMemoryBlobStore
from .memory.documents import InMemoryDocumentStore
from .memory.notes import InMemoryNoteStore
from .memory.vector_cache import InMemoryVectorCache
from .objects.blobs import ObjectBlobStore
from .protocols.blobs import BlobStore, RoomCheck, assume_room
from .protocols.documents import DocumentStore
from .protocols.notes import MAX_NOTES, NoteEntry, NoteStore, NoteStoreFactory, check_factory
from .protocols.sessions import SessionStore
from .protocols.vector_cache import VectorCache

if TYPE_CHECKING:
    from ..config.settings import Settings
    from .archive.archive import Archive
    from .archive.archiver import Archiver
    from .redis.connection import RedisConnection
    from .sql.database import Database

SQL = "sql"


@dataclass
class Stores:
    """The four stores that a client or a worker uses."""

    sessions: SessionStore
    blobs: BlobStore
    notes: NoteStoreFactory
    library: Library
    require_room: RoomCheck = assume_room
    embeddings: Embeddings = field(default_factory=Embeddings)
    vector_cache: Callable[[str], VectorCache] = lambda _: InMemoryVectorCache()
    database: Database | None = None
    archiver: Archiver | None = None
    archived_notes: Callable[[str], Awaitable[list[NoteEntry]]] | None = None

    def owner_name(self, notebook: str | None, scope: str) -> str:
        """The name under which notes and cached vectors are kept: a named notebook's, or else a session's."""
        return f"named:{notebook}" if notebook else f"session:{scope}"

    def notebook(self, name: str | None, scope: str = "", max_notes: int = MAX_NOTES) -> NoteStore:
        """The named notebook, or else the session's own."""
        return self.notes(self.owner_name(name, scope), max_notes)

    async def session_notes(self, scope: str) -> list[NoteEntry]:
        """A session's own notes, wherever the session is."""
        if self.archived_notes:
            return await self.archived_notes(scope)
        return await asyncio.to_thread(self.notebook(None, scope).recall)

    def scratch_vectors(self, owner: str) -> ScratchVectors:
        return ScratchVectors(self.embeddings, self.vector_cache(owner))

    @asynccontextmanager
    async def reserve(self, session: str) -> AsyncGenerator[str]:
        """The scope to store a fork's files under. They are dropped if the fork is deleted meanwhile."""
        scope = await self.sessions.reserve(session)
        try:
            yield scope
        except (Conflict, NotFound):
            await self.collect_if_deleted(session, scope)
            raise

    async def delete_session(self, session: str) -> bool:
        """Delete a session with its files and notes. False if there was none."""
        await self.collect(scopes := await self.sessions.delete(session))
        return bool(scopes)

    async def collect_if_deleted(self, session: str, scope: str) -> None:
        """Drop the files and notes that were stored under `scope` after its session was deleted."""
        if not (current := await self.sessions.session(session)) or current.scope != scope:
            await self.collect([scope])

    async def collect(self, scopes: Iterable[str]) -> None:
        """Drop the files and notes of deleted sessions."""
        for scope in scopes:
            await asyncio.to_thread(self.drop_scope, scope)
            await self.sessions.collected(scope)

    def drop_scope(self, scope: str) -> None:
        self.blobs.delete(scope)
        self.drop_notebook(None, scope)

    def drop_notebook(self, name: str | None, scope: str = "") -> None:
        """Delete its notes and their vectors."""
        self.vector_cache(self.owner_name(name, scope)).clear()
        notes = self.notebook(name, scope)
        for key in list(notes.keys()):
            notes.delete(key)


class MemoryStores(Stores):
    """The four stores in this process's memory, for `Agent.run` and the in-memory clients."""

    def __init__(self, settings: Settings | None = None) -> None:
        from .memory.sessions import InMemorySessionStore  # loads fakeredis

        sessions = InMemorySessionStore()
        embeddings = Embeddings(settings, ledger=sessions.tenants)
        library = Library(InMemoryDocumentStore(), None, embeddings)
        super().__init__(sessions, InMemoryBlobStore(), self._open, library, embeddings=embeddings)
        self._notebooks: dict[str, InMemoryNoteStore] = {}
        self._caches = defaultdict[str, VectorCache](InMemoryVectorCache)
        self.vector_cache = self._caches.__getitem__

    def _open(self, name: str, max_notes: int) -> NoteStore:
        notes = self._notebooks.setdefault(name, InMemoryNoteStore())
        notes.max_notes = max_notes
        return notes

    def drop_scope(self, scope: str) -> None:
        self.blobs.delete(scope)
        self._notebooks.pop(self.owner_name(None, scope), None)
        self._caches.pop(self.owner_name(None, scope), None)


def open_database(settings: Settings) -> Database | None:
    """The database of `AIRWING_DATABASE_URL`, or of `airwing dev`. It connects on first use."""
    from ..config.dev import database_url

    if not (url := database_url(settings)):
        return None
    module = import_extra("airwing.stores.sql.database", "sql", "AIRWING_DATABASE_URL")
    return module.Database(url)


def default_blobs(connection: RedisConnection, settings: Settings, database: Database | None) -> BlobStore:
    """Where files are when no setting names a store for them."""
    from .redis.blobs import RedisBlobStore

    if database and not settings.session_store:
        from .archive.blobs import TieredBlobStore

        return TieredBlobStore(_archive(connection, settings, database))
    return RedisBlobStore(connection)


def open_blobs(connection: RedisConnection, settings: Settings, database: Database | None) -> BlobStore:
    if settings.blob_url and settings.blob_store:
        raise ConfigError("AIRWING_BLOB_URL and AIRWING_BLOB_STORE both say where files go. Set only one.")
    if settings.blob_url:
        return ObjectBlobStore(settings.blob_url.get_secret_value(), settings.namespace)
    return make() if (make := _own(settings, "blob_store")) else default_blobs(connection, settings, database)


def open_documents(connection: RedisConnection, settings: Settings, database: Database | None) -> DocumentStore:
    from .redis.documents import RedisDocumentStore

    if settings.document_store == SQL:
        database = _needed(database, "AIRWING_DOCUMENT_STORE")
        from .sql.documents import SqlDocumentStore

        return SqlDocumentStore(database, settings.namespace)
    return make() if (make := _own(settings, "document_store")) else RedisDocumentStore(connection)


def open_notes(connection: RedisConnection, settings: Settings, database: Database | None) -> NoteStoreFactory:
    from .redis.notes import RedisNotebooks

    if settings.note_store == SQL:
        database = _needed(database, "AIRWING_NOTE_STORE")
        from .sql.notes import SqlNotebooks

        return SqlNotebooks(database, settings.namespace)
    return check_factory(_own(settings, "note_store") or RedisNotebooks(connection))


def _own(settings: Settings, name: str) -> Any:
    path: str | None = getattr(settings, name)
    return import_object(path, f"AIRWING_{name.upper()}") if path else None


def _needed(database: Database | None, setting: str) -> Database:
    if not database:
        raise ConfigError(f"{setting}=sql needs a database. Set AIRWING_DATABASE_URL.")
    return database


class StoreGuard(Protocol):
    """Wraps stores, so that each use is checked first."""

    def blobs(self, store: BlobStore) -> BlobStore: ...

    def documents(self, store: DocumentStore) -> DocumentStore: ...

    def notes(self, factory: NoteStoreFactory) -> NoteStoreFactory: ...


def redis_stores(
    connection: RedisConnection, settings: Settings, make_guard: Callable[[Database | None], StoreGuard] | None = None
) -> Stores:
    """The stores on Redis, except those that the settings replace."""
    from .redis.counts import add_counts
    from .redis.room import require_room
    from .redis.sessions import RedisSessionStore
    from .redis.tenants import TenantRecords
    from .redis.vector_cache import RedisVectorCache

    database = open_database(settings)
    blobs, notes = open_blobs(connection, settings, database), open_notes(connection, settings, database)
    documents = open_documents(connection, settings, database)
    sessions = make() if (make := _own(settings, "session_store")) else RedisSessionStore(connection)
    count = None if settings.session_store else partial(add_counts, connection)
    embeddings = Embeddings(settings, Fleet(sessions, connection.thread, count), TenantRecords(connection))
    if guard := make_guard and make_guard(database):
        blobs, documents, notes = guard.blobs(blobs), guard.documents(documents), guard.notes(notes)
    stores = Stores(
        sessions=sessions,
        blobs=blobs,
        notes=notes,
        library=Library(documents, settings.data_dir.resolve(), embeddings),
        require_room=assume_room if settings.blob_store or settings.blob_url else partial(require_room, connection),
        embeddings=embeddings,
        vector_cache=partial(RedisVectorCache, connection),
        database=database,
    )
    return _with_archive(stores, connection, database, settings) if database else stores


def _archive(connection: RedisConnection, settings: Settings, database: Database) -> Archive:
    from .archive.archive import Archive

    with_files = not settings.blob_store and not settings.blob_url
    return Archive(connection, database, with_files=with_files, with_notes=not settings.note_store)


def require_archive(connection: RedisConnection, settings: Settings, database: Database | None) -> Archive | None:
    """The archive that the settings name. Raises ConfigError if the namespace has one, and that is not it."""
    from .redis.checks import require_no_archive

    if not database or settings.session_store:
        return require_no_archive(connection)
    (archive := _archive(connection, settings, database)).verify()
    return archive


def open_archiver(connection: RedisConnection, settings: Settings, database: Database | None) -> Archiver | None:
    if not database or settings.session_store:
        return None
    from .archive.archiver import Archiver

    return Archiver(_archive(connection, settings, database), settings.archive_after_seconds)


def _with_archive(stores: Stores, connection: RedisConnection, database: Database, settings: Settings) -> Stores:
    from .archive.sessions import TieredSessionStore

    if settings.session_store:
        if SQL in (settings.document_store, settings.note_store):
            return stores
        raise ConfigError(
            "AIRWING_DATABASE_URL archives the sessions of Airwing's own store, and AIRWING_SESSION_STORE names "
            "another. Unset one of them."
        )
    sessions = TieredSessionStore(_archive(connection, settings, database), stores.notes)
    archiver = open_archiver(connection, settings, database)
    return replace(stores, sessions=sessions, archiver=archiver, archived_notes=sessions.notes_of)
