"""The pool of `airwing worker`, in which a job takes no thread."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from celery.concurrency.base import BasePool

from ...records.transitions import Ready

_SUCCEEDED = (False, None, 0.0)
"""A task's outcome, as Celery's tracer gives it: whether it failed, its result and its time."""


class LoopPool(BasePool):
    """Hands each message to the worker's event loop, and acknowledges it once its job has given up the slot.

    The app has one task, so the pool reads its arguments itself, and leaves Celery's tracer out.
    """

    signal_safe = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)  # pyright: ignore[reportUnknownMemberType]
        self._app: Any = kwargs["app"]
        self._running: set[Future[None]] = set()

    def on_apply(
        self,
        target: object,
        args: tuple[Any, ...],
        kwargs: object,
        *,
        accept_callback: Callable[[int, float], None],
        callback: Callable[[object], None],
        **_: object,
    ) -> None:
        _task, _id, _request, body, *_content_type = args
        accept_callback(os.getpid(), time.monotonic())
        work: Future[None] = self._app.process.get().start(Ready(*json.loads(body)[0]))
        self._running.add(work)
        work.add_done_callback(self._running.discard)
        work.add_done_callback(lambda _: callback(_SUCCEEDED))

    def on_stop(self) -> None:
        wait(self._running.copy())
