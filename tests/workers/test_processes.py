"""Real workers: modes, queues, a takeover, and what stops one from starting."""

import signal

import psutil
import pytest

from support.agents import call, script
from support.redis_server import free_port, wait_until


def test_a_job_waits_for_a_worker_and_higher_priorities_go_first(fleet):
    jobs = [
        fleet.client.submit(script(call("effect", label=priority)), agent="actor", priority=priority)
        for priority in ("low", "normal", "high")
    ]
    assert {(job.info().status, job.info().reason) for job in jobs} == {("queued", "no_worker")}
    with pytest.raises(TimeoutError, match=r"queued \(no_worker\)"):
        jobs[0].result(timeout=0.01)
    worker = fleet.start("--concurrency", "1")
    assert [job.result(60).output for job in jobs] == ["did low", "did normal", "did high"]
    assert fleet.effects() == ["high", "normal", "low"]

    # With its one slot, the worker runs a parent and its children without a deadlock.
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0 and not fleet.client.workers()
    fleet.fork("--concurrency", "1", "--mode", "navigator")
    children = [call("delegate", task=script(call("effect", label=label))) for label in "ab"]
    assert fleet.client.submit(script(children), agent="actor", mode="navigator").result(60).output == "did b"


def test_running_jobs_fill_the_slots_and_take_no_thread_each(fleet):
    worker = fleet.fork("--concurrency", "100", MODEL_SECONDS="3600")
    for _ in range(110):
        fleet.client.submit(script("Done."), agent="actor")
    wait_until(lambda: fleet.client.workers()[0].running == 100)
    assert psutil.Process(worker.pid).num_threads() < 100
    assert len(fleet.client.jobs(status="queued")) == 10


def test_the_applications_receivers_of_celerys_task_signals_are_called(fleet):
    (module := fleet.folder / "listening.py").write_text(
        "from celery.signals import task_prerun\n"
        "from support.agents import _act, actor\n"
        "@task_prerun.connect\n"
        "def record(**_): _act('prerun', '')\n"
    )
    worker = fleet.fork(AIRWING_AGENTS=str(module))
    assert fleet.client.submit(script(call("effect", label="tool")), agent="actor").result(60).output == "did tool"
    assert fleet.effects()[0] == "prerun"
    worker.terminate()
    assert worker.wait(60) == 0


def test_a_killed_workers_job_is_taken_over_and_no_step_is_repeated(fleet):
    for worker in [fleet.fork(wait=False, AIRWING_LEASE_SECONDS="2") for _ in range(2)]:
        fleet.ready(worker)
    step = [call("effect", label="two", gate="g"), call("lookup", label="three", gate="g")]
    job = fleet.client.submit(script(call("effect", label="one"), step, call("effect", label="four")), agent="actor")
    wait_until(lambda: len(fleet.effects()) == 3)
    fleet.process_of(job.info().worker).kill()
    fleet.open_gate("g")

    assert (job.result(60).output, job.info().steps, job.info().attempts) == ("did four", 4, 2)
    lookups = [line for line in fleet.effects() if line.startswith("three")]
    assert [line for line in fleet.effects() if line not in lookups] == ["one", "two", "four"]
    assert len(lookups) == 2 and lookups[0] == lookups[1], "the idempotent call runs again, under the same key"
    outcomes = [(e.name, e.outcome) for e in job.events() if e.type == "call_finished"]
    assert sorted(outcomes) == [("effect", "ok"), ("effect", "ok"), ("effect", "unknown"), ("lookup", "ok")]


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"AIRWING_MODE": "pilto"}, "Did you mean 'pilot'"),
        ({"AIRWING_REDIS_URL": "redis://:hunter22@127.0.0.1:PORT"}, "Cannot reach Redis"),
    ],
)
@pytest.mark.parametrize("celery", [False, True])
def test_a_worker_that_could_do_no_work_says_why_and_exits(fleet, env, words, celery):
    env = {name: value.replace("PORT", str(free_port())) for name, value in env.items()}
    worker = fleet.start(wait=False, celery=celery, **env)
    assert worker.wait(60) != 0
    assert words in worker.output() and len(worker.output().splitlines()) <= 2
    assert "hunter22" not in worker.output()


def test_a_recycled_child_signs_off_without_waiting_for_a_drain(fleet):
    fleet.start(
        "--pool=prefork", "--concurrency=1", "--max-tasks-per-child=1", celery=True, AIRWING_LEASE_SECONDS="300"
    )
    served = set()
    for _ in range(3):
        (job := fleet.client.submit(script("Done."), agent="actor")).result(60)
        worker = next(event.worker for event in job.events() if event.type == "job_started")
        assert not served & {worker, *(info.id for info in fleet.client.workers())}
        served.add(worker)
