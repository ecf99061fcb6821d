"""Keeping a snapshot of a session's fold: an optional addition to a `SessionStore`."""

from __future__ import annotations

from typing import Protocol

from ...records import Event
from ...records.transitions import Lease
from .abilities import probe

SNAPSHOT_SECONDS = 7 * 86_400


class SnapshotKeeper(Protocol):
    """An optional ability of a `SessionStore`: caching what a worker has made of a long log.

    `airwing.testing.SnapshotKeeperSuite` tests it. Without it, each claim reads its session's whole log.
    """

    async def write_snapshot(self, lease: Lease, data: bytes) -> None:
        """Replace the snapshot of the job's session. A lost lease writes nothing.

        It is a cache, so the store may skip the write or drop it later. It must go when its session is deleted.
        """
        ...

    async def read_snapshot(self, scope: str) -> bytes | None:
        """The session's snapshot, if it has one. A fork starts with none."""
        ...

    def read_blocking(self, scope: str, after: int, limit: int) -> list[Event]:
        """As `SessionStore.read`, for what a snapshot leaves out. Any thread may call it, the event loop's too."""
        ...


snapshot_keeper_of = probe(SnapshotKeeper)
