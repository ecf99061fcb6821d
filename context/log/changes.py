"""The changes that tools make through a Context, until they are in the log."""

from __future__ import annotations

import json
import threading
from collections import deque
from contextlib import suppress
from copy import deepcopy
from typing import Any

from ...records import Event, InvalidInput, MessageAdded, ToolError
from ...records.bounds import check_json
from ...records.context_events import Checkpointed, Rewound, StateChanged
from .fold import Deferred, Fold, track_checkpoints
from .state import diff

MAX_STATE_BYTES = 1 << 20
MAX_CHANGES_PER_CALL = 1_000
REWIND_QUOTE_CHARS = 4_000


class ChangeBuffer:
    """Buffers a tool's edits until the worker commits them. A standalone Context applies them at once."""

    def __init__(self, fold: Fold, *, standalone: bool) -> None:
        self._fold, self._standalone = fold, standalone
        self._lock = threading.RLock()
        self._staged: list[Deferred] = []
        self._in_flight: deque[Event] = deque()
        self._state: dict[str, Any] | None = None
        self._taken_state: dict[str, Any] = {}

    @property
    def state(self) -> dict[str, Any]:
        """The tools' working copy of the state, made on first use."""
        with self._lock:
            if self._state is None:
                self._state, self._taken_state = deepcopy(self._fold.state), deepcopy(self._fold.state)
            return self._state

    def stage(self, event: Deferred) -> None:
        with self._lock:
            if self._standalone:
                self._fold.apply(event)
            elif len(self._staged) < MAX_CHANGES_PER_CALL:
                self._staged.append(event)
            else:
                raise ToolError(f"One call may add, checkpoint and rewind at most {MAX_CHANGES_PER_CALL:,} times.")

    def checkpoint(self) -> int:
        with self._lock:
            number = 1 + max([self._fold.last_checkpoint, *(event.checkpoint for event in self._uncommitted())])
            self.stage(Checkpointed(checkpoint=number))
            return number

    def rewind(self, number: int, message: str) -> None:
        with self._lock:
            usable = self._fold.checkpoints.copy()
            for event in self._uncommitted():
                track_checkpoints(usable, event)
            if type(number) is not int or number not in usable:
                choices = "".join(f", {known}" for known in usable[1:][-20:])
                raise ToolError(f"There is no checkpoint {number!r:.40} to go back to. Use 0 (the start){choices}.")
            self.stage(Rewound(checkpoint=number, message=message, quote_chars=REWIND_QUOTE_CHARS))

    def _uncommitted(self) -> list[Checkpointed | Rewound]:
        return [event for event in (*self._in_flight, *self._staged) if isinstance(event, Checkpointed | Rewound)]

    def take(self) -> list[Event]:
        """The changes since the last take. If the state cannot be stored, undoes them all and raises ToolError."""
        with self._lock:
            staged, self._staged = self._staged, []
            events = [*self._take_state(), *staged]
            self._in_flight.extend(event for event in events if not isinstance(event, MessageAdded))
            return events

    def _take_state(self) -> list[Event]:
        if (state := self._state) is None:
            return []
        with suppress(TypeError, ValueError, RecursionError):
            if json.dumps(state) == json.dumps(self._taken_state):  # fast path: nothing changed
                return []
        try:
            stored = check_json("context's state", state, MAX_STATE_BYTES)
        except InvalidInput as error:
            self._state = deepcopy(self._taken_state)
            raise ToolError(f"{error} The call's changes to the context were undone.") from None
        if stored != state:  # JSON changed tuples or non-string keys: use what another worker would read
            self._state = deepcopy(stored)
        old, self._taken_state = self._taken_state, stored
        edits = tuple(diff(old, stored))
        return [StateChanged(edits=edits)] if edits else []

    def apply(self, event: Event) -> None:
        with self._lock:
            self._fold.apply(event)
            if self._in_flight and type(event) is type(self._in_flight[0]):
                self._in_flight.popleft()
            elif isinstance(event, StateChanged):
                self._state = None
