"""The files that a child wrote come back to its parent."""

import threading

import pytest

from airwing.client import Limits
from airwing.context.workspace import files as workspace_files
from airwing.records import StoreUnavailable
from airwing.records.errors import NoRoom
from airwing.stores.memory.blobs import InMemoryBlobStore
from airwing.testing import InMemoryClient
from airwing.tools import File
from airwing.workers import Agent
from airwing.workers.loop import child_files
from support.agents import FollowsScript, call, script
from support.sample_files import image, workbook

BOOK, CHART = workbook(), image()


def export() -> list:
    """A workbook, and an image without a name."""
    return [File("book.xlsx", BOOK), CHART]


def bulky() -> str:
    """A text that is offloaded."""
    return "\n".join(map(str, range(50_000)))


MAKER = Agent("maker", model=FollowsScript(), tools=[export, bulky], limits=Limits(max_steps=8))
LEAD = Agent("lead", model=FollowsScript(), subagents=[MAKER])


def write(path, content="text"):
    return call("write_file", path=path, content=content)


def hand(*steps, **more):
    return call("delegate", task=script(*steps, "Made."), **{"agent": "maker"} | more)


def run(client, step, **options):
    """The parent's session, and the results of its calls."""
    job = client.submit(script(step, "Done."), agent="lead", mode="navigator", **options)
    assert job.result(60).output == "Done."
    return client.session(job.info().session), [event for event in job.events() if event.type == "call_finished"]


def versions(session):
    return {file.path: file.version for file in session.files()}


@pytest.fixture
def client():
    with InMemoryClient([LEAD]) as client:
        yield client


def test_written_and_returned_files_come_back_whole_and_no_others(serve):
    given = {"kept.txt": "as it was", "edited.txt": "old"}
    steps = write("edited.txt", "draft"), write("edited.txt", "new"), write("outputs/mine.txt")
    step = hand(*steps, call("export"), call("bulky"), files=[*given])
    session, (result,) = run(serve(LEAD), step, files=given, session="named")
    (chart,) = result.attachments
    assert versions(session) == {"kept.txt": 1, "edited.txt": 2, "outputs/mine.txt": 1, "book.xlsx": 1, chart.path: 1}
    assert (session.read_bytes("book.xlsx"), session.read_bytes(chart.path)) == (BOOK, CHART)
    assert (session.read_file("edited.txt"), "kettle" in session.read_file("book.xlsx")) == ("new", True)
    assert {file.path: file.media_type for file in session.files()}[chart.path] == "image/png" and chart.width
    assert result.outcome == "ok" and result.content.startswith("Made.\n[Saved edited.txt (version 2, 3 bytes).]\n")
    assert "had not seen" not in result.content


def test_a_grandchilds_files_reach_the_top_through_clones(client):
    inner = call("delegate", task=script(write("deep.txt"), "Made."))
    session, _ = run(client, call("delegate", task=script(inner)))
    assert session.read_file("deep.txt") == "text"


def test_siblings_that_write_one_path_make_two_versions_and_the_model_is_told(serve):
    step = [hand(write("report.md", text), files=["report.md"]) for text in ("left", "right")]
    session, (first, second) = run(serve(LEAD), step, files={"report.md": "empty"})
    assert {session.read_file("report.md", version) for version in (2, 3)} == {"left", "right"}
    assert "(version 2," in first.content and "had not seen" not in first.content
    assert "(version 3," in second.content and "had not seen version 2 of report.md" in second.content


def test_a_failed_child_returns_no_files_and_says_so(client):
    step = hand(*(write("a.txt", str(n)) for n in range(9)), files=["a.txt"])
    session, (result,) = run(client, step, files={"a.txt": "good"})
    assert (
        result.is_error and "(max_steps)" in result.content and "not saved in your workspace: a.txt" in result.content
    )
    assert session.read_file("a.txt") == "good"


@pytest.mark.parametrize(
    ("module", "name", "limit", "words"),
    [
        (workspace_files, "MAX_WORKSPACE_BYTES", 150, "The workspace is full"),
        (child_files, "MAX_FILE_BYTES_PER_JOB", 70, "can return up to 1,000 files and 70 bytes"),
    ],
)
def test_a_file_past_a_limit_keeps_neither_the_answer_nor_the_others_out(
    client, monkeypatch, module, name, limit, words
):
    monkeypatch.setattr(module, name, limit)
    step = hand(write("large.txt", "x" * 100), write("small.txt"))
    session, (result,) = run(client, step, files={"own.txt": "y" * 100})
    assert versions(session) == {"own.txt": 1, "small.txt": 1}
    assert result.is_error and result.content.startswith("Made.") and "workspace: large.txt." in result.content
    assert words in result.content


def test_files_past_the_count_are_named_in_one_line(client, monkeypatch):
    monkeypatch.setattr(child_files, "MAX_FILES_PER_JOB", 1)
    session, (result,) = run(client, hand([write(f"{n}.txt") for n in range(13)]))
    assert versions(session) == {"0.txt": 1}
    assert result.content.count("not saved") == 1 and "10.txt and 2 more." in result.content


@pytest.mark.parametrize("error", [StoreUnavailable, NoRoom])
def test_an_outage_is_waited_out_off_the_loop_and_a_full_store_is_reported(client, monkeypatch, error):
    put, threads = InMemoryBlobStore.put, []

    def fail_first_copy(self, scope, name, data):
        if data == b"precious":
            threads.append(threading.current_thread().name)
            if len(threads) == 2:
                raise error("Not now.")
        put(self, scope, name, data)

    monkeypatch.setattr(InMemoryBlobStore, "put", fail_first_copy)
    session, (result,) = run(client, hand(write("a.txt", "precious")))
    assert "airwing-testing" not in threads
    if error is NoRoom:
        assert versions(session) == {} and "a.txt. The file store has no room" in result.content
    else:
        assert versions(session) == {"a.txt": 1} and session.read_file("a.txt") == "precious"
