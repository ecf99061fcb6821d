"""A handle on one session: its log, and what the log adds up to."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

import asyncio
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..context import FileInfo
from ..context.log.fold import Fold
from ..context.workspace.files import info_of
from ..records import Conflict, Event, FileWritten, HistoryImported, MessageAdded, NotFound, bounds
from ..records.codec import digest
from ..records.errors import unknown
from ..records.log import position_of
from ..records.paths import check_path
from ..records.transitions import StoredSession
from ..records.usage import check_positive
from ..stores.backend import Backend
from ..stores.protocols.imports import session_importer_of
from ..stores.protocols.notes import NoteEntry
from ..stores.protocols.refusals import refusal
from ..stores.protocols.sessions import read_all
from ..stores.protocols.unread import unread_keeper_of
from ..stores.queue.contents import blob_sizes
from ..stores.queue.submission import new_job_id
from .blocking import THREAD, Blocking, blocking
from .imports.chat import listed, read_history
from .imports.export import EXPORT_FORMAT
from .imports.storing import Past, store_session
from .listings import all_jobs

_FORK_KEY = "fork-key"
"""The blob that holds a digest of the arguments of a fork with an idempotency key. So it works on any store."""


class AsyncSession:
    """A handle on a session, from `AsyncClient.session`."""

    def __init__(self, backend: Backend, name: str) -> None:
        self.id = bounds.check_name("session", name)
        self._backend = backend
        self._stores = backend.stores

    def __repr__(self) -> str:
        return f"AsyncSession({self.id!r})"

    async def _load(self) -> StoredSession:
        if not (session := await self._stores.sessions.session(self.id)):
            raise refusal("no_session", self.id)
        return session

    async def _fold(self, session: StoredSession) -> Fold:
        return await asyncio.to_thread(fold_of, await read_all(self._stores.sessions, session.scope))

    def _content(self, session: StoredSession, file: FileWritten, blob: str) -> bytes:
        if (data := self._stores.blobs.get(session.scope, blob)) is None:
            why = "" if blob == file.blob else " A fork that Airwing 0.1 made has only a file's text."
            raise NotFound(f"The blob store has lost the content of {file.path!r}.{why}")
        return data

    async def _with_originals(self, session: StoredSession, files: Sequence[FileWritten]) -> list[FileWritten]:
        """Add the originals that a 0.1 worker left out when it logged submitted files. The job's input names them."""
        store, given = self._stores.sessions, dict[tuple[str, str, str], FileWritten]()
        for job_id in {file.job_id for file in files if not file.media_type}:
            job = await store.job(job_id)
            if job and job.scope == session.scope and (found := await store.input(job_id)):
                given |= {(job_id, file.path, file.blob): file for file in found.files if file.original}
        return [
            replace(whole, id=file.id, job_id=file.job_id, time=file.time)
            if not file.media_type and (whole := given.get((file.job_id, file.path, file.blob)))
            else file
            for file in files
        ]

    async def events(self, after: str | None = None, limit: int | None = None) -> list[Event]:
        """The log so far, of all the session's jobs, or up to `limit` events of it."""
        position = 0 if after is None else position_of(after)
        if limit is not None:
            check_positive("limit", limit, whole=True)
        until = None if limit is None else position + limit
        return await read_all(self._stores.sessions, (await self._load()).scope, position, until)

    async def todos(self) -> list[dict[str, Any]]:
        """Each is `{"item": text, "done": bool}`."""
        return (await self._fold(await self._load())).state.get("todos", [])

    async def notes(self) -> list[NoteEntry]:
        """The notes of the notebook that the session uses, most important first."""
        session = await self._load()
        if not session.notebook:
            return await self._stores.session_notes(session.scope)
        return await asyncio.to_thread(lambda: self._stores.notebook(session.notebook).recall())

    async def files(self) -> list[FileInfo]:
        """The latest version of each file in the workspace."""
        session = await self._load()
        files = (await self._fold(session)).files
        latest = await self._with_originals(session, [files[path][-1] for path in sorted(files)])
        return await asyncio.to_thread(lambda: [info_of(file, len(files[file.path])) for file in latest])

    async def read_file(self, path: str, version: int | None = None) -> str:
        """A file's text or, if it has none, a note that says why."""
        session, file = await self._find(path, version)
        return (await asyncio.to_thread(self._content, session, file, file.blob)).decode()

    async def read_bytes(self, path: str, version: int | None = None) -> bytes:
        """A file's own bytes, as they were submitted, returned or written."""
        return (await read_original(self, path, version))[1]

    async def _find(self, path: str, version: int | None) -> tuple[StoredSession, FileWritten]:
        session, versions = await self._versions(path := check_path(path))
        version = len(versions) if version is None else version
        if type(version) is not int or not 1 <= version <= len(versions):
            raise NotFound(f"{path!r} has versions 1 to {len(versions)}, not {version!r:.40}.")
        return session, versions[version - 1]

    async def _versions(self, path: str) -> tuple[StoredSession, Sequence[FileWritten]]:
        files = (await self._fold(session := await self._load())).files
        if path not in files:
            raise NotFound(unknown("file", path, files))
        return session, files[path]

    async def load(self, messages: Iterable[Any]) -> None:
        """Start this session from a chat history in OpenAI's Chat Completions format: dicts, or the SDK's objects.

        No job starts, and no call runs. Raises Conflict if the session exists.
        """
        await store_session(self._backend, self.id, await read_history(messages))

    async def fork(
        self, at: str | None = None, name: str | None = None, *, idempotency_key: str | None = None
    ) -> AsyncSession:
        """A new session with this one's log up to the event `at`, its files of then, and its notes of now.

        A name that is taken is a Conflict, unless a call with the same arguments and `idempotency_key` made that fork.
        """
        store, source = self._stores.sessions, await self._load()
        length = source.length if at is None else position_of(at)
        if length > source.length:
            raise NotFound(f"Session {self.id!r} has no event {at}.")
        key = None
        if idempotency_key is not None:
            key = digest(f"{source.scope} {at} {bounds.check_name('idempotency_key', idempotency_key)}")
        fork = AsyncSession(self._backend, (key or new_job_id()) if name is None else name)
        taken = await store.session(fork.id)
        # With a key, go on from a bare reservation: the first try may have died, or may still be running.
        if taken and (not key or taken.length or await store.jobs({"session": fork.id}, None, 1)):
            return await fork._as_repeat(source, length, key)
        events = await read_all(store, source.scope, until=length)
        files = [event for event in events if isinstance(event, FileWritten)]
        sizes = {blob: size for file in files for blob, size in blob_sizes(file).items()}
        await asyncio.to_thread(self._stores.require_room, sum(sizes.values()), 0)
        async with self._stores.reserve(fork.id) as scope:
            if key and not await asyncio.to_thread(self._claim, scope, key):
                raise refusal("session_exists", fork.id)
            await asyncio.to_thread(self._copy, source, files, await self._stores.session_notes(source.scope), scope)
            try:
                await store.fork(self.id, fork.id, length)
            except Conflict:
                return await fork._as_repeat(source, length, key)
        return fork

    def _claim(self, scope: str, key: str) -> bool:
        """Record a fork's key in its scope. False if another key is there."""
        if self._stores.blobs.get(scope, _FORK_KEY) is None:
            self._stores.blobs.put(scope, _FORK_KEY, key.encode())
        return self._stores.blobs.get(scope, _FORK_KEY) == key.encode()

    async def _as_repeat(self, source: StoredSession, length: int, key: str | None) -> AsyncSession:
        """This session, if it is the fork that `key` made. Raises Conflict otherwise."""
        if key:
            store, own = self._stores.sessions, await self._load()
            claimed = await asyncio.to_thread(self._stores.blobs.get, own.scope, _FORK_KEY) == key.encode()
            # A submit may have taken the name between the key's claim and the fork.
            if claimed and (not length or await store.read(own.scope, 0, 1) == await store.read(source.scope, 0, 1)):
                return self
        raise refusal("session_exists", self.id)

    def _copy(self, source: StoredSession, files: Sequence[FileWritten], notes: list[NoteEntry], scope: str) -> None:
        for blob, file in {file.blob: file for file in files}.items():
            self._stores.blobs.put(scope, blob, self._content(source, file, blob))
        for blob, data in self._originals(source, files):
            self._stores.blobs.put(scope, blob, data)
        notebook = self._stores.notebook(None, scope)
        for note in reversed(notes):
            notebook.save(note.key, note.content, note.importance, note.turn)

    def _originals(self, session: StoredSession, files: Sequence[FileWritten]) -> Iterator[tuple[str, bytes]]:
        """The files' own bytes, one at a time. A fork that 0.1 made has none, and can still be forked and exported."""
        for blob in dict.fromkeys(file.original for file in files if file.original):
            if (data := self._stores.blobs.get(session.scope, blob)) is not None:
                yield blob, data

    async def export(self) -> dict[str, Any]:
        """Everything that the session holds, as JSON data.

        `blobs` has the text of each `file_written` event, and `originals` its own bytes in base64, where those differ.
        `unread` has the messages that no job has read, by job, and `inherited` what the next job takes over.
        """
        store, session = self._stores.sessions, await self._load()
        events = await read_all(store, session.scope)
        if events and isinstance(events[-1], HistoryImported):  # the next import adds its own
            events.pop()
        jobs = await all_jobs(store, {"session": self.id})
        keeper = unread_keeper_of(store)
        unread = {job.id: await keeper.unread(job.id) for job in jobs if keeper and job.unread}
        files = await self._with_originals(session, [event for event in events if isinstance(event, FileWritten)])
        notes = await self._stores.session_notes(session.scope)
        if importer := session_importer_of(store):
            knowledge = await importer.session_knowledge(self.id)
        else:
            knowledge = list(jobs[-1].knowledge) if jobs else None
        inherited = {"agent": session.agent, "mode": session.mode, "knowledge": knowledge, "notebook": session.notebook}

        def document() -> dict[str, Any]:
            past = Past.of(self._stores, session.scope)
            fold, whole = fold_of(events), {file.id: file for file in files}
            return {
                "format": EXPORT_FORMAT,
                "session": self.id,
                "inherited": inherited,
                "jobs": [*past.jobs, *(job.to_dict() for job in jobs)],
                "events": [whole.get(event.id, event).to_dict() for event in events],
                "unread": past.unread
                | {
                    job_id: [event.content for event in inbox if isinstance(event, MessageAdded)]
                    for job_id, inbox in unread.items()
                },
                "state": fold.state,
                "notes": [past.exported(note) for note in notes],
                "blobs": {file.blob: self._content(session, file, file.blob).decode() for file in files},
                "originals": {blob: b64encode(data).decode() for blob, data in self._originals(session, files)},
            }

        return await asyncio.to_thread(document)

    async def delete(self) -> bool:
        """Delete the session with its jobs, their children, its files and its own notes. False if there was none."""
        return await self._stores.delete_session(self.id)


class Session(Blocking[AsyncSession]):
    """The sync twin of `AsyncSession`."""

    events = blocking(AsyncSession.events)
    todos = blocking(AsyncSession.todos)
    notes = blocking(AsyncSession.notes)
    files = blocking(AsyncSession.files)
    read_file = blocking(AsyncSession.read_file)
    read_bytes = blocking(AsyncSession.read_bytes)
    export = blocking(AsyncSession.export)
    delete = blocking(AsyncSession.delete)

    @property
    def id(self) -> str:
        return self._inner.id

    def load(self, messages: Iterable[Any]) -> None:
        """Start this session from a chat history in OpenAI's Chat Completions format: dicts, or the SDK's objects."""
        THREAD.wait(self._inner.load(listed(messages)))  # a lazy query must run on the caller's thread

    def fork(self, at: str | None = None, name: str | None = None, *, idempotency_key: str | None = None) -> Session:
        return Session(THREAD.wait(self._inner.fork(at, name, idempotency_key=idempotency_key)))


async def read_original(handle: AsyncSession, path: str, version: int | None) -> tuple[FileWritten, bytes]:
    """The event that wrote a version of a file, and the file's own bytes."""
    session, file = await handle._find(path, version)
    [file] = await handle._with_originals(session, [file])
    data = await asyncio.to_thread(handle._content, session, file, file.original or file.blob)
    return replace(file, media_type=file.media_type or "text/plain"), data


async def file_versions(handle: AsyncSession, path: str) -> list[FileWritten]:
    """The events that wrote a file, oldest first."""
    return await handle._with_originals(*await handle._versions(check_path(path)))


def all_files(handle: Session) -> Iterator[tuple[str, bytes]]:
    """The path and the bytes of each file's latest version, for one reading of the log."""
    inner = handle._inner
    session = THREAD.wait(inner._load())
    versions = THREAD.wait(inner._fold(session)).files
    for file in THREAD.wait(inner._with_originals(session, [versions[path][-1] for path in sorted(versions)])):
        yield file.path, inner._content(session, file, file.original or file.blob)


def fold_of(events: Sequence[Event]) -> Fold:
    fold = Fold()
    for event in events:
        fold.apply(event)
    return fold
