"""One subscription to Redis for all of a process's watchers."""

from __future__ import annotations

import asyncio
import logging
from typing import Any

from ..protocols.signals import Signal, Signals, send_together
from .connection import RedisConnection

logger = logging.getLogger("airwing.redis")

_QUIET_SECONDS = 7
"""A silent connection is pinged after one to two of these, and given up after one more."""
_RECONNECT_SECONDS = 0.5


class Subscriber:
    """A pub/sub connection that forwards Redis's messages to `signals`, and reconnects when it breaks."""

    def __init__(self, connection: RedisConnection) -> None:
        self.signals = Signals(lambda topic: connection.thread.loop.call_soon_threadsafe(self._on_topic_change, topic))
        self._connection = connection
        self._prefix = connection.keys("signal", "")
        self._changed: set[str] = set()
        self._has_changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._arrived: list[Signal] = []
        self._heard = False

    def _on_topic_change(self, topic: str) -> None:
        self._changed.add(topic)
        self._has_changed.set()
        self._task = self._task or asyncio.create_task(self._run())

    async def _run(self) -> None:
        while True:
            try:
                async with self._connection.pubsub() as pubsub, asyncio.TaskGroup() as tasks:
                    await pubsub.subscribe(self._prefix)  # connects, and keeps the connection in subscriber mode
                    self._changed = self.signals.topics()
                    tasks.create_task(self._subscribe(pubsub))
                    tasks.create_task(self._check_liveness(pubsub))
                    await self._listen(pubsub)
            except Exception as error:
                logger.debug("The subscription to Redis broke: %r", error)
                await asyncio.sleep(_RECONNECT_SECONDS)
                if not self.signals.topics():  # the next watcher connects again
                    self._task = None
                    return

    async def _subscribe(self, pubsub: Any) -> None:
        while True:
            self._has_changed.clear()
            changed, self._changed = self._changed, set()
            wanted = {topic for topic in changed if topic in self.signals}
            if wanted:
                await pubsub.subscribe(*(self._prefix + topic for topic in wanted))
            if unwanted := changed - wanted:
                await pubsub.unsubscribe(*(self._prefix + topic for topic in unwanted))
            await self._has_changed.wait()

    async def _listen(self, pubsub: Any) -> None:
        while True:
            message = await pubsub.get_message(timeout=None)
            self._heard = True
            # Wake on a new subscription too, since a change may have been published just before it.
            if message and message["type"] in ("message", "subscribe"):
                if not self._arrived:  # runs once all that is in the buffer has been read
                    asyncio.get_running_loop().call_soon(self._forward)
                data = message["data"] if message["type"] == "message" else b""
                self._arrived.append(Signal(message["channel"].decode().removeprefix(self._prefix), data))

    def _forward(self) -> None:
        arrived, self._arrived = self._arrived, []
        send_together(self.signals, arrived)

    async def _check_liveness(self, pubsub: Any) -> None:
        """Apart from the reads, since a timeout on each would cost as much as the read."""
        pinged = False
        while True:
            await asyncio.sleep(_QUIET_SECONDS)
            if not self._heard and pinged:
                raise TimeoutError("Redis did not answer a ping.")
            pinged, self._heard = not self._heard, False
            if pinged:
                await pubsub.ping()
