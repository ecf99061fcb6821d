"""What the service needs of each kind of model, and the limits that all kinds share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

MAX_DIMENSIONS = 8_192
MAX_LOAD_SECONDS = 600
"""After this a load counts as hung, and a later call starts another."""
MAX_TEXT_CHARS = 16_000
"""A longer text is embedded by its start."""
PROBE = "A short test."
"""A text that any working model accepts. It tells a bad text from a broken model."""


@dataclass(frozen=True, slots=True)
class Purpose:
    """Why texts are embedded, which decides how long their caller waits. Times are in seconds."""

    is_query: bool
    load_seconds: float
    """For the model to download and load, counted from when that began."""
    call_seconds: float
    turn_seconds: float
    """For a turn under a rate limit."""
    attempts: int
    retry_seconds: float
    """For all the pauses between the attempts at one batch."""


QUERY = Purpose(True, load_seconds=30, call_seconds=10, turn_seconds=5, attempts=3, retry_seconds=2)
DOCUMENTS = Purpose(False, load_seconds=120, call_seconds=120, turn_seconds=120, attempts=6, retry_seconds=60)
DOCUMENTS_IN_A_SEARCH = replace(QUERY, is_query=False, call_seconds=DOCUMENTS.call_seconds)


class Adapter(Protocol):
    """A loaded model of one kind: local, remote or the application's own."""

    def batch_size(self, texts: Sequence[str]) -> int:
        """How many of these texts, from the first, fit in one call. At least one."""
        ...

    def embed(self, texts: Sequence[str], purpose: Purpose) -> object:
        """One attempt, whose result is not yet validated. Raises EmbedderUnavailable or one of its kinds."""
        ...
