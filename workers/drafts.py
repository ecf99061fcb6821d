"""Sharing a reply's text with followers while it is written."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

from ..records import StoreUnavailable
from ..stores.sessions import SessionStore
from .journal import Journal

COALESCE_SECONDS = 0.05


def _until_tick() -> float:
    """All jobs write on the same ticks, so that their drafts share a round trip. One that is near is passed over."""
    half = COALESCE_SECONDS / 2
    return half + -(time.monotonic() + half) % COALESCE_SECONDS


class Draft:
    """Writes at most every `COALESCE_SECONDS`. What is left at the end reaches followers with the reply itself."""

    def __init__(self, store: SessionStore, journal: Journal) -> None:
        self._store, self._journal = store, journal
        self._unsent: list[str] = []
        self._writer: asyncio.Task[None] | None = None
        self._open = True

    def add(self, text: str) -> None:
        self._unsent.append(text)
        if self._open and not self._writer:
            self._writer = asyncio.create_task(self._write(self._journal.position))

    async def _write(self, position: int) -> None:
        index = 0
        with suppress(StoreUnavailable):
            while self._open:
                await asyncio.sleep(_until_tick())
                if self._open and (text := "".join(self._unsent)):
                    self._unsent.clear()
                    await self._store.write_draft(self._journal.lease, position, index, text)
                    index += 1

    def __enter__(self) -> Draft:
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False  # not cancelled: that would cost the connection of a write under way
