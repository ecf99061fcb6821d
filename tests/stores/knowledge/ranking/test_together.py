import pytest

from airwing.context import Context, Workspace
from airwing.stores import KnowledgeStore
from airwing.stores.knowledge.store import search_together
from airwing.tools.builtin.knowledge import SearchKnowledge

REFUNDS = {f"r{n}": f"Our refund policy: a refund of kind {n} takes five days." for n in range(3)}
COOKIES = {f"c{n}": f"Our cookie policy: a cookie of brand {n} lasts two years." for n in range(4)}


def filled(documents):
    (store := KnowledgeStore()).add_many(documents)
    return store


def test_collections_score_as_they_would_in_one_index():
    stores = [filled(REFUNDS), *(filled({key: text}) for key, text in COOKIES.items()), KnowledgeStore()]
    together, _ = search_together(stores, "refund policy", 7)
    assert [(number, hit.key) for number, hit in together[:4]] == [(0, "r0"), (0, "r1"), (0, "r2"), (1, "c0")]
    alone = filled(REFUNDS | COOKIES).search("refund policy", 7)
    assert [hit.score for _, hit in together] == pytest.approx([hit.score for hit in alone], rel=1e-4)


def test_removed_passages_do_not_distort_a_filtered_score():
    store = KnowledgeStore()
    store.add_many((key, text, None, {"a": 1}) for key, text in (REFUNDS | COOKIES).items())
    before = store.search("refund policy", 1, {"a": 1})[0].score
    store.add_many((f"x{n}", REFUNDS["r0"], None, {"a": 1}) for n in range(20))
    store.search("index them")
    for n in range(19):
        store.remove(f"x{n}")
    store.add("x19", REFUNDS["r0"])
    assert store.search("refund policy", 1, {"a": 1})[0].score == pytest.approx(before, rel=1e-4)


async def test_search_knowledge_ranks_collections_and_files_together():
    (workspace := Workspace()).write("mine.txt", "A refund, a refund, my policy is a refund.")
    stores = [*(filled({key: text}) for key, text in COOKIES.items()), filled(REFUNDS)]
    (tool := SearchKnowledge()).bind_context(Context(workspace=workspace, knowledge=stores))
    text = await tool.execute(query="refund policy", top_k=4)
    assert [line.split()[1] for line in text.split("\n") if line.startswith("[")] == ["mine.txt", "r0", "r1", "r2"]


def test_collections_with_other_models_or_none_are_searched_together(toy):
    stores = [KnowledgeStore() for _ in range(3)]
    for store, model in zip(stores, (toy.name, "support.embedders:OtherToy", None), strict=True):
        store.set_embedding_model(model)
        store.add_many({"near": "automobile", "same": "car", "far": "oyster"})
    found, notice = search_together(stores, "car", 5)
    assert {(number, hit.key) for number, hit in found[:3]} == {(0, "same"), (1, "same"), (2, "same")}
    assert ({(number, hit.key) for number, hit in found[3:]}, notice) == ({(0, "near"), (1, "near")}, None)
