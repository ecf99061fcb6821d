import threading

import pytest
from fakeredis import TcpFakeServer

from airwing.records import InvalidInput, StoreUnavailable, knowledge
from airwing.records.knowledge import Document
from airwing.stores.memory.documents import InMemoryDocumentStore
from airwing.stores.redis.connection import RedisConnection
from airwing.stores.redis.documents import RedisDocumentStore
from airwing.testing import DocumentStoreSuite, MetadataKeeperSuite, VectorKeeperSuite


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr("airwing.stores.redis.documents._GRACE_MILLIS", 20)


LARGE = "large é " * 200_000


class TestInMemory(DocumentStoreSuite, MetadataKeeperSuite, VectorKeeperSuite):
    @pytest.fixture(autouse=True)
    def keep_few_deletions(self, monkeypatch):
        monkeypatch.setattr("airwing.stores.memory.documents.KEPT_DELETIONS", 10)

    def make_store(self):
        return InMemoryDocumentStore()


class TestRedis(DocumentStoreSuite, MetadataKeeperSuite, VectorKeeperSuite):
    @pytest.fixture(autouse=True)
    def connect(self, connection):
        self.connection = connection

    @pytest.fixture(autouse=True)
    def keep_few_deletions(self, monkeypatch):
        monkeypatch.setattr("airwing.stores.redis.documents.KEPT_DELETIONS", 10)

    def make_store(self):
        return RedisDocumentStore(self.connection)


@pytest.fixture(scope="module")
def fake_url():
    server = TcpFakeServer(("127.0.0.1", 0))
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"redis://127.0.0.1:{server.server_address[1]}/0"
    server.shutdown()
    server.server_close()


class TestFakeRedis(TestRedis):
    @pytest.fixture(autouse=True)
    def connect(self, fake_url, namespace):
        self.connection = RedisConnection(fake_url, namespace)


def keys(connection, kind=""):
    return connection.call("KEYS", f"{connection.keys(kind)}*")


def test_replacing_removing_and_deleting_free_redis(connection, monkeypatch):
    monkeypatch.setattr("airwing.stores.redis.documents.KEPT_DELETIONS", 3)
    store = RedisDocumentStore(connection)
    for text in (LARGE, LARGE + "again"):
        store.put("c", [Document("a", text), Document("b", text)])
    assert [connection.call("TTL", key) for key in keys(connection, "doc-pieces")] == [-1, -1]
    store.put("c", [Document("a", "small"), Document("b", LARGE + "again", source="moved")])
    assert len(keys(connection, "doc-pieces")) == 1
    for number in range(10):
        store.put("c", [Document(f"k{number}", "text")])
        store.remove("c", f"k{number}")
    assert connection.call("ZCARD", connection.keys("doc-feed", "c")) == 2 + 3
    store.delete("c")
    assert keys(connection) == []


def test_a_resent_write_does_not_undo_a_later_one(connection, monkeypatch):
    store, sent, send = RedisDocumentStore(connection), [], connection.eval
    monkeypatch.setattr(connection, "eval", lambda *call: sent.append(call) or send(*call))
    store.put("c", [Document("k", "deleted")])
    store.delete("c")
    del sent[0]
    store.put("c", [Document("k", LARGE)])
    store.remove("c", "k")
    store.put("c", [Document("k", "last")])
    for call in sent[:-1]:
        send(*call)
    assert store.get("c", "k").text == "last"


def test_a_large_document_is_stored_whole_or_not_at_all(connection, monkeypatch):
    store, send = RedisDocumentStore(connection), connection.eval

    def lose_a_piece(*call):
        connection.call("HDEL", *keys(connection, "doc-pieces"), 2)
        return send(*call)

    monkeypatch.setattr(connection, "eval", lose_a_piece)
    with pytest.raises(StoreUnavailable, match="Add it again"):
        store.put("c", [Document("k", LARGE)])
    assert store.manifest("c") == {}
    assert all(connection.call("TTL", key) > 0 for key in keys(connection))


def test_a_large_document_replaced_while_it_is_read_comes_whole(connection, redis_server, namespace, monkeypatch):
    store, send = RedisDocumentStore(connection), connection.call
    store.put("c", [Document("k", LARGE)])

    def replace_midway(*command):
        if command[0] == "HGET" and command[2] == 2:
            RedisDocumentStore(RedisConnection(redis_server.url, namespace)).put("c", [Document("k", LARGE.upper())])
        return send(*command)

    monkeypatch.setattr(connection, "call", replace_midway)
    assert store.get("c", "k").text == LARGE.upper()


def test_a_reader_reaches_its_goal_while_others_keep_adding(connection):
    store = RedisDocumentStore(connection)
    store.put("c", [Document("first", "text")])
    goal = store.head("c").cursor
    store.put("c", [Document(f"k{number}", "text") for number in range(600)])
    assert (store.changes("c", None, goal).more, store.changes("c", None).more) == (False, True)


def test_the_size_limit_counts_bytes(monkeypatch):
    monkeypatch.setattr(knowledge, "MAX_DOCUMENT_BYTES", 10)
    assert Document("k", "é" * 5).text
    with pytest.raises(InvalidInput, match="over the limit"):
        Document("k", "é" * 6)
