"""The conformance suite for a `VectorKeeper`."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod

from ..records.knowledge import Document
from ..stores.protocols.documents import DocumentStore
from ..stores.protocols.vectors import PIECE_BYTES, VectorKeeper, Vectors, vector_keeper_of
from .document_suite import FeedReader, head_of
from .suite import equal, states_rules, true

_PATIENCE_SECONDS = 30


def _keeper(store: DocumentStore) -> VectorKeeper:
    keeper = vector_keeper_of(store)
    assert keeper is not None, "the store's class has no `put_vectors` method"
    return keeper


def _add(store: DocumentStore, key: str, text: str = "text", pieces: tuple[bytes, ...] = (b"\0\xff",)) -> Vectors:
    """Store a document, and return vectors for it."""
    store.put("c", [document := Document(key, text)])
    return Vectors(document.digest, pieces)


def _claim(store: DocumentStore, count: int) -> set[str]:
    """Claim `count` keys as a worker does, waiting for those that the store holds back."""
    keeper, claimed, deadline = _keeper(store), list[str](), time.monotonic() + _PATIENCE_SECONDS
    while len(claimed) < count:
        assert time.monotonic() < deadline, f"only {len(claimed)} of {count} keys could be claimed"
        keys = keeper.claim_unembedded("c", 100, 600) if "c" in keeper.collections_to_embed(10) else None
        assert len(keys or ()) <= 100, "`claim_unembedded` gave more keys than its limit"
        claimed += keys or ()
        time.sleep(0 if keys else 0.01)
    assert len(claimed) == len(set(claimed)), "`claim_unembedded` gave a key twice"
    return set(claimed)


@states_rules(lambda suite: suite.make_store())
class VectorKeeperSuite(ABC):
    """The tests that a `DocumentStore` which is a `VectorKeeper` must also pass."""

    @abstractmethod
    def make_store(self) -> DocumentStore:
        """An empty store. Called once in each test."""

    def test_a_collection_records_its_model(self, store: DocumentStore) -> None:
        """`set_embedding_model` creates the collection. With `if_new`, it leaves one that exists alone."""
        keeper = _keeper(store)
        keeper.set_embedding_model("c", "first", if_new=True)
        keeper.set_embedding_model("c", "second", if_new=True)
        equal(head_of(store).embedding_model, "first")
        keeper.set_embedding_model("c", None)
        keeper.set_embedding_model("c", "second", if_new=True)
        equal(head_of(store).embedding_model, None)

    def test_vectors_come_back_and_are_fed(self, store: DocumentStore) -> None:
        """`vectors` returns the pieces exactly and in order. `put_vectors` feeds the key, but not for a repeat."""
        (keeper := _keeper(store)).set_embedding_model("c", "m")
        large = tuple(bytes([number]) * PIECE_BYTES for number in range(20))
        given = {"1:k": _add(store, "1:k"), "k": _add(store, "k", pieces=large)}
        (reader := FeedReader(store)).catch_up()
        for fed in (["1:k", "k"], []):
            keeper.put_vectors("c", "m", given)
            equal((keeper.vectors("c", ["k", "missing", "1:k"]), sorted(reader.catch_up())), (given, fed))

    def test_vectors_for_another_model_or_text_are_skipped(self, store: DocumentStore) -> None:
        """A slow writer must not store vectors after the document or the model has changed."""
        (keeper := _keeper(store)).set_embedding_model("c", "m")
        old, removed, new = _add(store, "k", "old"), _add(store, "removed"), _add(store, "k", "new")
        store.remove("c", "removed")
        keeper.put_vectors("c", "m", {"k": old, "removed": removed})
        keeper.put_vectors("c", "another", {"k": new})
        keeper.put_vectors("missing", "m", {"k": new})
        equal((keeper.vectors("c", ["k", "removed"]), store.head("missing")), ({}, None))

    def test_stale_vectors_stay_until_they_are_replaced_or_their_document_goes(self, store: DocumentStore) -> None:
        """They outlast an edit, but not a removal or a delete. New ones replace all of their pieces."""
        keeper = _keeper(store)
        for drop in (lambda: store.remove("c", "k"), lambda: store.delete("c")):
            keeper.set_embedding_model("c", "m")
            keeper.put_vectors("c", "m", {"k": (old := _add(store, "k", "old", (b"1", b"2")))})
            new = _add(store, "k", "new", (b"3",))
            equal(keeper.vectors("c", ["k"]), {"k": old})
            keeper.put_vectors("c", "m", {"k": new})
            equal(keeper.vectors("c", ["k"]), {"k": new})
            drop()
            _add(store, "k", "new")
            equal(keeper.vectors("c", ["k"]), {})

    def test_a_change_of_model_drops_the_vectors_and_restarts_readers(self, store: DocumentStore) -> None:
        """Earlier cursors give None, and every document is unembedded. Setting the same model changes nothing."""
        (keeper := _keeper(store)).set_embedding_model("c", "m")
        keeper.put_vectors("c", "m", {"k": _add(store, "k")})
        (reader := FeedReader(store)).catch_up()
        keeper.set_embedding_model("c", "m")
        equal((reader.catch_up(), len(keeper.vectors("c", ["k"]))), ([], 1))
        keeper.set_embedding_model("c", "other")
        true(head_of(store).cursor != reader.cursor)
        equal((store.changes("c", reader.cursor), keeper.vectors("c", ["k"])), (None, {}))
        equal((reader.catch_up(), reader.cursor), (["k"], head_of(store).cursor))
        equal(_claim(store, 1), {"k"})

    def test_each_unembedded_document_is_claimed_once(self, store: DocumentStore) -> None:
        """Claims give the keys with missing or stale vectors. Then they give [], and None once all have vectors."""
        keeper = _keeper(store)
        documents = [Document(f"k{number}", "text") for number in range(600)]
        store.put("c", documents)
        equal((keeper.claim_unembedded("c", 10, 1), keeper.collections_to_embed(10)), (None, []))
        keeper.set_embedding_model("c", "m")
        keeper.put_vectors("c", "m", {"done": _add(store, "done"), "stale": _add(store, "stale")})
        lacking = {each.key: Vectors(each.digest, (b"1",)) for each in documents}
        lacking["stale"] = _add(store, "stale", "edited")
        equal(_claim(store, len(lacking)), set(lacking))
        equal(keeper.claim_unembedded("c", 10, 1), [])
        keeper.put_vectors("c", "m", lacking)
        equal(keeper.claim_unembedded("c", 10, 1), None)

    def test_a_claim_ends_when_it_is_given_up_or_the_document_changes(self, store: DocumentStore) -> None:
        """`postpone_embedding` sets when a claim ends. It makes no key claimable that has its vectors."""
        (keeper := _keeper(store)).set_embedding_model("c", "m")
        vectors = {key: _add(store, key) for key in ("given up", "edited", "done", "kept")}
        _claim(store, len(vectors))
        keeper.put_vectors("c", "m", {"done": vectors["done"]})
        keeper.postpone_embedding("c", ["given up", "done", "missing"], 0)
        equal(_claim(store, 1), {"given up"})
        _add(store, "edited", "new")
        equal(_claim(store, 1), {"edited"})
