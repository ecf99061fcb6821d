"""Running code that may hang, so that its caller can stop waiting."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import Generic, TypeVar

T = TypeVar("T")

THREAD_NAME = "airwing-embed"


class Background(Generic[T]):
    """A call on a daemon thread. An executor's thread would keep the process from exiting while the call hangs."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.future = Future[T]()
        self._began = time.monotonic()
        threading.Thread(target=copy_context().run, args=(self._run, work), name=THREAD_NAME, daemon=True).start()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self.future.set_result(work())
        except BaseException as error:
            self.future.set_exception(error)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def ends_within(self, seconds: float) -> bool:
        """Wait until the call has ended, or has run for `seconds` in all."""
        return self.future.done() or bool(wait([self.future], seconds - self.seconds).done)
