"""Taking turns under `AIRWING_RATE_LIMITS`, on the timeline that model calls use."""

from __future__ import annotations

import threading
import time
from contextlib import suppress

from ....config.rate_limits import seconds_for
from ....config.settings import RateLimit
from ....records import ConfigError, StoreUnavailable
from ...loop_thread import PerProcess
from .errors import Skipped
from .fleet import Fleet

BATCH_SECONDS = 1.0
"""How much of a token limit one batch books. A query's turn comes after the batches that are already booked."""


class _Timeline:
    """`FleetOperations.pace` for a process that has no fleet."""

    def __init__(self) -> None:
        self._free_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def pace(self, name: str, seconds: float) -> float:
        with self._lock:
            start = max(now := time.monotonic(), self._free_at.get(name, 0))
            self._free_at[name] = start + seconds
        return start - now


_own_timeline = PerProcess(_Timeline)


class Turns:
    """One model's rate limit. A caller books one call at a time, so a bulk add never books far ahead."""

    def __init__(self, model: str, limit: RateLimit, fleet: Fleet | None) -> None:
        self._model, self._limit, self._fleet = model.lower(), limit, fleet

    def fits(self, tokens: int) -> bool:
        """Whether a batch may be this large. Under a request limit, a smaller one could take no less time."""
        return seconds_for(self._limit, tokens) <= max(BATCH_SECONDS, seconds_for(self._limit, 0))

    def wait(self, tokens: int, max_wait: float) -> None:
        """Book a call and wait for its turn. A turn that is over `max_wait` seconds away is given back."""
        if (wait := self._book(seconds := seconds_for(self._limit, tokens))) > max_wait:
            self._book(-seconds)
            raise Skipped("The embedding model is at its rate limit.", kind="rate_limited")
        time.sleep(wait)

    def correct(self, booked_tokens: int, used_tokens: int) -> None:
        self._book(seconds_for(self._limit, used_tokens) - seconds_for(self._limit, booked_tokens))

    def _book(self, seconds: float) -> float:
        if not seconds:
            return 0
        if fleet := self._fleet:
            # In an outage of the store, or in an async tool that blocks the store's loop, the process paces itself.
            with suppress(StoreUnavailable, ConfigError):
                fleet.thread.refuse_own_thread()
                return fleet.thread.wait(fleet.store.pace(self._model, seconds))
        return _own_timeline.get().pace(self._model, seconds)
