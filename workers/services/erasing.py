"""A worker's part in erasing tenants: finishing abandoned erasures, and freeing this host's indexes."""

from __future__ import annotations

import asyncio
import logging

from ...stores.bundle import Stores
from ...stores.tenants.erasure import resume_erasures
from .sweeper import every

logger = logging.getLogger("airwing.worker")

POLL_SECONDS = 5


async def erase_in_background(stores: Stores) -> None:
    async def resume() -> None:
        for report in await resume_erasures(stores):
            logger.info("Finished an erasure that had been cut off: %s", report)

    with stores.sessions.watch("erased") as watch:

        async def prune() -> None:
            if await watch.wait():  # the sweeper's own pruning covers a signal that is lost
                await asyncio.to_thread(stores.library.prune)

        await asyncio.gather(every(POLL_SECONDS, resume), every(0, prune))
