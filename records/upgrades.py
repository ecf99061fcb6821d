"""Upgrading stored events as they are read. The store is never rewritten."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .events import CallFinished, Event, JobStarted, MessageAdded

Fields = dict[str, Any]

UPGRADES: dict[tuple[str, int], Callable[[Fields], Fields]] = {("call_waiting", 1): dict, ("call_decided", 1): dict}
"""By an event's type and an old version: the function that turns its stored fields into the next version's.

Add an entry whenever you raise an event's `version`. `dict` is for a version that only added to the one before.
"""

# Version 0.1 stored these two facts only in the text for the model. Its wording is frozen here.
_INTERRUPTED = "This call was interrupted, so its outcome is unknown: it may or may not have taken effect. Check before"
_OFFLOADED = re.compile(r'\[This was cut to [^\n]{0,99} read_file\(path="(inputs/[\w-]+\.txt)"\)\.\]\n')


def upgrade(kind: type[Event], version: int, fields: Fields) -> Fields:
    """The fields of a stored event, at the current version of its type."""
    for old in range(version, kind.version):
        fields = UPGRADES[kind.type, old](fields)
    return fields


def fill_in(event: Event) -> Event:
    """Set the optional fields that an earlier release did not write, where the event's text shows their value."""
    match event:
        case CallFinished(outcome="unknown", interrupted=False) if event.content.startswith(_INTERRUPTED):
            return replace(event, interrupted=True)
        case JobStarted(path=None, prompt=text) | MessageAdded(path=None, content=text):
            return replace(event, path=notice[1]) if (notice := _OFFLOADED.match(text)) else event
        case _:
            return event
