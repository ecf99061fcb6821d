"""A loopback proxy in front of a test's Redis, which can fail as networks do."""

import socket
import threading
from contextlib import suppress

import hiredis

from airwing.stores.redis.scripts import _script

_SCRIPTS = (
    "submit",
    "reserve",
    "claim",
    "claim_next",
    "commit",
    "decide",
    "resolve",
    "rewrite_input",
    "send",
    "cancel",
    "fork",
    "delete",
    "set_group",
)


def write_of(command):
    """The name of a write that a job or a client makes. None for reads, and for the heartbeat and the sweep."""
    if command[0] in (b"HSET", b"LPUSH"):
        return "blob" if command[0] == b"HSET" else "message"
    if command[0] == b"EVALSHA":
        named = next((name for name in _SCRIPTS if _script(name).sha.encode() == command[1]), None)
        return "note" if command[5:6] == [b"save"] else named
    return None


class Proxy:
    """`breaks(command)` may answer "before" or "after": the connection then closes before Redis gets the command, or
    after Redis has run it and in place of the reply. `on_break` is called first."""

    def __init__(self, target, breaks=None, on_break=lambda: None):
        self.target, self.breaks, self.on_break = target, breaks, on_break
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._pairs = set()
        self._silent = set()
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Hold all bytes up, without closing anything."""
        self._flowing.clear()

    def heal(self):
        """What was held up arrives now, late."""
        self._flowing.set()

    def forget(self):
        """The open connections go silent for good, as when a NAT forgets them. New ones work."""
        self._silent |= self._pairs

    def drop(self):
        for pair in self._pairs.copy():
            self._close(pair)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self.target)) as far:
            for end in (pair := (near, far)):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._pairs.add(pair)
            doomed, reader = threading.Event(), hiredis.Reader()

            def breaks_request(data):
                if self.breaks is not None:
                    reader.feed(data)
                    for command in iter(reader.gets, False):
                        if (when := self.breaks(command)) == "before":
                            return True
                        if when == "after":
                            doomed.set()
                return False

            replies = threading.Thread(
                target=self._pump, args=(pair, far, near, lambda _: doomed.is_set()), daemon=True
            )
            replies.start()
            self._pump(pair, near, far, breaks_request)
            replies.join()

    def _pump(self, pair, source, sink, breaks):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self._flowing.wait()
                if breaks(data):
                    self.on_break()
                    break
                if pair not in self._silent:
                    sink.sendall(data)
        self._close(pair)

    def _close(self, pair):
        self._pairs.discard(pair)
        for end in pair:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # wakes `accept`
        self._listener.close()
        self.drop()
        self.heal()
