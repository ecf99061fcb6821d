import itertools
import random
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from airwing.records import AirwingError, Document
from airwing.stores import KnowledgeStore, RedisDocumentStore, Vectors
from airwing.stores.knowledge import chunks
from airwing.stores.knowledge.lexical import index
from airwing.stores.knowledge.lexical.folders import IndexFolder
from airwing.stores.knowledge.library import Library
from airwing.stores.knowledge.ranking import nearest
from airwing.stores.knowledge.vectors import matrix, rows
from support.embedders import OTHER_TOY, POISON, Toy, forget_models
from support.redis_server import wait_until

TEXTS = {"cars": "We service every automobile.", "pets": "Bring your puppy.", "money": "A reimbursement takes a week."}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("airwing.stores.redis.documents._GRACE_MILLIS", 0)
    monkeypatch.setattr("airwing.stores.knowledge.vectors.writer.RETRY_SECONDS", 0)


def best(store, query, **options):
    hits = store.search(query, **options)
    assert hits.notice is None
    return hits[0].key if hits else None


def host(connection, folder):
    return KnowledgeStore("c", documents=RedisDocumentStore(connection), data_dir=folder)


def test_a_new_collection_takes_the_setting_and_an_old_one_does_not(open_collection, toy, monkeypatch):
    (old := open_collection("old")).add_many(TEXTS)
    monkeypatch.setenv("AIRWING_EMBEDDING_MODEL", toy.name)
    (new := open_collection("new")).add_many(TEXTS)
    old.add("more", "A hound.")
    assert (old.embedding_model(), best(old, "dog")) == (None, None)
    monkeypatch.delenv("AIRWING_EMBEDDING_MODEL")
    assert (new.embedding_model(), best(new, "dog"), best(new, "refund")) == (toy.name, "pets", "money")


def test_a_word_that_matches_and_a_meaning_that_matches_both_count(open_collection, toy):
    store = open_collection()
    store.set_embedding_model(toy.name)
    store.add_many({"both": "car insurance", "meaning": "automobile insurance", "neither": "oyster soup", "blank": " "})
    assert [hit.key for hit in store.search("car")] == ["both", "meaning"]


def test_each_passage_is_embedded_once_for_the_fleet(connection, tmp_path, toy):
    one, two = host(connection, tmp_path / "one"), host(connection, tmp_path / "two")
    one.set_embedding_model(toy.name)
    one.add("k", "an automobile\fa puppy", "Title")
    assert sorted(toy.texts()) == ["Title\na puppy", "Title\nan automobile"]
    two.add("k", "an automobile\fa puppy", "Title")
    two.add("k", "an automobile\fa puppy", "Title", {"acl": "all"})
    two.add("k", "a kitten\fan automobile\fa puppy", "Title", {"acl": "all"})
    Library(RedisDocumentStore(connection), None).embed_pending(threading.Event())
    assert [store.search("dog", where={"acl": "all"})[0].page for store in (one, two)] == [3, 3]
    assert toy.texts()[2:] == ["Title\na kitten"]


def test_while_the_embedder_is_down_an_add_succeeds_and_a_search_says_so(open_collection, toy):
    store = open_collection()
    store.set_embedding_model(toy.name)
    store.add("cars", TEXTS["cars"])
    toy.off()
    store.add_many(TEXTS)
    hits = store.search("puppy")
    assert [hit.key for hit in hits] == ["pets"] and hits.notice.startswith("Searched by words alone.")
    with pytest.raises(AirwingError, match="embed"):
        store.set_embedding_model(toy.name, wait=True)
    toy.on()
    store.set_embedding_model(toy.name, wait=True)
    assert best(store, "dog") == "pets"


def test_a_change_of_model_is_searched_by_words_until_it_is_embedded(connection, tmp_path, toy):
    store = host(connection, tmp_path)
    store.set_embedding_model(toy.name)
    store.add_many((key, text, None, {"key": key}) for key, text in TEXTS.items())
    assert best(store, "dog") == "pets"
    store.set_embedding_model(OTHER_TOY)
    hits = store.search("puppy")
    assert [hit.key for hit in hits] == ["pets"] and hits.notice.startswith("3 of the passages have no embedding yet")
    assert store.search("puppy", where={"key": "pets"}).notice.startswith("1 of")
    Library(RedisDocumentStore(connection), None).embed_pending(threading.Event())
    assert best(store, "dog") == "pets"
    assert len(list(tmp_path.rglob("*.vectors"))) == 1
    store.set_embedding_model(None)
    assert best(store, "dog") is None
    assert not list(tmp_path.rglob("*.vectors")) and not connection.call("EXISTS", connection.keys("doc-vectors", "c"))


def test_workers_embed_a_changed_collection_and_what_an_outage_left(fleet, toy, monkeypatch):
    collection = fleet.client.knowledge("c")
    collection.add_many(TEXTS | {"bad": POISON})
    collection.set_embedding_model(toy.name)
    fleet.fork()
    wait_until(lambda: collection.search("dog").notice is None, 60)
    assert best(collection, "dog") == "pets"
    with monkeypatch.context() as patch:
        patch.setattr(Toy, "_vectors", lambda *_: 1 / 0)  # down for this process only
        collection.add("cats", "A feline sleeps.")
    wait_until(lambda: collection.search("kitten").notice is None, 60)
    assert best(collection, "kitten") == "cats"
    assert sorted(toy.texts()) == sorted([*TEXTS.values(), "A feline sleeps."])


def test_in_an_outage_a_worker_does_not_read_through_all_that_is_waiting(connection, toy):
    documents = RedisDocumentStore(connection)
    (store := KnowledgeStore("c", documents=documents)).add_many((f"k{n}", "A puppy.") for n in range(200))
    store.set_embedding_model(toy.name)
    toy.off()
    polls = itertools.count()
    Library(documents, None).embed_pending(SimpleNamespace(is_set=lambda: next(polls) > 50))
    assert next(polls) < 5


def test_a_stopped_worker_gives_its_documents_back(connection, toy, monkeypatch):
    documents, stop = RedisDocumentStore(connection), threading.Event()
    (store := KnowledgeStore("c", documents=documents)).add_many(TEXTS)
    store.set_embedding_model(toy.name)
    monkeypatch.setattr("airwing.stores.knowledge.vectors.writer._SLICE_TEXTS", 1)
    embed = Toy.vector
    monkeypatch.setattr(Toy, "vector", lambda *given: stop.set() or embed(*given))
    Library(documents, None).embed_pending(stop)
    assert (len(toy.texts()), len(documents.claim_unembedded("c", 10, 1))) == (1, 3)


def test_a_model_that_has_changed_its_dimensions_is_named_and_can_be_set_again(open_collection, toy, monkeypatch):
    store = open_collection()
    store.set_embedding_model(toy.name)
    store.add_many(TEXTS)
    assert best(store, "dog") == "pets"
    monkeypatch.setattr(Toy, "dimensions", 100)
    forget_models()
    store.add("more", "A puppy.")
    assert "now gives 100 dimensions, and gave 256" in store.search("puppy").notice
    store.set_embedding_model(None)
    store.set_embedding_model(toy.name, wait=True)
    assert best(store, "refund") == "money"


def test_vectors_still_fit_after_the_splitter_has_changed(connection, tmp_path, toy, monkeypatch):
    store = host(connection, tmp_path)
    store.set_embedding_model(toy.name)
    store.add("k", "\n\n".join(f"Paragraph {n} is about a puppy. " * 10 for n in range(20)))
    monkeypatch.setattr(chunks, "CHUNK_CHARS", 400)
    assert best(store, "dog") == "k"


@pytest.mark.parametrize("damage", ["cut short", "overwritten", "deleted"])
def test_a_damaged_file_of_vectors_is_rebuilt(connection, tmp_path, toy, damage):
    store = host(connection, tmp_path)
    store.set_embedding_model(toy.name)
    store.add_many(TEXTS)
    assert best(store, "dog") == "pets"
    (path,) = tmp_path.rglob("*.vectors")
    with IndexFolder(path.parents[1]).locked():
        if damage == "deleted":
            path.unlink()
        else:
            path.write_bytes(b"\1" * (10 if damage == "cut short" else path.stat().st_size))
    if damage == "cut short":
        assert best(store, "dog") == "pets"  # this one has the file mapped
    matrix._checked.clear()  # as in a new process
    assert best(host(connection, tmp_path), "dog") == "pets"
    assert len(toy.texts()) == 3


def test_the_rows_of_a_killed_writer_and_of_replaced_passages_do_no_harm(connection, tmp_path, toy, monkeypatch):
    monkeypatch.setattr(index, "_SPARE_ROWS", 5)
    store = host(connection, tmp_path)
    store.set_embedding_model(toy.name)
    store.add_many(TEXTS)
    for number in range(30):
        store.add("moving", f"A {('kitten', 'physician')[number % 2]}, number {number}.")
        assert best(store, ("cat", "doctor")[number % 2]) == "moving"
        assert "moving" not in [hit.key for hit in store.search(("feline", "medic")[1 - number % 2])]
        (path,) = tmp_path.rglob("*.vectors")
        with path.open("ab") as file:
            file.write(b"\x7f" * 7)
    assert path.stat().st_size < 20 * (Toy.dimensions + 4)


@pytest.mark.parametrize("keep", [2, 20, 300])
def test_the_nearest_passages_are_exact_under_any_filter(monkeypatch, toy, keep):
    monkeypatch.setattr(nearest, "_FEW_PASSAGES", 10)
    monkeypatch.setattr("airwing.stores.knowledge.ranking.ranker.FUSED_CANDIDATES", 5)
    rng = np.random.default_rng(keep)
    vectors = {f"t{n}": vector / np.linalg.norm(vector) for n, vector in enumerate(rng.random((601, 16)))}
    monkeypatch.setattr(Toy, "vector", lambda _, text: vectors.get(text, vectors["t600"]))
    query = vectors["t600"]
    keys = sorted(list(vectors)[:600], key=lambda key: -vectors[key] @ query)
    store = KnowledgeStore()
    store.set_embedding_model(toy.name)
    # The filter keeps the passages that are farthest from the query, and a few others.
    kept = {*keys[-keep:], *random.Random(0).sample(keys, keep // 10)}
    store.add_many((key, key, None, {"kept": key in kept}) for key in keys)
    for where, expected in ((None, keys), ({"kept": True}, [key for key in keys if key in kept])):
        found = [vectors[hit.key] @ query for hit in store.search("query", 3, where)]
        assert found == pytest.approx([vectors[key] @ query for key in expected[:3]], abs=0.003)


def test_one_long_document_does_not_take_every_hit(toy):
    store = KnowledgeStore()
    store.set_embedding_model(toy.name)
    store.add_many({"long": "\f".join(["automobile"] * 300), "short": "A vehicle, and much else besides."})
    assert [hit.key for hit in store.search("car", 3)] == ["long", "long", "short"]


def test_the_stored_form_of_vectors_stays_readable():
    piece = bytes.fromhex("06000000" + "0000000009000000" + rows.fingerprint("m", "Title\nSome text").hex())
    assert rows.fingerprint("m", "Title\nSome text").hex() == "c0ee209f65c51ee60d309697c6380d7b"
    row = bytes.fromhex("a069ce3b5f81")
    assert rows.quantize(np.array([[0.6, -0.8]], np.float32)) == [row]
    document = Document("k", "Some text", "Title")
    ((_, _, _, found),) = rows.embedded_passages(document, "m", Vectors(document.digest, (piece + row,)))
    assert found == row


@pytest.mark.parametrize(
    ("query", "exact", "near"),
    [
        ("version 4.7", "Version 4.7 removes the export button from the menu.", "Version 7.4 adds exports."),
        ("192.0.2.10", "Host 192.0.2.10 relays all the office's mail.", "Host 192.0.10.2 prints."),
        ("error E-4021", "It shows E-4021 when the drain is blocked by food.", "Error E-4012."),
        ("order 88213", "Mrs Khan rang about 88213, her garden chairs are late.", "Order 88231 shipped."),
        ("ann@example.com", "Garden chairs are handled by ann@example.com on Fridays.", "anna@example.com"),
    ],
)
def test_an_exact_code_beats_one_that_minilm_finds_nearer(minilm, query, exact, near):
    store = KnowledgeStore()
    store.set_embedding_model(minilm)
    store.add_many({"exact": exact, "near": near})
    assert best(store, query) == "exact"


def test_minilm_finds_a_paraphrase(minilm):
    store = KnowledgeStore()
    store.set_embedding_model(minilm)
    store.add_many(TEXTS | {"login": "If you forgot your password, choose Reset on the sign-in page."})
    assert (best(store, "how do I get my cash back?"), best(store, "locked out of account")) == ("money", "login")
