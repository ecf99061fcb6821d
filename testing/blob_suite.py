"""The conformance suites for a `BlobStore`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import cast

from ..stores.protocols.blobs import BlobLister, BlobRemover, BlobStore, blob_lister_of, blob_remover_of
from .suite import equal, recognized, states_rules


@states_rules(lambda suite: suite.make_store())
class BlobStoreSuite(ABC):
    """The tests that a `BlobStore` must pass. Subclass it under a name that begins with `Test`."""

    @abstractmethod
    def make_store(self) -> BlobStore:
        """A new, empty store."""

    def test_any_bytes_come_back_whole(self, store: BlobStore) -> None:
        """`get` returns exactly the bytes that were put, even empty or large ones. A repeated `put` changes nothing."""
        for name, data in {"empty": b"", "binary": bytes(range(256)), "large": b"0123456" * 500_000}.items():
            store.put("scope", name, data)
            store.put("scope", name, data)
            equal(store.get("scope", name), data)

    def test_scopes_do_not_see_each_other(self, store: BlobStore) -> None:
        """`get` returns None for a name that was not put in that scope."""
        store.put("a", "name", b"text")
        equal(store.get("b", "name"), None)
        equal(store.get("a", "other"), None)

    def test_delete_drops_one_scope(self, store: BlobStore) -> None:
        """`delete` drops exactly one scope. An unknown scope is no error."""
        store.put("a", "name", b"one")
        store.put("ab", "name", b"two")
        store.delete("a")
        store.delete("unknown")
        equal((store.get("a", "name"), store.get("ab", "name")), (None, b"two"))


@states_rules(lambda suite: recognized(suite.make_store(), blob_remover_of))
class BlobRemoverSuite(ABC):
    """The tests that a `BlobStore` must also pass if it has `remove`."""

    @abstractmethod
    def make_store(self) -> BlobStore:
        """A new, empty store."""

    def test_remove_drops_one_blob(self, store: BlobStore) -> None:
        """`remove` drops exactly one blob, even an empty or a large one. An unknown name is no error."""
        store.put("a", "name2", b"one")
        store.put("b", "name", b"two")
        for data in (b"", b"0123456" * 500_000, b"small"):
            store.put("a", "name", data)
            equal(store.get("a", "name"), data)
            for scope in ("a", "a", "unknown"):
                cast("BlobRemover", store).remove(scope, "name")
            equal((store.get("a", "name"), store.get("a", "name2"), store.get("b", "name")), (None, b"one", b"two"))


@states_rules(lambda suite: recognized(suite.make_store(), blob_lister_of))
class BlobListerSuite(ABC):
    """The tests that a `BlobStore` must also pass if it has `scopes` and `names`."""

    @abstractmethod
    def make_store(self) -> BlobStore:
        """A new, empty store."""

    def test_every_blob_is_listed(self, store: BlobStore) -> None:
        """`scopes` and `names` give what was put and not deleted, as it was named, even if it is empty or large."""
        lister = cast("BlobLister", store)
        equal((list(lister.scopes()), list(lister.names("a"))), ([], []))
        for scope, name, size in (("a", "empty", 0), ("a", "large", 3_000_000), ("ab", "x-at", 1), ("gone", "x", 1)):
            store.put(scope, name, b"x" * size)
        store.delete("gone")
        found = {(scope, name) for scope in lister.scopes() for name in lister.names(scope)}
        equal(found, {("a", "empty"), ("a", "large"), ("ab", "x-at")})
