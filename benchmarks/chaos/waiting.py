"""Waiting out an outage, and waiting for a backlog to clear."""

import asyncio
import time
from contextlib import suppress

from airwing.client import StoreUnavailable


async def insist(action):
    """As an application does: try again for as long as a store is away."""
    while True:
        with suppress(StoreUnavailable):
            return await action()
        await asyncio.sleep(0.05)


def settled(remaining, patience):
    """`remaining()` gives counts by name. This gives those above 0, once there are none or they stop falling."""
    least, since, pause = None, 0, 0.05
    while left := {name: count for name, count in remaining().items() if count}:
        if least is None or sum(left.values()) < least:
            least, since = sum(left.values()), time.monotonic()
        if time.monotonic() - since >= patience:
            break
        time.sleep(pause := min(2 * pause, 1))
    return left
