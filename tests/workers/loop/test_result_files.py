"""The files that a tool returns are saved with its result, and their bytes never enter the context."""

import asyncio
import io
import json
import threading
import zipfile
from dataclasses import dataclass

import docx
import pytest
from PIL import Image
from pydantic import BaseModel, ConfigDict

from airwing.stores.knowledge import readers
from airwing.testing import InMemoryClient, ScriptedModel, ToolCall
from airwing.tools import ContextAwareTool, File, ToolResult, tool
from airwing.workers import Agent
from support.sample_files import image, picture, scan, workbook

PNG, BOOK = image(), workbook()
CHART = File("chart.png", PNG)


@dataclass
class Report:
    chart: File


class Model(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    chart: File | bytes


def run(tools, *steps, **options):
    """The results, and every version of every file as the log has it."""
    with InMemoryClient([Agent("a", model=ScriptedModel([*steps, "Done."]), tools=tools)]) as client:
        job = client.submit("Go.", agent="a", **options)
        job.result(60)
        session = client.session(job.id)
        files = {f.path: [session.read_bytes(f.path, n + 1) for n in range(f.version)] for f in session.files()}
        return [event for event in job.events() if event.type == "call_finished"], files


def returned(value, *more):
    async def make():
        """Make it."""
        return value

    return run([make], ToolCall("make", {}), *more)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (CHART, ""),
        (ToolResult(files=[CHART]), ""),
        (ToolResult("Up 3%.", files=[CHART]), "Up 3%.\n"),
        (["Up 3%.", CHART], '["Up 3%.","<file chart.png>"]\n'),
        (ToolResult({"a": {"b": CHART}}, files=[CHART]), '{"a":{"b":"<file chart.png>"}}\n'),
        (Report(CHART), '{"chart":"<file chart.png>"}\n'),
        (Model(chart=CHART), '{"chart":"<file chart.png>"}\n'),
        (iter([CHART]), '["<file chart.png>"]\n'),
    ],
)
def test_a_file_is_found_wherever_it_is_in_the_output(value, text):
    [result], files = returned(value)
    assert result.content.startswith(f"{text}[Saved chart.png (version 1, {len(PNG)} bytes of image/png, no text).]")
    assert (files, result.outcome) == ({"chart.png": [PNG]}, "ok")
    assert [(shown.path, shown.version) for shown in result.attachments] == [("chart.png", 1)]


@pytest.mark.parametrize(
    "value",
    [PNG, bytearray(PNG), io.BytesIO(PNG), {"png": PNG}, Model(chart=PNG), picture(), [picture()]],
    ids=lambda value: type(value).__name__,
)
def test_bare_bytes_and_pillow_images_become_files_named_after_the_call(value):
    [result], files = returned(value)
    [(path, [data])] = files.items()
    assert path == f"outputs/make-{result.call_id}-1.png" and len(result.content) < 400
    assert Image.open(io.BytesIO(data)).tobytes() == picture().tobytes()


@pytest.mark.parametrize("buffering", [-1, 0])
def test_an_open_file_is_saved_whole_and_one_of_text_is_still_shown(tmp_path, buffering):
    (png := tmp_path / "a.png").write_bytes(PNG)
    (text := tmp_path / "a.txt").write_bytes(b"one\ntwo\n")
    with png.open("rb", buffering) as first, text.open("rb", buffering) as second:
        [result], files = returned([first, second])
    assert files == {f"outputs/make-{result.call_id}-1.png": [PNG]}
    assert json.loads(result.content.partition("\n[Saved")[0])[1] == ["one\n", "two\n"]


def test_bare_bytes_of_an_office_file_get_its_extension():
    docx.Document().save(document := io.BytesIO())
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        zipped.writestr("order.xlsx", BOOK)
    _, files = returned([BOOK, document, archive, BOOK[:900]])
    assert [path.rpartition("-")[2] for path in files] == ["1.xlsx", "2.docx", "3.zip", "4.zip"]


def test_rows_with_more_binary_cells_than_a_call_may_save_are_still_shown(monkeypatch):
    monkeypatch.setattr("airwing.tools.run.returned_files.MAX_FILES_PER_JOB", 2)
    [result], files = returned([{"id": n, "vector": bytes([255, n]) * 600} for n in range(3)])
    assert (result.outcome, len(files)) == ("ok", 2)
    assert '{"id":2,"vector":"<binary data, not saved: over the limit of 2 files>"}' in result.content


def test_a_returned_workbook_is_read_off_the_event_loop_and_the_model_can_read_its_text(monkeypatch):
    def read_bytes(*arguments, read=readers.read_bytes):
        with pytest.raises(RuntimeError, match="no running event loop"):
            asyncio.get_running_loop()
        return read(*arguments)

    monkeypatch.setattr(readers, "read_bytes", read_bytes)
    (saved, read), files = returned(File("out/a.xlsx", BOOK), ToolCall("read_file", {"path": "out/a.xlsx"}))
    assert (files, saved.attachments) == ({"out/a.xlsx": [BOOK]}, ()) and "kettle" in read.content


def test_a_bad_path_a_huge_file_and_a_full_workspace_are_told_and_the_rest_is_saved(monkeypatch):
    monkeypatch.setattr("airwing.stores.queue.contents.MAX_FILE_BYTES", 1_000)
    monkeypatch.setattr("airwing.context.workspace.files.MAX_WORKSPACE_BYTES", 1_500)
    given = [
        File("../a", "x"),
        File("", "x"),
        File("huge", PNG[:1_200]),
        File("one", "1" * 900),
        File("two", "2" * 900),
    ]
    [result], files = returned(ToolResult("Made.", files=given))
    assert (result.outcome, list(files)) == ("error", ["one"])
    for words in ("Made.", "no '..'", "non-empty", "limit of 1,000 bytes", "workspace is full"):
        assert words in result.content


def test_an_endless_series_of_files_is_stopped_and_dropped():
    [result], files = returned(File(f"{n}.txt", "x") for n in range(10**9))
    assert "limit of 1,000 files" in result.content and not files


def test_parallel_calls_to_one_path_each_name_the_version_that_the_log_gives_them():
    wrote, saved = threading.Event(), threading.Event()

    @tool
    def draw(seed: int) -> File:
        """Draw."""
        assert wrote.wait(60)
        return File("a.png", image(seed=seed))

    class Slow(ContextAwareTool):
        name = "slow"

        def execute(self) -> File:
            """Write first, and end last."""
            workspace = self.context.workspace
            workspace.write("a.png", image(seed=8))
            wrote.set()
            while workspace.files()[0].version < 4:
                saved.wait(0.005)
            return File("a.png", image(seed=9))

    calls = [ToolCall("slow", {}), *(ToolCall("draw", {"seed": seed}) for seed in range(3))]
    results, files = run([draw, Slow()], calls)
    for seed, result in zip((9, 0, 1, 2), sorted(results, key=lambda result: result.call_id), strict=True):
        [shown] = result.attachments
        assert files["a.png"][shown.version - 1] == image(seed=seed)
    assert files["a.png"][3] == image(seed=8)


def test_read_file_shows_an_image_again_and_pages_through_a_scan():
    reads = [{"path": "a.png"}, {"path": "scan.pdf", "offset": 6, "limit": 2}, {"path": "a.xlsx"}]
    given = {"a.png": PNG, "scan.pdf": scan(9), "a.xlsx": BOOK}
    (photo, pages, book), _ = run([], *(ToolCall("read_file", each) for each in reads), files=given)
    assert [(shown.path, shown.version) for shown in photo.attachments] == [("a.png", 1)]
    assert ([shown.page for shown in pages.attachments], book.attachments) == ([6, 7], ())


def test_a_wrong_type_is_refused_where_it_is_written():
    with pytest.raises(TypeError, match="getvalue"):
        File("a.png", io.BytesIO(PNG))
    with pytest.raises(TypeError, match="list of File"):
        ToolResult(files={"a.png": PNG})


def test_a_file_that_was_submitted_under_inputs_is_listed_to_later_jobs_and_an_offloaded_prompt_is_not():
    with InMemoryClient([Agent("a", model=ScriptedModel(["One.", "Two."]))]) as client:
        client.submit("word " * 100_000, agent="a", session="s", files={"inputs/data.csv": "a,b"}).result(60)
        (later := client.submit("Go on.", agent="a", session="s")).result(60)
        assert any(file.path.startswith("inputs/prompt-") for file in client.session("s").files())
        listed = later.context().instructions
    assert "- inputs/data.csv (" in listed and "inputs/prompt-" not in listed
