"""Finding jobs and listing sessions: an optional addition to a `SessionStore`."""

from __future__ import annotations

from typing import Protocol

from ...records import JobInfo, JobQuery, SessionInfo
from .abilities import probe, requirement


class Lister(Protocol):
    """An optional ability of a `SessionStore`: finding jobs by time, title and metadata, and listing sessions.

    `airwing.testing.ListerSuite` tests it. Without it, `jobs()` filters the store's pages in the client, and
    `sessions()` raises `ConfigError`.

    Both methods return pairs of a serial and an item, highest serial first, and only those whose serial is less than
    `below`. They return fewer than `limit` only if there are no more. No two items of a listing share a serial.
    """

    async def find_jobs(self, query: JobQuery, below: int | None, limit: int) -> list[tuple[int, JobInfo]]:
        """The jobs that `query.matches`, newest first. A job's serial, as text, is also a cursor of `jobs`."""
        ...

    async def list_sessions(self, below: int | None, limit: int) -> list[tuple[int, SessionInfo]]:
        """The sessions, without those that are only reserved.

        A session's serial is its latest job's. A fork that has no job has one that was taken when it was made.
        """
        ...


lister_of = probe(Lister)
require_lister = requirement(Lister, "cannot list sessions")
