"""Turns the feed of status changes into deliveries, and sends those that are due. Redis holds all of the state."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from ....config.settings import Settings, WebhookSettings
from ....records import StoreUnavailable
from ....stores.redis.webhooks import Outcome, WebhookStore
from ..sweeper import every, run_once
from .messages import message_for

if TYPE_CHECKING:
    from ....stores.redis.sessions import LuaSessionStore

logger = logging.getLogger("airwing.worker")

POLL_SECONDS = 0.25
PRUNE_SECONDS = 600
_GATHER_SECONDS = 0.01
"""How long requests get to end, so that one script records several."""
_STOP_SECONDS = 1
_WARNING_SECONDS = 60


async def prune_webhooks(sessions: LuaSessionStore) -> None:
    """Every worker runs this, so that the last endpoint to be removed is deleted too."""
    await every(PRUNE_SECONDS, WebhookStore(sessions).prune)


async def send_webhooks(sessions: LuaSessionStore, settings: Settings, started: float) -> None:
    """`started` is the monotonic time before which this worker ran no job. A new endpoint's changes begin there."""
    if not settings.webhooks:
        return
    store, registered = WebhookStore(sessions), False
    endpoints = [_Endpoint(store, name, each, settings.lease_seconds) for name, each in settings.webhooks.items()]

    async def poll() -> None:
        nonlocal registered
        since = None if registered else await store.clock() - (time.monotonic() - started)
        for endpoint, (unread, due) in zip(endpoints, await store.poll(settings.webhooks, since), strict=True):
            if unread:
                endpoint.unread.set()
            if due:
                endpoint.due.set()
        registered = True

    async with asyncio.TaskGroup() as tasks:
        for endpoint in endpoints:
            tasks.create_task(_whenever(endpoint.unread, endpoint.read_feed))
            tasks.create_task(endpoint.deliver())
        await run_once(poll)
        await every(POLL_SECONDS, poll)


class _Endpoint:
    """One worker's part in serving one endpoint. Each has its own tasks, so that a slow one delays no other."""

    def __init__(self, store: WebhookStore, name: str, settings: WebhookSettings, lease_seconds: float) -> None:
        from .sender import Sender  # loads aiohttp

        self._store, self._name, self._settings, self._sender = store, name, settings, Sender(settings)
        self._lease_seconds = settings.timeout + lease_seconds
        self._requests: set[asyncio.Task[Outcome]] = set()
        self._warned_at = -math.inf
        self.unread, self.due = asyncio.Event(), asyncio.Event()

    async def read_feed(self) -> None:
        if not (batch := await self._store.read_changes(self._name, self._settings)):
            return
        if messages := [message_for(self._name, c, for_tenant=bool(self._settings.tenant)) for c in batch.changes]:
            await self._store.add(self._name, batch, messages)
            self.due.set()
        if batch.more:
            self.unread.set()

    async def deliver(self) -> None:
        try:
            await _whenever(self.due, self._send_due)
        finally:
            await self._stop()

    async def _send_due(self) -> None:
        if self._requests:
            await asyncio.wait(self._requests, timeout=_GATHER_SECONDS)
            self.due.clear()  # the exchange below reports the requests that have just set it
        await self._exchange(self._settings.concurrency - sum(not request.done() for request in self._requests))

    async def _exchange(self, room: int) -> None:
        """Report the requests that have ended, and start up to `room` more. In an outage they stay to be reported."""
        ended = [request for request in self._requests if request.done()]
        if not ended and not room:
            return
        outcomes = [request.result() for request in ended]
        attempts = await self._store.exchange(self._name, self._settings, outcomes, room, self._lease_seconds)
        self._requests.difference_update(ended)
        for attempt in attempts:
            self._requests.add(request := asyncio.create_task(self._sender.send(attempt)))
            request.add_done_callback(lambda _: self.due.set())
        if error := next((outcome.error for outcome in outcomes if outcome.error), None):
            self._warn(error)

    def _warn(self, error: str) -> None:
        if time.monotonic() - self._warned_at >= _WARNING_SECONDS:
            self._warned_at = time.monotonic()
            logger.warning("A delivery to webhook %s failed. %s See `airwing webhooks list`.", self._name, error)

    async def _stop(self) -> None:
        """Report what can be, so that a deploy repeats few deliveries. The rest are sent when their claims expire."""
        try:
            if self._requests:
                await asyncio.wait(self._requests, timeout=_STOP_SECONDS)
            with suppress(StoreUnavailable, TimeoutError):
                await asyncio.wait_for(self._exchange(0), _STOP_SECONDS)
        finally:
            for request in self._requests:
                request.cancel()


async def _whenever(event: asyncio.Event, task: Callable[[], Awaitable[None]]) -> None:
    """Run the task each time that the event has been set, and again after a pause if it failed."""
    while True:
        await event.wait()
        event.clear()
        if not await run_once(task):
            await asyncio.sleep(1)
            event.set()
