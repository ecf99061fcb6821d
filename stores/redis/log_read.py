"""Reading a part of a session's log, for async and blocking callers alike."""

from __future__ import annotations

from typing import Any

from ...records import Event, log
from .connection import Argument
from .keys import Keys


class LogRead:
    """Up to `limit` events after a position. The caller sends each `command()` and passes its reply to `take`.

    Each command ends at a large event. A script could measure the events, but takes ten times as long.
    """

    def __init__(self, keys: Keys, scope: str, after: int, limit: int) -> None:
        self._keys, self._scope, self._until = keys, scope, after + limit
        self._stops = None if limit > 1 else [self._until]
        self.events: list[Event] = []
        self.next_position = after + 1
        self.found_nothing = False
        """Whether the last command gave no event, as it would for a log that has moved to the archive."""

    def command(self) -> tuple[Argument, ...] | None:
        """None once the read is over."""
        first = self.next_position
        if self._stops is None:
            return "ZRANGEBYSCORE", self._keys("large", self._scope), first, self._until - 1
        if self.found_nothing or not self._stops:
            return None
        return "XRANGE", self._keys("log", self._scope), first, "+", "COUNT", self._stops[0] - first + 1

    def take(self, reply: list[Any]) -> None:
        if self._stops is None:
            self._stops = [*map(int, reply), self._until]
            return
        del self._stops[0]
        self.next_position, self.found_nothing = self.next_position + len(reply), not reply
        for entry_id, fields in reply:
            position, time = map(int, entry_id.split(b"-"))
            self.events.append(log.stamp(log.decode(fields[b"e"]), position, fields[b"j"].decode(), time))
