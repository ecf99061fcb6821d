"""Calling an object's methods in a fresh Python process, for a library that does not work after a fork."""

from __future__ import annotations

import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from ...records import AirwingError, StoreUnavailable

# The parent's import path, since the application may have changed it.
_MAIN = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class Helper:
    """Stands in for `make()`, which must pickle. Calls run one at a time. The process ends with this one."""

    def __init__(self, make: Callable[[], object]) -> None:
        self._make, self._lock = make, threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._call, name)

    def _call(self, name: str, *arguments: object) -> Any:
        with self._lock:
            try:
                if self._process is None:
                    command, pipe = [sys.executable, "-c", _MAIN, *sys.path], subprocess.PIPE
                    # In its own session, so that a Ctrl-C does not end it while its worker drains.
                    self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
                    _send(self._process.stdin, self._make)
                _send(self._process.stdin, (name, arguments))
                assert self._process.stdout
                result = pickle.load(self._process.stdout)
            except BaseException as error:  # also Ctrl-C, after which the reply would be taken for the next call's
                if process := self._process:
                    self._process = None
                    with suppress(OSError), process:
                        process.kill()
                if isinstance(error, OSError | EOFError | pickle.UnpicklingError):
                    raise StoreUnavailable("The process that calls the bucket has ended. Try again.") from None
                raise
        if isinstance(result, AirwingError):
            raise result
        return result


def _send(pipe: Any, message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def serve() -> None:
    with suppress(EOFError, BrokenPipeError):
        target = cache(pickle.load(sys.stdin.buffer))
        while True:
            name, arguments = pickle.load(sys.stdin.buffer)
            try:
                result = getattr(target(), name)(*arguments)
            except AirwingError as error:
                result = error
            _send(sys.stdout.buffer, result)
