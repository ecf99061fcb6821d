"""Moving idle sessions to the archive: claim, copy, verify, and drop each from Redis if it has not changed."""

from __future__ import annotations

import json
import logging
import threading
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from sqlalchemy import exc, select

from ...records import AirwingError
from ...records.codec import dump
from ...records.tenants import split_name
from ..redis.blobs import RedisBlobStore
from ..redis.replies import parse_hash
from .archive import Archive, batches
from .copies import CopyWriter, read_checksums
from .rows import SessionData, job_rows
from .tables import EVENTS, FILES, JOBS, NOTES, SESSIONS, TERMS, UNREAD

logger = logging.getLogger("airwing.archive")

BATCH_SESSIONS = 100
LEASE_SECONDS = 10
"""A claim that is not renewed for so long is taken over."""
RETRY_SECONDS = 1
_FILE_BATCH_BYTES = 8 << 20
_FILE_BATCH = 200


class ReleasedWorkerIsLive(AirwingError):
    """Nothing is moved while a worker of 0.1 runs, since that one cannot read the archive."""


@dataclass
class _Claim:
    """A session that this mover is to copy, as it was at the claim, and how much of it has been read."""

    name: str
    data: SessionData
    listing: dict[str, str]
    expires: int | None
    has_files: bool
    events_read: int = 0
    jobs_read: int = 0

    @property
    def scope(self) -> str:
        return self.data.fields["scope"]

    @property
    def revision(self) -> int:
        return int(self.data.fields["revision"])


class Mover:
    """Any number may run at once, on any hosts. One that stops at any point loses nothing."""

    def __init__(self, archive: Archive, after_seconds: float) -> None:
        self._archive, self._redis, self._after = archive, archive.redis, round(after_seconds * 1000)
        self._blobs = RedisBlobStore(archive.redis)

    def move_batch(self) -> tuple[int, bool]:
        """Returns how many sessions it moved, and whether more were due than one batch takes.

        Those that come due meanwhile wait for the next round: most of a small batch's cost is the same as a full one's.
        """
        claims, more = self._claim()
        if not claims:
            return 0, more
        try:
            with self._renewing(claims):
                return self._drop(self._copy(claims)), more
        finally:
            with suppress(AirwingError):  # those that are still there
                self._postpone(claims, RETRY_SECONDS)

    def _claim(self) -> tuple[list[_Claim], bool]:
        found = self._archive.script(
            "archive/claim", after=self._after, limit=BATCH_SESSIONS, lease=LEASE_SECONDS * 1000
        )
        if found == [b"released_worker"]:
            raise ReleasedWorkerIsLive("Nothing is archived until every worker has been upgraded.")
        return [self._parse_claim(*reply) for reply in found[0]], bool(found[1])

    def _parse_claim(self, *reply: Any) -> _Claim:
        name, fields, keys, unread, names, listing, expires, serial, length, jobs, has_files, has_notes = reply
        agent, mode = (each.decode() if each else None for each in names)
        data = SessionData(
            fields={name: value for name, value in parse_hash(fields).items() if name != "copying"},
            keys=parse_hash(keys),
            unread=[job_id.decode() for job_id in unread],
            length=length,
            jobs=jobs,
            agent=agent,
            mode=mode,
            last_serial=int(serial),
            has_notes=bool(has_notes) and self._archive.with_notes,
        )
        with_files = bool(has_files) and self._archive.with_files
        return _Claim(name.decode(), data, parse_hash(listing), expires and int(expires), with_files)

    def _postpone(self, claims: Sequence[_Claim], seconds: float) -> None:
        pairs = chain.from_iterable((claim.name, claim.revision) for claim in claims)
        self._archive.script("archive/postpone", pairs, after=self._after, lease=round(seconds * 1000))

    @contextmanager
    def _renewing(self, claims: Sequence[_Claim]) -> Generator[None]:
        """Or two movers would take a large session from each other for ever."""
        done = threading.Event()

        def renew() -> None:
            while not done.wait(LEASE_SECONDS / 3):
                with suppress(AirwingError):
                    self._postpone(claims, LEASE_SECONDS)

        threading.Thread(target=renew, name="airwing-archive-lease", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _copy(self, claims: list[_Claim]) -> list[_Claim]:
        """Returns the sessions that the database has, whole."""
        try:
            with self._archive.write() as connection:
                writer = CopyWriter(self._archive, connection)
                newer = writer.begin({claim.scope: claim.revision for claim in claims})
                claims = self._write([claim for claim in claims if claim.scope not in newer], writer)
                writer.flush()
        except exc.IntegrityError:
            if len(claims) > 1:  # so that one session's rows do not hold up the others
                return [copied for claim in claims for copied in self._copy([_unread(claim)])]
            logger.info("Session %r is being copied by another worker too.", claims[0].name)
            return []
        stored = read_checksums(self._archive, [claim.scope for claim in claims])
        whole = [claim for claim in claims if stored[claim.scope] == writer.checksums[claim.scope]]
        if len(whole) < len(claims):
            logger.warning("%d sessions did not read back as they were written, and stay.", len(claims) - len(whole))
        return [claim for claim in whole if not claim.has_files or self._move_files(claim)]

    def _write(self, claims: list[_Claim], writer: CopyWriter) -> list[_Claim]:
        """Returns the sessions that were read to their end. The others have gone, or have children in Redis."""
        waiting, written, unfinished = deque(claims), list[_Claim](), list[str]()
        while waiting:
            wanted = ((c.name, c.scope, c.events_read, c.data.length, c.jobs_read, c.data.jobs) for c in waiting)
            for part in self._archive.script("archive/read", chain.from_iterable(wanted))[0]:
                if not part:
                    unfinished += [claim.scope] if (claim := waiting.popleft()).scope in writer.checksums else []
                    continue
                self._write_part(claim := waiting[0], writer, *part)
                if (claim.events_read, claim.jobs_read) == (claim.data.length, claim.data.jobs):
                    self._write_session(waiting.popleft(), writer)
                    written.append(claim)
        writer.delete(unfinished)
        return written

    def _write_part(self, claim: _Claim, writer: CopyWriter, frames: bytes, position: int, jobs: list[Any]) -> None:
        if frames:
            writer.add(EVENTS, claim.scope, {"first": claim.events_read + 1, "last": position, "data": frames})
        claim.events_read, claim.jobs_read = position, claim.jobs_read + len(jobs)
        for job_id, flat, given, ended in jobs:
            job, terms = job_rows(job_id.decode(), fields := parse_hash(flat), given, ended and int(ended))
            writer.add(JOBS, claim.scope, job)
            for term in terms:
                writer.add(TERMS, claim.scope, term)
            for number in range(int(fields["inbox"])):
                # It is gone if a new job has read it, and then the session is not dropped.
                event = self._redis.call("LINDEX", self._redis.keys("inbox", job["id"]), number) or b""
                writer.add(UNREAD, claim.scope, {"job": job["id"], "number": number, "data": event})

    def _write_session(self, claim: _Claim, writer: CopyWriter) -> None:
        notes = self._redis.keys("notes", f"session:{claim.scope}")
        for key, value in self._redis.scan_hash(notes, 100).items() if claim.data.has_notes else ():
            writer.add(NOTES, claim.scope, {"key": key.decode(), "data": value})
        row = {
            "name": claim.name,
            "tenant": split_name(claim.name)[0] or "",
            "revision": claim.revision,
            "serial": int(claim.listing["serial"]),
            "listing": json.dumps(claim.listing),
            "data": dump(claim.data).decode(),
            "expires": claim.expires,
            "parent_scope": claim.data.fields.get("parent_scope"),
        }
        writer.add(SESSIONS, claim.scope, row)

    def _move_files(self, claim: _Claim) -> bool:
        """Files are read from either tier, so each batch leaves Redis as soon as it is verified, and never returns."""
        names = list(self._blobs.names(claim.scope))
        for batch in batches(names, _FILE_BATCH):
            files, size = dict[str, bytes](), 0
            for name in batch:
                if (data := self._blobs._get_live(claim.scope, name)) is not None:  # pyright: ignore[reportPrivateUsage]
                    files[name], size = data, size + len(data)
                if files and (size > _FILE_BATCH_BYTES or name == batch[-1]):
                    if not self._move_file_batch(claim, files):
                        return False
                    files, size = {}, 0
        return True

    def _move_file_batch(self, claim: _Claim, files: dict[str, bytes]) -> bool:
        archive, c = self._archive, FILES.c
        rows = [{"namespace": archive.namespace, "scope": claim.scope, "name": n, "data": d} for n, d in files.items()]
        with archive.write() as connection:
            upsert = archive.database.upsert(FILES)
            connection.execute(
                upsert.on_conflict_do_update(index_elements=FILES.primary_key, set_={"data": upsert.excluded.data}),
                rows,
            )
        with archive.read() as connection:
            query = select(c.name, c.data).where(*archive.where(FILES, scope=claim.scope), c.name.in_(files))
            stored = dict(connection.execute(query).all())
        if stored != files:
            logger.warning("The files of session %r did not read back as they were written, and stay.", claim.name)
            return False
        archive.script("archive/drop_files", files, name=claim.name, scope=claim.scope)
        return True

    def _drop(self, claims: Sequence[_Claim]) -> int:
        moved = 0
        while claims:
            known = ((c.name, c.scope, c.revision, c.data.length, c.data.jobs, c.expires or "") for c in claims)
            arguments = chain.from_iterable(known)
            handled, count = self._archive.script("archive/drop", arguments, with_notes=self._archive.with_notes)
            claims, moved = claims[handled:], moved + count
        return moved


def _unread(claim: _Claim) -> _Claim:
    claim.events_read = claim.jobs_read = 0
    return claim
