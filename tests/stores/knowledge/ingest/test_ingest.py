import os
import shutil
import subprocess
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from airwing.records.errors import InvalidInput, NotFound
from airwing.stores.knowledge.ingest.sync import ingest
from airwing.stores.knowledge.library import Library
from airwing.stores.memory.documents import InMemoryDocumentStore
from airwing.stores.redis.documents import RedisDocumentStore


def write(*names, text=None):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"text of {path!r}" if text is None else text)


def counts(report):
    return report.added, report.updated, report.unchanged, report.removed


class Shelf:
    def __init__(self, documents):
        self.documents = documents
        self.library = Library(documents, None)
        self.collection = self.library.collection("c")
        self.keys, self.get = self.collection.keys, self.collection.get

    def ingest(self, paths, **options):
        return ingest(self.library, "c", paths, **options)


@pytest.fixture
def shelf():
    return Shelf(InMemoryDocumentStore())


@pytest.fixture(params=["memory", "redis"])
def any_shelf(request):
    in_redis = request.param == "redis"
    return Shelf(RedisDocumentStore(request.getfixturevalue("connection")) if in_redis else InMemoryDocumentStore())


def test_a_second_run_writes_only_what_changed(any_shelf, monkeypatch):
    write("docs/guide/a.md", "docs/b.txt")
    seen = []
    assert counts(any_shelf.ingest("docs", progress=lambda *step: seen.append(step))) == (2, 0, 0, 0)
    assert seen == [(1, 2, "b.txt"), (2, 2, "guide/a.md")]
    written, put = [], any_shelf.documents.put
    monkeypatch.setattr(any_shelf.documents, "put", lambda *call: written.extend(call[1]) or put(*call))
    write("docs/guide/a.md", text="# Refunds")
    monkeypatch.chdir("docs/guide")
    assert counts(any_shelf.ingest(Path(".."))) == (0, 1, 1, 0)
    assert [(each.key, each.title) for each in written] == [("guide/a.md", "Refunds")]
    assert "guide" not in written[0].source


def test_a_part_of_a_folder_keeps_the_folders_keys(shelf):
    write("docs/guide/a.md")
    shelf.ingest("docs")
    write("docs/guide/b.md", "docs/guide/c.md")
    shelf.ingest("docs/guide/b.md")
    shelf.ingest("docs/guide")
    assert counts(shelf.ingest(["docs/guide", "docs", "docs/guide/a.md"])) == (0, 0, 3, 0)
    assert shelf.keys() == ["guide/a.md", "guide/b.md", "guide/c.md"]


@pytest.mark.parametrize("paths", [["a/docs", "b/docs"], ["b/docs/README.md", "a/docs/README.md"]])
def test_two_files_of_one_run_never_share_a_key(shelf, paths):
    write("a/docs/README.md", "b/docs/README.md")
    shelf.ingest(paths)
    assert counts(shelf.ingest(paths[0], prune=True)) == (0, 0, 1, 0)
    assert shelf.keys() == ["a/docs/README.md", "b/docs/README.md"]


def test_a_later_folder_replaces_neither_an_earlier_one_nor_an_added_document(shelf):
    write("a/README.md", "b/README.md", "b/other.md")
    shelf.ingest("a")
    shelf.collection.add("mine.md", "mine")
    shelf.ingest("b", prune=True)
    write("a/mine.md")
    assert counts(shelf.ingest("a", prune=True)) == (1, 0, 1, 0)
    assert shelf.keys() == ["README.md", "a/mine.md", "b/README.md", "b/other.md", "mine.md"]
    assert "a/README.md" in shelf.get("README.md")
    assert shelf.get("mine.md") == "mine"


def test_runs_at_the_same_time_never_overwrite_each_other(any_shelf):
    files = [f"{top}/docs/{name}" for top in "abcd" for name in ("index.md", "sub/x.md", f"{top}.md")]
    write(*files)
    planned = threading.Barrier(4)

    def run(top):
        return any_shelf.ingest(f"{top}/docs", prune=True, progress=lambda *_: planned.wait(60))

    with ThreadPoolExecutor(4) as pool:
        assert [counts(report) for report in pool.map(run, "abcd")] == [(3, 0, 0, 0)] * 4
    assert sorted(map(any_shelf.get, any_shelf.keys())) == sorted(Path(file).read_text() for file in files)
    assert [counts(any_shelf.ingest(f"{top}/docs", prune=True)) for top in "abcd"] == [(0, 0, 3, 0)] * 4


def test_another_checkout_is_the_same_folder(shelf):
    for checkout, url in (("one", "git@example.com:team/app.git"), ("two", "https://u:t@example.com/team/app")):
        write(f"{checkout}/.git/config", text=f'[remote "origin"]\n\turl = {url}\n')
        write(f"{checkout}/docs/a.md", f"{checkout}/docs/{checkout}.md")
    shelf.ingest("one/docs")
    assert counts(shelf.ingest("two/docs", prune=True)) == (1, 1, 0, 1)
    assert shelf.keys() == ["a.md", "two.md"]
    assert ingest(shelf.library, "both", ["one/docs", "two/docs"]).added == 4


@pytest.mark.parametrize("doubled", [False, True])
def test_a_moved_folder_takes_over_its_documents(any_shelf, doubled):
    write("old/a.md", "old/sub/b.md", "old/gone.md", "other/a.md", "other/x.md", "other/y.md")
    any_shelf.ingest("old")
    any_shelf.ingest("other")
    shutil.move("old", "new")
    Path("new/gone.md").unlink()
    if doubled:
        any_shelf.ingest("new")
    any_shelf.ingest("new", moved=True, prune=True)
    assert counts(any_shelf.ingest("new", moved=True, prune=True)) == (0, 0, 2, 0)
    assert counts(any_shelf.ingest("new", prune=True)) == (0, 0, 2, 0)
    assert any_shelf.keys() == ["a.md", "other/a.md", "other/x.md", "other/y.md", "sub/b.md"]


def test_prune_removes_only_what_has_gone(shelf, monkeypatch):
    write("docs/gone.md", "docs/broken.md", "docs/locked/a.md", "docs/.hidden/a.md", "docs2/a.md")
    shelf.ingest("docs", hidden=True)
    shelf.ingest("docs2")
    shelf.collection.add("note", "added by hand")
    before = shelf.keys()
    Path("docs/gone.md").unlink()
    Path("docs/broken.md").write_bytes(bytes(64))
    assert shelf.ingest("docs").removed == 0
    scandir = os.scandir

    def locked(path):  # root, as in a container, can read any folder
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", locked)
        report = shelf.ingest("docs", prune=True)
    assert [each["path"] for each in report.to_dict()["skipped"]] == ["broken.md", "locked"]
    assert set(before) - set(shelf.keys()) == {"gone.md"}


@pytest.mark.parametrize(
    ("paths", "error"),
    [(["docs", "dosc"], NotFound), ("", InvalidInput), ([], InvalidInput), (None, InvalidInput), ("a\0", InvalidInput)],
)
def test_a_bad_path_changes_nothing(shelf, paths, error):
    write("docs/a.md")
    shelf.ingest("docs")
    Path("docs/a.md").rename("docs/b.md")
    with pytest.raises(error):
        shelf.ingest(paths, prune=True)
    assert shelf.keys() == ["a.md"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("folder", [".", "docs"])
def test_ignores_what_git_ignores(shelf, folder):
    subprocess.run(["git", "init", "-q"], check=True)
    write(".git/info/exclude", text="private*\n")
    write(".gitignore", text="*.pem\r\nbuild/\r\n/top.md\ndocs/tmp/**\n!docs/tmp/keep.md\n*.log\n!sub/\n\\#x\nbad\\\n")
    write("docs/.gitignore", text="!keep.log\nsub/*.txt\n!deep\n**/gen/*\n!build/a.md\n")
    names = "a.md top.md k.pem a.log keep.log private.md build/a.md x/build tmp/a.md tmp/keep.md sub/k.pem sub/a.txt #x"
    names += " sub/deep/a.txt sub/deep/k.pem x/gen/a.md"
    write(*(f"{place}/{name}" for place in (".", "docs") for name in names.split()))
    command = ["git", "-c", f"core.excludesFile={os.devnull}", "ls-files", "-o", "--exclude-standard", "-x", ".*"]
    shelf.ingest(folder)
    assert shelf.keys() == sorted(subprocess.check_output(command, cwd=folder, text=True).split())


def test_hidden_and_ignored_files_are_taken_only_when_asked_for(shelf):
    write(".env", ".git/HEAD", "a.md", "build/b.md", "build/k.pem")
    write(".gitignore", text="build\n*.pem")
    assert shelf.ingest(".").ignored == (".env", ".git", ".gitignore", "build")
    shelf.ingest([".", ".env", "build"])
    assert shelf.keys() == [".env", "a.md", "build/b.md"]
    shelf.ingest(".", hidden=True)
    assert shelf.keys() == [".env", ".gitignore", "a.md", "build/b.md", "build/k.pem"]


def test_links_pipes_and_huge_files_are_reported_while_the_rest_goes_on(shelf):
    write("docs/a.md", "docs/.env", "secret.txt", "docs/huge.txt")
    for name, target in (("out.md", "../secret.txt"), ("env.md", ".env"), ("loop", "."), ("dead", "nowhere")):
        Path("docs", name).symlink_to(target)
    os.mkfifo("docs/pipe")
    os.truncate("docs/huge.txt", 1 << 30)
    reasons = {each.path: each.reason for each in shelf.ingest("docs").skipped}
    assert "regular" in reasons.pop("pipe")
    assert "too large" in reasons.pop("huge.txt")
    assert [path for path, reason in reasons.items() if "link" in reason] == ["dead", "env.md", "loop", "out.md"]
    shelf.ingest("docs/out.md")
    assert shelf.keys() == ["a.md", "out.md"]


def test_odd_names_get_keys_of_their_own(shelf):
    try:
        write("d/a\nb", "d/a%0Ab", "d/caf\udce9", "d/\xe9", "d/e\u0301", "d/ ")
    except OSError:
        pytest.skip("this file system refuses such names")
    assert [each.path for each in shelf.ingest("d").skipped] == [" "]
    assert counts(shelf.ingest("d", prune=True)) == (0, 0, 5, 0)
    assert {"a%0Ab", "caf%E9", "\xe9"} < set(shelf.keys())


def test_texts_are_not_held_together(shelf, monkeypatch):
    write(*(f"docs/{number}.txt" for number in range(40)), text="word " * 200_000)
    monkeypatch.setattr(shelf.documents, "put", lambda name, batch, seen: len(batch))
    tracemalloc.start()
    try:
        assert shelf.ingest("docs").added == 40
        assert tracemalloc.get_traced_memory()[1] < 25_000_000
    finally:
        tracemalloc.stop()


def test_a_link_to_a_folder_that_is_named_is_followed_and_not_reported(shelf):
    write("docs/a.md", "elsewhere/b.md")
    Path("docs/link").symlink_to("../elsewhere")
    report = shelf.ingest(["docs", "docs/link"])
    assert (report.added, report.skipped) == (2, ())


def test_an_encoding_is_given_for_all_files_or_by_key(shelf):
    write("docs/a.txt", text="Größe")
    Path("docs/b.txt").write_bytes("£5".encode("cp1252"))
    shelf.ingest("docs", encoding={"b.txt": "cp1252"}.get)
    assert (shelf.get("a.txt"), shelf.get("b.txt")) == ("Größe", "£5")
    report = shelf.ingest("docs", encoding="utf-8")
    assert [(file.path, "not text in the encoding 'utf-8'" in file.reason) for file in report.skipped] == [
        ("b.txt", True)
    ]
    for wrong in ("klingon", lambda key: "klingon"):
        with pytest.raises(InvalidInput, match="no encoding 'klingon'"):
            shelf.ingest("docs", encoding=wrong)
