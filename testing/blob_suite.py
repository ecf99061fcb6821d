"""The conformance suite for a `BlobStore`."""

from __future__ import annotations

from abc import ABC, abstractmethod

from ..stores.blobs import BlobStore


class BlobStoreSuite(ABC):
    """Subclass this under a name that begins with `Test`."""

    @abstractmethod
    def make_store(self) -> BlobStore:
        """A new, empty store."""

    def test_any_bytes_come_back_whole(self) -> None:
        store = self.make_store()
        for name, data in {"empty": b"", "binary": bytes(range(256)), "large": b"0123456" * 500_000}.items():
            store.put("scope", name, data)
            store.put("scope", name, data)
            assert store.get("scope", name) == data

    def test_scopes_do_not_see_each_other(self) -> None:
        store = self.make_store()
        store.put("a", "name", b"text")
        assert store.get("b", "name") is None
        assert store.get("a", "other") is None

    def test_delete_drops_one_scope(self) -> None:
        store = self.make_store()
        store.put("a", "name", b"one")
        store.put("ab", "name", b"two")
        store.delete("a")
        store.delete("unknown")
        assert (store.get("a", "name"), store.get("ab", "name")) == (None, b"two")
