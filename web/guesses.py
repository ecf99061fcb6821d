"""Slows the answers to wrong keys. It is reached only after a key has failed, so a valid key never waits for it."""

from __future__ import annotations

import asyncio
import time
from collections import deque

from .errors import ApiError

PROMPT_REFUSALS = 10
WINDOW_SECONDS = 60.0
DELAY_SECONDS = 2.0
MAX_HELD = 200


class GuessThrottle:
    """Counts the wrong keys of all callers together: addresses are shared behind a proxy, and cheap to a guesser."""

    def __init__(self) -> None:
        self._latest = deque[float](maxlen=PROMPT_REFUSALS)
        self._held = 0

    async def hold(self) -> None:
        now = time.monotonic()
        prompt = len(self._latest) < PROMPT_REFUSALS or now - self._latest[0] > WINDOW_SECONDS
        self._latest.append(now)
        if prompt:
            return
        if self._held >= MAX_HELD:  # each holds a socket, and valid keys need those
            message = "The key is not valid, and this server is getting too many such keys."
            raise ApiError(429, "too_many_requests", message, {"Connection": "close"})
        self._held += 1
        try:
            await asyncio.sleep(DELAY_SECONDS)
        finally:
            self._held -= 1
