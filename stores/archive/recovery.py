"""After a restore from backups of different moments: catching Redis up, and finding what the database lacks."""

from __future__ import annotations

import logging
from itertools import chain

from sqlalchemy import select

from ..redis.scripts import BATCH_UNITS
from .archive import Archive, ArchivedSession, batches
from .tables import FILES, JOBS, SESSIONS

logger = logging.getLogger("airwing.archive")


def catch_up(archive: Archive, revision: int) -> bool:
    """Take in one batch of the copies that are later than Redis's `revision`. Returns whether there were any.

    Redis gives out the revisions, so the archive can be ahead only if Redis has gone back.
    """
    ahead = archive.sessions(SESSIONS.c.revision > revision, order=SESSIONS.c.revision, limit=BATCH_UNITS)
    if not ahead or archive.state().revision >= ahead[-1].revision:  # another worker has just made them
        return False
    logger.warning("Redis is older than the archive. Taking in the sessions that were archived since: %d.", len(ahead))
    for session in ahead:
        _adopt(archive, session)
    return True


def is_redis_behind(archive: Archive) -> bool:
    latest = archive.sessions(order=SESSIONS.c.revision.desc(), limit=1)
    return bool(latest) and latest[0].revision > archive.state().revision


def count_missing(archive: Archive) -> int:
    """How many of the sessions that Redis takes for archived the database lacks, or has only an older copy of.

    It reads every session's row. While sessions move, the count allows for that and may be too low.
    """
    c, before, whole = SESSIONS.c, archive.state(), 0
    with archive.read(rows_at_once=10 * BATCH_UNITS) as connection:
        for rows in connection.execute(select(c.scope, c.revision).where(*archive.where(SESSIONS))).partitions():
            markers = archive.known("scope", [row.scope for row in rows])
            whole += sum(0 < marker <= row.revision for row, marker in zip(rows, markers, strict=True))
    after = archive.state()
    # Those that stayed archived throughout. Each new claim takes a revision.
    stayed = min(before.sessions, after.sessions - (after.revision - before.revision))
    return max(0, stayed - whole)


def _adopt(archive: Archive, session: ArchivedSession) -> None:
    c, scope = JOBS.c, session.scope
    with archive.read() as connection:
        query = select(c.id, c.idempotency_key, c.group_name, c.ended).where(*archive.where(JOBS, scope=scope))
        jobs = connection.execute(query).all()
        has_files = connection.scalar(select(FILES.c.name).where(*archive.where(FILES, scope=scope)).limit(1))
    live = archive.redis.call("ZRANGE", archive.redis.keys("by-session", session.name), -1, -1)
    named = {
        "name": session.name,
        "scope": scope,
        "revision": session.revision,
        "serial": session.data.last_serial,
        "latest": next((job.id for job in jobs if job.id.encode() in live), None),
        "with_files": bool(has_files),
        "with_notes": archive.with_notes,
    }
    for batch in (*batches(jobs, 5 * BATCH_UNITS), ()):
        values = (value or "" for value in chain.from_iterable(batch))
        [answer] = archive.script("archive/adopt", values, **named, finish=not batch)
        if answer == b"diverged":
            logger.error(
                "Session %r has been used since Redis was restored, so its archived copy is ignored.", session.name
            )
        if answer != b"more":
            return
