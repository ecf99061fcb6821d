"""Celery's message format and Redis lists. No other module writes them."""

from __future__ import annotations

import json
import logging
import re
import secrets
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from ...config.modes import SLUG
from ...records import StoreUnavailable
from ...records.bounds import check_name
from ...records.transitions import ALL_RANKS, Ready
from ..celery_names import KEY_KIND, agent_list_name, queue_name

if TYPE_CHECKING:
    from ..redis.connection import RedisConnection

logger = logging.getLogger("airwing.broker")

TASK = "airwing.work"
MAX_TOP_UP = 1_000
"""An agent's messages are interchangeable, so a backlog needs no more of them than workers take between two sweeps."""


class CeleryBroker:
    """Writes Celery's task messages (protocol 2) to its Redis lists.

    Celery's own producer blocks, so each message would cost a thread hop and a second set of connections. Writing
    them directly also spares a client a Celery app, which could disturb the application's own.
    """

    def __init__(self, connection: RedisConnection, queue: str | None = None) -> None:
        """With `queue`, every message goes there, and not to the queue of the job's mode."""
        self._connection, self._queue = connection, queue

    def _list(self, mode: str, rank: int) -> str:
        # As kombu names it, given the transport options in `workers/celery/transport.py`.
        name = queue_name(self._queue or mode)
        return self._connection.keys(KEY_KIND, f"{name}:{rank}" if rank else name)

    def mode_lists(self, modes: Collection[str]) -> dict[str, str]:
        """The keys of the lists that every worker of these modes reads, most urgent first, each with its mode."""
        return {self._list(mode, rank): mode for rank in ALL_RANKS for mode in modes}

    def agent_list(self, mode: str, agent: str) -> str:
        """The key of the list that only the workers with this agent read."""
        return self._connection.keys(KEY_KIND, agent_list_name(mode, agent))

    def delete_queue(self, queue: str) -> None:
        """Delete a queue's list and kombu's bindings for it. Blocks."""
        kinds = "", "_kombu.binding.", "_kombu.binding_permanent."
        self._connection.call("DEL", *(self._connection.keys(KEY_KIND, kind + queue_name(queue)) for kind in kinds))

    async def publish(self, ready: Sequence[Ready]) -> None:
        lists: dict[str, list[str]] = {}
        for hint in ready:
            key = self.agent_list(hint.mode, hint.agent) if hint.agent else self._list(hint.mode, hint.rank)
            lists.setdefault(key, []).append(_message(hint))
        try:
            for key, messages in lists.items():
                for start in range(0, len(messages), MAX_TOP_UP):
                    await self._connection.acall("LPUSH", key, *messages[start : start + MAX_TOP_UP])
        except StoreUnavailable as error:
            logger.warning("A worker will be told of the job later. %s", error)

    async def empty(self, modes: Iterable[str]) -> dict[tuple[str, int], bool]:
        queues = [(mode, rank) for mode in modes for rank in ALL_RANKS]
        return {queue: not await self._connection.acall("EXISTS", self._list(*queue)) for queue in queues}

    async def top_up(self, hint: Ready, count: int) -> None:
        key = self.agent_list(hint.mode, hint.agent or "")
        if not count:
            await self._connection.acall("UNLINK", key)
        elif (waiting := await self._connection.acall("LLEN", key)) > 2 * MAX_TOP_UP:
            await self._connection.acall("LTRIM", key, 0, MAX_TOP_UP - 1)
        else:
            await self.publish([hint] * (min(count, MAX_TOP_UP) - waiting))


def sanitise_message(data: bytes) -> str | None:
    """Rebuild a received message from its values, so that nothing else in it has any effect. None if invalid."""
    with suppress(ValueError, TypeError, LookupError, RecursionError):
        message = json.loads(data)
        body = message["body"]
        body = body if isinstance(body, str) else body["__value__"]  # as kombu writes one that it puts back
        job_id, mode, rank, millis, *rest = json.loads(body)[0]
        agent = check_name("agent", rest[0]) if rest and isinstance(rest[0], str) else None
        numbers = type(rank) is type(millis) is int and rank in ALL_RANKS and 0 <= millis < 2**53
        if message["headers"]["task"] == TASK and numbers and re.fullmatch(SLUG, mode):
            return _message(Ready(check_name("job's id", job_id), mode, rank, millis, agent))
    return None


def _message(hint: Ready) -> str:
    message_id = secrets.token_hex(12)
    return json.dumps(
        {
            "body": json.dumps([[hint.job_id, hint.mode, hint.rank, hint.millis, hint.agent], {}, {}]),
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": {"lang": "py", "task": TASK, "id": message_id},
            "properties": {
                "delivery_tag": message_id,
                "delivery_info": {"exchange": "", "routing_key": queue_name(hint.mode)},
                "priority": hint.rank,
            },
        }
    )
