"""Automatic pipelining: an event loop's commands share one connection, and concurrent ones share a round trip.

A pool spends more CPU on checking out a connection, and on a timeout for each write and read, than on the command.
"""

from __future__ import annotations

import asyncio
import time
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

import hiredis
from redis import exceptions

Argument = bytes | str | int | float

_BATCH_COMMANDS = 64
_LINGER_SECONDS = 0.005
"""How long a command waits for the batch in flight, before it is sent behind that batch."""
_GROWING_SECONDS = 1
"""How long a batch in flight takes more commands. It must end, since it has one timeout and one retry."""
_hiredis: Any = hiredis  # its stubs are wrong about `pack_command`


class _Command(NamedTuple):
    """A command that waits to be sent, and the future for its reply."""

    name: Argument
    packed: bytes
    reply: asyncio.Future[Any]


class Batcher:
    """Pipelines commands on one connection, so they must not block. `seconds` is the timeout of each batch.

    `client` is an async client without a socket timeout.
    """

    def __init__(self, client: Any, seconds: float) -> None:
        self._client, self._seconds = client, seconds
        self._connection = client.connection_pool.make_connection()
        self._waiting = deque[_Command]()
        self._sender: asyncio.Task[None] | None = None
        self._extender: asyncio.Task[None] | None = None
        self._in_flight: tuple[deque[_Command], float] | None = None
        """The batch whose replies are being read, and when it was sent."""
        self._moving_to: tuple[str, int] | None = None

    def move_to(self, primary: tuple[str, int]) -> None:
        """Send later commands to this host and port. Only for a client of Sentinel."""
        if (self._connection.host, self._connection.port) != primary:
            self._moving_to = primary

    def send(self, *command: Argument) -> asyncio.Future[Any]:
        """Queue a command, and return a future for its reply. A command that is cancelled while queued is not sent."""
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append(_Command(command[0], _hiredis.pack_command(command), reply))
        must_wait = self._in_flight or len(self._waiting) > _BATCH_COMMANDS
        if not self._sender or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())
        elif must_wait and (not self._extender or self._extender.done()):
            self._extender = asyncio.create_task(self._extend_slow_batches())
        return reply

    def _next_batch(self) -> deque[_Command]:
        return deque(self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH_COMMANDS)))

    async def _write(self, batch: deque[_Command]) -> None:
        await self._connection.send_packed_command(b"".join(command.packed for command in batch), False)

    async def _extend_slow_batches(self) -> None:
        """Far from Redis, waiting for the batch in flight would nearly double each command's time."""
        while self._waiting:
            await asyncio.sleep(_LINGER_SECONDS)
            if self._waiting and self._in_flight and self._connection.is_connected and not self._moving_to:
                batch, sent_at = self._in_flight
                if _LINGER_SECONDS <= time.monotonic() - sent_at < _GROWING_SECONDS:
                    batch += (more := deque(each for each in self._next_batch() if not each.reply.cancelled()))
                    with suppress(exceptions.RedisError):  # `_exchange` finds the connection broken too
                        await self._write(more)

    async def _send_all(self) -> None:
        while self._waiting:
            batch = self._next_batch()
            try:
                async with asyncio.timeout(self._seconds):
                    try:
                        await self._exchange(batch)
                    except (exceptions.ConnectionError, exceptions.ReadOnlyError):  # stale connection, or failover
                        await self._exchange(batch)
            except Exception as error:
                # Fail the waiting commands too. Otherwise each batch would wait out its own timeout.
                late = exceptions.TimeoutError(f"no reply in {self._seconds:g} s")
                for command in (*batch, *self._waiting):
                    _resolve(command.reply, late if isinstance(error, TimeoutError) else error)
                self._waiting.clear()

    async def _exchange(self, batch: deque[_Command]) -> None:
        """Send the batch. Each command leaves `batch` as its reply arrives, so a retry resends only the rest."""
        for command in [command for command in batch if command.reply.cancelled()]:
            batch.remove(command)
        try:
            if primary := self._moving_to:
                self._moving_to = None
                await self._connection.disconnect(nowait=True)
                await self._connection.connect_to(primary)
            elif not self._connection.is_connected:
                await self._connection.connect()
            await self._write(batch)
            self._in_flight = batch, time.monotonic()
            while batch:
                try:
                    answer = await self._client.parse_response(self._connection, batch[0].name)
                except exceptions.ReadOnlyError:
                    raise
                except exceptions.ResponseError as error:
                    answer = error
                _resolve(batch.popleft().reply, answer)
        except BaseException:
            self._in_flight = None
            await self._connection.disconnect(nowait=True)  # or a late reply would be taken for another command's
            raise
        self._in_flight = None


def _resolve(reply: asyncio.Future[Any], answer: object) -> None:
    if reply.done():
        return
    if isinstance(answer, Exception):
        reply.set_exception(answer)
    else:
        reply.set_result(answer)
