"""Ends a request when its key is revoked, be it a stream, a long poll or a body that is still being sent."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress

from ..client import AsyncClient
from ..client.keys import until_revoked
from ..records import AirwingError
from .errors import unauthorized

WATCH_AFTER_SECONDS = 0.25
"""Most requests are over by then, and cost no second look at their key."""


@asynccontextmanager
async def while_valid(client: AsyncClient, tenant: str, secret: str) -> AsyncGenerator[None]:
    """Cancels the block once the key is gone, and raises a 401 in its place."""

    async def watch() -> None:
        await asyncio.sleep(WATCH_AFTER_SECONDS)
        with suppress(AirwingError):  # not an outage, which is waited out. A key that cannot be checked is not valid
            await until_revoked(client, tenant, secret)
        cutoff.reschedule(0)

    cutoff = asyncio.timeout(None)
    try:
        async with cutoff:
            watcher = asyncio.create_task(watch())
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if not cutoff.expired():
            raise
        raise unauthorized("The key has been revoked.") from None
