"""One call for vectors: cutting it into batches, retrying them, and isolating the texts that a model refuses."""

from __future__ import annotations

import logging
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from .adapter import PROBE, Adapter, Purpose
from .errors import Busy, Refused, Skipped
from .vectors import Vectors, unit_rows

logger = logging.getLogger("airwing.knowledge")

MAX_BATCH = 128
FIRST_RETRY_SECONDS = 0.5
_SHORTEST_CHARS = 32
_CONFIRMATIONS = 2


class Batches:
    """Embeds the texts of one call. `accept` sees each good batch, and may raise."""

    def __init__(self, adapter: Adapter, purpose: Purpose, accept: Callable[[Vectors], None]) -> None:
        self._adapter, self._purpose, self._accept = adapter, purpose, accept
        self._most = MAX_BATCH
        self._refusals = 0

    def embed(self, texts: Sequence[str]) -> Vectors:
        """A row for each of these texts, of which there is at least one."""
        parts: list[Vectors] = []
        start = 0
        while start < len(texts):
            size = self._adapter.batch_size(texts[start : start + self._most])
            parts.append(self._batch(texts[start : start + size]))
            start += size
        return np.concatenate(parts)

    def probe(self) -> Vectors:
        """Raises unless the model works."""
        return self._send([PROBE])

    def _batch(self, texts: Sequence[str]) -> Vectors:
        try:
            return self._send(texts)
        except Refused as error:
            refusal = error
        self._refusals += 1
        if self._refusals == 1 or not refusal.permanent:
            self.probe()
        if len(texts) == 1:
            return self._refused_text(texts[0], refusal)
        half, before = (len(texts) + 1) // 2, self._refusals
        rows = np.concatenate([self.embed(texts[:half]), self.embed(texts[half:])])
        if refusal.permanent and self._refusals == before:  # no text was at fault, so the batch's size was
            self._most = min(self._most, half)
        return rows

    def _refused_text(self, text: str, refusal: Refused) -> Vectors:
        """The vector of the text's start, since most refusals are for length. Failing that, zeros."""
        for _ in range(0 if refusal.permanent else _CONFIRMATIONS):  # do not shorten a text for a transient fault
            with suppress(Refused):
                return self._send([text])
            self.probe()
        while len(text := text[: len(text) * 2 // 3]) >= _SHORTEST_CHARS:
            with suppress(Refused):
                return self._send([text])
        zeros = np.zeros_like(self.probe())
        if self._purpose.is_query:
            raise Skipped("The embedding model refused this query.", permanent=True, detail=refusal.detail)
        logger.warning("A text has no vector, so only its words can find it. %s", refusal.explained())
        return zeros

    def _send(self, texts: Sequence[str]) -> Vectors:
        attempt, waited = 0, 0.0
        while True:
            try:
                rows = unit_rows(self._adapter.embed(texts, self._purpose), len(texts))
            except Busy as error:
                asked = error.retry_after
                pause = FIRST_RETRY_SECONDS * 2**attempt * random.uniform(0.75, 1) if asked is None else asked
                attempt, waited = attempt + 1, waited + pause
                if attempt >= self._purpose.attempts or waited > self._purpose.retry_seconds:
                    raise
                time.sleep(pause)
            else:
                self._accept(rows)
                return rows
