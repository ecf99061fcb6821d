import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from airwing.stores.knowledge.lexical import replica
from airwing.stores.knowledge.lexical.folders import IndexFolder
from airwing.stores.knowledge.lexical.index import Index
from airwing.stores.knowledge.library import Library
from airwing.stores.redis.connection import RedisConnection
from airwing.stores.redis.documents import RedisDocumentStore
from support.redis_server import RedisServer, wait_until

PRELUDE = """
import itertools, json, os, sys, threading
from airwing.stores.knowledge.library import Library
from airwing.stores.redis.documents import RedisDocumentStore
from airwing.stores.redis.connection import RedisConnection
url, namespace, argument = sys.argv[1:]
documents = RedisDocumentStore(RedisConnection(url, namespace))
store = Library(documents, argument).collection("c")
"""


def host(connection, folder):
    return Library(RedisDocumentStore(connection), folder).collection("c")


def found(store, word="zebra"):
    keys = sorted(hit.key for hit in store.search(word, 100))
    assert keys == [hit.key for hit in store.grep(word)]
    return keys


def at_rest(data_dir):
    """The one replica in a data folder, once its merges are done."""
    (path,) = (data_dir / "knowledge").iterdir()
    with IndexFolder(path).locked():
        return path


@pytest.fixture
def spawn(redis_server, namespace):
    started = []

    def spawn(script, argument):
        command = [sys.executable, "-uc", PRELUDE + script, redis_server.url, namespace, str(argument)]
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield spawn
    for process in started:
        with process:
            process.kill()


def test_every_host_sees_each_write_at_its_next_search(connection, tmp_path):
    one, two = host(connection, tmp_path / "one"), host(connection, tmp_path / "two")
    one.add("a", "zebra")
    assert found(one) == found(two) == ["a"]
    two.add_many({"a": "Häuser", "b": "zebra"})
    assert found(one) == found(two) == ["b"]
    one.remove("b")
    assert found(one) == found(two) == []
    one.set_language("german")
    assert two.search("hauses")[0].key == "a"


def test_a_hosts_processes_share_one_replica(connection, tmp_path, monkeypatch):
    host(connection, tmp_path).add("a", "zebra")
    assert found(host(connection, tmp_path)) == ["a"]
    monkeypatch.delattr(RedisDocumentStore, "changes")
    assert found(host(connection, tmp_path)) == ["a"]


def test_threads_see_their_own_writes(connection, tmp_path):
    stores = [host(connection, tmp_path), host(connection, tmp_path)]

    def write(number):
        stores[number % 2].add(f"k{number}", f"word{number}x")
        return found(stores[number % 2], f"word{number}x")

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(write, range(30))) == [[f"k{number}"] for number in range(30)]


def test_a_search_does_not_wait_for_its_own_processs_merge(connection, tmp_path, monkeypatch):
    store = host(connection, tmp_path)
    with monkeypatch.context() as patch:  # a merge that goes on until the block ends
        patch.setattr(Index, "may_be_merging", True)
        patch.setattr(IndexFolder, "merging", lambda _: True)
        patch.setattr(replica, "_RESUME_SECONDS", 3_600)
        keys = [f"k{number:02}" for number in range(20)]
        for count, key in enumerate(keys, 1):
            store.add_many({key: "zebra", "k00": f"zebra {count}"})
            assert found(store) == keys[:count]
    assert found(host(connection, tmp_path)) == keys


def test_on_a_full_disk_the_index_is_built_once_in_memory_and_goes_back_when_there_is_room(tmp_path, spawn):
    script = """
import glob, resource
from concurrent.futures import ThreadPoolExecutor
from airwing.stores.knowledge.lexical import replica
store.add("a", "zebra")
store.search("zebra")
store.add("b", "zebra " + os.urandom(100_000).hex(" ", 4))
opened, index = [], replica.Index
replica.Index = lambda path, *a, **k: opened.append("disk" if path else "memory") or index(path, *a, **k)
def report(total):
    print(json.dumps([total, opened, bool(glob.glob(argument + "/knowledge/*/index/*.store"))]))
    opened.clear()
sys.dont_write_bytecode = True  # the limit would leave a cut .pyc behind
roomy = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, roomy[1]))  # from here on, writes fail part way
report(list(ThreadPoolExecutor(4).map(lambda _: len(store.search("zebra")), range(4))))
store.add("c", "zebra")
report(store.grep("zebra").total)
resource.setrlimit(resource.RLIMIT_FSIZE, roomy)
store._replica.get()._retry_disk_at = 0
store.add("d", "zebra")
report(store.grep("zebra").total)
"""
    full, later, roomy = map(json.loads, spawn(script, tmp_path).communicate()[0].splitlines())
    assert (full[0], full[1].count("memory"), full[2]) == ([2] * 4, 1, False) and len(full[1]) <= 3
    assert (later, roomy) == ([3, [], False], [4, ["disk"], True])


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 4] ^= 0xFF
    path.write_bytes(data)


HARMS = {
    "folder gone": shutil.rmtree,
    "file gone": lambda path: next(path.glob("index/*.store")).unlink(),
    "meta gone": lambda path: (path / "index/meta.json").unlink(),
    "meta garbled": lambda path: (path / "index/meta.json").write_text("[1]"),
    "files emptied": lambda path: [each.write_bytes(b"") for each in path.glob("index/*.idx")],
    "byte flipped": lambda path: [flip(each) for each in path.glob("index/*.store")],
    "all garbled": lambda path: [each.write_bytes(b"\xff" * 40) for each in path.rglob("*") if each.is_file()],
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("restarted", [False, True])
def test_a_damaged_replica_is_rebuilt(connection, tmp_path, harm, restarted):
    store = host(connection, tmp_path)
    store.add("a", "zebra " + " ".join(map(str, range(300))))
    before = store.search("zebra")[0].text
    HARMS[harm](at_rest(tmp_path))
    store = host(connection, tmp_path) if restarted else store
    assert store.search("zebra")[0].text == before
    store.add("b", "zebra")
    assert found(store) == ["a", "b"]


@pytest.mark.parametrize("writes_since", [0, 1, 5])
def test_a_replica_ahead_of_a_restored_redis_is_rebuilt(tmp_path, writes_since):
    with RedisServer(tmp_path) as server:
        store = host(RedisConnection(server.url), tmp_path)
        store.add("kept", "zebra")
        server.redis.save()
        store.add("lost", "zebra")
        assert found(store) == ["kept", "lost"]
        server.kill()
        server.start()
        for number in range(writes_since):
            store.add(f"new{number}", "zebra")
        assert found(store) == ["kept", *(f"new{number}" for number in range(writes_since))]


def test_a_replica_behind_trimmed_deletions_is_rebuilt(connection, tmp_path, monkeypatch):
    monkeypatch.setattr("airwing.stores.redis.documents.KEPT_DELETIONS", 1)
    store = host(connection, tmp_path)
    store.add_many(dict.fromkeys("abcd", "zebra"))
    assert found(store) == list("abcd")
    for key in "abc":
        store.remove(key)
    assert found(store) == ["d"]


def test_a_process_killed_while_it_indexes_leaves_no_harm(connection, tmp_path, spawn):
    store = host(connection, tmp_path)
    store.add_many((f"k{number}", "zebra") for number in range(1_200))
    script = """
from airwing.stores.knowledge.lexical import index
index._COMMIT_PASSAGES, changes, pages = 1, documents.changes, itertools.count()
documents.changes = lambda *call: changes(*call) if next(pages) < 2 else os.kill(os.getpid(), 9)
store.search("zebra")
"""
    assert spawn(script, tmp_path).wait() == -9
    assert store.grep("zebra").total == 1_200


def test_a_child_forked_during_a_catch_up_searches_too(tmp_path, spawn):
    script = """
store.add("a", "zebra")
store.search("zebra")
store.add_many((f"k{number}", "horse") for number in range(600))
changes, parent, inside, forked = documents.changes, os.getpid(), threading.Event(), threading.Event()
pages = itertools.count()
def held_up(*call):
    if os.getpid() == parent and next(pages):
        inside.set()
        forked.wait()
    return changes(*call)
documents.changes = held_up
threading.Thread(target=store.search, args=["zebra"]).start()
inside.wait()
if not os.fork():
    store.add("b", "zebra")
    print(store.grep("zebra").total)
    os._exit(0)
forked.set()
os.wait()
print(store.grep("zebra").total)
"""
    assert spawn(script, tmp_path).communicate()[0].split() == ["2", "2"]


def test_deleting_frees_each_replica_and_spares_other_namespaces(connection, redis_server, namespace, tmp_path):
    far = Library(RedisDocumentStore(connection), tmp_path / "far")
    near, other = (
        host(connection, tmp_path / "near"),
        host(RedisConnection(redis_server.url, namespace + "x"), tmp_path / "far"),
    )
    other.add("theirs", "zebra")
    assert found(other) == ["theirs"]
    theirs = at_rest(tmp_path / "far")
    near.add("ours", "zebra")
    assert found(near) == found(far.collection("c")) == ["ours"]
    far.prune()
    assert len(list(theirs.parent.iterdir())) == 2
    near.delete()
    assert list((tmp_path / "near/knowledge").iterdir()) == []
    restarted = Library(RedisDocumentStore(connection), tmp_path / "far")
    wait_until(lambda: restarted.prune() or list(theirs.parent.iterdir()) == [theirs])
    assert found(far.collection("c")) == []
    (no_replica := theirs.with_name("manual-v2")).mkdir()
    for path in (theirs, no_replica):
        os.utime(path, (0, 0))
    far.prune()
    assert list(theirs.parent.iterdir()) == [no_replica]


def test_a_data_folder_that_cannot_be_written_falls_back_to_memory(connection, tmp_path, caplog):
    (tmp_path / "file").touch()
    store = host(connection, tmp_path / "file" / "data")
    for keys in (["a"], ["a", "b"]):
        store.add(keys[-1], "zebra")
        assert found(store) == keys
    assert caplog.text.count("AIRWING_DATA_DIR") == 1


WRITER = """
print("ready")
input()
for turn in itertools.count() if argument == "0" else range(30):
    batch = [f"w{argument}t{turn}n{number}x" for number in range(3)]
    store.add_many((key, f"Document {key} is here.") for key in batch)
    print(json.dumps(batch))
"""
SEARCHER = """
for line in sys.stdin:
    print(json.dumps([key for key in json.loads(line) if [hit.key for hit in store.search(key)] == [key]]))
"""


def test_every_acknowledged_document_is_found_on_both_hosts_though_a_writer_is_killed(tmp_path, spawn):
    writers = [spawn(WRITER, number) for number in range(8)]
    searchers = [spawn(SEARCHER, tmp_path / name) for name in ("one", "two")]

    def check(keys):
        for searcher in searchers:
            print(json.dumps(keys), file=searcher.stdin, flush=True)
        assert [json.loads(searcher.stdout.readline()) for searcher in searchers] == [keys, keys]

    check([])
    assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 8
    for writer in writers:
        print(file=writer.stdin, flush=True)
    acknowledged = []
    for writer in writers:
        acknowledged += json.loads(writer.stdout.readline())
        check(acknowledged[-3:])
        writers[0].kill()
    acknowledged += [key for writer in writers for line in writer.stdout if "]" in line for key in json.loads(line)]
    assert [writer.wait() for writer in writers] == [-9] + [0] * 7
    assert len(acknowledged) > 7 * 30 * 3
    check(acknowledged)
