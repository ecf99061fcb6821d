"""The session store's listings: finding jobs, and listing sessions and the jobs that have a pending call."""

from __future__ import annotations

import json
from collections.abc import Mapping
from itertools import chain

from ...records import JobInfo, JobQuery, JobStatus, Page, SessionInfo, log
from ...records.queries import ceil_millis
from ...records.tenants import split_name
from ..protocols.refusals import refusal
from .replies import parse_hash, parse_job
from .scripts import ScriptRunner, run


class LuaListings:
    """`Lister` and `pending_jobs`, as calls to the scripts. Each script does one batch, and says where to go on."""

    _connection: ScriptRunner

    async def find_jobs(self, query: JobQuery, below: int | None, limit: int) -> list[tuple[int, JobInfo]]:
        found = await self._find_live_jobs(query, below, limit)
        await self._require_whole(query.names, found[-1][0] if len(found) == limit else 0)
        return found

    async def list_sessions(self, below: int | None, limit: int) -> list[tuple[int, SessionInfo]]:
        return await self._list_sessions(below, limit, None)

    async def _list_sessions(self, below: int | None, limit: int, tenant: str | None) -> list[tuple[int, SessionInfo]]:
        found = await self._list_live_sessions(below, limit, tenant)
        await self._require_whole({}, found[-1][0] if len(found) == limit else 0)
        return found

    async def pending_jobs(self, cursor: str | None, limit: int) -> tuple[Page[JobInfo], int]:
        if not cursor:  # a tenant's listing needs no indexing: 0.1 has never seen its jobs
            await self._index_pending()
        return await self._pending_jobs(cursor, limit, None)

    async def _pending_jobs(self, cursor: str | None, limit: int, tenant: str | None) -> tuple[Page[JobInfo], int]:
        named = {"cursor": cursor, "limit": limit, "tenant": tenant}
        _, rows, after, total = await run(self._connection, "list_pending", named)
        jobs = (parse_job(job_id.decode(), parse_hash(fields)).info for job_id, fields in rows)
        return Page(jobs, after.decode() if after else None), total

    async def _index_pending(self) -> None:
        place: list[bytes] = []
        while place := (await run(self._connection, "index_pending", {}, place))[1:]:
            pass

    async def _archived_serial(self, filters: Mapping[str, str]) -> int:
        """The highest serial that a listing could find in the archive. 0 if it can find nothing there."""
        return (await run(self._connection, "archived_serial", filters))[1]

    async def _require_whole(self, filters: Mapping[str, str], lowest: int) -> None:
        """Raises Archived if a page that goes down to the serial `lowest` may lack what is in the archive."""
        if await self._archived_serial(filters) > lowest:
            raise refusal("archived", "")

    async def _find_live_jobs(self, query: JobQuery, below: int | None, limit: int) -> list[tuple[int, JobInfo]]:
        by_content = bool(query.text or query.metadata)
        named = {
            "since": query.since and ceil_millis(query.since),
            "until": query.until and ceil_millis(query.until),
            "specs_only": by_content,
        }
        indexes = query.names | ({"origin": query.origin} if query.origin else {})
        found: list[tuple[int, JobInfo]] = []
        while len(found) < limit:
            batch = {**named, "below": below, "limit": None if by_content else limit - len(found)}
            _, rows, below = await run(self._connection, "find_jobs", batch, chain(*indexes.items()))
            if by_content:
                ids = [job_id for job_id, spec in rows if query.matches_content(*_title_and_metadata(spec))]
                while ids and len(found) < limit:
                    _, jobs = await run(self._connection, "read_jobs", {}, ids[: limit - len(found)])
                    found += _matching(query, jobs)
                    del ids[: len(jobs)]
            else:
                found += _matching(query, rows)
            if below is None:
                break
        return found

    async def _list_live_sessions(
        self, below: int | None, limit: int, tenant: str | None
    ) -> list[tuple[int, SessionInfo]]:
        if below is None and not tenant:
            await self._index_forks()
        found: list[tuple[int, SessionInfo]] = []
        while len(found) < limit:
            named = {"below": below, "limit": limit - len(found), "tenant": tenant}
            _, rows, below = await run(self._connection, "list_sessions", named)
            found += (parse_session_info(parse_hash(row)) for row in rows)
            if below is None:
                break
        return found

    async def _index_forks(self) -> None:
        """Give a serial to the forks that 0.1 made.

        The first call in a namespace searches all keys. Each later call searches one more batch of them.
        """
        while (await run(self._connection, "index_forks", {}))[1]:
            pass


def parse_session_info(fields: Mapping[str, str]) -> tuple[int, SessionInfo]:
    """The serial and the record, from the fields that `session_info` in `session_info.lua` returns."""
    tenant, name = split_name(fields["name"])
    return int(fields["serial"]), SessionInfo(
        id=name,
        tenant=tenant,
        agent=fields.get("agent"),
        mode=fields.get("mode"),
        jobs=int(fields["jobs"]),
        events=int(fields["events"]),
        busy=int(fields.get("open", 0)) > 0,
        forked="forked" in fields,
        parent=fields.get("parent"),
        latest_job=fields.get("job"),
        status=JobStatus(fields["status"]) if "status" in fields else None,
        title=_title_and_metadata(fields["spec"])[0] if "spec" in fields else None,
        created_at=log.moment(int(fields["created"])),
        used_at=log.moment(int(fields["used"])),
    )


def _title_and_metadata(spec: bytes | str) -> tuple[str, dict[str, object]]:
    """Faster than loading the whole `JobSpec`, which matters when every job is searched."""
    fields = json.loads(spec)
    return fields.get("title", ""), fields.get("metadata", {})


def _matching(query: JobQuery, rows: list[tuple[bytes, list[bytes]]]) -> list[tuple[int, JobInfo]]:
    """Checks the whole query again, since a job may have changed or gone between two scripts."""
    hashes = ((job_id.decode(), parse_hash(flat)) for job_id, flat in rows if flat)
    jobs = ((int(fields["serial"]), parse_job(job_id, fields).info) for job_id, fields in hashes)
    return [(serial, job) for serial, job in jobs if query.matches(job)]
