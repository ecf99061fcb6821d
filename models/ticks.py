"""The ticks on which all of a process's streamed replies are read. Waking costs far more than parsing."""

from __future__ import annotations

import time

TICK_SECONDS = 0.1


def until_tick(seconds: float = TICK_SECONDS, *, at_least: float) -> float:
    """The time to the next multiple of `seconds` on the monotonic clock. One that is nearer is skipped."""
    return at_least + -(time.monotonic() + at_least) % seconds
