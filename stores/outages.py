"""Retrying a store's calls through an outage."""

from __future__ import annotations

import asyncio
import logging
import math
import threading
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar, cast

from ..records import StoreUnavailable
from ..records.errors import NoRoom

logger = logging.getLogger("airwing.client")

T = TypeVar("T")

CLIENT_SECONDS = 600
"""How long a client waits. A worker has no limit: if it loses the lease meanwhile, the job's task is cancelled."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


async def retry_on_outage(attempt: Callable[[], Awaitable[T]], seconds: float = math.inf) -> T:
    """Repeat `attempt` while it raises StoreUnavailable, for up to `seconds`. NoRoom is raised at once."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
    while True:
        try:
            return await attempt()
        except StoreUnavailable as error:
            if isinstance(error, NoRoom) or time.monotonic() > deadline:
                raise
            # Warns once, when the outage has lasted most of a second.
            logger.log(logging.WARNING if pause == 0.8 else logging.DEBUG, "Waiting for the store. %s", error)
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


def retrying(store: T, stop: threading.Event) -> T:
    """Wrap a blocking store, whose methods are safe to repeat, so that they retry in an outage until `stop` is set."""
    return cast("T", _RetryingStore(store, stop))


def unwrapped(store: object) -> object:
    """The store behind `retrying`, to see which optional abilities it has."""
    return store._store if isinstance(store, _RetryingStore) else store  # pyright: ignore[reportPrivateUsage]


class _RetryingStore:
    """The proxy that `retrying` returns."""

    def __init__(self, store: object, stop: threading.Event) -> None:
        self._store, self._stop = store, stop

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._store, name)
        # `add_many` may be given an iterator, which a second try would find half spent.
        return partial(self._call, member) if callable(member) and name != "add_many" else member

    def _call(self, method: Callable[..., T], /, *args: object, **kwargs: object) -> T:
        pause = _FIRST_PAUSE
        while True:
            try:
                return method(*args, **kwargs)
            except StoreUnavailable as error:
                # Blocking the event loop would hold up every other job, and a drain.
                if isinstance(error, NoRoom) or _on_event_loop() or self._stop.wait(pause):
                    raise
            pause = min(2 * pause, _LONGEST_PAUSE)


def _on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
