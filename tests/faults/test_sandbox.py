"""Commands on real workers that are killed or drained, and in jobs that are cancelled."""

import signal

import psutil
import pytest

from support.agents import call
from support.checks import outcomes, run, settle, takes_work
from support.redis_server import wait_until
from support.sandbox import CODE_MODE, Sleepers, bubblewrap  # noqa: F401

CODER = {**CODE_MODE, "AIRWING_LEASE_SECONDS": "3600"}


def shell(command):
    return call("run_command", command=command)


@pytest.mark.usefixtures("bubblewrap")
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "drained"])
def test_a_lost_worker_leaves_no_process_and_its_command_runs_again_on_what_was_committed(
    fleet, redis_server, tmp_path, ending
):
    (temporary := tmp_path / "tmp").mkdir()
    first = fleet.fork(**CODER, AIRWING_DRAIN_SECONDS="0", AIRWING_SANDBOX_PROCESSES="20", TMPDIR=str(temporary))
    sleepers = Sleepers()
    # Only the first worker has so low a limit, so only there does the command hang.
    hanging = f"echo two >> log; if [ $(ulimit -u) -lt 30 ]; then {sleepers.script}; fi"
    job = run(fleet, shell("echo one >> log"), shell(hanging), shell("cat log"), mode="coder")
    wait_until(sleepers.all_began, 60)
    tree = psutil.Process(first.pid).children(recursive=True)
    first.send_signal(ending)  # to the worker alone, and not to its group
    wait_until(lambda: first.poll() is not None and not any(map(is_alive, tree)))
    assert list(temporary.iterdir()) == []

    fleet.fork(**CODER, AIRWING_DATA_DIR=str(tmp_path / "another-host"))
    if ending == signal.SIGKILL:
        settle(redis_server, fleet)
    assert job.result(60).output == "Exit status 0.\none\ntwo"
    assert outcomes(job) == ["ok"] * 3


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.usefixtures("bubblewrap")
def test_waiting_commands_leave_slots_for_other_jobs_and_a_cancel_ends_a_running_one(fleet):
    fleet.fork("--concurrency", "3", **CODER, AIRWING_SANDBOX_CONCURRENCY="1")
    sleepers = Sleepers()
    job = run(fleet, shell(f"touch half-done; {sleepers.script}"), mode="coder")
    wait_until(sleepers.all_began, 60)
    waiting = [run(fleet, shell("echo next"), mode="coder") for _ in range(3)]
    takes_work(fleet, mode="coder")
    assert [outcomes(each) for each in waiting] == [[]] * 3
    job.cancel()
    wait_until(lambda: not sleepers.running())
    assert [each.result(60).output for each in waiting] == ["Exit status 0.\nnext"] * 3
    assert fleet.client.session(job.info().session).files() == []


def test_a_worker_whose_sandbox_cannot_run_does_not_start(fleet):
    worker = fleet.fork(wait=False, **CODER, PATH="/nonexistent")
    assert worker.wait(60)
    assert "The tool group `code` needs a sandbox" in worker.output()
    assert "Traceback" not in worker.output()
