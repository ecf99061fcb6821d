"""Restoring an export."""

import asyncio
import json
from copy import deepcopy
from pathlib import Path

import pytest

from airwing.client import Conflict, InvalidInput, NotFound
from airwing.client.blocking import THREAD, inner
from airwing.client.client import backend_of
from airwing.stores.redis import imports
from airwing.testing import InMemoryClient, ScriptedModel, ToolCall
from support.agents import actor, call, script
from support.archives import tiers_on
from support.pictures import screenshot
from support.redis_server import wait_until
from support.serving import pending
from support.stored import dump

FILES = {"a.bin": b"\xff\x00" * 9, "shot.png": screenshot(), "empty.txt": b""}


def fill(client):
    """A session with some of everything, whose last job waits for an approval."""
    steps = [
        [call("save_note", key="Größe", content="Large."), call("add_todo", item="Plan")],
        [call("save_note", key="other", content="Small."), call("write_file", path="out.md", content="First.")],
        [call("write_file", path="out.md", content="Second."), call("read_file", path="shot.png")],
    ]
    options = {"agent": "actor", "mode": "navigator", "knowledge": "faq", "knowledge_filter": {"team": "a"}}
    client.submit(script(*steps, "Done."), session="s", files=FILES, **options).result(60)
    pending(job := client.submit(script(call("guarded", label="x")), session="s"))
    wait_until(lambda: job.info().status == "waiting")
    client.job(client.submit("Later.", session="s").id).send("Unread.")
    return json.loads(json.dumps(client.session("s").export()))


@pytest.fixture(scope="module")
def export():
    with InMemoryClient([actor]) as client:
        return fill(client)


@pytest.fixture(scope="module")
def client():
    with InMemoryClient([actor]) as client:
        yield client


def test_export_import_export_gives_the_same_data_and_runs_nothing(serve, export):
    client = serve(actor)
    session = client.import_session(export)
    assert export["unread"] and len(export["notes"]) == 2 and session.export() == export
    assert client.import_session(session.export(), "copy").export() == export | {"session": "copy"}
    assert {path: session.read_bytes(path) for path in FILES} == FILES and session.read_file("out.md", 1) == "First."
    assert not client.jobs() and not client.usage()
    with pytest.raises(Conflict, match="exists already"):
        client.import_session(export)

    job = client.submit(script(call("get_todo")), session="s")
    assert "Plan" in job.result(60).output
    info, messages = job.info(), job.context(1).messages
    assert (info.agent, info.mode, info.knowledge) == ("actor", "navigator", ("faq",))
    assert info.knowledge_filter == {"team": ["a"]} and messages[0].attachments
    assert messages[-2].content == "The job ended before this call gave a result."
    later = session.export()
    assert len(later["jobs"]) == 4 and client.import_session(later, "again").export() == later | {"session": "again"}


def test_summaries_rewinds_and_childrens_files_survive_an_import(monkeypatch):
    monkeypatch.setenv("AIRWING_MODES__COPILOT__TOOL_GROUPS", "workspace,delegation,rewind")
    monkeypatch.setenv("AIRWING_MODES__COPILOT__WORKING_TOKENS", "3000")
    steps = [ToolCall("delegate", {"task": "Write."}), ToolCall("write_file", {"path": "a", "content": "A."}), "Done."]
    steps.append(ToolCall("dmail", {"action": "send", "checkpoint_id": 0, "message": "Written."}))
    model = ScriptedModel(lambda request: steps.pop(0) if steps else "Noted.")
    with InMemoryClient(model=model) as client:
        for prompt in ("Go.", *["word " * 600] * 5):
            client.submit(prompt, session="s").result(60)
        export = json.loads(json.dumps(client.session("s").export()))
        assert {"summarised", "rewound", "file_written"} <= {event["type"] for event in export["events"]}
        assert client.import_session(export, "copy").export() == export | {"session": "copy"}
        for job in (jobs := [client.submit("And?", session=name) for name in ("s", "copy")]):
            job.result(60)
        assert jobs[0].context() == jobs[1].context()


def test_exports_of_version_0_1_are_restored(client):
    stored = json.loads((Path(__file__).parents[2] / "compat/formats/v1.json").read_text("utf-8"))
    assert len(stored["reads"]["sessions"]) > 3
    for name, old in stored["reads"]["sessions"].items():
        new = client.import_session(old, name).export()
        assert all(new[part] == old[part] for part in ("jobs", "state", "notes", "blobs"))
        assert [(e["id"], e["type"], e["time"]) for e in new["events"]] == [
            (e["id"], e["type"], e["time"]) for e in old["events"]
        ]
    assert client.session("finished").export()["inherited"]["mode"] == "navigator"


def first(export, kind):
    return next(event for event in export["events"] if event["type"] == kind)


@pytest.mark.parametrize(
    ("kind", "change", "problem"),
    [
        ("job_started", {"type": "teleported"}, "no event of the type 'teleported'"),
        ("job_started", {"prompt": 7}, "valid string, in 'prompt'"),
        ("job_started", {"id": "99"}, "out of order"),
        ("job_started", {"job_id": "a b"}, "not a job's id"),
        ("job_started", {"time": "1960-01-01T00:00:00Z"}, "from 1970"),
        ("job_started", {"attachments": [{"path": "shot.png", "version": 2}]}, "was not written"),
        ("job_started", {"attachments": [{"path": "shot.png", "version": 1, "width": 10**5, "height": 99}]}, "size"),
        ("job_started", {"type": "model_replied", "content": "Hi."}, "before any prompt"),
        ("model_replied", {"calls": [{"name": "a", "id": "x"}] * 2}, "one id"),
        ("file_written", {"blob": "../other/" + "0" * 32}, "32 hex digits"),
        ("file_written", {"blob": "0" * 32}, "lacks the text"),
        ("file_written", {"original_size": 1}, "should have 1 bytes"),
        ("file_written", {"path": "../x"}, "names no file"),
        ("file_written", {"media_type": "a\r\nb"}, "media type"),
        ("knowledge_filtered", {"where": {"team": [{}]}}, "must be text"),
        ("state_changed", {"edits": [{"op": "delete", "path": ["nothing"]}]}, "does not fit"),
        ("job_ended", {"type": "rewound", "checkpoint": 5, "message": ""}, "no checkpoint 5"),
        ("job_ended", {"type": "summarised", "content": "", "stop": 2}, "parts a call"),
        ("job_ended", {"type": "summarised", "content": "", "stop": 1, "kept": [0, 0]}, "does not fit"),
        ("job_ended", {"type": "history_checked"}, "follows no import"),
    ],
)
def test_a_malformed_log_is_refused_by_position(client, export, kind, change, problem):
    crafted = deepcopy(export)
    index = crafted["events"].index(event := first(crafted, kind))
    event.update(change)
    with pytest.raises(InvalidInput, match=rf"^events\[{index}\]: .*{problem}"):
        client.import_session(crafted, "bad")


@pytest.mark.parametrize(
    "change",
    [{"format": 2}, {"events": {}}, {"notes": [{"key": "k"}]}, {"jobs": [1]}, {"inherited": {"knowledge": ["a\x1fb"]}}],
)
def test_a_malformed_export_is_refused(client, export, change):
    with pytest.raises(InvalidInput, match=next(iter(change))):
        client.import_session(export | change, "bad")


@pytest.mark.parametrize("todos", ["all", ["one"], [{"item": "one"}]])
def test_malformed_todos_are_refused(client, export, todos):
    event = first(export, "state_changed") | {"id": "1", "edits": [{"op": "set", "path": ["todos"], "value": todos}]}
    with pytest.raises(InvalidInput, match="todos must be"):
        client.import_session(export | {"events": [event]}, "bad")


def test_a_small_log_cannot_make_a_huge_request(client, export):
    ranges = [{"source": source, "start": 0, "stop": 10**9} for source in ("view", *["previous"] * 100)]
    reply = first(export, "model_replied") | {"calls": [], "request_edit": {"messages": ranges}}
    events = export["events"] + [reply | {"id": str(len(export["events"]) + n)} for n in range(1, 9)]
    with pytest.raises(InvalidInput, match="too many messages"):
        client.import_session(export | {"events": events}, "bad")


def test_a_small_log_cannot_take_hours_to_fold(client, export):
    edits = [{"op": "set", "path": ["s"], "value": "x" * 900_000}]
    edits += [{"op": "splice", "path": ["s"], "value": ""}] * 60_000
    event = first(export, "state_changed") | {"id": "1", "edits": edits}
    with pytest.raises(InvalidInput, match="too many edits"):
        client.import_session(export | {"events": [event]}, "bad")


def test_an_export_gives_a_tenant_nothing_of_anothers(serve):
    operator = serve(actor)
    victim, thief = operator.for_tenant("victim"), operator.for_tenant("thief")
    victim.knowledge("faq").add("k", "The secret.")
    victim.notebook("team").save("k", "The secret.")
    job = victim.submit(script("Done."), agent="actor", session="s", knowledge="faq", notebook="team", files=FILES)
    job.result(60)
    export = victim.session("s").export()
    session = thief.import_session(export | {"originals": {}})
    for read in (lambda: session.read_bytes("a.bin"), thief.job(job.id).info, operator.session("s").events):
        with pytest.raises(NotFound):
            read()
    steps = [call("grep_knowledge", pattern="secret"), call("recall_notes")]
    assert "The secret" in victim.submit(script(steps), session="s").result(60).output
    assert "The secret" not in thief.submit(script(steps), session="s").result(60).output
    assert session.delete() and victim.session("s").read_bytes("a.bin") == FILES["a.bin"]


@pytest.mark.parametrize("serve", ["redis"], indirect=True)
@pytest.mark.parametrize("error", [asyncio.CancelledError, OSError])
def test_an_import_that_breaks_off_leaves_nothing(serve, export, monkeypatch, redis_server, namespace, error):
    """A cancelled import cleans nothing up, as if its process had died."""
    client, run, redis = serve(actor), imports.run, redis_server.redis

    async def until_the_last(connection, name, named, *rest, **options):
        if "length" in named:
            raise error
        return await run(connection, name, named, *rest, **options)

    async def attempt():
        with pytest.raises(error):
            await inner(client).import_session(export)

    def kinds():
        return {name.split(":")[1] for name in dump(redis, namespace) if ":" in name} & {
            "session",
            "log",
            "blobs",
            "notes",
        }

    with monkeypatch.context() as patch:
        patch.setattr(imports, "run", until_the_last)
        THREAD.wait(attempt())
    assert not client.sessions() and not THREAD.wait(backend_of(inner(client)).stores.sessions.session("s"))
    assert len(kinds()) == (0 if error is OSError else 4)
    for name in redis.zrange(idle := f"{namespace}:v1:idle", 0, -1):
        redis.zadd(idle, {name: 0})
    wait_until(lambda: not kinds())
    assert client.import_session(export).export() == export


def test_imported_sessions_move_to_the_archive_and_back(redis_server, namespace, export):
    with tiers_on(redis_server, namespace, "sqlite:///a.db") as tiers:
        client = tiers.client
        client.import_session(export)
        client.session("chat").load([{"role": "user", "content": "Hi."}])
        loaded, listed = client.session("chat").export(), client.sessions()
        tiers.archive_all()
        assert [client.session(name).export() for name in ("s", "chat")] == [export, loaded]
        assert client.sessions() == listed
        with pytest.raises(Conflict):
            client.import_session(export, "chat")
        assert tiers.run("Done.", session="chat").context().messages[0].content == "Hi."
