"""The store of documents: the truth from which each host builds its search index."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from ..records.knowledge import Document

DEFAULT_LANGUAGE = "english"
KEPT_DELETIONS = 10_000
CHANGES_PER_PAGE = 500

Manifest = dict[str, tuple[str, str | None]]


@dataclass(frozen=True, slots=True)
class Head:
    """A collection as it stands."""

    id: str
    """A UUID in hex. A collection that is deleted and made again gets a new one."""
    language: str
    cursor: str
    """What `changes` gives at the end of the feed."""


@dataclass(frozen=True, slots=True)
class Changes:
    """One page of a collection's feed."""

    entries: Iterable[tuple[str, Document | None]]
    """Keys, oldest change first, each with its document, or None if it was removed. To be read once."""
    cursor: str
    more: bool


def replaceable(document: Document, seen: Manifest) -> tuple[str | None, str | None]:
    """The sources whose document `put` may replace with this one."""
    return document.source, seen[document.key][1] if document.key in seen else document.source


class DocumentStore(Protocol):
    """Named collections of documents. Each has a feed that holds the last change of every key.

    Methods block, are safe across threads, and are called off the event loop. The first write makes a collection,
    and one that does not exist reads as empty.
    """

    @property
    def location(self) -> str:
        """Tells this store from others that share a data folder. Holds no secret."""
        ...

    def put(self, name: str, documents: Sequence[Document], seen: Manifest | None = None) -> int:
        """Store documents with distinct keys, each whole or not at all, and count those that differed.

        Only a new digest enters the feed. With `seen`, an earlier manifest, a document is left out if another holds
        its key by now: one whose source is neither the new document's nor that in `seen`. Check and write are one step.
        """
        ...

    def remove(self, name: str, key: str) -> bool:
        """Remove a document, and say whether it was there."""
        ...

    def get(self, name: str, key: str) -> Document | None: ...

    def manifest(self, name: str) -> Manifest:
        """Each key's digest and source, in any order."""
        ...

    def head(self, name: str) -> Head | None: ...

    def changes(self, name: str, cursor: str | None, goal: str | None = None) -> Changes | None:
        """The page after `cursor`, or the first.

        None if the collection is gone, or if the store cannot vouch that the pages up to `cursor` and those after it
        add up to the collection: it has dropped deletions since, or was restored from a backup. The reader starts over.

        `goal` is a head's cursor. `more` may turn false before the feed ends, once every key has been given as it
        stood at `goal` or later. That lets a reader finish while others keep writing.
        """
        ...

    def set_language(self, name: str, language: str) -> None: ...

    def collections(self) -> dict[str, str]:
        """Each collection's id, by name."""
        ...

    def delete(self, name: str) -> None:
        """Drop the collection and all that it holds. An unknown name is no error."""
        ...
