"""Whole jobs with images, on the strict server and on an application's own models."""

import json
import shlex
import subprocess
import sys
from io import BytesIO

import pytest
from pypdf import PdfWriter
from pypdf.annotations import FreeText

from airwing.client import JobFailed
from airwing.models import ModelError, ModelReply
from airwing.records import ImagesMasked, ToolCall, log
from airwing.stores.knowledge.readers.extract import Unreadable
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.tools import File, ToolResult
from airwing.workers import Agent
from support.model_server import MODELS, Call, HttpError, ModelServer
from support.pictures import noise, number_of, page_of, saved, scan, screenshot

each_protocol = pytest.mark.parametrize("model", MODELS)
MODES = ["pilot", "copilot", "navigator"]
TICKET = {"shot.png": screenshot(1)}


@pytest.fixture
def server(monkeypatch):
    with ModelServer() as started:
        for name, value in started.env.items():
            monkeypatch.setenv(name, value)
        yield started


async def capture(n: int, fails: bool = False) -> ToolResult:
    """Take a screenshot."""
    return ToolResult("Taken.", is_error=fails, files=[File("screen.png", screenshot(n))])


def client_for(model, **options):
    return InMemoryClient([Agent("a", model=model, tools=[capture], **options)])


def run(model, files=None, **options):
    """The events of a job that succeeded."""
    with client_for(model) as client:
        (job := client.submit("Look.", agent="a", files=files, **options)).result(120)
        return list(job.events())


def numbers(request):
    return [number_of(image.data) for image in request.images]


def masks(events):
    return [(event.reason, event.images) for event in events if isinstance(event, ImagesMasked)]


@each_protocol
def test_images_of_a_prompt_and_of_results_reach_the_model_and_never_the_log(server, model):
    calls = [Call("capture", {"n": 2}), Call("get_todo"), Call("capture", {"n": 3, "fails": True})]
    server.reply = [calls, Call("read_file", {"path": "shot.png"}), "Done."]
    events = run(model, TICKET | {"notes.txt": "Text."})
    assert (list(map(numbers, server.requests)), server.refusals) == ([[1], [1, 2, 3], [1, 2, 3, 1]], [])
    assert "[shot.png]" in server.requests[0].text
    before, after = server.requests[1:]
    assert after.messages[: len(before.messages)] == before.messages
    in_results = [number_of(image.data) for m in before.messages if m.role == "tool" for image in m.images]
    assert in_results == {"responses": [2, 3], "messages": [2], "chat": []}[before.protocol]
    stored = [log.decode(log.encode(event)).to_dict() for event in events]
    assert "iVBOR" not in json.dumps(stored) and "PNG" not in json.dumps(stored)


@pytest.mark.parametrize(
    ("model", "dialect"),
    [("openai-chat:a", "mistral"), ("openai:b", "text_results"), ("openai-chat:anthropic/claude", None)],
)
def test_a_results_image_is_put_where_the_server_takes_it(server, model, dialect):
    server.dialect, server.reply = dialect, [[Call("capture", {"n": 2}), Call("capture", {"n": 3})], "Done."]
    assert (masks(run(model, TICKET)), numbers(server.requests[-1])) == ([], [1, 2, 3])


@pytest.mark.parametrize(("model", "mode"), list(zip(MODELS, MODES, strict=True)))
def test_200_screenshots_with_a_prompt_stay_inside_the_limits(server, monkeypatch, model, mode):
    """With `read_file`, the model sees them all. Without, it is told which it cannot."""
    monkeypatch.setenv("AIRWING_CONTEXT_WINDOW", "60000")
    seen = set()

    def reply(request):
        seen.update(numbers(request))
        missing = sorted({*range(200)} - seen)[:30] if "read_file" in request.tools else []
        return [Call("read_file", {"path": f"{n}.png"}) for n in missing] or "Done."

    server.window, server.reply = 60_000, reply
    run(model, {f"{n}.png": screenshot(n) for n in range(200)}, mode=mode)
    assert len(seen) == (20 if mode == "pilot" else 200) and server.refusals == []
    assert ", 198.png, 199.png]" in server.requests[0].text
    assert ("You cannot see them" in server.requests[0].text) == (mode == "pilot")
    assert max(r.tokens for r in server.requests) <= {"pilot": 60_000, "copilot": 48_000, "navigator": 24_000}[mode]


@pytest.mark.parametrize(("model", "mode"), list(zip(MODELS, MODES[1:] + MODES[:1], strict=True)))
def test_200_screenshots_from_a_tool_are_each_seen_and_then_masked(server, monkeypatch, model, mode):
    monkeypatch.setenv("AIRWING_CONTEXT_WINDOW", "40000")
    monkeypatch.setenv("AIRWING_MAX_IMAGES", json.dumps({model: 100}))
    seen = set()

    def reply(request):
        seen.update(numbers(request))
        if not request.tools:
            return "A summary."
        return [Call("capture", {"n": len(seen) + n}) for n in range(5)] if len(seen) < 200 else "Done."

    server.window, server.reply = 40_000, reply
    events = run(model, mode=mode)
    assert (seen, server.refusals) == ({*range(200)}, [])
    assert sum(event.type == "call_finished" for event in events) == 200
    assert 0 < len(masks(events)) <= 6  # in between, the prompt cache holds
    assert ("See one with read_file" in server.requests[-1].text) == (mode != "pilot")


def test_a_request_keeps_to_the_limit_on_bytes(server, monkeypatch):
    monkeypatch.setattr("airwing.context.window.image_masks.MAX_IMAGE_BYTES_PER_REQUEST", 500_000)
    monkeypatch.setattr("airwing.context.images.attach.MAX_IMAGE_BYTES_PER_REQUEST", 500_000)
    server.reply = [Call("read_file", {"path": "4.png"}), "Done."]
    run(MODELS[0], {f"{n}.png": saved(noise((220, 220), n)) for n in range(5)})
    assert [len(request.images) for request in server.requests] == [3, 1]


@pytest.mark.parametrize("window", [2_000, 4_096])
def test_in_a_small_window_images_shrink_or_are_left_out(window):
    calls = [ToolCall("capture", {"n": n}) for n in range(4)]
    model = ScriptedModel([calls, "Done."], context_window=window)
    run(model, {"large.png": screenshot(1, (2000, 1500))}, mode="pilot")
    for request in model.requests:
        assert 0 < sum(image.width * image.height for image in request.images) / 750 < window * 0.6


@each_protocol
def test_a_scan_shows_its_first_pages_and_the_way_to_the_rest(server, model):
    server.reply = [Call("read_file", {"path": "scan.pdf", "page": 9, "limit": 8}), "Done."]
    run(model, {"scan.pdf": scan(10)})
    first, second = ([page_of(image.data) for image in request.images] for request in server.requests)
    assert (first, second) == ([*range(1, 9)], [*range(1, 11)])
    assert 'read_file(path="scan.pdf", page=9, limit=8)' in server.requests[0].text
    assert "page 10 of 10" in server.requests[1].text and "Not shown" not in server.requests[1].text


def test_read_file_shows_a_page_of_a_scan_that_has_some_text():
    (stamped := PdfWriter(clone_from=BytesIO(scan(3)))).add_annotation(0, FreeText(text="Paid", rect=(0, 0, 40, 20)))
    stamped.write(file := BytesIO())
    reads = [{"path": "a.pdf"}, {"path": "a.pdf", "page": 2}, {"path": "a.pdf", "page": 4, "limit": 8}]
    model = ScriptedModel([[ToolCall("read_file", read) for read in (*reads, {"path": "a.txt", "page": 1})], "Done."])
    run(model, {"a.pdf": file.getvalue(), "a.txt": "Text."})
    *_, text, second, past_end, plain = model.requests[1].messages
    assert "Paid" in text.content and plain.content == "Text." and not model.requests[0].images
    assert [page_of(image.data) for image in model.requests[1].images.values()] == [2]
    assert second.attachments[0].label == "[a.pdf, page 2 of 3]"
    assert past_end.content.splitlines()[1:] == ["[Not shown: a.pdf has no page 4: its pages are 1 to 3.]"]


MCP_SERVER = """
import base64, sys
from mcp import types
from mcp.server import MCPServer

png, pdf = (base64.b64encode(open(path, "rb").read()).decode() for path in sys.argv[1:])
server = MCPServer("camera")

@server.tool()
def snap() -> types.CallToolResult:
    scan = types.BlobResourceContents(uri="file:///fax.pdf", mime_type="application/pdf", blob=pdf)
    image = types.ImageContent(data=png, mime_type="image/jpeg")  # a wrong type, which providers refuse
    return types.CallToolResult(content=[image, types.EmbeddedResource(resource=scan)])

server.run()
"""


def test_an_mcp_results_image_and_scan_reach_the_model_on_each_protocol(server, monkeypatch, tmp_path):
    files = {"server.py": MCP_SERVER.encode(), "a.png": screenshot(7), "a.pdf": scan(2)}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    command = [sys.executable, *(str(tmp_path / name) for name in files)]
    monkeypatch.setenv("AIRWING_MCP__CAMERA__COMMAND", shlex.join(command))
    monkeypatch.setenv("AIRWING_MODES__COPILOT__TOOL_GROUPS", "camera")
    server.reply = lambda request: "Done." if request.images else Call("camera__snap")
    agents = [Agent(f"a{n}", model=model, tool_groups=["camera"]) for n, model in enumerate(MODELS)]
    with InMemoryClient(agents) as client:
        for agent in agents:
            client.submit("Look.", agent=agent.name).result(120)
            shot, *pages = (image.data for image in server.requests[-1].images)
            assert (number_of(shot), list(map(page_of, pages)), server.refusals) == (7, [1, 2], [])


def test_a_summary_names_the_images_that_it_replaces_and_read_file_shows_one_again(server, monkeypatch):
    monkeypatch.setenv("AIRWING_CONTEXT_WINDOW", "8000")
    server.reply = lambda request: "Seen. " + "word " * 600 if request.tools else "A summary."
    with client_for(MODELS[2]) as client:
        jobs = [client.submit("Look.", agent="a", files=TICKET, session="s")]
        while jobs[-1].result(60) and not any(event.type == "summarised" for event in jobs[-1].events()):
            jobs.append(client.submit("Go on.", session="s"))
        [summary] = (request for request in server.requests if not request.tools)
        assert "shot.png" in summary.text and not summary.images and not server.requests[-1].images
        server.reply = lambda request: "Done." if request.images else Call("read_file", {"path": "shot.png"})
        client.submit("Look again.", session="s").result(60)
    assert (numbers(server.requests[-1]), server.refusals) == ([1], [])


def test_an_image_that_can_no_longer_be_made_is_masked_and_the_job_goes_on(monkeypatch):
    def crash(*_):
        raise Unreadable("crashed its reader.")

    with client_for(model := ScriptedModel(["Seen.", "Done."])) as client:
        client.submit("Look.", agent="a", files=TICKET, session="s").result(60)
        client.session("s").fork(name="f")  # whose images are not in the cache
        monkeypatch.setattr("airwing.context.images.renderer.call", crash)
        (job := client.submit("Again.", session="f")).result(60)
        assert masks(job.events()) == [("lost", (0,))]
    assert not model.requests[1].images and "Can no longer be shown: shot.png" in model.requests[1].messages[0].content


def test_a_file_that_cannot_be_shown_gets_a_line_and_the_others_are_shown():
    files = {
        "cut.png": saved(noise((99, 99)))[:9_000],
        "photo.heic": b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99),
        "logo.svg": b'<svg xmlns="http://www.w3.org/2000/svg"/>',
        "empty.jpg": b"",
        "misnamed.txt": screenshot(7),
    }
    run(model := ScriptedModel(["Done."]), files)
    prompt, notice = model.requests[0].messages
    assert [number_of(model.requests[0].images[image].data) for image in prompt.attachments] == [7]
    reasons = ["cut.png is corrupt or truncated", "photo.heic is corrupt", "logo.svg is an SVG", "empty.jpg is corrupt"]
    assert prompt.content == "Look." and all(reason in notice.content for reason in reasons)


@each_protocol
@pytest.mark.parametrize(
    ("status", "message", "kept"),
    [(400, "Could not process image", [1, 3]), (500, "failed to decode image", [1, 3]), (400, "Bad request", [1])],
)
def test_an_image_that_the_provider_refuses_is_dropped_for_the_session(server, model, status, message, kept):
    refused = []

    def reply(request):
        if 2 in numbers(request):
            refused.append(request)
            return HttpError(status, message)
        return "Done." if server.requests[1:] else [Call("capture", {"n": 2}), Call("capture", {"n": 3})]

    server.reply = reply
    with client_for(model) as client:
        client.submit("Look.", agent="a", files=TICKET, session="s").result(60)
        client.submit("Again.", session="s").result(60)
    assert (len(refused), numbers(server.requests[-1])) == (1, kept)
    assert "refused to show you: screen.png" in server.requests[-1].text


def test_an_image_that_crashes_the_server_is_dropped_when_the_retries_are_over(server, monkeypatch):
    monkeypatch.setenv("AIRWING_MODEL_RETRY_SECONDS", "0.6")
    server.reply = lambda request: HttpError(500, "The runner stopped.") if request.images else "Done."
    events = run(MODELS[1], TICKET)
    assert [e.type for e in events if e.type in ("model_failed", "images_masked")][-2:] == [
        "model_failed",
        "images_masked",
    ]


def test_a_proxys_cap_on_bytes_costs_images_and_not_the_job(server):
    server.reply = lambda request: HttpError(413, "Request Entity Too Large") if request.images else "Done."
    assert masks(run(MODELS[1], {f"{n}.png": screenshot(n) for n in range(20)}))


def test_a_refusal_for_another_cause_masks_nothing_and_quotes_no_image(server):
    server.reply = lambda request: HttpError(400, f"Unknown field in {json.dumps(request.body['messages'][-1])}")
    with client_for(MODELS[1]) as client:
        with pytest.raises(JobFailed, match="model_rejected") as raised:
            (job := client.submit("Look.", agent="a", files=TICKET)).result(60)
        assert masks(job.events()) == [] and "base64,..." in str(raised.value) and "iVBOR" not in str(raised.value)


@pytest.mark.parametrize("model", [name + "-blind" for name in MODELS])
def test_a_model_that_turns_out_to_take_no_images_is_told_what_it_cannot_see(server, model):
    server.dialect, server.reply = "text_only", [Call("capture", {"n": 2}), "Done."]
    assert (masks(run(model, TICKET)), len(server.refusals)) == ([], 1)
    for name in ("shot.png", "screen.png"):
        assert f"You cannot see images, so this is not shown: {name}" in server.requests[-1].text


@pytest.mark.parametrize(("model", "setting"), [("openai-chat:gpt-oss-120b", {}), ("openai:Mine", {"openai:mine": 0})])
def test_a_model_that_is_known_to_take_no_images_is_sent_none(server, monkeypatch, model, setting):
    monkeypatch.setenv("AIRWING_MAX_IMAGES", json.dumps(setting))
    server.dialect = "text_only"
    run(model, TICKET)
    assert server.refusals == [] and "You cannot see images" in server.requests[0].text


def test_a_lower_limit_is_learnt_from_one_refusal(server):
    server.dialect, server.reply = "groq", [*(Call("capture", {"n": n}) for n in range(12)), "Done."]
    run("openai-chat:few")
    assert len(server.refusals) == 1 and [numbers(request)[-1] for request in server.requests[1:]] == [*range(12)]


def test_a_limit_that_is_set_too_high_is_lowered_by_a_refusal(server, monkeypatch):
    monkeypatch.setenv("AIRWING_MAX_IMAGES", json.dumps({"anthropic:twenty": 100}))
    server.dialect = "bedrock_images"
    run("anthropic:twenty", {f"{n}.png": screenshot(n) for n in range(22)})
    assert len(server.refusals) == 1 and numbers(server.requests[-1]) == [*range(2, 22)]


def test_a_fallback_that_takes_no_images_does_not_cost_the_main_model_its_own():
    main = ScriptedModel([ModelError("Down.", "quota"), "Done."])
    (fallback := ScriptedModel([ToolCall("get_todo")], max_images=0)).name = "fallback"
    with client_for(main, fallback_model=fallback) as client:
        client.submit("Look.", agent="a", files=TICKET).result(60)
    assert not fallback.requests[0].images and "You cannot see" in fallback.requests[0].messages[-1].content
    assert len(main.requests[1].images) == 1 and "You cannot see" not in str(main.requests[1].messages)


def test_a_model_from_before_images_gets_the_bytes_and_a_line_in_case_it_ignores_them():
    class Released:
        name = "released"

        async def reply(self, request, on_text):
            prompt, notice = request.messages
            return ModelReply(content=f"{number_of(request.images[prompt.attachments[0]].data)} {notice.content}")

    assert run(Released(), TICKET)[-1].output.startswith("1 [Attached: shot.png. If no image came")


def test_the_offline_model_says_what_it_cannot_see():
    assert run("offline", TICKET)[-1].output.startswith("I have no language model, so I cannot see shot.png.")


def test_the_context_shows_references_and_a_fork_and_a_child_see_the_images():
    model = ScriptedModel([ToolCall("delegate", {"task": "Zoom.", "files": ["shot.png"]}), "Child.", "Done.", "Fork."])
    with client_for(model) as client:
        (job := client.submit("Look.", agent="a", files=TICKET, session="s", mode="navigator")).result(60)
        [image] = job.context().to_dict()["messages"][0]["attachments"]
        assert image.items() >= {"path": "shot.png", "version": 1, "width": 640, "height": 400}.items()
        client.session("s").fork(name="f")
        client.submit("Now this.", session="f", files={"shot.png": screenshot(2)}).result(60)
    seen = [[number_of(image.data) for image in request.images.values()] for request in model.requests]
    assert seen == [[1], [1], [1], [1, 2]]


def test_a_rewind_brings_back_an_image_that_was_masked():
    steps = [
        ToolCall("capture", {"n": 2}),
        ToolCall("dmail", {"action": "send", "checkpoint_id": 0, "message": "Back."}),
        "Done.",
    ]
    run(model := ScriptedModel(steps, max_images=1), TICKET, mode="navigator")
    assert [[number_of(image.data) for image in r.images.values()] for r in model.requests] == [[1], [2], [1]]


def test_the_same_call_with_a_new_screenshot_is_no_repeat():
    shots = iter(range(12))

    async def look() -> File:
        """Take a screenshot."""
        return File("screen.png", screenshot(next(shots)))

    model = ScriptedModel([*[ToolCall("look")] * 12, "Done."])
    assert Agent("a", model=model, tools=[look]).run("Look.").output == "Done."
    assert all(message.role != "user" for message in model.requests[-1].messages[1:])


def test_a_worker_never_imports_pillow_and_starts_no_helper_for_a_job_without_images(tmp_path):
    (tmp_path / "shot.png").write_bytes(screenshot())
    code = """
import pathlib, psutil, sys
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.workers import Agent
with InMemoryClient([Agent("a", model=ScriptedModel(lambda request: str(len(request.images))))]) as client:
    print(client.submit("Go.", agent="a", files={"a.txt": "Text."}).result().output, len(psutil.Process().children()))
    print(client.submit("Go.", agent="a", files={"a": pathlib.Path("shot.png")}).result().output, "PIL" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "0 0\n1 False\n"
