"""A file comes back as it was given, wherever it goes."""

from base64 import b64decode

import pytest

from airwing.context import Workspace
from airwing.context.workspace.workspace import edit_file
from airwing.records import Conflict, InvalidInput, NotFound, ToolError
from airwing.testing import InMemoryClient, ScriptedModel, ToolCall
from airwing.workers import Agent
from support.agents import actor, call, script
from support.sample_files import image, scan, workbook

FILES = {
    "photo.jpg": image("JPEG"),
    "order.xlsx": workbook(),
    "cut.xlsx": workbook()[:900],
    "scan.pdf": scan(),
    "dump.bin": bytes(range(256)),
    "windows.csv": "name;city\r\nRené;Orléans et la Côte d'Azur\r\n".encode("cp1252"),
    "plain.txt": "Grüße\n".encode(),
    "empty.txt": b"",
}


@pytest.fixture
def client():
    with InMemoryClient([actor]) as client:
        yield client


def held(session):
    return {file.path: session.read_bytes(file.path) for file in session.files()}


def test_any_bytes_come_back_whole_from_the_session_its_fork_its_export_and_a_child(client):
    delegate = call("delegate", task=script(call("read_file", path="order.xlsx")), files=list(FILES))
    job = client.submit(script(delegate), agent="actor", mode="navigator", files=FILES, session="s")
    assert "kettle" in job.result(60).output
    session, [child] = client.session("s"), client.jobs(parent=job.id)
    assert held(session) == held(session.fork()) == held(client.session(child.session)) == FILES

    export = session.export()
    written = [event for event in export["events"] if event["type"] == "file_written"]
    exported = {
        e["path"]: b64decode(export["originals"][e["original"]])
        if e["original"]
        else export["blobs"][e["blob"]].encode()
        for e in written
    }
    assert exported == FILES
    assert [event["path"] for event in written if not event["original"]] == ["plain.txt", "empty.txt"]
    assert {file.path: file.size for file in session.files()} == {path: len(data) for path, data in FILES.items()}
    types = {file.path: file.media_type for file in session.files()}
    assert (types["photo.jpg"], types["scan.pdf"], types["windows.csv"]) == (
        "image/jpeg",
        "application/pdf",
        "text/csv",
    )
    assert {file.path for file in session.files() if not file.has_text} == {
        *("photo.jpg", "cut.xlsx", "scan.pdf", "dump.bin")
    }
    assert session.read_file("windows.csv") == "name;city\nRené;Orléans et la Côte d'Azur\n"


def test_the_model_is_told_which_files_have_no_text_and_why():
    model = ScriptedModel([ToolCall("read_file", {"path": "cut.xlsx"}), "Done."])
    Agent("a", model=model).run("Go.", files={"cut.xlsx": FILES["cut.xlsx"]})
    assert "no text)" in model.requests[0].instructions
    assert "corrupt" in model.requests[1].messages[-1].content


def test_a_retry_of_a_job_that_never_started_has_its_files(client):
    job = client.submit(script("Done."), agent="actor", files=FILES, delay=600)
    job.cancel()
    job.retry().result(60)
    assert held(client.session(job.id)) == FILES


def test_versions_keep_their_own_bytes_and_search_sees_only_text():
    workspace, first, second = Workspace(), image(seed=1), image(seed=2)
    workspace.write("a.png", first)
    workspace.write("a.png", bytearray(second))
    workspace.write("order.xlsx", workbook())
    assert workspace.revert("a.png", 1).version == 3
    assert [workspace.read_bytes("a.png", version) for version in (1, 2, None)] == [first, second, first]
    assert [hit.key for hit in workspace.search("kettle image")] == ["order.xlsx"]
    assert workspace.grep("image").total == 0
    with pytest.raises(NotFound):
        workspace.read_bytes("a.png", 4)


@pytest.mark.parametrize(("path", "kind"), [("a.json", "application/json"), ("a.svg", "image/svg+xml")])
def test_a_file_has_one_media_type_as_bytes_as_text_and_after_an_edit(path, kind):
    workspace = Workspace()
    versions = [workspace.write(path, b"one"), edit_file(workspace, path, "one", "two")[0], workspace.write(path, "3")]
    assert [file.media_type for file in versions] == [kind] * 3


def test_quotas_count_the_bytes_as_well_as_the_text(client, monkeypatch):
    photo = FILES["photo.jpg"]
    monkeypatch.setattr("airwing.context.workspace.files.MAX_WORKSPACE_BYTES", 2 * len(photo) + 10)
    monkeypatch.setattr("airwing.records.bounds.MAX_FILE_BYTES_PER_JOB", len(photo) + 10)
    (workspace := Workspace()).write("a.jpg", photo)
    with pytest.raises(ToolError, match="workspace is full"):
        workspace.write("b.jpg", photo)
    with pytest.raises(InvalidInput, match="in all"):
        client.submit("Go.", files={"a.jpg": photo})


def test_a_key_stands_for_the_bytes_whatever_text_is_read_from_them(client, monkeypatch):
    def submit(data):
        return client.submit("Go.", files={"a.xlsx": data}, idempotency_key="k", delay=600).id

    first = submit(FILES["order.xlsx"])
    with pytest.raises(Conflict):
        submit(FILES["order.xlsx"] + b"\0")  # the same text
    monkeypatch.setattr("airwing.stores.knowledge.readers.read_bytes", lambda name, data: "A better reader's text.")
    assert submit(FILES["order.xlsx"]) == first


def test_an_encoding_applies_to_the_text_files_and_is_part_of_the_key(client, tmp_path):
    (log := tmp_path / "build.log").write_bytes(b"\x1b[1m\xa35\x1b[0m")
    files = {"price.csv": b"\xa35", "build.log": log, "typed.txt": "Łódź", "order.xlsx": workbook()}
    given = {"agent": "actor", "files": files, "idempotency_key": "k"}
    job = client.submit(script("Done."), **given, encoding="cp1252")
    job.result(60)
    session = client.session(job.id)
    texts = {path: session.read_file(path) for path in files}
    assert "kettle" in texts.pop("order.xlsx")
    assert texts == {"price.csv": "£5", "build.log": "\x1b[1m£5\x1b[0m", "typed.txt": "Łódź"}
    assert {file.path: file.media_type for file in session.files()}["build.log"] == "text/plain"
    assert session.read_bytes("price.csv") == b"\xa35"
    assert client.submit(script("Done."), **given, encoding="cp1252").id == job.id
    with pytest.raises(Conflict):
        client.submit(script("Done."), **given, encoding="cp1250")
    with pytest.raises(InvalidInput, match="no encoding 'klingon'"):
        client.submit("Go.", files=files, encoding="klingon")
