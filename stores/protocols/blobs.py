"""The store of file contents."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Protocol, cast

from .abilities import probe


class BlobStore(Protocol):
    """The store of files' contents, by scope (a session's private id). `airwing.testing.BlobStoreSuite` tests one.

    Methods block, are safe across threads, and are called off the event loop. In an outage, raise `StoreUnavailable`.
    """

    def put(self, scope: str, name: str, data: bytes) -> None:
        """Store `data`, which is any bytes, empty or large. A name's data never changes, so a repeat does nothing."""
        ...

    def get(self, scope: str, name: str) -> bytes | None:
        """Exactly the bytes that were put, or None if this scope has none under that name."""
        ...

    def delete(self, scope: str) -> None:
        """Drop everything in this scope, and in no other. An unknown scope is no error."""
        ...


class BlobRemover(Protocol):
    """An optional ability of a `BlobStore`, by which a refused submit's files are freed at once.

    Such a store is also given names that do not follow from their data, so a name means nothing outside its scope. If
    two puts of one name in one scope differ, it may keep either. `airwing.testing.BlobRemoverSuite` tests one.
    """

    def remove(self, scope: str, name: str) -> None:
        """Drop this blob, and no other. An unknown name is no error."""
        ...


class BlobLister(Protocol):
    """An optional ability of a `BlobStore`, by which `airwing migrate` can move files out of it.

    `airwing.testing.BlobListerSuite` tests one.
    """

    def scopes(self) -> Iterable[str]:
        """Every scope that holds a blob, in any order. It may repeat one, or give an empty one."""
        ...

    def names(self, scope: str) -> Iterable[str]:
        """The name of every blob in the scope, in any order."""
        ...


blob_lister_of = probe(BlobLister)


def blob_remover_of(store: object) -> BlobRemover | None:
    """None for a wrapper or a subclass that has its own `put` or `get`, and only forwards or inherits `remove`."""
    for kind in type(store).__mro__:
        if defined := vars(kind).keys() & {"put", "get", "remove"}:
            return cast("BlobRemover", store) if "remove" in defined else None
    return None


def reads_many(store: object) -> bool:
    """Whether it has the Redis store's `_get_many`. False for a wrapper or a subclass that has its own `get`."""
    kind = next((kind for kind in type(store).__mro__ if "get" in vars(kind)), object)
    return "_get_many" in vars(kind) and kind.__module__.startswith("airwing.")


RoomCheck = Callable[[int, int], None]
"""Given the bytes that a series of `put`s is about to store, and has stored, raises NoRoom if they do not fit."""


def assume_room(size: int, stored: int) -> None:
    """The `RoomCheck` for a blob store whose free space is unknown."""
