"""A circuit breaker, so that callers do not each wait for an embedding model that is down."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Generator
from contextlib import contextmanager

from .errors import EmbedderUnavailable, Skipped

logger = logging.getLogger("airwing.knowledge")

FIRST_PAUSE_SECONDS = 2.0
LONGEST_PAUSE_SECONDS = 60.0


class Breaker:
    """Repeats a model's last failure for a pause, and then lets one call try. Each failed try doubles the pause."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._lock = threading.Lock()
        self._failure: EmbedderUnavailable | None = None
        self._pause = self._until = 0.0
        self._trying = False

    @contextmanager
    def guard(self, *, force: bool = False) -> Generator[bool]:
        """Yields whether the call is a trial after a failure. With `force`, it does not wait for the pause to end."""
        with self._lock:
            if (failure := self._failure) and not force and (self._trying or time.monotonic() < self._until):
                raise EmbedderUnavailable(str(failure), permanent=failure.permanent, detail=failure.detail)
            self._trying = trial = failure is not None
        try:
            yield trial
        except Skipped:
            raise
        except EmbedderUnavailable as error:
            if not (force and error.permanent):  # a check reports that to its own caller
                self._open(error, trial)
            raise
        else:
            self.close()
        finally:
            if trial:
                self._trying = False

    def close(self) -> None:
        with self._lock:
            if self._failure:
                logger.info("The embedding model %s works again.", self._model)
            self._failure, self._pause, self._trying = None, 0, False

    def _open(self, error: EmbedderUnavailable, trial: bool) -> None:
        with self._lock:
            if not self._failure:
                logger.warning("Cannot embed with %s. %s", self._model, error.explained())
            if trial or not self._failure:  # calls that fail side by side count as one
                self._pause = min(2 * self._pause or FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS)
            self._until = time.monotonic() + min(max(self._pause, error.retry_after or 0), LONGEST_PAUSE_SECONDS)
            # A copy, since the traceback would keep the texts in memory.
            self._failure = EmbedderUnavailable(str(error), permanent=error.permanent, detail=error.detail)
