"""The archive with real worker processes, of this version and of 0.1."""

import os
import signal
import subprocess
import sys

from airwing.client import Client
from support.agents import call, script
from support.redis_server import wait_until
from support.release import release  # noqa: F401

ACTOR = {"agent": "actor", "mode": "navigator"}
SOON = {"AIRWING_ARCHIVE_AFTER_SECONDS": "0.01"}


def test_a_session_moves_out_and_back_and_its_job_is_taken_over(forking_fleet, redis_server, postgres, monkeypatch):
    fleet, settings = forking_fleet, {"AIRWING_MODE": "navigator", "AIRWING_LEASE_SECONDS": "2", **SOON}
    monkeypatch.setenv("AIRWING_DATABASE_URL", postgres.url())
    client = Client(redis_server.url, namespace=(namespace := fleet.env["AIRWING_NAMESPACE"]))
    first = fleet.fork(**settings)

    def archived():
        wait_until(lambda: not redis_server.redis.keys(f"{namespace}:v1:job:*"), what="the move")

    steps = call("save_note", key="k", content="Kept."), "Done."
    client.submit(script(*steps), session="s", files={"a.txt": "Given."}, **ACTOR).result(60)
    archived()
    reads = call("effect", label="during", gate="g"), call("recall_notes"), call("read_file", path="a.txt")
    job = client.submit(script(*reads), session="s")
    wait_until(fleet.effects)
    first.kill()
    fleet.fork(**settings)
    assert "Given." in job.result(60).output and fleet.effects() == ["during"]
    archived()
    assert "Kept." in str(list(job.events())) and job.info().attempts == 2

    for url, words in (("", "Set AIRWING_DATABASE_URL"), ("sqlite:///other.db", "not the archive")):
        refused = fleet.fork(wait=False, AIRWING_DATABASE_URL=url)
        assert refused.wait(60) == 2 and words in refused.output()


def test_nothing_moves_beside_a_released_worker_and_then_the_release_is_refused(forking_fleet, redis_server, release):  # noqa: F811
    fleet = forking_fleet
    release = release | {"PYTHONPATH": f"{release['PYTHONPATH']}:{fleet.env['PYTHONPATH']}"}
    old = fleet.start(**release)
    job = fleet.client.submit(script("Old."), agent="actor", session="s")
    job.result(60)
    new = fleet.fork(AIRWING_DATABASE_URL="sqlite:///a.db", **SOON)
    wait_until(lambda: "until every worker has been upgraded" in new.output())
    assert job.result().output == "Old."  # this client has no database

    old.send_signal(signal.SIGTERM)
    session = f"{fleet.env['AIRWING_NAMESPACE']}:v1:session:s"
    wait_until(lambda: not redis_server.redis.exists(session), 60, "the move")
    late = fleet.start(wait=False, **release)
    code = "from airwing.client import Client; Client().submit('Afresh?', session='s')"
    env = os.environ | fleet.env | release
    submit = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert "UnsupportedVersion" in submit.stderr and "holds format 2" in submit.stderr
    assert late.wait(60) != 0 and "holds format 2" in late.output() and not redis_server.redis.exists(session)
