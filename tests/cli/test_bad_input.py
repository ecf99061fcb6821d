"""A line or two that names the cause, a documented exit code, and no traceback."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.redis_server import free_port


@pytest.mark.parametrize(
    ("arguments", "env", "code", "words"),
    [
        (["run", " "], {}, 2, "prompt is empty"),
        (["run", "hi", "-i", "nowhere"], {}, 4, "'nowhere'"),
        (["run", "hi", "-m", "copilto"], {}, 2, "Did you mean 'copilot'"),
        (["run", "hi", "-a", "asistant"], {}, 2, "Did you mean 'assistant'"),
        (["run", "hi", "--model", "anthropic:some"], {}, 2, "ANTHROPIC_API_KEY"),
        (["run", "hi"], {"AIRWING_AGENTS": "broken"}, 2, "broken.py, line 1"),
        (["run", "hi"], {"AIRWING_DATA_DIR": "broken.py/data"}, 2, "Set AIRWING_DATA_DIR"),
        (["jobs"], {}, 2, "Set AIRWING_REDIS_URL"),
    ],
)
def test_bad_input_is_named(cli, arguments, env, code, words):
    Path("broken.py").write_text("1 / 0")
    done = cli(*arguments, code=code, **env)
    assert words in done.stderr.splitlines()[-1]
    assert len(done.stderr.splitlines()) <= 2
    assert not done.stdout
    assert not cli.processes()


@pytest.mark.parametrize("other", ["--dry-run", "--from=files=redis"])
def test_record_only_refuses_the_options_of_a_move(invoke, other):
    done = invoke("migrate", "--record-only", other)
    assert done.exit_code == 2 and "cannot go with" in done.stderr


def test_an_unreachable_redis_is_named_without_its_password(cli):
    said = cli("run", "hi", code=6, AIRWING_REDIS_URL=f"redis://:hunter2@127.0.0.1:{free_port()}").stderr
    assert "Cannot reach Redis" in said
    assert "hunter2" not in said


def test_a_worker_never_falls_back_to_the_offline_model(shared):
    assert "No model is set" in shared("worker", code=2, AIRWING_MODEL="", AIRWING_AGENTS="").stderr


def test_dotenv_fills_the_environment_without_overriding_it(shared):
    Path(".env").write_text("FROM_FILE=file\nFROM_BOTH=file\n")
    Path("tells.py").write_text("import os; raise ValueError((os.environ['FROM_FILE'], os.environ['FROM_BOTH']))")
    assert "('file', 'shell')" in shared("worker", code=2, AIRWING_AGENTS="tells", FROM_BOTH="shell").stderr


def test_a_closed_pipe_is_no_error_message(shared, fleet):
    fleet.client.knowledge().add("long", "line\n" * 500_000)
    command = [sys.executable, "-m", "airwing.cli", "collections", "get", "default", "long"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=shared.environment()) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_help_loads_nothing_slow(cli):
    done = cli("--help", PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"rich", "pydantic", "redis", "celery", "asyncio", "airwing.records"}
    assert "Steer a job:" in done.stdout
