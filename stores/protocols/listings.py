"""Finding jobs and listing sessions: an optional addition to a `SessionStore`."""

from __future__ import annotations

from typing import Protocol, cast

from ...records import ConfigError, JobInfo, JobQuery, SessionInfo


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


def lister_of(store: object) -> Lister | None:
    """Looks at the class, so that a wrapper which forwards unknown names is not bypassed by these methods."""
    return cast("Lister", store) if hasattr(type(store), "list_sessions") else None


def require_lister(store: object) -> Lister:
    if not (lister := lister_of(store)):
        raise ConfigError(
            f"The session store {type(store).__name__} cannot list sessions. "
            "Give it the methods of airwing.stores.Lister."
        )
    return lister
