"""`run_command` in whole jobs: what the model is told, and what the workspace holds afterwards."""

import asyncio
import sys
from types import SimpleNamespace

import pytest

from airwing.client import JobFailed
from airwing.config.modes import PRESETS
from airwing.config.settings import Settings, load_settings
from airwing.records import ConfigError, ToolCall
from airwing.stores.protocols.blobs import reads_many
from airwing.stores.redis.blobs import RedisBlobStore
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.tools import SandboxResult, groups, register_tool_group, tool
from airwing.tools.sandbox import service, transfer
from airwing.tools.sandbox.bubblewrap import messages
from airwing.workers import Agent
from airwing.workers.registry import load_registry
from support.fixtures import invoke  # noqa: F401
from support.pictures import screenshot
from support.redis_server import wait_until
from support.sandbox import CODE_MODE, bubblewrap  # noqa: F401

real = pytest.mark.usefixtures("bubblewrap")


@pytest.fixture(autouse=True)
def code_mode(own_environment, monkeypatch):
    for name, value in (CODE_MODE | {"AIRWING_MODEL": "offline"}).items():
        monkeypatch.setenv(name, value)


def shell(command, **options):
    return ToolCall("run_command", {"command": command, **options})


def results_of(job):
    return [event for event in job.events(follow=False) if event.type == "call_finished"]


def run(*calls, files=None, **fields):
    """The finished job's results and files, and its model."""
    model = ScriptedModel([*(shell(call) if isinstance(call, str) else call for call in calls), "done"])
    with InMemoryClient([Agent("a", model=model, **fields)]) as client:
        (job := client.submit("Go.", agent="a", files=files)).result(60)
        session = client.session(job.info().session)
        saved = {file.path: session.read_bytes(file.path) if file.size else b"" for file in session.files()}
        results = results_of(job)
        return SimpleNamespace(results=results, texts=[each.content for each in results], files=saved, model=model)


@pytest.fixture
def custom(monkeypatch):
    """`custom(run)` makes that function the sandbox. It does not get the start-up check's command."""

    def use(function):
        class Custom:
            description = "A made-up sandbox."

            async def run(self, command):
                if command.script == "cat given > copy":
                    return SandboxResult(exit_code=0, files={"copy": command.files["given"]})
                return await function(command)

        monkeypatch.setitem(sys.modules, "own_sandbox", SimpleNamespace(Custom=Custom))
        monkeypatch.setenv("AIRWING_SANDBOX", "own_sandbox.Custom")

    return use


@real
def test_a_command_gets_the_original_bytes_and_its_files_are_saved_and_shown(serve):
    files = {"in/a.csv": "é;1\r\n".encode("utf-16"), "shot.png": screenshot(7), "empty": b"", "big": bytes(3 << 20)}
    model = ScriptedModel([shell("cat in/a.csv big empty > all; cp shot.png chart.png"), shell("wc -c < all"), "done"])
    client = serve(Agent("a", model=model))
    (job := client.submit("Go.", agent="a", files=files)).result(60)
    first, second = results_of(job)
    assert client.session(job.info().session).read_bytes("all") == files["in/a.csv"] + files["big"]
    assert first.content.startswith("Exit status 0.\n[No output.]\n[Saved all (version 1, ")
    assert [image.path for image in model.requests[1].messages[-1].attachments] == ["chart.png"]
    assert (second.content, second.outcome) == (f"Exit status 0.\n{12 + (3 << 20)}", "ok")
    assert "no network" in model.requests[0].instructions


@real
def test_the_model_is_told_of_every_file_that_is_not_saved_or_not_deleted():
    script = r"""
        rm old; ln -s old link; mkdir -p pkg/__pycache__; touch pkg/__pycache__/{a,b}.pyc $'tab\t.txt' $'\xff'
        echo other > 'kept '; echo new > 'back\slash'; echo oops >&2; exit 2
    """
    job = run(script, "ls", files={"old": b"1", "kept": b"2"})
    assert job.files == {"old": b"1", "kept": b"2", "back/slash": b"new\n"}
    assert job.results[0].outcome == "error"
    assert job.texts[0].startswith("Exit status 2.\noops\n")
    for told in (
        r"'tab\t.txt', '\udcff']",
        "it): 'kept ']",
        "cache): 'pkg/__pycache__']",
        "link): 'link'",
        "): 'old']",
    ):
        assert told in job.texts[0]
    assert job.texts[1] == "Exit status 0.\nback\nkept\nold"


@real
def test_the_model_is_told_of_every_file_that_the_sandbox_lacks(monkeypatch):
    monkeypatch.setenv("AIRWING_SANDBOX_DISK_MB", "1")
    files = {"a": b"file", "n" * 256: b"long", "huge": b"x\n" * (1 << 20)}
    _, text = run(ToolCall("write_file", {"path": "a/b", "content": "inner"}), "ls; cat a/b", files=files).texts
    assert text.startswith("Exit status 0.\na\ninner\n")
    for told in ("both a file and a folder): 'a']", "too long for a disk): 'nnn", "largest are left out): 'huge']"):
        assert told in text


@real
def test_too_many_files_cost_neither_the_output_nor_the_first_of_them():
    job = run("mkdir parts; cd parts; seq 1200 | xargs touch; echo 42 > ../answer; echo made")
    assert (job.files["answer"], sum(path.startswith("parts/") for path in job.files)) == (b"42\n", 999)
    whole = job.files[job.results[0].path].decode()
    assert whole.startswith("Exit status 0.\nmade\n[Not saved (one command saves at most 1,000 files")


@real
def test_a_cache_takes_no_room_from_the_files_that_are_saved(monkeypatch):
    monkeypatch.setattr(messages, "MAX_CHANGED_FILES", 2)
    script = "mkdir -p .mypy_cache out/a; touch .mypy_cache/{1,2} out/a/report; echo 2 > a/.ruff_cache/b/given"
    job = run(script, files={"a/.ruff_cache/b/given": b"1"})
    assert job.files == {"out/a/report": b"", "a/.ruff_cache/b/given": b"2\n"}
    assert job.texts[0].count("Not saved") == 1 and "(a cache): '.mypy_cache']" in job.texts[0]


@real
def test_each_cap_is_named_to_the_model(monkeypatch):
    for name, value in {"MEMORY_MB": 32, "PROCESSES": 8, "DISK_MB": 1, "OUTPUT_KB": 1, "MAX_SECONDS": 90}.items():
        monkeypatch.setenv(f"AIRWING_SANDBOX_{name}", str(value))
    job = run(
        shell("sleep 600", timeout=0.05),
        "echo so far > partial; tail /dev/zero",
        "while :; do sleep 600 & done",
        "touch lost; cat /dev/zero > big",
        "seq 10000",
    )
    assert [text.split(". ")[0] for text in job.texts[:3]] == [
        "Stopped at the time limit of 0.05 seconds",
        "Stopped at the memory limit of 32 MB",
        "Stopped at the limit of 8 processes and threads",
    ]
    assert "timeout of up to 90" in job.texts[0] and "may be incomplete" in job.texts[1]
    assert job.texts[3].startswith("Stopped at the disk limit of 1 MB") and list(job.files) == ["partial"]
    assert "47,870 bytes are left out here, since the output limit is 1 KB" in job.texts[4]
    assert job.texts[4].endswith("9999\n10000")
    assert [result.outcome for result in job.results] == ["error"] * 4 + ["ok"]


@real
def test_a_skills_scripts_run_and_its_hidden_files_stay_out(tmp_path):
    (scripts := tmp_path / "greet/scripts").mkdir(parents=True)
    (scripts.parent / "SKILL.md").write_text("---\nname: greet\ndescription: Greets.\n---\nRun scripts/hi.sh.")
    (scripts / "hi.sh").write_text("#!/bin/sh\necho hello")
    (scripts.parent / ".env").write_text("secret")
    (tmp_path / "outside").write_text("secret")
    (scripts / "link").symlink_to(tmp_path / "outside")
    job = run(
        "/skills/greet/scripts/hi.sh; touch /skills/greet/new 2>&-; find /skills ! -type d", skills=[scripts.parent]
    )
    assert job.texts == ["Exit status 0.\nhello\n/skills/greet/scripts/hi.sh"]
    assert "/skills/NAME" in job.model.requests[0].instructions


def test_bad_arguments_are_refused_and_a_long_timeout_is_cut(custom):
    async def report(command):
        return SandboxResult(exit_code=0, output=f"{command.seconds:g}".encode())

    custom(report)
    bad = [shell(" "), shell("a\0"), shell("x" * 100_001), shell("ls", timeout=0), shell("ls", timeout=-1)]
    job = run(bad, shell("ls", timeout=1e9), "ls")
    assert [result.outcome for result in job.results[:5]] == ["error"] * 5
    assert job.texts[5:] == ["Exit status 0.\n600", "Exit status 0.\n120"]


def test_the_limits_hold_whatever_a_custom_sandbox_returns(custom, monkeypatch):
    async def flood(command):
        files = {"../out": b"", "large": b"123456", **{f"{n}": b"" for n in range(3)}}
        return SandboxResult(exit_code=0, output=b"a" * 2_000 + b"z", files=files)

    custom(flood)
    monkeypatch.setenv("AIRWING_SANDBOX_OUTPUT_KB", "1")
    monkeypatch.setattr(transfer, "MAX_FILE_BYTES", 5)
    monkeypatch.setattr(transfer, "MAX_CHANGED_FILES", 2)
    job = run("ls")
    assert list(job.files) == ["0", "1"]
    for told in ("977 bytes are left out", "az\n", "'../out']", "compress it): 'large']", "/tmp): '2']"):
        assert told in job.texts[0]


@pytest.mark.parametrize("fault", ["raises", "hangs", "returns nothing"])
def test_a_sandbox_that_fails_is_an_error_for_the_model_and_a_line_in_the_log(custom, monkeypatch, caplog, fault):
    async def fail(command):
        if fault == "raises":
            raise OSError("internal detail")
        await asyncio.sleep(600 if fault == "hangs" else 0)

    custom(fail)
    monkeypatch.setattr(service, "GRACE_SECONDS", 0)
    [text] = run(shell("ls", timeout=0.05)).texts
    assert text.startswith("The sandbox failed") and "detail" not in text
    assert {"raises": "internal detail", "hangs": "no result in", "returns nothing": "NoneType"}[fault] in caplog.text


def test_a_job_that_gets_no_turn_gives_up_its_slot_and_runs_later(custom, monkeypatch):
    running, most, gate = set(), [0], []

    async def hold(command):
        running.add(command.idempotency_key)
        most[0] = max(most[0], len(running))
        while not gate:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        running.remove(command.idempotency_key)
        return SandboxResult(exit_code=0)

    custom(hold)
    monkeypatch.setenv("AIRWING_SANDBOX_CONCURRENCY", "2")
    monkeypatch.setattr(service, "SLOT_WAIT_SECONDS", 0.05)
    model = ScriptedModel(lambda request: "done" if request.messages[1:] else shell("ls"))
    with InMemoryClient([Agent("a", model=model)]) as client:
        jobs = [client.submit("Go.", agent="a") for _ in range(5)]
        wait_until(lambda: sum(any(e.type == "job_paused" for e in job.events(follow=False)) for job in jobs) == 3)
        gate.append(True)
        assert [job.result(60).output for job in jobs] == ["done"] * 5
        assert [[result.outcome for result in results_of(job)] for job in jobs] == [["ok"]] * 5
    assert most == [2]


def test_without_a_sandbox_nothing_that_binds_code_starts(monkeypatch, tmp_path, invoke):  # noqa: F811
    monkeypatch.setenv("PATH", str(tmp_path))
    fix = "apt-get install bubblewrap" if sys.platform == "linux" else "needs Linux"
    with pytest.raises(ConfigError, match=fix):
        load_registry(load_settings())
    with pytest.raises(ConfigError, match=fix):
        Agent("a").run("Go.")
    with InMemoryClient() as client, pytest.raises(JobFailed, match=fix):
        client.submit("Go.").result(60)
    doctor = invoke("doctor")
    assert doctor.exit_code and "cannot run a command" in " ".join(doctor.output.split())
    assert list(load_registry(load_settings(), ["pilot"]).modes) == ["pilot"]
    assert not any("code" in mode.tool_groups for mode in PRESETS.values())


@pytest.mark.parametrize(("name", "error"), [("docker", "names nothing"), ("builtins.object", "`run`")])
def test_a_setting_that_names_no_sandbox_is_refused(name, error):
    with pytest.raises(ConfigError, match=error):
        load_registry(load_settings(sandbox=name))


@real
def test_agent_run_and_doctor_work(invoke):  # noqa: F811
    model = ScriptedModel([shell("echo hi"), lambda request: request.messages[-1].content])
    assert Agent("a", model=model).run("Go.").output == "Exit status 0.\nhi"
    assert "bubblewrap runs a command" in invoke("doctor").output


def test_an_applications_own_group_server_or_tool_keeps_its_name(monkeypatch, custom):
    @tool
    def run_command(command: str) -> str:
        """The application's own."""
        return "own"

    custom(None)
    job = run("ls", tools=[run_command])
    assert job.texts == ["own"] and "sandbox" not in job.model.requests[0].instructions

    monkeypatch.setenv("AIRWING_SANDBOX", "no.such.sandbox")
    assert load_registry(Settings(mcp={"code": {"command": sys.executable}})).modes
    monkeypatch.setattr(groups, "_registered", {})
    register_tool_group("code", lambda: [run_command])
    assert load_registry(load_settings()).modes
    assert run("ls").texts == ["own"]


@pytest.mark.parametrize("gated", ["code", "write_file"])
def test_a_mode_can_require_approval_for_the_group(custom, monkeypatch, gated):
    custom(None)
    monkeypatch.setenv("AIRWING_MODES__CODER__NEEDS_APPROVAL", gated)
    with pytest.raises(JobFailed, match="run_command waits for a person"):
        Agent("a", model=ScriptedModel([shell("ls")])).run("Go.")


def test_many_blobs_come_from_redis_as_single_ones_do(connection):
    store = RedisBlobStore(connection)
    blobs = {f"b{n}": bytes([n]) * size for n, size in enumerate([0, 1, 700_000, 700_000, 1 << 20, (1 << 20) + 1])}
    for name, data in blobs.items():
        store.put("scope", name, data)
    wanted = [*((name, len(data)) for name, data in blobs.items()), ("b1", 1), ("missing", 5)]
    assert store._get_many("scope", wanted) == [store.get("scope", name) for name, _ in wanted]

    class Decrypting(RedisBlobStore):
        def get(self, scope, name):
            return super().get(scope, name)[::-1]

    assert reads_many(store) and not reads_many(Decrypting(connection))
