"""What the model saw at a past step."""

from __future__ import annotations

from collections.abc import Iterable

from ...records import Event, InvalidInput, ModelReplied, NotFound, RunItem
from .fold import Fold


def view_at(events: Iterable[Event], event_id: str) -> tuple[str, tuple[RunItem, ...]]:
    """The instructions and messages that the reply `event_id` answered. `events` is the session's whole log."""
    fold = Fold()
    for event in events:
        if event.id == event_id:
            if not isinstance(event, ModelReplied):
                raise InvalidInput(f"Event {event_id} is a {event.type}. Name a model_replied event.")
            if not event.request_edit:
                return fold.system_prompt, fold.messages
            fold.apply(event)
            return fold.sent.instructions, fold.sent.messages
        fold.apply(event)
    raise NotFound(f"This session has no event {event_id!r:.60}.")
