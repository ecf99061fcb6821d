"""Encoding each part of a growing history once, so that a step's cost hardly depends on the steps before it.

A history can be cut before any reply with calls that does not follow another reply. No protocol merges messages across
such a cut, so the parts are written apart, with only the call ids carried over.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from ...records import AssistantMessage, RunItem
from ..http.codec import Encoded, Json
from .history import CallIds

Write = Callable[[list[Json], Sequence[RunItem], CallIds], None]
"""Appends messages to a list, in one protocol's form."""

_FRESH_PARTS = 2
"""The last parts are written anew for each request, since they get the marks for the provider's prompt cache."""


class HistoryCache:
    """The middle of one job's history as JSON, for one model and profile. The start has the instructions."""

    def __init__(self, valid_id: re.Pattern[str]) -> None:
        self._valid_id, self._ids, self._middle = valid_id, CallIds(valid_id), Encoded()
        self._start = self._stop = 0

    def write(self, sent: list[Any], messages: Sequence[RunItem], write: Write) -> bool:
        """Append `messages` to `sent`. False, with nothing appended, if they have no middle or end within it."""
        cuts = _cuts(messages, range(len(messages) - 1, 0, -1))
        stop = next(islice(cuts, _FRESH_PARTS - 1, None), 0)
        start = self._start or next(_cuts(messages, range(1, stop)), 0)
        if not start or stop < self._stop:
            return False
        write(sent, messages[:start], CallIds(self._valid_id) if self._start else self._ids)
        if added := messages[self._stop or start : stop]:
            write(part := list[Json](), added, self._ids)
            self._middle += part
            self._start, self._stop = start, stop
        write(end := list[Json](), messages[stop:], self._ids.copy())
        sent += [self._middle, *end]
        return True


def _cuts(messages: Sequence[RunItem], positions: Iterable[int]) -> Iterator[int]:
    for at in positions:
        if isinstance(item := messages[at], AssistantMessage) and item.calls and messages[at - 1].role != "assistant":
            yield at
