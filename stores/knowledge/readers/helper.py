"""The helper process that `isolation.py` starts, and the framing of the messages between them."""

from __future__ import annotations

import fcntl
import marshal
import os
import resource
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from .extract import Empty, Unreadable, refusing_failures

IDLE_SECONDS = 120

serving = False
"""True inside a helper process."""


def resolve(function: str) -> Callable[..., Any]:
    """The function of this package that is named as "module.function"."""
    module, name = function.split(".")
    return getattr(import_module(f".{module}", __package__), name)


def send(channel: socket.socket, message: bytes, deadline: float) -> None:
    for part in (len(message).to_bytes(8), message):
        _set_deadline(channel, deadline)
        # A program that has restored SIGPIPE's default action must not die with its helper.
        channel.sendall(part, getattr(socket, "MSG_NOSIGNAL", 0))


def receive(channel: socket.socket, deadline: float) -> bytearray:
    """The next message. Raises TimeoutError at the deadline, and EOFError if the other side has gone."""

    def exactly(size: int) -> bytearray:
        rest = memoryview(buffer := bytearray(size))
        while rest:
            _set_deadline(channel, deadline)
            if not (count := channel.recv_into(rest)):
                raise EOFError
            rest = rest[count:]
        return buffer

    return exactly(int.from_bytes(exactly(8)))


def _set_deadline(channel: socket.socket, deadline: float) -> None:
    channel.settimeout(max(deadline - time.monotonic(), 0.001))


def serve(max_memory: int) -> None:
    """Answer the requests on standard input, until the parent goes or sends none for a while."""
    global serving
    serving = True
    channel, lifeline = socket.socket(fileno=os.dup(0)), os.dup(1)
    null = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):  # libraries print each flaw that they work around
        os.dup2(null, stream)
    _die_with_parent(lifeline)
    _limit_memory(max_memory)
    with suppress(EOFError, OSError):
        while True:
            _answer(channel)


def _answer(channel: socket.socket) -> None:
    function, arguments, seconds = marshal.loads(receive(channel, time.monotonic() + IDLE_SECONDS))
    signal.alarm(int(seconds) + 5)  # for when the parent cannot enforce the limit
    try:
        with refusing_failures():
            reply = marshal.dumps(("result", resolve(function)(*arguments), True))
    except Unreadable as error:
        healthy = not isinstance(error.__cause__, MemoryError)
        reply = marshal.dumps(("empty" if isinstance(error, Empty) else "unreadable", str(error), healthy))
    except BaseException as error:  # a panic in a Rust library
        reply = marshal.dumps(("unreadable", f"is corrupt ({error!r:.160}).", False))
    signal.alarm(0)
    send(channel, reply, time.monotonic() + IDLE_SECONDS)


def _die_with_parent(lifeline: int) -> None:
    """Have the kernel send SIGIO when the parent's end closes. On Linux that ends a process, even in native code.

    A watching thread would need the GIL, and PR_SET_PDEATHSIG fires when the parent's *thread* ends.
    """
    for number in (signal.SIGIO, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    with suppress(OSError):  # where this is not offered, the alarm ends an orphan
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _limit_memory(size: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # a lower limit is in force already
        resource.setrlimit(resource.RLIMIT_DATA, (size, size))
    with suppress(OSError):  # if a container's memory runs out first, the kernel should kill this and not the parent
        Path("/proc/self/oom_score_adj").write_text("1000")
