"""The record in Redis of where each kind of data is, and the lock that lets one `airwing migrate` run at a time."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

from ...records import Conflict, StoreUnavailable
from .connection import RedisConnection

LOCK_SECONDS = 30


class LocationRecord:
    """The hash `locations`. `<kind>` names a store, and `<kind>:next` the store that the data is moving to."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection
        self._key, self._lock = connection.keys("locations"), connection.keys("migration")

    def read(self, kind: str) -> tuple[str | None, str | None]:
        """Where the data is, and where it is moving to."""
        current, moving = self._connection.call("HMGET", self._key, kind, f"{kind}:next")
        return current and current.decode(), moving and moving.decode()

    def set_if_absent(self, kind: str, location: str) -> None:
        self._connection.call("HSETNX", self._key, kind, location)

    def begin_move(self, kind: str, source: str, target: str) -> None:
        self._connection.call("HSET", self._key, kind, source, f"{kind}:next", target)

    def begin_deleting(self, kind: str) -> None:
        self._connection.call("HSET", self._key, f"{kind}:split", 1)

    def is_split(self, kind: str) -> bool:
        """Whether a move has begun to delete, so that neither store may have everything."""
        return bool(self._connection.call("HEXISTS", self._key, f"{kind}:split"))

    def settle(self, kind: str, location: str) -> None:
        commands = [("HSET", self._key, kind, location), ("HDEL", self._key, f"{kind}:next", f"{kind}:split")]
        self._connection.pipeline(commands, atomic=True)

    def is_locked(self) -> bool:
        return bool(self._connection.call("EXISTS", self._lock))

    @contextmanager
    def lock(self) -> Generator[Callable[[], None]]:
        """Holds the lock during the block. Gives a function that raises Conflict if this process does not hold it."""
        token, done = secrets.token_hex(8).encode(), threading.Event()

        def require() -> None:
            if self._connection.call("GET", self._lock) != token:
                raise Conflict(
                    f"Another `airwing migrate` is running, or one was killed or stalled in the last {LOCK_SECONDS} "
                    "seconds. Wait, and run it again."
                )

        def renew() -> None:
            while not done.wait(LOCK_SECONDS / 6):
                with suppress(StoreUnavailable, Conflict):
                    require()
                    self._connection.call("EXPIRE", self._lock, LOCK_SECONDS)

        self._connection.call("SET", self._lock, token, "NX", "EX", LOCK_SECONDS)
        require()
        threading.Thread(target=renew, name="airwing-migrate", daemon=True).start()
        try:
            yield require
        finally:
            done.set()
            with suppress(StoreUnavailable, Conflict):
                require()
                self._connection.call("DEL", self._lock)
