"""How long a job may wait in its slot. For a longer wait it parks, which frees the slot."""

from __future__ import annotations

import asyncio
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass

from ...records.bounds import BRIEF_WAIT_SECONDS, SLOT_WAIT_SECONDS
from .journal import Journal


@dataclass
class SlotCount:
    """A worker's slots, and how many of them hold a job that is waiting."""

    total: int = 1
    waiting: int = 0


class SlotWait:
    """One claim's waits for a model. They share `SLOT_WAIT_SECONDS`, so that short ones cannot add up to a long one."""

    def __init__(self, journal: Journal, draining: asyncio.Event, slots: SlotCount) -> None:
        self._journal, self._draining, self._slots = journal, draining, slots
        self._seconds_left: float = SLOT_WAIT_SECONDS
        self._holding = 0

    @property
    def may_park(self) -> bool:
        return not self._holding

    @contextmanager
    def without_parking(self) -> Generator[None]:
        """For a model call that the job could not get back to from its log. It waits for its turn, however far away."""
        self._holding += 1
        try:
            yield
        finally:
            self._holding -= 1

    @contextmanager
    def patience(self) -> Generator[float]:
        """The longest that the block may `sleep`. Waiting jobs get half of a worker's slots, and the rest stay free."""
        crowded = 2 * self._slots.waiting >= self._slots.total
        self._slots.waiting += 1
        try:
            yield max(0 if crowded else self._seconds_left, BRIEF_WAIT_SECONDS)
        finally:
            self._slots.waiting -= 1

    async def sleep(self, seconds: float) -> None:
        """Ends early if the worker drains."""
        self._seconds_left -= seconds
        await self._journal.sleep(seconds, until=self._draining)
