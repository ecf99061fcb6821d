"""The `VectorCache` on Redis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from ...records import StoreUnavailable
from .connection import RedisConnection
from .room import room_script

# Counted from the first row and never renewed, so that the rows of deleted texts go too.
CACHE_SECONDS = 7 * 86_400

_PUT = room_script("cache_vectors", CACHE_SECONDS=CACHE_SECONDS)


class RedisVectorCache:
    """One owner's rows in one hash. It is only a cache, so a search goes on if Redis is down or nearly full."""

    def __init__(self, connection: RedisConnection, owner: str) -> None:
        self._connection, self._key = connection, connection.keys("vectors", owner)

    def get(self, names: Sequence[bytes]) -> dict[bytes, bytes]:
        with suppress(StoreUnavailable):
            rows = self._connection.call("HMGET", self._key, *names)
            return {name: row for name, row in zip(names, rows, strict=True) if row}
        return {}

    def put(self, rows: Mapping[bytes, bytes]) -> None:
        with suppress(StoreUnavailable):
            self._connection.eval(_PUT, [self._key], [part for pair in rows.items() for part in pair])

    def clear(self) -> None:
        self._connection.call("UNLINK", self._key)
