"""Deleting from the archive: the rows of deleted sessions, and the sessions that have passed their retention."""

from __future__ import annotations

import secrets
from contextlib import suppress
from itertools import chain

from sqlalchemy import delete, select, update

from ...records import SessionBusy
from ..redis.scripts import BATCH_UNITS
from .archive import Archive, batches, matches
from .tables import FILES, JOBS, OF_A_COPY, SESSIONS

_CLIENT_MILLIS = 2_000
"""How long workers leave a deletion to the client that began it. Otherwise every worker would repeat its work."""
_JOBS = select(JOBS.c.id, JOBS.c.idempotency_key, JOBS.c.group_name).where(*matches(JOBS, "scope"))
_DELETIONS = [delete(table).where(*matches(table, "scope")) for table in (*OF_A_COPY, FILES)]


def collect(archive: Archive, scope: str) -> list[str]:
    """Delete what the archive has of a deleted session, and its children. Returns the children's scopes.

    It is safe to repeat, and the session stays in Redis's `archive-garbage` until it is done.
    """
    if not archive.deleted_scopes([scope]):
        return []
    began, deleted = archive.state().millis, list[str]()
    for child in archive.children(scope):
        with suppress(SessionBusy):  # somebody has gone on with the child's session, so it lasts
            for purged in map(bytes.decode, archive.script("delete", name=child.name, scope=child.scope)[0]):
                deleted += [purged, *collect(archive, purged)]
    with archive.read() as connection:
        jobs = archive.execute(connection, _JOBS, scope=scope).all()
    for batch in batches(jobs, 5 * BATCH_UNITS):
        archive.script("archive/forget_jobs", (value or "" for value in chain.from_iterable(batch)))
    with archive.write() as connection:
        for deletion in _DELETIONS:
            archive.execute(connection, deletion, scope=scope)
    archive.script("archive/collected", scope=scope, began=began)
    return deleted


def delete_lost(archive: Archive, name: str, marker: str) -> list[str]:
    """Delete a session whose latest copy the database lacks. Returns the scopes to collect, or none if it has the copy.

    Only a row can name the session's scope. Without an older copy, the session is deleted under a new, empty scope.
    """
    copies = archive.sessions(SESSIONS.c.name == name)
    if any(copy.revision >= int(marker) for copy in copies):
        return []
    revisions = archive.known("scope", [copy.scope for copy in copies])
    older = (copy.scope for copy, revision in zip(copies, revisions, strict=True) if revision == int(marker))
    scope = next(older, None) or secrets.token_hex(10)
    return [purged.decode() for purged in archive.script("delete", name=name, scope=scope, lost=marker)[0]]


def collect_due(archive: Archive, millis: int) -> bool:
    """One batch of the deletions that no client has finished. Returns whether there were any."""
    key = archive.redis.keys("archive-garbage")
    scopes = archive.redis.call("ZRANGEBYSCORE", key, "-inf", millis - _CLIENT_MILLIS, "LIMIT", 0, BATCH_UNITS)
    for scope in scopes:
        collect(archive, scope.decode())
    return bool(scopes)


def expire_due(archive: Archive, millis: int) -> bool:
    """Delete one batch of the sessions whose retention has passed. Returns whether there were any."""
    due = archive.sessions(SESSIONS.c.expires <= millis, order=SESSIONS.c.expires, limit=BATCH_UNITS)
    for session in due:
        if archive.script("archive/expire", name=session.name, scope=session.scope, revision=session.revision)[0]:
            collect(archive, session.scope)
        else:  # the session is in Redis again, which has its expiry
            this_copy = archive.where(SESSIONS, scope=session.scope, revision=session.revision)
            with archive.write() as connection:
                connection.execute(update(SESSIONS).where(*this_copy).values(expires=None))
    return bool(due)


def erase_tenant(archive: Archive, tenant: str) -> None:
    """Delete the rows that are left of a tenant whose sessions have all been deleted."""
    while left := archive.sessions(SESSIONS.c.tenant == tenant, limit=BATCH_UNITS):
        for session in left:
            archive.script("archive/expire", name=session.name, scope=session.scope, revision=session.revision)
            archive.redis.call("ZADD", archive.redis.keys("archive-garbage"), "NX", 0, session.scope)
            collect(archive, session.scope)
