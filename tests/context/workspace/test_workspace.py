import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from airwing.context import FileInfo, Workspace
from airwing.context.workspace.files import Files
from airwing.records import InvalidInput, NotFound, StoreUnavailable
from airwing.records.paths import check_path
from airwing.stores.knowledge.store import KnowledgeStore
from airwing.stores.memory.blobs import InMemoryBlobStore
from airwing.stores.redis.blobs import RedisBlobStore


@pytest.fixture(params=["own index", "given store"])
def workspace(request):
    return Workspace(KnowledgeStore() if request.param == "given store" else None)


def keys(hits):
    return [hit.key for hit in hits]


@pytest.mark.parametrize("path", ["é/b.txt", "./é//b.txt", "/é/b.txt", "é\\b.txt", " e\u0301/b.txt "])
def test_a_path_has_one_normal_form(path):
    assert check_path(path) == "é/b.txt"


@pytest.mark.parametrize("path", ["", "/", ".", "../a", "a/../b", "a\nb", "a\ud800", "a" * 1_025, None])
def test_a_bad_path_is_refused(path):
    with pytest.raises(InvalidInput):
        Workspace().write(path, "text")


def test_every_version_is_kept_and_only_the_latest_is_found(workspace):
    assert workspace.write("a.txt", "walrus") == FileInfo("a.txt", 1, 6)
    assert keys(workspace.search("walrus")) == ["a.txt"]
    workspace.write("./a.txt", "pénguin")
    assert (workspace.read("a.txt"), workspace.read("a.txt", 1)) == ("pénguin", "walrus")
    assert workspace.search("walrus") == workspace.grep("walrus") == []
    assert workspace.revert("a.txt", 1).version == 3
    assert keys(workspace.search("walrus")) == keys(workspace.grep("WALRUS", "/a.txt")) == ["a.txt"]
    assert workspace.search("pénguin") == workspace.grep("pénguin") == []
    assert workspace.files() == [FileInfo("a.txt", 3, 6)]


def test_a_miss_names_what_is_near(workspace):
    workspace.write("notes/deep/down/plan.md", "")
    for path in ("PLAN.md", "notes/deep/down/plam.md", "other"):
        with pytest.raises(NotFound, match="notes/deep/down/plan"):
            workspace.read(path)
    for version in (0, 2, -1, "1"):
        with pytest.raises(NotFound, match="1 to 1"):
            workspace.read("notes/deep/down/plan.md", version)
    assert (workspace.get("notes/deep/down/plan.md"), workspace.get("../x")) == ("", None)


def test_grep_pages_across_files(workspace):
    for name in "cab":
        workspace.write(name, "hit\nmiss\nhit")
    page = workspace.grep("hit", offset=3, limit=2)
    assert ([(hit.key, hit.line) for hit in page], page.total) == ([("b", 3), ("c", 1)], 6)
    assert workspace.grep("hit", "nowhere").total == 0


def test_a_given_store_is_searched_too_and_receives_each_write():
    (store := KnowledgeStore()).add("handbook", "walrus rules")
    workspace = Workspace(knowledge_store=store)
    workspace.write("a.txt", "walrus notes")
    assert sorted(keys(store.search("walrus"))) == keys(workspace.grep("walrus")) == ["a.txt", "handbook"]
    assert workspace.get("handbook") == "walrus rules"


def test_writes_from_many_threads_each_get_a_version(workspace):
    with ThreadPoolExecutor(4) as pool:
        written = list(pool.map(lambda n: workspace.write("a.txt", f"number{n}x"), range(40)))
    assert [workspace.read("a.txt", info.version) for info in written] == [f"number{n}x" for n in range(40)]
    assert keys(workspace.search(workspace.read("a.txt"))) == ["a.txt"]


@pytest.mark.parametrize(
    ("limit", "value"),
    [
        ("stores.queue.contents.MAX_FILE_BYTES", 9),
        ("context.workspace.files.MAX_WORKSPACE_BYTES", 12),
        ("context.workspace.files.MAX_VERSIONS", 1),
    ],
)
def test_a_write_past_a_limit_is_refused_and_changes_nothing(workspace, monkeypatch, limit, value):
    monkeypatch.setattr(f"airwing.{limit}", value)
    workspace.write("a.txt", "small")
    with pytest.raises(InvalidInput, match=f"{value} "):
        workspace.write("a.txt", "ééééé")
    assert workspace.files() == [FileInfo("a.txt", 1, 5)]


@pytest.mark.parametrize("gap", [" ", "\n", "\n\f"], ids=["one line", "lines", "pages"])
@pytest.mark.parametrize("at", [0, 8_189, 8_192, 2_000_000])
def test_a_large_workspace_is_searched_without_indexing_it(monkeypatch, gap, at):
    indexed, add = [], KnowledgeStore.add
    monkeypatch.setattr(KnowledgeStore, "add", lambda *given: indexed.append(len(given[2])) or add(*given))
    filler = ("lorem ipsum dolor " * 40 + gap) * 4_000
    workspace = Workspace()
    workspace.write("big.txt", text := f"{filler[:at]} walruses {filler[at:]}")
    workspace.write("small.txt", "A carpenter.")
    hit = workspace.search("the lorem of a walrus")[0]
    start = sum(len(line) + 1 for line in text.split("\n")[: hit.line - 1]) + hit.column - 1
    assert hit.key == "big.txt" and "walruses" in hit.text and text.startswith(hit.text, start)
    assert hit.page == (text.count("\f", 0, start) + 1 if "\f" in gap else None)
    assert sum(indexed) < len(text) / 4
    assert (keys(workspace.search("carpenter")), workspace.search("oyster")) == (["small.txt"], [])


def test_search_covers_the_newest_files_up_to_its_limit_and_grep_covers_all(monkeypatch):
    monkeypatch.setattr("airwing.stores.knowledge.scratch.index.MAX_INDEXED_SIZE", 6)
    monkeypatch.setattr("airwing.stores.knowledge.scratch.index.MAX_SEARCHED_SIZE", 12)
    workspace = Workspace()
    for name in "abc":
        workspace.write(name, "walrus")
        found = sorted(keys(workspace.search("walrus")))
    assert (found, keys(workspace.grep("walrus"))) == (["b", "c"], ["a", "b", "c"])


async def test_contents_are_fetched_on_demand_and_the_cache_is_bounded(session, monkeypatch):
    monkeypatch.setattr("airwing.context.workspace.files.CACHED_CHARS", 150)
    await session.step(lambda context: [context.workspace.write(name, name * 100) for name in "abc"])
    fetched, get = [], session.blobs.get
    monkeypatch.setattr(session.blobs, "get", lambda *key: fetched.append(key) or get(*key))
    workspace = session.reloaded().context.workspace
    assert len(workspace.files()) == 3 and not fetched
    for name, fetches in zip("aabaccb", [1, 1, 2, 2, 3, 3, 4], strict=True):
        assert (workspace.read(name), len(fetched)) == (name * 100, fetches)


def test_contents_come_back_whole_from_redis_and_only_in_their_own_session(connection):
    blobs, text = RedisBlobStore(connection), "é漢🙂\r\n\x00" * 300_000
    written = Files(blobs, "mine").store("a.txt", text + "\ud800")
    assert Files(blobs, "mine").text(written) == text + "\ufffd"
    with pytest.raises(NotFound):
        Files(blobs, "theirs").text(written)


async def test_a_large_output_of_one_line_is_found_without_entering_the_view(session):
    filler = "lorem ipsum dolor " * 50_000
    await session.step(f"{filler} walrus-4711 {filler}")
    workspace = session.reloaded().context.workspace
    for hits in (workspace.grep("WALRUS-4711"), workspace.search("walrus")):
        assert "walrus-4711" in hits[0].text and len(hits[0].text) < 2_000
    assert sum(map(len, session.log)) < 5_000


def test_a_job_that_never_searches_loads_no_index():
    code = "import sys, airwing.context as c; w = c.Workspace(); w.write('a', 'b'); w.grep('b'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "airwing.context.workspace.workspace" in loaded and "tantivy" not in loaded


def test_concurrent_and_uncommitted_writes_cannot_pass_the_cap_together(monkeypatch):
    monkeypatch.setattr("airwing.context.workspace.files.MAX_WORKSPACE_BYTES", 25)
    blobs = InMemoryBlobStore()
    files, put = Files(blobs, "s"), blobs.put

    def put_while_others_write(scope, name, data):
        if data.startswith(b"!"):
            raise StoreUnavailable
        if data.startswith(b"a"):
            offloaded.append(files.store("b", "b" * 10))
            with pytest.raises(InvalidInput, match="workspace is full"):
                files.store("c", "c" * 10)
        put(scope, name, data)

    monkeypatch.setattr(blobs, "put", put_while_others_write)
    with pytest.raises(StoreUnavailable):
        files.store("failed", "!" * 20)
    offloaded = []
    files.add(files.store("a", "a" * 10))
    files.apply(*offloaded)
    files.add(files.store("d", "d" * 5))  # each was counted once, and the failed one not at all
    with pytest.raises(InvalidInput, match="workspace is full"):
        files.store("e", "e")


def test_storing_a_file_makes_one_copy_of_its_text():
    text = "x" * (32 << 20)
    tracemalloc.start()
    try:
        Files(InMemoryBlobStore(), "s").store("a", text)
        assert tracemalloc.get_traced_memory()[1] < 1.3 * len(text)
    finally:
        tracemalloc.stop()
