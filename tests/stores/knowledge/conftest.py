import pytest

from airwing.stores import KnowledgeStore, RedisDocumentStore
from support.embedders import minilm, toy  # noqa: F401


@pytest.fixture(params=["memory", "redis"])
def open_collection(request, tmp_path):
    """`open_collection(name)` gives a collection in memory, or on Redis with its index on disk."""
    if request.param == "memory":
        return KnowledgeStore
    documents = RedisDocumentStore(request.getfixturevalue("connection"))
    return lambda name="c": KnowledgeStore(name, documents=documents, data_dir=tmp_path)
