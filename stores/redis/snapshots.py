"""The session store's `SnapshotKeeper` methods."""

from __future__ import annotations

from ...records import Event
from ...records.transitions import Lease
from ..protocols.snapshots import SNAPSHOT_SECONDS
from .keys import Keys
from .log_read import LogRead
from .room import room_script
from .scripts import ScriptRunner

_WRITE = room_script("write_snapshot", SNAPSHOT_SECONDS=SNAPSHOT_SECONDS)


class LuaSnapshots:
    """Keeps a session's snapshot in `snapshot:<scope>`. A base of `LuaSessionStore`."""

    _connection: ScriptRunner
    _keys: Keys

    async def write_snapshot(self, lease: Lease, data: bytes) -> None:
        job = self._keys("job", lease.job_id)
        await self._connection.aeval(_WRITE, [job, lease.token, self._keys("snapshot", ""), data])

    async def read_snapshot(self, scope: str) -> bytes | None:
        return await self._connection.acall("GET", self._keys("snapshot", scope))

    def read_blocking(self, scope: str, after: int, limit: int) -> list[Event]:
        read = LogRead(self._keys, scope, after, limit)
        while command := read.command():
            read.take(self._connection.call(*command))
        return read.events
