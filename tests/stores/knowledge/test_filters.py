import enum

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airwing.client.collection import AsyncCollection, Collection
from airwing.records import ConfigError, Document, InvalidInput
from airwing.records.metadata import check_where
from airwing.stores import InMemoryDocumentStore, KnowledgeStore, RedisDocumentStore
from airwing.stores.knowledge.library import Library

METADATA = {
    "de": {"locale": "de", "acl": ["all"], "year": 2024},
    "en": {"locale": "en", "acl": ["staff", "board"], "year": "2024", "draft": True},
    "bare": {},
    "odd": {"locale": 'de"="x', "acl": [], "draft": 1},
}


@pytest.fixture
def store(open_collection):
    store = open_collection()
    store.add_many((key, "the walrus", None, metadata) for key, metadata in METADATA.items())
    return store


def found(store, where=None):
    keys = store.keys(where)
    assert sorted(hit.key for hit in store.search("walrus", 10, where)) == keys
    lines = store.grep("walrus", where=where)
    assert ([hit.key for hit in lines], lines.total) == (keys, len(keys))
    return keys


def test_every_field_must_match_one_of_its_values(store):
    for where, keys in [
        ({}, ["bare", "de", "en", "odd"]),
        ({"locale": "de"}, ["de"]),
        ({"locale": "DE"}, []),
        ({"acl": ["staff", "all"]}, ["de", "en"]),
        ({"acl": {"staff", "all"}, "locale": ("en", "fr")}, ["en"]),
        ({"acl": [*map(str, range(50)), "board"]}, ["en"]),
        ({"acl": []}, []),
        ({"year": 2024.0}, ["de"]),
        ({"year": "2024"}, ["en"]),
        ({"draft": True}, ["en"]),
        ({"draft": 1}, ["odd"]),
        ({"locale": "*"}, []),
        ({"missing": "de"}, []),
    ]:
        assert found(store, where) == keys, where


def test_a_view_has_only_its_documents_and_cannot_be_widened_or_written(store):
    view = store.restricted({"acl": "all"})
    assert found(view) == found(view.restricted(None)) == found(view, {"acl": ["all", "staff"]}) == ["de"]
    assert found(view, {"acl": "staff"}) == []
    assert (view.get("en"), view.metadata("en"), view.grep("walrus", "en").total) == (None, None, 0)
    assert (view.get("de"), view.metadata("de")) == ("the walrus", METADATA["de"])
    assert not view.is_empty() and store.restricted({"acl": "nobody"}).is_empty()
    for write in (
        lambda: view.add("en", "mine now"),
        lambda: view.remove("en"),
        view.delete,
        lambda: view.set_language("german"),
        lambda: view.set_embedding_model(None),
    ):
        with pytest.raises(InvalidInput, match="under a filter"):
            write()
    assert len(found(store)) == 4


def test_the_filter_applies_before_ranking(open_collection):
    store = open_collection()
    store.add_many((f"k{number}", "walrus walrus", None, {"acl": "staff"}) for number in range(500))
    store.add("weak", "one walrus among many other animals", metadata={"acl": "all"})
    assert [hit.key for hit in store.search("walrus", 1, {"acl": "all"})] == ["weak"]


def test_a_change_of_metadata_alone_reaches_every_replica(connection, tmp_path):
    one, two = (KnowledgeStore("c", documents=RedisDocumentStore(connection), data_dir=tmp_path / n) for n in "12")
    one.add("k", "walrus", metadata={"acl": "all"})
    assert found(two, {"acl": "all"}) == ["k"]
    assert one.add_many([{"key": "k", "text": "walrus", "metadata": {"acl": "staff"}}]) == 1
    assert (found(two, {"acl": "all"}), found(two, {"acl": "staff"})) == ([], ["k"])


def test_a_document_that_version_0_1_replaces_loses_its_metadata(connection):
    store = KnowledgeStore("c", documents=RedisDocumentStore(connection))
    store.add("k", "public", metadata={"acl": "all"})
    left_behind = connection.call("HGET", connection.keys("doc-metadata", "c"), "k")
    store.add("k", "a secret walrus")
    connection.call("HSET", connection.keys("doc-metadata", "c"), "k", left_behind)
    assert (found(store, {"acl": "all"}), store.metadata("k")) == ([], {})


WORDS = st.lists(st.sampled_from(["car", "automobile", "dog", "puppy", "walrus", "oyster"]), min_size=3, max_size=3)
TEXTS = st.lists(WORDS.map(" ".join), min_size=1, max_size=8)


@pytest.mark.parametrize("by_meaning", [False, True])
def test_hidden_documents_change_no_hit_and_no_score(toy, by_meaning):
    @given(TEXTS, TEXTS, WORDS)
    @settings(max_examples=15)
    def check(visible, hidden, query):
        results = []
        for others in ([], hidden):
            store = KnowledgeStore()
            store.set_embedding_model(toy.name if by_meaning else None)
            store.add_many((f"{n}", text, None, {"acl": "all"}) for n, text in enumerate(visible))
            store.add_many((f"{n + 10}", text, None, {"acl": "staff"}) for n, text in enumerate(others))
            results.append({hit.key: hit.score for hit in store.search(" ".join(query), 20, {"acl": "all"})})
        assert results[1] == pytest.approx(results[0], rel=1e-4)  # all passages here have one length

    check()


class Level(enum.IntEnum):
    HIGH = 3


def test_a_filter_has_one_canonical_form():
    assert check_where({"b": {2.0, "x"}, "a": Level.HIGH, "c": [True, True]}) == {"a": [3], "b": ["x", 2], "c": [True]}
    assert Document("k", "", metadata={"a": 1, "b": {"x", "y"}}).digest == (
        Document("k", "", metadata={"b": ["x", "y"], "a": 1}).digest
    )


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("acl=all", "must be a dict"),
        ([], "must be a dict"),
        ({"acl": None}, "'acl'.*not None"),
        ({"year": {"$gt": 1}}, "'year'.*must be text"),
        ({"acl": [["all"]]}, "must be text"),
        ({"x": float("nan")}, "finite"),
        ({"x": 10**5000}, "128 bits"),
        ({"x": "\ud800"}, "surrogate"),
        ({1: "x"}, "name of a field"),
        ({"x": "y" * 2_049}, "2,048 characters"),
        ({"x": [*range(2_001)]}, "2,000 values"),
        ({"x": ["y" * 2_000] * 40}, "65,536 bytes"),
        ({str(number): 1 for number in range(65)}, "limit is 64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_metadata_and_filters_are_refused_by_name(bad, cause):
    store = KnowledgeStore()
    for use in (lambda: store.add("k", "text", metadata=bad), lambda: store.search("text", where=bad)):
        with pytest.raises(InvalidInput, match=cause):
            use()
    assert store.keys() == []


def test_ingest_gives_files_metadata_and_stops_at_a_mistake(tmp_path):
    for name in ("docs/de/a.txt", "docs/en/a.txt"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("walrus")
    collection = Collection(AsyncCollection(Library(InMemoryDocumentStore(), None), "c"))
    assert collection.ingest(tmp_path / "docs", metadata={"acl": "all"}).added == 2
    assert collection.ingest(tmp_path / "docs", metadata={"acl": "all"}).unchanged == 2
    assert collection.ingest(tmp_path / "docs", metadata=lambda key: {"locale": key.split("/")[-2]}).updated == 2
    assert [collection.metadata(key) for key in collection.keys({"locale": "de"})] == [{"locale": "de"}]
    with pytest.raises(InvalidInput, match=r"metadata of '.*a\.txt'"):
        collection.ingest(tmp_path / "docs", metadata=lambda key: {"locale": None})


def test_a_file_that_can_no_longer_be_read_still_takes_the_new_metadata(tmp_path, connection):
    (file := tmp_path / "a.txt").write_text("walrus")
    collection = Collection(AsyncCollection(Library(RedisDocumentStore(connection), None), "c"))
    collection.ingest(tmp_path, metadata={"acl": "all"})
    file.write_bytes(b"")
    assert len(collection.ingest(tmp_path, metadata={"acl": "board"}).skipped) == 1
    assert [[hit.text for hit in collection.search("walrus", where={"acl": acl})] for acl in ("all", "board")] == [
        [],
        ["walrus"],
    ]
    file.unlink()
    assert collection.ingest(tmp_path, prune=True).removed == 1


def test_a_document_without_words_is_listed_under_a_filter(open_collection):
    (store := open_collection()).add_many([(key, text, None, {"a": 1}) for key, text in (("e", ""), ("s", " \n"))])
    assert store.keys({"a": 1}) == store.keys() == ["e", "s"]


class ReleasedStore:
    """A document store with 0.1's methods, which a wrapper forwards."""

    def __init__(self):
        self._inner = InMemoryDocumentStore()

    def __getattr__(self, name):
        return getattr(self._inner, name)


def test_a_store_without_the_new_abilities_works_and_refuses_them_by_name(toy, monkeypatch):
    store = KnowledgeStore(documents=ReleasedStore())
    store.add("k", "walrus")
    assert (found(store), store.metadata("k"), store.embedding_model()) == (["k"], {}, None)
    for use in (lambda: store.add("k", "walrus", metadata={"a": 1}), lambda: store.search("walrus", where={"a": 1})):
        with pytest.raises(ConfigError, match="MetadataKeeper, and ReleasedStore is not"):
            use()
    monkeypatch.setenv("AIRWING_EMBEDDING_MODEL", toy.name)
    new = KnowledgeStore(documents=ReleasedStore())
    for use in (lambda: store.set_embedding_model(toy.name), lambda: new.add("k", "walrus")):
        with pytest.raises(ConfigError, match="VectorKeeper, and ReleasedStore is not"):
            use()
    new.set_embedding_model(None)
    new.add("k", "walrus")
    assert found(new) == ["k"]
