"""A worker is killed at the two points where a parent and its named child meet."""

from airwing.client.blocking import THREAD, inner
from support.agents import call
from support.proxy import Proxy, write_of
from support.redis_server import wait_until
from support.team import hand, submit

NAVIGATOR = ("--mode", "navigator")
TEAM = {"AIRWING_AGENTS": "support.team", "AIRWING_LEASE_SECONDS": "3600"}


def crash_before_commit(fleet, redis_server, namespace, job, text):
    """Run a worker until it is about to commit an event that holds `text`, and then requeue the job."""

    def breaks(command):
        return "before" if write_of(command) == "commit" and any(text in part for part in command) else None

    with Proxy(redis_server.port, breaks, lambda: worker.kill()) as proxy:
        worker = fleet.fork(*NAVIGATOR, "--concurrency", "1", wait=False, AIRWING_REDIS_URL=proxy.url, **TEAM)
        wait_until(lambda: worker.poll() is not None, 60)

    def requeued():
        """Sweeps here, since a new worker waits for some seconds before its first takeover."""
        redis_server.redis.zadd(f"{namespace}:v1:leases", {job.id: 0}, xx=True)
        THREAD.wait(inner(job)._backend.queue.sweep({}, take_over=True))
        return job.info().status == "queued"

    wait_until(requeued, 60)


def test_takeovers_give_a_call_one_child_and_its_file_one_version(fleet, redis_server, namespace):
    work = call("effect", label="once"), call("write_file", path="report.md", content="Fine."), "Made."
    job = submit(fleet.client, hand("middle", *work))

    # The child is submitted and the wait is not logged. The next worker's agent no longer has that sub-agent.
    crash_before_commit(fleet, redis_server, namespace, job, b"call_waiting")
    (child,) = fleet.client.jobs(parent=job.id)
    without = fleet.fork(*NAVIGATOR, NO_SUBAGENTS="1", **TEAM)
    wait_until(lambda: job.info().reason == "child", 60)
    without.kill()
    without.wait()
    assert fleet.client.job(child.id).info().status == "queued"

    # The child's file is copied, and the result is not logged.
    crash_before_commit(fleet, redis_server, namespace, job, b"[Saved report.md")
    session = fleet.client.session(job.id)
    assert session.files() == []

    fleet.fork(*NAVIGATOR, NO_SUBAGENTS="1", **TEAM)
    assert job.result(60).output == "Made.\n[Saved report.md (version 1, 5 bytes).]"
    assert [(file.version, session.read_file(file.path)) for file in session.files()] == [(1, "Fine.")]
    assert (len(fleet.client.jobs(parent=job.id)), fleet.effects(), job.info().attempts) == (1, ["once"], 3)
