"""Sharing a reply's text with followers while it is written."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

from ...models.ticks import TICK_SECONDS, until_tick
from ...records import StoreUnavailable
from ...records.codec import clean_text
from ...stores.protocols.relay import TextPiece, text_relay_of
from ...stores.protocols.sessions import LeaseOperations
from .journal import Journal

FIRST_SECONDS = 0.05
"""About how long a reply's first text waits. A reply that ends sooner needs no draft."""
UNFOLLOWED_SECONDS = 0.5
"""The slower interval while no client follows the job, which spares Redis. A client may still start to follow."""
RELAYED_SECONDS = 1.0
"""How often relayed text is stored too. A follower that comes in the middle of a reply catches up at the next write."""
_READ_SECONDS = 0.005
"""Text is shared this long after a tick, by when that tick's reads have brought it."""


class DraftWriter:
    """Shares a reply's text on the ticks, so that all jobs share a round trip. The rest comes with the reply.

    Followers get the text by the store's relay, if it has one. The stored draft is then only for those who come late.
    """

    def __init__(self, store: LeaseOperations, journal: Journal) -> None:
        self._store, self._relay, self._journal = store, text_relay_of(store), journal
        self._unsent: list[str] = []
        self._writer: asyncio.Task[None] | None = None
        self._open = True

    def add(self, text: str) -> None:
        self._unsent.append(text)
        if self._open and not self._writer:
            self._writer = asyncio.create_task(self._write(self._journal.position))

    async def _write(self, position: int) -> None:
        lease, index, offset, unstored = self._journal.lease, 0, 0, ""
        followed, relayed, store_at = True, False, 0.0
        interval = FIRST_SECONDS
        with suppress(StoreUnavailable):
            while True:
                await asyncio.sleep(until_tick(interval, at_least=interval / 2) + _READ_SECONDS)
                if text := clean_text("".join(self._unsent)):
                    self._unsent.clear()
                    if self._relay and followed:
                        relayed = await self._relay.relay_text(lease.job_id, TextPiece(position, offset, text))
                    offset, unstored = offset + len(text), unstored + text
                if unstored and not (relayed and time.monotonic() < store_at):
                    followed = await self._store.write_draft(lease, position, index, unstored)
                    index, unstored, store_at = index + 1, "", time.monotonic() + RELAYED_SECONDS
                    relayed = relayed and followed
                interval = TICK_SECONDS if followed else UNFOLLOWED_SECONDS

    def __enter__(self) -> DraftWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False
        if self._writer:
            self._writer.cancel()
