"""The session store in memory, for `Agent.run` and for tests."""

from __future__ import annotations

from contextlib import AbstractContextManager

from ...records.transitions import Lease
from ..protocols.signals import Watch
from ..redis.sessions import LuaSessionStore
from .fake_connection import FakeConnection


class InMemorySessionStore(LuaSessionStore):
    """A `SessionStore` that runs the Redis store's scripts in this process. No two instances share data."""

    def __init__(self) -> None:
        super().__init__(connection := FakeConnection())
        self._signals = connection.signals

    def watch(self, *topics: str) -> AbstractContextManager[Watch]:
        return self._signals.watch(*topics)

    async def _has_moved(self, scope: str, position: int) -> bool:
        return False  # there is no archive, and a script is slow here

    async def write_draft(self, lease: Lease, position: int, index: int, text: str) -> bool:
        # The script counts subscribers, and the connection subscribes to every topic.
        return await super().write_draft(lease, position, index, text) and f"draft:{lease.job_id}" in self._signals
