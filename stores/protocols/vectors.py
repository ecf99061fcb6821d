"""Keeping vectors with their documents: an optional addition to a `DocumentStore`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from .abilities import probe

PIECE_BYTES = 64 << 10


@dataclass(frozen=True, slots=True)
class Vectors:
    """The vectors of one document's passages. A store keeps them as they are."""

    digest: str
    """That of the document which they were made for. They are stale once it has another."""
    pieces: tuple[bytes, ...]
    """One or more, of up to 64 KiB. Each stands alone, so a reader may safely get a mix of old and new ones."""


class VectorKeeper(Protocol):
    """An optional ability of a `DocumentStore`: keeping vectors, so that a collection can have an embedding model.

    Stale vectors stay until new ones replace them, since most passages outlast an edit. They go with their document.
    `airwing.testing.VectorKeeperSuite` tests a store.
    """

    def set_embedding_model(self, name: str, model: str | None, *, if_new: bool = False) -> None:
        """Set the model that `head` gives, and create the collection if need be. `if_new` leaves an old one alone.

        A change drops all vectors. After it `head` gives a new cursor, and `changes` returns None for earlier ones.
        """
        ...

    def put_vectors(self, name: str, model: str, vectors: Mapping[str, Vectors]) -> None:
        """Store vectors by their documents' keys, and add those keys to the feed.

        Skip them if the collection has another model. Skip those whose digest is not their document's, and those
        of a document that has current vectors. The checks and the write are atomic for each document.
        """
        ...

    def vectors(self, name: str, keys: Sequence[str]) -> dict[str, Vectors]:
        """The vectors of those of the keys that have any, current or stale."""
        ...

    def collections_to_embed(self, limit: int) -> list[str]:
        """Up to `limit` collections in which `claim_unembedded` may find work. Workers poll it, so keep it cheap."""
        ...

    def claim_unembedded(self, name: str, limit: int, seconds: float) -> list[str] | None:
        """Up to `limit` keys whose vectors are missing or stale. No other claim gets them for `seconds`.

        Empty if all such keys are claimed. None if there are none, or there is no model. A store may hold a key back
        for a few seconds after its document was written, since the writer stores the vectors next.
        """
        ...

    def postpone_embedding(self, name: str, keys: Sequence[str], seconds: float) -> None:
        """Make the claim on these keys end `seconds` from now. That renews it, or gives it up."""
        ...


vector_keeper_of = probe(VectorKeeper)
