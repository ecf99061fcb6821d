"""Calls a function of this package in a helper process, under limits on time and memory.

Only a process can be stopped inside native code. A helper runs one call at a time, which pdfium needs, and is reused.
It is started with `subprocess`: `multiprocessing` would run the user's script again, and refuses to start from
Celery's daemonic children.
"""

from __future__ import annotations

import atexit
import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import helper
from .extract import Empty, Unreadable

BASE_SECONDS = 60
SECONDS_PER_MIB = 5
MAX_MEMORY_BYTES = 4 << 30
MAX_HELPERS = 4

# Python keeps much of the memory that a long call took, and beside such a call a restart costs little.
_RETIRE_AFTER_SECONDS = 10
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {helper.__name__} import serve; serve(int(sys.argv[1]))"


def call(function: str, data: bytes, *arguments: Any) -> Any:
    """The result of `function(data, *arguments)`, for a name such as "images.render". Blocks until it is done.

    The arguments and the result are plain data: None, numbers, strings and bytes, and tuples, lists and dicts of
    those. Whatever goes wrong raises Unreadable, a crash and a passed limit included.
    """
    if helper.serving:  # an email's attachment is read under the email's limits
        return helper.resolve(function)(data, *arguments)
    seconds = BASE_SECONDS + SECONDS_PER_MIB * (len(data) >> 20)
    request = marshal.dumps((function, (data, *arguments), seconds))
    outcome, value = _pool.exchange(request, seconds)
    if outcome == "result":
        return value
    raise (Empty if outcome == "empty" else Unreadable)(value)


class _Helper:
    """One helper process, and the sockets that lead to it."""

    def __init__(self) -> None:
        self.channel, requests = socket.socketpair()
        self._lifeline, watched = socket.socketpair()
        self.last_used = time.monotonic()
        with requests, watched:
            try:
                self.process = subprocess.Popen(
                    [_python(), "-c", _START, str(MAX_MEMORY_BYTES), *map(str, sys.path)],
                    stdin=requests.fileno(),
                    stdout=watched.fileno(),
                    # openpyxl imports numpy, whose buffers for each core would count toward the memory limit.
                    env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                    start_new_session=True,  # Ctrl-C is for the parent to handle
                )
            except OSError:
                self.close_sockets()
                raise

    def usable(self) -> bool:
        """Whether it is alive, and not about to exit for lack of work."""
        return self.process.poll() is None and time.monotonic() - self.last_used < helper.IDLE_SECONDS - 10

    def close_sockets(self) -> None:
        self.channel.close()
        self._lifeline.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.close_sockets()

    def cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        code = self.process.returncode or 0
        return f"{signal.strsignal(-code)}" if code < 0 else f"exit code {code}"


class _Pool:
    """The helpers of this process. A call takes an idle one, starts one, or waits for one."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._slots = threading.Semaphore(MAX_HELPERS)
        self._all: set[_Helper] = set()
        self._idle: list[_Helper] = []

    def exchange(self, request: bytes, seconds: float) -> tuple[str, Any]:
        with self._slots:
            taken, started, reusable = self._take(), time.monotonic(), False
            try:
                helper.send(taken.channel, request, started + seconds)
                outcome, value, healthy = marshal.loads(helper.receive(taken.channel, started + seconds))
                reusable = healthy and time.monotonic() - started < _RETIRE_AFTER_SECONDS
            except TimeoutError:
                raise Unreadable(f"took over {seconds:g} seconds to read, which is the limit. Split it.") from None
            except (EOFError, OSError):
                raise Unreadable(
                    f"crashed its reader ({taken.cause_of_death()}). "
                    f"It is corrupt, or needs over {MAX_MEMORY_BYTES >> 20:,} MiB of memory."
                ) from None
            finally:
                self._release(taken, reusable)
        return outcome, value

    def _take(self) -> _Helper:
        with self.lock:
            for stale in [idle for idle in self._idle if not idle.usable()]:
                self._idle.remove(stale)
                self._release(stale, reusable=False)
            if self._idle:
                return self._idle.pop()
            try:
                self._all.add(started := _Helper())
            except OSError as error:
                raise Unreadable(f"cannot be read: no process could be started for it ({error}).") from error
            return started

    def _release(self, taken: _Helper, reusable: bool) -> None:
        with self.lock:
            if reusable:
                taken.last_used = time.monotonic()
                self._idle.append(taken)
            else:
                taken.stop()
                self._all.discard(taken)

    def stop_idle(self) -> None:
        with self.lock:
            while self._idle:
                self._release(self._idle.pop(), reusable=False)

    def disown(self) -> None:
        """After a fork, let go of the parent's helpers. A copy of a lifeline would keep one alive past its parent."""
        for inherited in self._all:
            inherited.close_sockets()
            inherited.process.poll()  # finds that it is no child of ours, so that no warning says it still runs


def _python() -> str:
    """The interpreter. Under a server that embeds Python, such as uWSGI, `sys.executable` is the server."""
    if Path(sys.executable or "").name.lower().startswith(("python", "pypy")):
        return sys.executable
    return str(Path(sys.exec_prefix, "bin", f"python{sys.version_info.major}.{sys.version_info.minor}"))


def _after_fork_in_child() -> None:
    global _pool
    _pool.disown()
    _pool = _Pool()


_pool = _Pool()
atexit.register(lambda: _pool.stop_idle())
# The lock keeps a fork from copying the sockets of a helper that is not listed yet.
os.register_at_fork(
    before=lambda: _pool.lock.acquire(),
    after_in_parent=lambda: _pool.lock.release(),
    after_in_child=_after_fork_in_child,
)
