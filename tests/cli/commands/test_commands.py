"""The commands that call the client, with a real worker, on a real Redis and on the stand-in for one."""

import io
import json
import re
from contextlib import ExitStack
from pathlib import Path

import pytest
from rich.console import Console

from airwing import records as r
from airwing.cli.commands.notebooks import DEFAULT_IMPORTANCE
from airwing.cli.devstack.private_redis import private_redis
from airwing.cli.output.narration import Narrator
from airwing.records import bounds
from support.agents import call, script
from support.fleet import Fleet
from support.redis_server import wait_until


@pytest.fixture(params=["redis_server", "fake_redis"])
def fleet(request, namespace, tmp_path):
    with Fleet(request.getfixturevalue(request.param).url, namespace, tmp_path) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def fake_redis(tmp_path_factory):
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", "")
            redis = stack.enter_context(private_redis(tmp_path_factory.mktemp("fake")))
        yield redis


def test_a_job_is_submitted_steered_and_read(airwing, fleet):
    fleet.start("-m", "navigator", "-m", "asks", AIRWING_MODES__ASKS__TOOL_GROUPS="human")
    assert "Did you mean 'actor'" in airwing("submit", "hi", "-a", "actr", code=2).err
    Path("mail.txt").write_text("Dear \x1b[1mall")

    steps = [call("guarded", label="a"), call("guarded", label="b")], call("ask_user", question="Which?")
    job = airwing("submit", script(*steps), "-a", "actor", "-m", "asks", "--metadata", '{"user": 42}').out.strip()
    handle = fleet.client.job(job)
    wait_until(lambda: len(handle.info().pending) == 2)
    first, second = sorted(handle.info().pending, key=lambda pending: pending.arguments["label"])
    assert f"airwing approve {job} {first.id}" in airwing("show", job).out
    assert "2 calls wait" in airwing("approve", job, code=2).err
    assert "still waiting" in airwing("watch", job, "--timeout", "0.3", code=124).err
    assert airwing("approve", job, first.id, "--by", "ops").err == 'Approved guarded  label="a"\n'
    assert airwing("approve", job, first.id).err == "Approved already.\n"
    airwing("deny", job, first.id, code=5)
    airwing("deny", job, second.id, "--reason", "no")
    wait_until(lambda: [pending.kind for pending in handle.info().pending] == ["question"])
    airwing("answer", job, "the blue one")
    watched = airwing("watch", job)
    assert watched.out == airwing("result", job).out == "the blue one\n"
    assert "Approved by ops" in watched.err
    assert fleet.effects() == ["a"]
    assert airwing.json("show", job)["metadata"] == {"user": 42}
    assert json.loads(airwing("watch", job, "--json").out.splitlines()[-1])["type"] == "job_ended"
    assert [m["role"] for m in airwing.json("show", job, "--context", "--step", "1")["messages"]] == ["user"]
    assert "result of ask_user" in airwing("show", job, "--context").out

    steps = call("add_todo", item="read"), call("save_note", key="k", content="v"), "done"
    options = "-a", "actor", "-m", "navigator", "-s", "s", "-f", "in.txt=mail.txt", "--wait"
    failed = airwing.json("submit", script(*steps), *options, "--max-steps", "1", code=1)
    assert (failed["status"], failed["output"]) == ("failed", None)
    assert airwing("retry", failed["id"], "--max-steps", "9", "--wait").out == "done\n"
    assert "[ ]   read" in airwing("sessions", "todos", "s").out
    assert [note["key"] for note in airwing.json("sessions", "notes", "s")] == ["k"]
    assert "in.txt" in airwing("sessions", "files", "s").out
    assert airwing("sessions", "read", "s", "in.txt").out == "Dear \x1b[1mall"
    assert airwing("sessions", "fork", "s", "--at", "2", "--name", "t").out == "t\n"
    assert "job_started" in airwing("sessions", "events", "t").out
    assert len(airwing.json("sessions", "export", "t")["events"]) == 2
    airwing("sessions", "delete", "s")
    airwing("sessions", "delete", "s", code=4)
    assert "navigator, asks" in airwing("workers").out


def test_jobs_with_no_worker_are_listed_grouped_and_cancelled(airwing):
    assert "Did you mean 'pilot'" in airwing("submit", "hi", "-m", "pilt", code=2).err
    assert "not JSON" in airwing("submit", "hi", "--metadata", "{", code=2).err
    assert "no file" in airwing("submit", "hi", "-f", "nowhere", code=2).err
    assert airwing.json("groups", "set", "g", "--max-cost", "2")["max_cost"] == 2
    first = airwing("submit", "[red]one\x1b[0m", "--group", "g")
    assert "No live worker" in first.err
    job, second = first.out.strip(), airwing.json("submit", "two", "--group", "g", "-m", "later", "--force")["id"]
    assert re.search(rf"{job} +queued \(no_worker\).*\[red]one\\x1b", airwing("jobs").out)
    assert [found["id"] for found in airwing.json("jobs", "-n", "1")] == [second]
    assert "1 job" in airwing("queues").out
    airwing("send", job, "hurry")
    airwing("cancel", job)
    assert re.search("Unread +1 message, kept for a retry", airwing("show", job).out)
    airwing("result", job, code=3)
    assert "1 of 2 ended" in airwing("groups", "show", "g").out
    assert "Cancelled 1 job" in airwing("groups", "cancel", "g").err
    assert airwing("groups", "wait", "g", code=1).out.count("cancelled") == 2
    airwing("groups", "show", "h", code=4)
    airwing("show", "nothing", code=4)


def test_updates_come_again_until_they_are_acknowledged(airwing, fleet):
    airwing("updates", "me", "--timeout", "0")
    job = fleet.client.submit("hi")
    assert job.id in airwing("updates", "me", "--timeout", "0.1", "--no-ack").out
    assert airwing.json("updates", "me", "--timeout", "0.1")["job_id"] == job.id
    assert not airwing("updates", "me", "--timeout", "0.1").out


def test_grep_counts_a_common_word_only_so_far(airwing):
    airwing("collections", "add", "default", "k", "word\n" * 1_100)
    assert "1,100 lines in all. For more, add --offset 100." in airwing("grep", "word").err
    assert "Over 1,005 lines in all. For more, add --offset 5." in airwing("grep", "word", "-n", "5").err


def test_documents_are_ingested_found_and_pruned(airwing):
    Path("docs").mkdir()
    Path("docs/a.md").write_text("Intro\nRefunds take [b]nine[/b] days.")
    Path("docs/b.md").write_text("Other")
    Path("docs/c.bin").write_bytes(b"\0\1\2" * 99)
    report = airwing("ingest", "docs").out
    assert "Skipped c.bin: " in report
    assert "2 added, 1 skipped" in report
    assert "a.md" in airwing("search", "refund").out
    assert airwing("grep", "NINE").out == "a.md:2:Refunds take [b]nine[/b] days.\n"
    assert "Did you mean 'default'" in airwing("search", "x", "-c", "defualt", code=4).err
    Path("docs/b.md").unlink()
    assert airwing.json("ingest", "docs", "--prune")["removed"] == 1
    airwing("collections", "add", "default", "k", "text")
    airwing("collections", "remove", "default", "a.md")
    assert airwing("collections", "keys", "default").out == "k\n"
    assert airwing("collections", "language", "default", "german").out == "german\n"
    assert airwing.json("collections", "list") == ["default"]
    airwing("collections", "delete", "default")
    assert airwing.json("collections", "list") == []
    airwing("ingest", "nowhere", code=4)


def test_notebooks(airwing):
    airwing("notebooks", "save", "n", "k", "remember", "--importance", "5")
    assert airwing("notebooks", "recall", "n").out == "k  importance 5\n  remember\n"
    airwing("notebooks", "delete", "n", "k")
    airwing("notebooks", "delete", "n", "k", code=4)


@pytest.mark.parametrize(
    ("event", "words"),
    [
        (r.Masked(stop=4, count=3, tokens_before=9000, tokens_after=2000), "in 3 old messages: 9,000 → 2,000 tokens"),
        (r.ImagesMasked(images=(0, 1), tokens_before=9000, tokens_after=6000), "Masked 2 images: 9,000 → 6,000"),
        (r.ImagesMasked(images=(3,), reason="refused", error="Too dark."), "Left out 1 image (refused): Too dark."),
        (r.Summarised(content="", stop=9, kept=(0,)), "Summarised 8 old messages"),
        (r.ModelFailed(model="m", kind="transient", error="503.", retry_seconds=2), "503. Trying again in 2.0 s"),
        (r.JobResumed(worker="w2", takeover=True), "w2 took over"),
        (r.CallWaiting(call_id="c", name="t", kind="approval", arguments={"to": "x" * 999}), "x" * 999),
    ],
)
def test_turning_points_are_told(event, words):
    Narrator(Console(file=(screen := io.StringIO()), soft_wrap=True)).print_event(event)
    assert words in screen.getvalue()


def test_the_manual_names_every_command_and_option():
    from typer.main import get_command

    from airwing.cli.app import app

    manual = (Path(__file__).parents[3] / "docs/reference/cli.md").read_text()

    def missing(command, words):
        if words and f"`{' '.join(words)}" not in manual and not hasattr(command, "commands"):
            yield " ".join(words)
        for option in command.params:
            yield from (name for name in option.opts if name[:2] == "--" and name not in manual and not option.hidden)
        for name, inner in getattr(command, "commands", {}).items():
            yield from missing(inner, [*words, name])

    assert not list(missing(get_command(app), []))


def test_a_notes_default_importance_is_the_clients():
    assert DEFAULT_IMPORTANCE == bounds.DEFAULT_NOTE_IMPORTANCE
