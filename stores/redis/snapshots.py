"""The session store's `SnapshotKeeper` methods."""

from __future__ import annotations

from ...records import Event, log
from ...records.transitions import Lease
from ..protocols.snapshots import SNAPSHOT_SECONDS
from .keys import Keys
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
        """As in `read`, each command ends at a large event."""
        events: list[Event] = []
        call, key, until = self._connection.call, self._keys("log", scope), after + limit
        for stop in (*map(int, call("ZRANGEBYSCORE", self._keys("large", scope), after + 1, until - 1)), until):
            first = after + len(events) + 1
            for entry_id, fields in call("XRANGE", key, first, "+", "COUNT", stop - first + 1):
                position, time = map(int, entry_id.split(b"-"))
                events.append(log.stamp(log.decode(fields[b"e"]), position, fields[b"j"].decode(), time))
        return events
