"""The part of a log that a snapshot stands for, read only if something needs it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterable

from ...records import Event
from .fold import Fold


class Past:
    """The whole fold of the events before a snapshot. It is made once, and never changes, so any thread may read it."""

    def __init__(self, read: Callable[[], Iterable[Event]]) -> None:
        self._read = read
        self._lock = threading.Lock()
        self._fold: Fold | None = None

    @property
    def is_loaded(self) -> bool:
        return self._fold is not None

    def fold(self) -> Fold:
        """Blocks on the first call. Code on the event loop should await `load` before it."""
        with self._lock:
            if self._fold is None:
                fold = Fold()
                for event in self._read():
                    fold.apply(event)
                self._fold = fold
            return self._fold

    async def load(self) -> None:
        if not self.is_loaded:
            await asyncio.to_thread(self.fold)
