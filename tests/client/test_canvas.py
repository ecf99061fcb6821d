"""Agent jobs in an application's chains, chords and beat, on real workers of both Celery apps."""

import runpy
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from celery import Celery, chain, chord
from celery.exceptions import ChordError

from airwing.client import AgentTaskFailed, InvalidInput, agent_task
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.workers import Agent
from support.agents import call, script
from support.fleet import Fleet
from support.redis_server import RedisServer, wait_until
from support.serving import pending

HERE = Path(__file__).parent
ECHO = "from airwing.testing import ScriptedModel\nfrom airwing.workers import Agent\n" + (
    'echo = Agent("echo", model=ScriptedModel(lambda request: request.messages[-1].content.upper()))'
)


@pytest.fixture
def apps(fleet, own_broker, launch, monkeypatch, tmp_path):
    """The application's worker has one slot, so a task that held it while its job waits would stop all others."""
    monkeypatch.setenv("APP_BROKER", own_broker.url)
    (tmp_path / "echo.py").write_text(ECHO)
    fleet.env["AIRWING_AGENTS"] += ",echo.py"

    def start(*arguments, **env):
        return launch("-m", "celery", "-A", "canvas_app", *arguments, PYTHONPATH=str(HERE), **fleet.env | env)

    module = SimpleNamespace(**runpy.run_path(str(HERE / "canvas_app.py")), start=start)
    yield module
    # Or each result that is collected later would try for long to reach this broker.
    module.app.backend.remove_pending_result = lambda result: result


def test_jobs_run_in_chains_and_chords_and_from_beat_and_hold_no_slot(apps, fleet, tmp_path):
    apps.start("worker", "--concurrency", "1", "--without-mingle")
    fleet.start()
    run, give, client = apps.run_agent, apps.give, fleet.client
    echo = lambda *prompt: run.s(*prompt, agent="echo")  # noqa: E731

    # This one waits for a person throughout, and for longer than it was allowed to take to start.
    guarded = run.s(script(call("guarded", label="x")), agent="actor", session="slow")
    assert give.delay(0).get(60) == 0
    expiry = datetime.now(UTC) + timedelta(seconds=5)
    slow = chain(guarded.set(expires=expiry), give.s())()
    waiting = client.job(wait_until(lambda: client.jobs(session="slow"))[0].id)

    assert chain(give.s({"order": 17}), echo("Sum up {this}:"), give.s())().get(60) == 'SUM UP {THIS}:\n\n{"ORDER": 17}'
    assert chain(give.s("whole prompt"), echo())().get(60) == "WHOLE PROMPT"
    assert chord([echo("a"), echo("b"), give.s("c")], echo("Join:"))().get(60) == 'JOIN:\n\n["A", "B", "C"]'

    failing = run.s(script(call("effect", label="1"), "never"), agent="actor", limits={"max_steps": 1})
    with pytest.raises(AgentTaskFailed, match=r"failed \(max_steps\)") as caught:
        chain(failing, echo("unreached")).on_error(apps.note_failure.s())().get(60)
    assert client.job(caught.value.job_id).info().reason == caught.value.reason == "max_steps"
    wait_until(lambda: (path := tmp_path / "failure.txt").exists() and path.read_text() == "AgentTaskFailed max_steps")
    with pytest.raises((AgentTaskFailed, ChordError), match="max_steps"):
        chord([echo("fine"), failing.clone()], echo("unreached"))().get(60)
    with pytest.raises(InvalidInput, match="Did you mean 'agent'"):
        run.delay("x", agnet="echo").get(60)

    for _ in range(3):
        twice = run.apply_async(["once"], {"agent": "echo", "group": "delivered"}, task_id="delivered-thrice")
    assert twice.get(60) == "ONCE"

    apps.start("beat")
    ticks = wait_until(lambda: (jobs := client.jobs(group="beat"))[1:] and jobs, 60)
    assert client.job(ticks[0].id).result(60).output == "from beat"

    wait_until(lambda: datetime.now(UTC) > expiry + timedelta(seconds=0.5))
    waiting.approve(pending(waiting)[0].id)
    assert slow.get(60) == "did x"
    assert len(client.jobs(session="slow")) == len(client.jobs(group="delivered")) == 1
    assert not [job for job in client.jobs(agent="echo") if "unreached" in job.title]


def test_the_task_waits_out_an_outage_of_airwings_redis(apps, tmp_path):
    later = RedisServer(tmp_path)
    with Fleet(later.url, "outage", tmp_path) as fleet:
        apps.start("worker", "--pool", "solo", "--without-mingle", **fleet.env)
        result = apps.run_agent.delay(script("back"), agent="actor")
        wait_until(lambda: result.state == "RETRY", 60)
        with later:
            fleet.start()
            assert result.get(60) == "back" and len(fleet.client.jobs()) == 1


def test_an_eager_app_waits_in_place_and_other_apps_do_not_get_the_task():
    app = Celery(set_as_current=False, broker="memory://")
    app.conf.task_always_eager = True
    with InMemoryClient([Agent("a", model=ScriptedModel(["one", "two"]))]) as client:
        run = agent_task(app, client=client, name="think")
        assert (run.delay("go", agent="a").get(), run("go", agent="a")) == ("one", "two")
        with pytest.raises(InvalidInput, match="Did you mean 'max_steps'"):
            run("go", limits={"max_step": 1})
    assert "think" not in Celery(set_as_current=False).tasks


def test_the_client_does_not_load_celery():
    code = "import sys; from airwing.client import agent_task; assert not {'celery', 'kombu', 'mcp'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
