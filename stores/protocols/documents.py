"""The store of documents, from which each host builds its search index."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from ...records.knowledge import Document
from ...records.metadata import Metadata
from .abilities import probe

DEFAULT_LANGUAGE = "english"
KEPT_DELETIONS = 10_000
CHANGES_PAGE = 500

Manifest = dict[str, tuple[str, str | None]]


@dataclass(frozen=True, slots=True)
class Head:
    """A collection's identity, its language and the end of its feed."""

    id: str
    """A UUID in hex. A collection that is deleted and made again gets a new one."""
    language: str
    cursor: str
    """What `changes` gives at the end of the feed."""
    embedding_model: str | None = None
    """Set only by a `VectorKeeper`."""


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

    Methods block, are safe across threads, and are called off the event loop. In an outage, raise `StoreUnavailable`.
    Names, keys and documents are kept exactly, whatever their case or characters. The first document or language
    creates a collection. Nothing else does, and a missing collection reads as None or empty.
    `airwing.testing.DocumentStoreSuite` tests a store.
    """

    @property
    def location(self) -> str:
        """A text that identifies this store among those that share a data folder. It must hold no secret."""
        ...

    def put(self, name: str, documents: Sequence[Document], seen: Manifest | None = None) -> int:
        """Store documents with distinct keys, each whole or not at all, and count those that differed.

        A new source counts as a difference, but only a new digest enters the feed.

        `seen` is an earlier manifest. With it, skip a key whose stored source is neither the new document's nor the one
        in `seen`: another writer has taken it. The check and the write are atomic.
        """
        ...

    def remove(self, name: str, key: str) -> bool:
        """Remove a document, add the removal to the feed, and return whether it was there."""
        ...

    def get(self, name: str, key: str) -> Document | None:
        """The document, or None if there is none."""
        ...

    def manifest(self, name: str) -> Manifest:
        """A dict from each key to its document's `(digest, source)`, in any order."""
        ...

    def head(self, name: str) -> Head | None:
        """The collection's id, language and latest cursor. None if it does not exist."""
        ...

    def changes(self, name: str, cursor: str | None, goal: str | None = None) -> Changes | None:
        """The page after `cursor`, or the first.

        None if the collection does not exist, or if continuing from `cursor` could miss a change: the store has
        dropped removals since, was restored from a backup, or the collection was created again. The reader starts over.

        `goal` is a head's cursor. `more` may turn false before the feed ends, once every key has been given as it
        stood at `goal` or later. That lets a reader finish while others keep writing.
        """
        ...

    def set_language(self, name: str, language: str) -> None:
        """Set the language that `head` gives. Until then it is "english"."""
        ...

    def collections(self) -> dict[str, str]:
        """Each collection's id, by name."""
        ...

    def delete(self, name: str) -> None:
        """Drop the collection and all that it holds. An unknown name is no error."""
        ...


class MetadataKeeper(Protocol):
    """An optional ability of a `DocumentStore`: keeping documents' metadata, which filters need.

    `put` stores `Document.metadata` atomically with the text, and `get` and `changes` return it. The digest covers
    it, so a change of metadata alone enters the feed. `airwing.testing.MetadataKeeperSuite` tests a store.
    """

    def metadata(self, name: str, key: str) -> Metadata | None:
        """The document's metadata, without its text. None if there is no such document."""
        ...


metadata_keeper_of = probe(MetadataKeeper)
