"""The events that change a session's state, files and view."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from .events import Event


@dataclass(frozen=True, slots=True, kw_only=True)
class FileWritten(Event):
    """A new version of a workspace file. Its UTF-8 text is in the blob store already."""

    type: ClassVar[str] = "file_written"
    path: str
    blob: str
    size: int


CONTEXT_EVENTS: tuple[type[Event], ...] = (FileWritten,)
