"""Reading messages from Redis in place of kombu: in batches, from the lists of this worker's agents too."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Collection
from queue import Empty
from typing import Any

from ...stores.celery_names import mode_of
from ...stores.queue.celery_broker import CeleryBroker, sanitise_message

logger = logging.getLogger("airwing.worker")

BATCH = 8
"""The most messages taken in one round trip. More would spread a burst of jobs unevenly over the workers."""


class MessageReader:
    """Replaces a kombu channel's BRPOP, which takes one message a round trip and reads only the modes' lists.

    It also drops malformed messages before Celery sees them. One would end the worker, or hold a slot for ever.
    """

    def __init__(self, channel: Any, broker: CeleryBroker, agents: Collection[str]) -> None:
        self._channel, self._broker, self._agents = channel, broker, agents
        self._queues: set[str] = set()
        self._mode_lists: dict[str, str] = {}
        self._agent_lists: dict[str, str] = {}
        """Each list's Celery queue, by the list's key."""
        channel._brpop_start = self._request
        channel._brpop_read = channel.handlers["BRPOP"] = self._receive

    def _request(self, timeout: float | None = None) -> None:
        channel = self._channel
        if channel.active_queues != self._queues:
            self._queues, queues = channel.active_queues, {mode_of(queue): queue for queue in channel.active_queues}
            self._mode_lists = {key: queues[mode] for key, mode in self._broker.mode_lists(queues).items()}
            self._agent_lists = {self._broker.agent_list(m, a): queues[m] for m in queues for a in self._agents}
        keys = [*self._mode_lists, *self._agent_lists]
        count = min(channel.qos.can_consume_max_estimate() or BATCH, BATCH)
        channel._in_poll, channel._brpop_sent_at = channel.client.connection, time.monotonic()
        wait = timeout or channel.brpop_timeout
        channel.client.connection.send_command("BLMPOP", wait, len(keys), *keys, "RIGHT", "COUNT", count)

    def _receive(self, **options: Any) -> bool:
        channel = self._channel
        try:
            reply = channel.client.parse_response(channel.client.connection, "BLMPOP", **options)
        except channel.connection_errors:
            channel.client.connection.disconnect()
            raise
        finally:
            channel._in_poll = None
            channel._flush_brpop_reauth()
        if not reply:
            raise Empty
        key, messages = reply[0].decode(), reply[1]
        if queue := self._agent_lists.pop(key, None):
            self._agent_lists[key] = queue  # read last next time, so that each list gets its turn with a full batch
        for data in messages:
            if message := sanitise_message(data):
                channel.connection._deliver(json.loads(message), queue or self._mode_lists[key])
            else:
                logger.warning("Dropped a message of %d bytes that is not Airwing's.", len(data))
        return True
