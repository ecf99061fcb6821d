"""The store of one notebook, and the rules that its implementations share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Protocol, cast, runtime_checkable

from ...records import ConfigError, InvalidInput
from ...records.bounds import check_name, check_text
from ...records.jobs import Record

DEFAULT_MAX_NOTES = 50
MAX_NOTES = 100_000
MAX_NOTE_BYTES = 64 << 10
IMPORTANCES = range(1, 6)


@dataclass(frozen=True, slots=True)
class NoteEntry(Record):
    """One note of a notebook."""

    key: str
    content: str
    importance: int
    """From 1 to 5, the most important."""
    turn: int
    """The step of its job at which the note was saved."""
    used_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    """When it was last saved, or recalled with a query. Wall-clock time with a time zone, so that all hosts agree."""


@runtime_checkable
class NoteStore(Protocol):
    """One notebook, separate from all others. `airwing.testing.NoteStoreSuite` tests one.

    Methods block, are atomic across threads, and are called off the event loop. In an outage, raise `StoreUnavailable`.
    Keys and contents are kept exactly, whatever their case or characters.
    """

    def save(self, key: str, content: str, importance: int, turn: int) -> NoteEntry:
        """Store the note in place of any with that key, mark it as used, and return it.

        At `max_notes`, a new key evicts the least recently used of the least important others.
        Replacing a note evicts nothing.
        """
        ...

    def recall(self, query: str | None = None) -> list[NoteEntry]:
        """The notes that match, most important first, or an empty list. They count as used.

        A query is literal text, not a pattern. A note matches if its key or content has each word, in any case.
        With no query, all the notes, and none counts as used.
        """
        ...

    def delete(self, key: str) -> bool:
        """Drop the note, and say whether there was one."""
        ...

    def count(self) -> int:
        """How many notes there are."""
        ...

    def keys(self) -> list[str]:
        """Every note's key, in any order."""
        ...


NoteStoreFactory = Callable[[str, int], NoteStore]
"""Opens a notebook, given its name and the most notes that it may hold."""


class NotebookLister(Protocol):
    """An optional ability of a `NoteStoreFactory`, by which `airwing migrate` can move notes out of it."""

    def notebooks(self) -> Iterable[str]:
        """The name of every notebook that holds a note, in any order."""
        ...


def notebook_lister_of(factory: object) -> NotebookLister | None:
    return cast("NotebookLister", factory) if hasattr(factory, "notebooks") else None


def check_factory(factory: Any) -> NoteStoreFactory:
    """Check the factory's signature at start-up. Otherwise each use of a note would fail with a bare TypeError."""
    try:
        inspect.signature(factory).bind("notebook", DEFAULT_MAX_NOTES)
    except TypeError:
        raise ConfigError(
            "AIRWING_NOTE_STORE must name a function or a class that takes (notebook, max_notes) and gives a NoteStore."
        ) from None
    return factory


def check_capacity(max_notes: object) -> int:
    if isinstance(max_notes, bool) or not isinstance(max_notes, int) or not 1 <= max_notes <= MAX_NOTES:
        raise ConfigError(f"max_notes must be a whole number from 1 to {MAX_NOTES:,}, not {max_notes!r:.60}.")
    return max_notes


def check_note(key: object, content: object, importance: object, turn: object) -> NoteEntry:
    if type(importance) is not int or importance not in IMPORTANCES:
        raise InvalidInput(f"A note's importance must be a whole number from 1 to 5, not {importance!r:.60}.")
    if type(turn) is not int or not 0 <= turn < 2**53:
        raise InvalidInput(f"A note's turn must be a whole number from 0 up, not {turn!r:.60}.")
    return NoteEntry(check_name("note's key", key), check_text("note", content, MAX_NOTE_BYTES), importance, turn)


def query_words(query: str | None) -> set[str]:
    return set() if query is None else set(check_text("query", query, MAX_NOTE_BYTES, empty=True).casefold().split())


def matches(note: NoteEntry, words: set[str]) -> bool:
    text = f"{note.key}\n{note.content}".casefold()
    return all(word in text for word in words)


def by_worth(notes: Iterable[NoteEntry]) -> list[NoteEntry]:
    """Sort by importance, then by last use, highest first. The last note is the next to be evicted."""
    return sorted(notes, key=lambda note: (note.importance, note.used_at), reverse=True)
