"""`TieredSessionStore`: the session store on Redis and the archive, which its callers cannot tell from Redis alone."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from ...records import (
    CallDecided,
    CallResolved,
    Event,
    JobInfo,
    JobQuery,
    MessageAdded,
    Page,
    SessionInfo,
    StoreUnavailable,
)
from ...records import transitions as t
from ...records.errors import Archived
from ...records.tenants import qualify, split_name
from ..protocols.notes import MAX_NOTES, NoteEntry, NoteStoreFactory
from ..protocols.refusals import refusal
from ..redis.replies import parse_job
from ..redis.scripts import Named
from ..redis.sessions import RedisSessionStore
from . import cleanup, lookups, search
from .archive import Archive, ArchivedSession
from .restore import restore

T = TypeVar("T")
F = TypeVar("F")
Listed = TypeVar("Listed", JobInfo, SessionInfo)

RESTORE_SECONDS = 600
"""How long a caller waits for another process to restore a session."""
_BUSY_SECONDS = 0.05


class TieredSessionStore(RedisSessionStore):
    """Every call goes to Redis first, and to the database only if Redis says that its subject is archived."""

    def __init__(self, archive: Archive, notes: NoteStoreFactory) -> None:
        super().__init__(archive.redis)
        self.archive, self._notes, self._database = archive, notes, archive.database

    async def _either(
        self, live: Callable[[], Awaitable[T]], find: Callable[[str], F | None], use: Callable[[F], T]
    ) -> T:
        """Return `live()`, from Redis. If that raises Archived, return `use(find(marker))`, from the database."""
        missing: str | None = None
        while True:
            try:
                return await live()
            except Archived as archived:
                if archived.marker == missing:  # so it was not deleted or moved again meanwhile
                    raise self.archive.lost() from None
                missing = archived.marker
            if (found := await self._database.run(partial(find, missing))) is not None:
                return use(found)

    async def _job_or(self, job_id: str, live: Callable[[], Awaitable[T]], use: Callable[[dict[str, str]], T]) -> T:
        return await self._either(live, lambda _: lookups.job_fields(self.archive, job_id), use)

    async def _session_or(self, name: str, live: Callable[[], Awaitable[T]], use: Callable[[ArchivedSession], T]) -> T:
        return await self._either(live, partial(self.archive.session, name), use)

    async def _restored(self, name: str, work: Callable[[], Awaitable[T]]) -> T:
        """Run `work`, and bring the session back first if it needs that."""
        deadline, missing = time.monotonic() + RESTORE_SECONDS, None
        while time.monotonic() < deadline:
            try:
                return await work()
            except Archived as archived:
                if (marker := archived.marker) == "key":
                    raise
            if not (session := await self._database.run(partial(self.archive.session, name, marker))):
                if marker == missing:
                    raise self.archive.lost()
                missing = marker
            elif await self._database.run(partial(restore, self.archive, session, marker, self._notes), None) == "busy":
                await asyncio.sleep(_BUSY_SECONDS)
        raise StoreUnavailable(f"Session {name!r} was not back from the archive in {RESTORE_SECONDS} seconds.")

    # Jobs. One that is archived has ended, so it takes no change.

    async def _submit(self, submission: t.Submission, of_tenant: Named) -> tuple[str, Sequence[t.Ready]]:
        def repeat(earlier: tuple[str, str]) -> tuple[str, Sequence[t.Ready]]:
            if earlier[1] != submission.fingerprint:
                raise refusal("key_reused", earlier[0])
            return earlier[0], ()

        submit = partial(self._restored, submission.session, partial(super()._submit, submission, of_tenant))
        return await self._either(
            submit, lambda _: lookups.job_of_key(self.archive, submission.idempotency_key or ""), repeat
        )

    async def cancel(self, job_id: str) -> tuple[bool, Sequence[t.Ready]]:
        try:
            return await super().cancel(job_id)
        except Archived:
            return False, ()

    async def send(self, job_id: str, message: MessageAdded, nonce: str) -> None:
        key, _, text = nonce.partition(":")  # see send.lua
        live = partial(super().send, job_id, message, nonce)
        await self._job_or(job_id, live, partial(_as_repeat, job_id, "sent", key, text))

    async def decide(self, job_id: str, decision: CallDecided, fingerprint: str) -> Sequence[t.Ready]:
        repeat = partial(_as_repeat, job_id, "decided", decision.call_id, fingerprint)
        return await self._job_or(job_id, partial(super().decide, job_id, decision, fingerprint), repeat)

    async def resolve(
        self, job_id: str, resolution: CallResolved, fingerprint: str, *, repeat_only: bool = False
    ) -> Sequence[t.Ready]:
        live = partial(super().resolve, job_id, resolution, fingerprint, repeat_only=repeat_only)
        return await self._job_or(
            job_id, live, partial(_as_repeat, job_id, "resolved", resolution.call_id, fingerprint)
        )

    async def job(self, job_id: str) -> t.StoredJob | None:
        def find(_: str) -> tuple[dict[str, str], bool] | None:
            fields = lookups.job_fields(self.archive, job_id)
            return (fields, bool(self.archive.deleted_scopes([fields["scope"]]))) if fields else None

        def use(found: tuple[dict[str, str], bool]) -> t.StoredJob | None:
            # A deleted session's jobs keep their markers until its rows go, and would read as having no events.
            return None if found[1] else parse_job(job_id, found[0])

        return await self._either(partial(super().job, job_id), find, use)

    async def input(self, job_id: str) -> t.JobInput | None:
        return await self._either(
            partial(super().input, job_id), lambda _: lookups.job_input(self.archive, job_id), _same
        )

    async def unread(self, job_id: str) -> list[Event]:
        return await self._either(
            partial(super().unread, job_id), lambda _: lookups.job_unread(self.archive, job_id), _same
        )

    async def _archived_metadata(self, job_ids: Collection[str]) -> Mapping[str, dict[str, Any]]:
        return await self._database.run(partial(lookups.metadata_of, self.archive, job_ids))

    async def _archived_jobs(self, job_ids: Collection[str]) -> Mapping[str, JobInfo]:
        found = await self._database.run(partial(lookups.job_infos, self.archive, job_ids))
        # `job` tells a deleted job from one that the database has lost.
        return found | {each: job.info for each in job_ids if each not in found and (job := await self.job(each))}

    # Listings

    async def jobs(self, filters: Mapping[str, str], cursor: str | None, limit: int) -> Page[JobInfo]:
        named: Any = filters
        found = await self.find_jobs(JobQuery(**named), int(cursor) if cursor else None, limit + 1)
        return Page((job for _, job in found[:limit]), str(found[limit - 1][0]) if len(found) > limit else None)

    async def find_jobs(self, query: JobQuery, below: int | None, limit: int) -> list[tuple[int, JobInfo]]:
        archived = partial(search.find_jobs, self.archive, query, below, limit)
        return await self._merged(query.names, partial(self._find_live_jobs, query, below, limit), archived, limit)

    async def _list_sessions(self, below: int | None, limit: int, tenant: str | None) -> list[tuple[int, SessionInfo]]:
        archived = partial(search.list_sessions, self.archive, below, limit, tenant)
        return await self._merged({}, partial(self._list_live_sessions, below, limit, tenant), archived, limit)

    async def _merged(
        self,
        filters: Mapping[str, str],
        live: Callable[[], Awaitable[list[tuple[int, Listed]]]],
        archived: Callable[[], list[tuple[int, Listed]]],
        limit: int,
    ) -> list[tuple[int, Listed]]:
        """Redis is read first, and the archive keeps what it restores. So an item is seen whichever way it moves."""
        newest, found = await self._archived_serial(filters), await live()
        newest = max(newest, await self._archived_serial(filters))
        if newest <= (found[-1][0] if len(found) == limit else 0):
            return found
        both = {item.id: (serial, item) for serial, item in (*await self._database.run(archived), *found)}
        return sorted(both.values(), key=lambda pair: pair[0], reverse=True)[:limit]

    async def ended_in(self, group: str, after: int, limit: int) -> list[tuple[int, str]]:
        found, has_archived = await self._live_ended_in(group, after, limit)
        if has_archived:
            found += await self._database.run(partial(search.ended_in, self.archive, group, after, limit))
        return sorted(set(found))[:limit]

    # Sessions

    async def session(self, name: str) -> t.StoredSession | None:
        return await self._session_or(name, partial(super().session, name), lambda session: session.data.stored)

    async def knowledge_filter(self, session: str) -> dict[str, list[Any]] | None:
        live = partial(super().knowledge_filter, session)
        return await self._session_or(session, live, lambda found: json.loads(found.data.fields.get("filter", "null")))

    async def session_knowledge(self, name: str) -> list[str] | None:
        live = partial(super().session_knowledge, name)
        return await self._session_or(name, live, lambda found: json.loads(found.data.fields.get("knowledge", "null")))

    async def read(self, scope: str, after: int, limit: int) -> list[Event]:
        live = partial(super().read, scope, after, limit)
        return await self._either(live, lambda marker: lookups.events(self.archive, scope, marker, after, limit), _same)

    async def notes_of(self, scope: str) -> list[NoteEntry]:
        """A session's own notes. They are read again if the session moved meanwhile."""
        known = partial(self.archive.known, "scope", [scope])
        [revision] = await asyncio.to_thread(known)
        while True:
            notes = await self._database.run(partial(lookups.session_notes, self.archive, scope)) if revision else []
            notes = notes or await asyncio.to_thread(self._notes(f"session:{scope}", MAX_NOTES).recall)
            before, [revision] = revision, await asyncio.to_thread(known)
            if revision == before:
                return notes

    async def reserve(self, name: str) -> str:
        return await self._restored(name, partial(super().reserve, name))

    async def fork(self, source: str, target: str, length: int) -> None:
        # The fork of a child's session takes its retention from the sessions above, which must be in Redis for that.
        tenant, name = split_name(source)
        while (job := await self.job(name)) and job.info.tenant == tenant and job.info.parent:
            if not (parent := await self.job(job.info.parent)):
                break
            stored_name = qualify(tenant, name := parent.info.session)
            await self._restored(stored_name, partial(super().session, stored_name))
        await self._restored(source, partial(super().fork, source, target, length))

    async def delete(self, name: str) -> Sequence[str]:
        try:
            scopes = [*await super().delete(name)]
        except StoreUnavailable:
            if not (scopes := await self._delete_if_lost(name)):
                raise
        with suppress(StoreUnavailable):  # the session is deleted, and the workers do the rest
            for scope in scopes.copy():
                scopes += await self._database.run(partial(cleanup.collect, self.archive, scope), None)
        return scopes

    async def _delete_if_lost(self, name: str) -> list[str]:
        """Delete an archived session that the database has lost. Returns its scopes, or none if it is not lost."""
        try:
            await super().session(name)
        except Archived as archived:
            return await self._database.run(partial(cleanup.delete_lost, self.archive, name, archived.marker))
        return []


def _as_repeat(job_id: str, verb: str, call_id: str, fingerprint: str, fields: Mapping[str, str]) -> Sequence[t.Ready]:
    """What `decide.lua`, `resolve.lua` and `send.lua` answer for a job that has ended."""
    if (earlier := fields.get(f"{verb}:{call_id}")) == fingerprint:
        return ()
    raise refusal(verb, call_id) if earlier else refusal("ended", job_id)


def _same(found: T) -> T:
    return found
