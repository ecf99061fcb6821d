"""Sessions and notebooks, through the client."""

import json

import pytest

from airwing.client import Conflict, NotFound, SessionBusy
from airwing.records import ToolCall
from airwing.testing import ScriptedModel
from airwing.workers import Agent
from support.agents import FollowsScript, call, script
from support.redis_server import wait_until
from support.serving import serving

ACTOR = Agent("actor", model=FollowsScript())
WORK = script(
    [call("add_todo", item="Plan"), call("save_note", key="k", content="A fact.")],
    call("write_file", path="report.md", content="First."),
    [call("write_file", path="report.md", content="Second."), call("complete_todo", index=0)],
    "Done.",
)


def work(client, session="s", **options):
    job = client.submit(WORK, agent="actor", mode="navigator", session=session, files={"in.txt": "Given."}, **options)
    job.result()
    return job


def test_a_session_shows_its_todos_notes_and_files(serve):
    work(client := serve(ACTOR))
    session = client.session("s")
    assert session.todos() == [{"item": "Plan", "done": True}]
    assert [(note.key, note.content) for note in session.notes()] == [("k", "A fact.")]
    assert [(file.path, file.version) for file in session.files()] == [("in.txt", 1), ("report.md", 2)]
    assert (session.read_file("report.md"), session.read_file("report.md", 1)) == ("Second.", "First.")
    with pytest.raises(NotFound, match=r"Did you mean 'report\.md'"):
        session.read_file("reprot.md")


def test_later_jobs_share_the_sessions_things_and_other_sessions_see_none(serve):
    work(client := serve(ACTOR))
    probes = [
        (call("get_todo"), "Plan"),
        (call("recall_notes"), "A fact."),
        (call("read_file", path="in.txt"), "Given."),
        (call("grep_knowledge", query="giv"), "Given."),
        (call("search_knowledge", query="second"), "Second."),
    ]
    for probe, found in probes:
        assert found in client.submit(script(probe), session="s").result().output
        assert found not in client.submit(script(probe), agent="actor", mode="navigator").result().output


def test_a_fork_has_the_past_up_to_its_event_and_outlives_its_source(serve):
    job = work(client := serve(ACTOR))
    at = next(event for event in job.events() if event.type == "call_finished" and event.name == "write_file")
    fork = client.session("s").fork(at=at.id, name="f")
    with pytest.raises(Conflict):
        client.session("s").fork(name="f")
    client.session("s").delete()
    assert (fork.read_file("report.md"), fork.todos()[0]["done"], len(fork.notes())) == ("First.", False, 1)
    assert "First." in client.submit(script(call("read_file", path="report.md")), session=fork.id).result().output


def test_an_export_is_json_and_holds_everything(serve):
    job = work(client := serve(ACTOR))
    export = json.loads(json.dumps(client.session("s").export()))
    assert [entry["id"] for entry in export["jobs"]] == [job.id]
    assert export["events"] == [event.to_dict() for event in job.events()]
    assert sorted(export["blobs"].values()) == ["First.", "Given.", "Second."]
    assert (export["notes"][0]["key"], export["state"]["todos"][0]["item"]) == ("k", "Plan")


def test_a_busy_session_cannot_be_deleted(serve):
    client = serve(ACTOR)
    job = client.submit("Later.", session="s", delay=3600)
    with pytest.raises(SessionBusy):
        client.session("s").delete()
    job.cancel()
    assert client.session("s").delete() and not client.session("s").delete()
    with pytest.raises(NotFound):
        job.info()


FLEET_KEYS = {"serial", "counts", "changes", "modes", "served", "claimed", "workers", "heartbeats"}


@pytest.mark.parametrize("how", ["retention", "delete"])
def test_no_key_of_a_session_remains_however_its_jobs_ended(connection, redis_server, namespace, how, monkeypatch):
    monkeypatch.setenv("AIRWING_RETENTION_SECONDS", "0.01" if how == "retention" else "1")
    monkeypatch.setenv("AIRWING_MODES__NAVIGATOR__NEEDS_APPROVAL", "dmail")
    with serving([ACTOR], connection) as client:
        options = {"agent": "actor", "mode": "navigator", "retention": None if how == "retention" else 0}
        options |= {"files": {"in.txt": "Given."}, "group": "g"}
        child = call("delegate", task=WORK, files=["in.txt"])
        waits = client.submit(script(child, call("dmail", action="checkpoint")), session="w", **options)
        wait_until(lambda: waits.info().pending)
        waits.send("Unread.")
        client.submit(WORK, session="w", idempotency_key="k", **options).cancel()
        client.submit(WORK, idempotency_key="k", **options)
        client.submit(WORK, **{**options, "agent": "unknown"})
        client.submit(WORK, delay=3600, **options).cancel()
        waits.cancel()
        if how == "delete":
            list(client.group("g").as_completed())
            for job in client.jobs(group="g"):
                client.session(job.session).delete()

        def leaked():
            keys = {key.decode().removeprefix(f"{namespace}:v1:") for key in redis_server.redis.keys(f"{namespace}:*")}
            return {key for key in keys if not key.startswith("usage")}  # usage outlives its sessions

        wait_until(lambda: leaked() <= FLEET_KEYS, 15, "the keys to go")
        assert not client.jobs()


def test_a_named_notebook_is_shared_by_sessions_and_the_client(serve):
    client = serve(ACTOR)
    client.notebook("team").save("tone", "Be kind.", importance=5)
    client.submit(script(call("save_note", key="k", content="A fact.")), agent="actor", notebook="team").result()
    job = client.submit(script(call("recall_notes")), agent="actor", notebook="team", session="s")
    assert "Be kind." in job.result().output and "A fact." in job.result().output
    client.session("s").delete()
    assert client.notebook("team").delete("tone")
    assert (client.notebook("team").keys(), client.notebook("other").recall()) == (["k"], [])


def test_the_context_of_any_step_is_what_the_model_saw(serve):
    def page(n: int) -> str:
        """A page."""
        return f"Page {n}. " + "lorem ipsum " * 200

    model = ScriptedModel([*(ToolCall("page", {"n": n}) for n in range(12)), "Done."], context_window=5000)
    job = serve(Agent("a", instructions="Read.", tools=[page], tool_groups=[], model=model)).submit("Go.", agent="a")
    job.result()
    assert any(event.type == "masked" for event in job.events())
    for step, request in enumerate(model.requests, 1):
        assert (job.context(step).instructions, job.context(step).messages) == (request.instructions, request.messages)
    with pytest.raises(NotFound, match="has taken 13"):
        job.context(14)


def test_a_sessions_log_can_be_read_in_pages(serve):
    client = serve(ACTOR)
    work(client)
    session = client.session("s")
    events = session.events()
    assert session.events(limit=2) + session.events(events[1].id, limit=1_000) == events
