"""`run` and `dev`, with the processes that they start."""

import re
import signal
import socket
import stat
import urllib.request
from importlib.util import find_spec
from pathlib import Path

import pytest

from airwing.cli.devstack.private_redis import prepare_data_dir, private_redis
from airwing.cli.devstack.stack import is_free
from airwing.client import Client
from airwing.client.blocking import inner
from airwing.client.client import backend_of
from support.agents import call, script
from support.fleet import AGENTS
from support.redis_server import redis_program, wait_until

HOSTILE = "[bold]x[/bold] \x1b]0;owned\x07\x1b[2J\r\u202e :smile:"


def documents(folder, **files):
    Path(folder).mkdir(exist_ok=True)
    for name, text in files.items():
        Path(folder, f"{name}.md").write_text(text)
    return folder


def test_run_answers_with_no_key_and_no_redis_server(cli):
    filler = "Nothing of interest stands on this line.\n" * 100_000
    folder = documents("docs", refunds="Refunds take nine days.", large=filler)
    done = cli("run", "-", "-i", folder, "-f", "docs/large.md", stdin="How long do refunds take?", PATH="")
    assert done.stdout == "From refunds.md (line 1):\n> Refunds take nine days.\n[1]\n"
    for words in ("nothing is kept", "offline model", "→ search_knowledge", "Succeeded"):
        assert words in done.stderr
    assert not cli.processes()
    assert Path(".airwing/.gitignore").read_text() == "*\n"
    assert not list(Path(".airwing").rglob("index"))


def test_run_keeps_its_jobs_but_answers_only_from_what_it_is_given(cli):
    redis_program()
    documents("old", refunds="Refunds take nine days.", broken="Refunds need a stamp.", kept="Refunds are final.")
    assert "nine days" in cli("run", "refunds", "-i", "old").stdout
    Path("old/refunds.md").unlink()
    Path("old/broken.md").write_bytes(b"\0\1\2\3" * 99)
    documents("new", refunds="Refunds take two days.")
    again, other = cli.start("run", "refunds", "-i", "old"), cli.start("run", "refunds", "-i", "new")
    assert (again.wait(), other.wait()) == (0, 0)
    assert re.findall(r"^> (.*)", again.said(), re.M) == ["Refunds are final."]
    assert re.findall(r"^> (.*)", other.said(), re.M) == ["Refunds take two days."]
    assert [job["status"] for job in cli.json("jobs")] == ["succeeded"] * 3
    assert not cli.processes()


@pytest.mark.parametrize("path", [None, ""])
def test_the_private_redis_is_closed_to_others_however_deep_its_folder(tmp_path, monkeypatch, path):
    deep = tmp_path / ("d" * 120) / "a b?#%"
    deep.mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(deep))
    if path is not None:
        monkeypatch.setenv("PATH", path)
    with private_redis(deep / "data") as redis:
        assert Client(redis.url).workers() == []
        assert stat.S_IMODE(redis.socket.parent.stat().st_mode) == 0o700
        assert stat.S_IMODE((deep / "data").stat().st_mode) == 0o700


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_run_even_in_a_tool_that_hangs(cli, number):
    run = cli.start("run", script(call("effect", label="x", gate="never")), "-a", "actor", AIRWING_AGENTS=AGENTS)
    run.says("→ effect")
    assert len(cli.processes()) == 5  # itself, and Redis and the worker with a keeper each
    run.send_signal(number)
    run.wait()
    if number == signal.SIGTERM:
        assert run.returncode == 143
        assert "Cancelled job" in run.said()
        assert not cli.processes()
    wait_until(lambda: not cli.processes(), what="the children to end")


def test_run_asks_at_a_terminal_which_a_model_cannot_drive(cli):
    cli.env["AIRWING_AGENTS"] = AGENTS
    steps = call("guarded", label="one"), call("guarded", label=f"two{HOSTILE}"), call("guarded", label="three")
    terminal = cli.at_terminal("run", script(*steps), "-a", "actor")
    for label, typed in (("one", "n too dear\n"), ("two", "y\n"), ("three", "\x03")):
        terminal.shows(f'Run guarded label="{label}')
        terminal.type(typed)
    terminal.shows("Cancelled job")
    assert terminal.process.wait() == 130
    assert b"Their reason: too dear" in terminal.shown
    assert b"did two[bold]x[/bold]" in terminal.shown
    assert not re.search(b"\x1b]|\x1b\\[2J|\x07|\xe2\x80\xae", terminal.shown)
    assert Path("effects.log").read_bytes() == f"two{HOSTILE}\n".encode()
    assert not cli.processes()


def test_on_a_shared_redis_run_takes_its_own_job_and_children_and_no_other(shared, fleet, redis_server, namespace):
    others = [fleet.client.submit("not yours", mode="navigator", agent=agent) for agent in ("actor", "assistant")]
    prompt = script(call("delegate", task=script(call("guarded", label="deep"))), HOSTILE)
    run = shared.start("run", prompt, "-a", "actor", "-m", "navigator")
    command = re.search(r"airwing (approve \S+ \S+)", run.says("airwing deny"))[1]
    assert [job.info().reason for job in others] == ["no_worker"] * 2
    shared(*command.split())
    assert run.wait() == 0
    assert run.log.read_bytes().endswith(f"\n{HOSTILE}\n".encode())
    assert fleet.effects() == ["deep"]
    assert [job.info().attempts for job in others] == [0, 0]
    assert not redis_server.redis.keys(f"{namespace}*run-*")


def test_dev_serves_every_mode_and_is_found_from_its_folder(cli):
    Path(".env").write_text("AIRWING_MODES__TINY__TOOL_GROUPS=planning\n")
    dev = cli.start("dev", "--port", "0")
    banner = dev.says("Ready.")
    assert "offline model" in banner
    [worker] = Client().workers()
    assert set(worker.modes) == {"pilot", "copilot", "navigator", "tiny"}
    job = cli.json("run", "Hello", "-m", "tiny")
    assert next(Client().job(job["id"]).events()).worker == worker.id
    assert "already" in cli("dev", code=5).stderr
    if find_spec("fastapi"):
        address = re.search(r"Console +(http\S+)", banner)[1]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}/openapi.json") as reply:
            assert reply.status == 200
    dev.send_signal(signal.SIGINT)
    assert dev.wait() == 0
    assert not cli.processes()


def test_dev_archives_to_a_file_that_commands_find_during_and_after_it(cli):
    redis_program()
    dev = cli.start("dev", "--port", "0", AIRWING_ARCHIVE_AFTER_SECONDS="0.01")
    assert str(Path(".airwing/archive.db").resolve()) in dev.says("Ready.")
    (job := Client().submit("Hello", session="s")).result(60)
    sessions = backend_of(inner(Client())).stores.sessions
    wait_until(lambda: sessions.archive.state().sessions)
    assert job.info().status == "succeeded"
    dev.send_signal(signal.SIGINT)
    assert dev.wait() == 0
    assert [found["id"] for found in cli.json("jobs")] == [job.id]


def test_a_port_in_use_is_not_free():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert not is_free(taken.getsockname()[1])


@pytest.mark.parametrize(("entry", "ignored"), [("health", True), ("src", False)])
def test_a_data_folder_is_kept_out_of_git_if_only_a_worker_has_used_it(tmp_path, entry, ignored):
    (tmp_path / "data" / entry).mkdir(parents=True)
    prepare_data_dir(tmp_path / "data")
    assert (tmp_path / "data" / ".gitignore").exists() == ignored
