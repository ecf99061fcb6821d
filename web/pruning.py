"""Frees this host's search indexes of deleted collections, as a worker's sweeper does. An erasure relies on it."""

from __future__ import annotations

import asyncio
import logging

from ..client import AsyncClient
from ..client.client import backend_of
from ..records import StoreUnavailable

logger = logging.getLogger("airwing.web")

PRUNE_SECONDS = 30


class Pruner:
    """A background task that ends with its event loop. A mounted app gets no lifespan events to start or stop it."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._task: asyncio.Task[None] | None = None

    def ensure_running(self) -> None:
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(PRUNE_SECONDS)
            try:
                await asyncio.to_thread(lambda: backend_of(self._client).stores.library.prune())
            except StoreUnavailable:
                continue
            except Exception:
                logger.exception("Pruning the search indexes failed, and will be tried again.")
