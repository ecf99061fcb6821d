"""The conformance suites for a `DocumentStore`, and for a `MetadataKeeper`."""

from __future__ import annotations

import uuid
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor

from ..records.knowledge import Document
from ..stores.protocols.documents import DEFAULT_LANGUAGE, DocumentStore, Head, MetadataKeeper, metadata_keeper_of
from .suite import equal, states_rules, true


class FeedReader:
    """A reader that copies a collection's feed into a dict, as a search index does."""

    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        self.cursor: str | None = None
        self.texts: dict[str, str] = {}
        self.fed: list[str] = []

    def step(self, goal: str | None = None) -> bool:
        """Read a page, or start over if the store says so. True if there is more to read."""
        if (page := self._store.changes("c", self.cursor, goal)) is None:
            assert self.cursor is not None, "`changes` returned None for the first page of a collection that exists"
            self.cursor, self.texts = None, {}
            return True
        for key, document in page.entries:
            self.fed.append(key)
            self.texts.pop(key, None)
            if document:
                self.texts[key] = document.text
        self.cursor = page.cursor
        return page.more

    def catch_up(self, goal: str | None = None) -> list[str]:
        self.fed = []
        while self.step(goal):
            pass
        return self.fed


def head_of(store: DocumentStore) -> Head:
    head = store.head("c")
    assert head is not None, "`head` returned None for a collection that exists"
    return head


def _numbered(count: int, text: str = "text") -> list[Document]:
    return [Document(f"k{number}", text) for number in range(count)]


@states_rules(lambda suite: suite.make_store())
class DocumentStoreSuite(ABC):
    """The tests that a `DocumentStore` must pass. Subclass it under a name that begins with `Test`."""

    @abstractmethod
    def make_store(self) -> DocumentStore:
        """An empty store. Called once in each test."""

    def test_an_unknown_collection_reads_as_empty_and_stays_unmade(self, store: DocumentStore) -> None:
        """An unknown collection reads as None or empty. A read, a removal or an empty `put` does not create it."""
        equal((store.get("c", "k"), store.head("c"), store.changes("c", None)), (None, None, None))
        equal((store.manifest("c"), store.remove("c", "k"), store.put("c", [])), ({}, False, 0))
        store.delete("c")
        equal(store.collections(), {})

    def test_documents_come_back_as_they_were_put(self, store: DocumentStore) -> None:
        """`get`, `manifest` and `changes` return documents exactly as they were put, whatever their characters or
        size."""
        documents = [
            Document("empty", ""),
            Document("a b:*/é", "\0\r\n\f日本語😀\n", 'a "title"\non two lines', "/some/folder"),
            Document("1e3", "007", "", ""),
            Document("large", "".join(f"{number} é\n" for number in range(300_000)), "Large"),
        ]
        equal(store.put("c", documents), len(documents))
        equal([store.get("c", each.key) for each in documents], documents)
        equal(store.manifest("c"), {each.key: (each.digest, each.source) for each in documents})
        reader = FeedReader(store)
        reader.catch_up()
        equal(reader.texts, {each.key: each.text for each in documents})

    def test_only_a_new_digest_is_fed(self, store: DocumentStore) -> None:
        """`put` counts the documents that differ. Only a new text or title enters the feed, not a new source."""
        store.put("c", [Document("k", "text")])
        reader = FeedReader(store)
        reader.catch_up()
        equal(store.put("c", [Document("k", "text")]), 0)
        equal(store.put("c", [Document("k", "text", source="moved")]), 1)
        equal(store.get("c", "k"), Document("k", "text", source="moved"))
        equal(reader.catch_up(), [])
        equal(store.put("c", [Document("k", "text", "Title", "moved")]), 1)
        equal(reader.catch_up(), ["k"])

    def test_a_key_that_another_source_took_since_the_manifest_is_left_alone(self, store: DocumentStore) -> None:
        """With `seen`, `put` skips a key whose stored source is neither the new document's nor the one in `seen`."""
        store.put("c", [Document("moved", "old", source="before")])
        seen = store.manifest("c")
        theirs = [Document("taken", "theirs", source="theirs"), Document("added", "theirs")]
        store.put("c", [*theirs, Document("twin", "old", source="ours")])
        ours = [Document(key, "ours", source="ours") for key in ("taken", "added", "moved", "twin", "free")]
        equal(store.put("c", ours, seen), 3)
        equal([store.get("c", each.key) for each in ours], theirs + ours[2:])

    def test_the_feed_holds_the_last_change_of_each_key(self, store: DocumentStore) -> None:
        """The feed has each key's last change once, oldest first, and ends at the head's cursor. `remove` returns
        whether the key existed."""
        store.put("c", _numbered(3))
        reader = FeedReader(store)
        equal(reader.catch_up(), ["k0", "k1", "k2"])
        store.put("c", [Document("k0", "second")])
        equal((store.remove("c", "k1"), store.remove("c", "k1")), (True, False))
        store.put("c", [Document("k0", "third")])
        equal(reader.catch_up(), ["k1", "k0"])
        equal(reader.texts, {"k0": "third", "k2": "text"})
        equal(reader.cursor, head_of(store).cursor)

    def test_a_key_that_moves_past_the_goal_is_not_missed(self, store: DocumentStore) -> None:
        """With a `goal`, `more` stays true until every key has been given as it stood at the goal or later."""
        store.put("c", _numbered(600))
        goal = head_of(store).cursor
        store.put("c", [Document(f"later{number}", "text") for number in range(600)])
        store.put("c", [Document("k599", "moved")])
        reader = FeedReader(store)
        reader.catch_up(goal)
        equal(reader.texts["k599"], "moved")

    def test_a_reader_that_lags_behind_many_deletions_ends_up_right(self, store: DocumentStore) -> None:
        """`changes` gives every removal after the cursor, or returns None so that the reader starts over."""
        store.put("c", _numbered(520))
        done, halfway = FeedReader(store), FeedReader(store)
        done.catch_up()
        halfway.step()
        for number in range(30):
            store.remove("c", f"k{number}")
        for reader in (done, halfway, FeedReader(store)):
            reader.catch_up()
            equal(reader.texts.keys(), {f"k{number}" for number in range(30, 520)})

    def test_a_collection_that_is_made_again_is_another(self, store: DocumentStore) -> None:
        """`delete` drops a collection's documents and language. Made again, it has a new id, and old cursors give
        None."""
        store.put("c", _numbered(2))
        store.set_language("c", "german")
        old = head_of(store)
        equal((old.language, store.collections()), ("german", {"c": uuid.UUID(old.id).hex}))
        store.delete("c")
        equal((store.collections(), store.get("c", "k0"), store.changes("c", old.cursor)), ({}, None, None))
        store.put("c", _numbered(5))
        true(head_of(store).id != old.id)
        equal(head_of(store).language, DEFAULT_LANGUAGE)
        equal(store.changes("c", old.cursor), None)

    def test_collections_never_see_each_other(self, store: DocumentStore) -> None:
        """Collections are separate. A name is literal text, and its case matters."""
        names = ["c", "C", "c:k", "c*", "../c", "ç"]
        for name in names:
            store.put(name, [Document("k", name)])
        store.delete("c*")
        equal(
            [store.get(name, "k") for name in names], [None if name == "c*" else Document("k", name) for name in names]
        )

    def test_a_reader_among_writers_ends_up_right(self, store: DocumentStore) -> None:
        """A reader that follows the feed while threads write ends up with exactly the stored documents."""
        store.put("c", _numbered(8))
        reader = FeedReader(store)

        def write(writer: int) -> None:
            for turn in range(12):
                store.put("c", [Document(f"k{turn % 8}", f"{writer} {turn}")])
                store.remove("c", f"k{(turn + writer + 1) % 8}")

        with ThreadPoolExecutor(4) as pool:
            for writing in [pool.submit(write, writer) for writer in range(4)]:
                reader.catch_up()
                writing.result()
        reader.catch_up()
        equal(reader.texts, {key: each.text for key in store.manifest("c") if (each := store.get("c", key))})


def _keeper(store: DocumentStore) -> MetadataKeeper:
    keeper = metadata_keeper_of(store)
    assert keeper is not None, "the store's class has no `metadata` method"
    return keeper


@states_rules(lambda suite: suite.make_store())
class MetadataKeeperSuite(ABC):
    """The tests that a `DocumentStore` which is a `MetadataKeeper` must also pass."""

    @abstractmethod
    def make_store(self) -> DocumentStore:
        """An empty store. Called once in each test."""

    def test_metadata_comes_back_as_it_was_put(self, store: DocumentStore) -> None:
        """`get`, `changes` and `metadata` return it exactly: 1, "1" and True stay apart, and so do "a" and ["a"]."""
        metadata = {
            "n": 1,
            "text": "1",
            "yes": True,
            "big": 2**70,
            "x": 0.1,
            'é "*': ["a"],
            "none": list[str](),
            "nul": "\0",
        }
        documents = [Document("k", "text", metadata=metadata), Document("large", "é" * 600_000, metadata={"a": "b"})]
        store.put("c", documents)
        page = store.changes("c", None)
        for got in (store.get("c", "k"), page and dict(page.entries)["k"]):
            equal(got and got.digest, documents[0].digest)
        equal(store.get("c", "large"), documents[1])
        equal(Document("k", "text", metadata=_keeper(store).metadata("c", "k") or {}).digest, documents[0].digest)

    def test_a_change_of_metadata_alone_is_fed(self, store: DocumentStore) -> None:
        """It counts as a difference, and enters the feed. So does dropping the metadata."""
        store.put("c", [Document("k", "text", metadata={"acl": "all"})])
        reader = FeedReader(store)
        reader.catch_up()
        equal(store.put("c", [Document("k", "text", metadata={"acl": "all"})]), 0)
        for metadata in ({"acl": "staff"}, dict[str, str]()):
            equal(store.put("c", [Document("k", "text", metadata=metadata)]), 1)
            equal((reader.catch_up(), _keeper(store).metadata("c", "k")), (["k"], metadata))

    def test_metadata_goes_with_its_document(self, store: DocumentStore) -> None:
        """`metadata` is None for a missing document, and a new one under the same key has none of the old one's."""
        equal(_keeper(store).metadata("c", "k"), None)
        for drop in (lambda: store.remove("c", "k"), lambda: store.delete("c")):
            store.put("c", [Document("k", "text", metadata={"acl": "all"})])
            drop()
            equal(_keeper(store).metadata("c", "k"), None)
            store.put("c", [Document("k", "text")])
            equal(_keeper(store).metadata("c", "k"), {})
