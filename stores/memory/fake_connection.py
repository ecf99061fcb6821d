"""A private fakeredis, called directly: no socket, thread or child process."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from typing import Any

import fakeredis

from ...records import StoreUnavailable
from ..protocols.signals import Signals
from ..redis.connection import Argument, Script
from ..redis.keys import Keys

FEED_LENGTH = 50_000  # shorter than on Redis: `Agent.run` fills the feed, and nothing reads it there
_COMMANDS_PER_CLEANUP = 500
_fakeredis: Any = fakeredis  # its annotations are incomplete

# One lock for all stores, held across a fork, so that no child inherits a script that is half done.
_LOCK = threading.RLock()
os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


class FakeConnection:
    """A `ScriptRunner` on a fakeredis of its own. Each command runs to its end on the caller's thread."""

    def __init__(self) -> None:
        self.keys = Keys("airwing")
        self.signals = Signals()
        server = _fakeredis.FakeServer(version=7)
        # Bare connections: a client's pool, retries and handshake would cost more than most commands.
        self._commands, self._subscription = (
            _fakeredis.FakeRedisConnection(server=server, protocol=2, driver_info=None) for _ in range(2)
        )
        self._commands.connect()
        self._subscription.connect()  # without it, `can_read` is always false
        self._subscription.send_command("PSUBSCRIBE", self.keys("signal", "*"))
        self._subscription.read_response()
        self._sent = 0
        self._busy = False

    def eval(self, script: Script, keys: Sequence[str], arguments: Sequence[Argument]) -> Any:
        return self._call("EVAL", script.source, len(keys), *keys, *arguments)

    async def aeval(self, script: Script, arguments: Sequence[Argument], *, replicated: bool = False) -> Any:
        return self.eval(script, (), arguments)

    async def acall(self, *command: Argument) -> Any:
        return self.call(*command)

    def call(self, *command: Argument) -> Any:
        """Shapes the reply as redis-py does, for the two commands of the session store where it matters."""
        reply = self._call(*command)
        if command[0] == "XRANGE":
            return [(entry_id, _as_dict(fields)) for entry_id, fields in reply]
        return _as_dict(reply) if command[0] == "HGETALL" else reply

    def _call(self, *command: Argument) -> Any:
        with _LOCK:
            if self._busy:  # the garbage collector can run an abandoned coroutine's `finally` at any moment
                raise StoreUnavailable("The in-memory store was called from inside one of its own commands.")
            try:
                self._busy = True
                self._sent += 1
                if self._sent % _COMMANDS_PER_CLEANUP == 0:
                    self._clean_up()
                reply = self._exchange(*command)
                self._deliver_signals()
                return reply
            finally:
                self._busy = False

    def _exchange(self, *command: Argument) -> Any:
        parts = map(self._commands.encoder.encode, command)
        # Send one argument at a time: fakeredis copies its whole input buffer for each argument that it parses.
        pieces = [b"*%d\r\n" % len(command), *(b"$%d\r\n%b\r\n" % (len(part), part) for part in parts)]
        try:
            self._commands.send_packed_command(pieces, check_health=False)
            return self._commands.read_response()
        except BaseException:
            self._commands.disconnect()  # after Ctrl-C, an unread reply would be taken for the next command's
            raise

    def _deliver_signals(self) -> None:
        while self._subscription.can_read():
            _, _, channel, _ = self._subscription.read_response()
            self.signals.send(channel.decode().removeprefix(self.keys("signal", "")))

    def _clean_up(self) -> None:
        """Bound the memory. A short `Agent.run` ends before its worker's first sweep."""
        self._exchange("XTRIM", self.keys("changes"), "MAXLEN", FEED_LENGTH)
        self._exchange("DBSIZE")  # fakeredis frees expired keys only when it counts or lists them


def _as_dict(flat: Sequence[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
