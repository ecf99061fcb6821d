"""A handle on one session: its log, and what the log adds up to."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

import asyncio
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..context import FileInfo
from ..context.log.fold import Fold
from ..context.workspace.files import info_of
from ..records import Event, FileWritten, MessageAdded, NotFound, bounds
from ..records.errors import unknown
from ..records.log import position_of
from ..records.paths import check_path
from ..records.transitions import StoredSession
from ..records.usage import check_positive
from ..stores.backend import Backend
from ..stores.protocols.notes import NoteEntry
from ..stores.protocols.refusals import refusal
from ..stores.protocols.sessions import read_all
from ..stores.protocols.unread import unread_keeper_of
from ..stores.queue.contents import blob_sizes
from ..stores.queue.submission import new_job_id
from .blocking import THREAD, Blocking, blocking

EXPORT_FORMAT = 1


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
        return await asyncio.to_thread(_fold, await read_all(self._stores.sessions, session.scope))

    def _content(self, session: StoredSession, file: FileWritten, blob: str) -> bytes:
        if (data := self._stores.blobs.get(session.scope, blob)) is None:
            why = "" if blob == file.blob else " A fork that the first release made has only a file's text."
            raise NotFound(f"The blob store has lost the content of {file.path!r}.{why}")
        return data

    async def _whole(self, session: StoredSession, files: Sequence[FileWritten]) -> list[FileWritten]:
        """A worker of the first release logs a submitted file without its original. The job's input still names it."""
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
        latest = await self._whole(session, [files[path][-1] for path in sorted(files)])
        return await asyncio.to_thread(lambda: [info_of(file, len(files[file.path])) for file in latest])

    async def read_file(self, path: str, version: int | None = None) -> str:
        """A file's text or, if it has none, a note that says why."""
        session, file = await self._find(path, version)
        return (await asyncio.to_thread(self._content, session, file, file.blob)).decode()

    async def read_bytes(self, path: str, version: int | None = None) -> bytes:
        """A file's own bytes, as they were submitted, returned or written."""
        return (await read_original(self, path, version))[1]

    async def _find(self, path: str, version: int | None) -> tuple[StoredSession, FileWritten]:
        path, session = check_path(path), await self._load()
        files = (await self._fold(session)).files
        if path not in files:
            raise NotFound(unknown("file", path, files))
        version = len(files[path]) if version is None else version
        if type(version) is not int or not 1 <= version <= len(files[path]):
            raise NotFound(f"{path!r} has versions 1 to {len(files[path])}, not {version!r:.40}.")
        return session, files[path][version - 1]

    async def fork(self, at: str | None = None, name: str | None = None) -> AsyncSession:
        """A new session with this one's log up to the event `at`, its files of then, and its notes of now."""
        store, source = self._stores.sessions, await self._load()
        length = source.length if at is None else position_of(at)
        if length > source.length:
            raise NotFound(f"Session {self.id!r} has no event {at}.")
        fork = AsyncSession(self._backend, new_job_id() if name is None else name)
        if await store.session(fork.id):
            raise refusal("session_exists", fork.id)
        events = await read_all(store, source.scope, until=length)
        files = [event for event in events if isinstance(event, FileWritten)]
        sizes = {blob: size for file in files for blob, size in blob_sizes(file).items()}
        await asyncio.to_thread(self._stores.require_room, sum(sizes.values()), 0)
        async with self._stores.reserve(fork.id) as scope:
            await asyncio.to_thread(self._copy, source, files, await self._stores.session_notes(source.scope), scope)
            await store.fork(self.id, fork.id, length)
        return fork

    def _copy(self, source: StoredSession, files: Sequence[FileWritten], notes: list[NoteEntry], scope: str) -> None:
        for blob, file in {file.blob: file for file in files}.items():
            self._stores.blobs.put(scope, blob, self._content(source, file, blob))
        for blob, data in self._originals(source, files):
            self._stores.blobs.put(scope, blob, data)
        notebook = self._stores.notebook(None, scope)
        for note in reversed(notes):
            notebook.save(note.key, note.content, note.importance, note.turn)

    def _originals(self, session: StoredSession, files: Sequence[FileWritten]) -> Iterator[tuple[str, bytes]]:
        """One at a time. A fork that the first release made has none, and can still be forked and exported."""
        for blob in dict.fromkeys(file.original for file in files if file.original):
            if (data := self._stores.blobs.get(session.scope, blob)) is not None:
                yield blob, data

    async def export(self) -> dict[str, Any]:
        """Everything that the session holds, as JSON data.

        `blobs` has the text of each `file_written` event, and `originals` its own bytes in base64, where those differ.
        `unread` has the messages that no job has read, by job.
        """
        store, session = self._stores.sessions, await self._load()
        events = await read_all(store, session.scope)
        jobs = page = await store.jobs({"session": self.id}, None, bounds.MAX_PAGE)
        while page.cursor:
            jobs += (page := await store.jobs({"session": self.id}, page.cursor, bounds.MAX_PAGE))
        keeper = unread_keeper_of(store)
        unread = {job.id: await keeper.unread(job.id) for job in reversed(jobs) if keeper and job.unread}
        files = await self._whole(session, [event for event in events if isinstance(event, FileWritten)])
        notes = await self._stores.session_notes(session.scope)

        def document() -> dict[str, Any]:
            fold, whole = _fold(events), {file.id: file for file in files}
            return {
                "format": EXPORT_FORMAT,
                "session": self.id,
                "jobs": [job.to_dict() for job in reversed(jobs)],
                "events": [whole.get(event.id, event).to_dict() for event in events],
                "unread": {
                    job_id: [event.content for event in inbox if isinstance(event, MessageAdded)]
                    for job_id, inbox in unread.items()
                },
                "state": fold.state,
                "notes": [note.to_dict() for note in notes],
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

    def fork(self, at: str | None = None, name: str | None = None) -> Session:
        return Session(THREAD.wait(self._inner.fork(at, name)))


async def read_original(handle: AsyncSession, path: str, version: int | None) -> tuple[FileWritten, bytes]:
    session, file = await handle._find(path, version)
    [file] = await handle._whole(session, [file])
    data = await asyncio.to_thread(handle._content, session, file, file.original or file.blob)
    return replace(file, media_type=file.media_type or "text/plain"), data


def all_files(handle: Session) -> Iterator[tuple[str, bytes]]:
    """The path and the bytes of each file's latest version, for one reading of the log."""
    inner = handle._inner
    session = THREAD.wait(inner._load())
    versions = THREAD.wait(inner._fold(session)).files
    for file in THREAD.wait(inner._whole(session, [versions[path][-1] for path in sorted(versions)])):
        yield file.path, inner._content(session, file, file.original or file.blob)


def _fold(events: Sequence[Event]) -> Fold:
    fold = Fold()
    for event in events:
        fold.apply(event)
    return fold
