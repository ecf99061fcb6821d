"""A short run of the chaos driver."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.postgres import postgres_folder
from support.redis_server import redis_program

DRIVER = Path(__file__).parents[2] / "benchmarks" / "chaos"
EXERCISED = (
    *("approvals", "approvals with edits", "children", "sleeps"),
    *("callbacks", "callbacks before their tool returned", "callbacks sent again", "callbacks timed out"),
    *("texts redacted", "blocked calls", "rewritten calls", "outputs checked"),
)
EXERCISED_BY_ALL = (
    *("follow-ups to an archived session", "jobs of acme", "jobs of the erased tenant", "cents spent by globex"),
    *("reads of a collection", "calls on another tenant's job refused", "updates in a tenant's own feed"),
    *("webhooks owed to endpoint all", "webhooks owed to endpoint acme", "webhook requests refused or cut off"),
    *("schedules", "files submitted", "files returned", "jobs followed"),
)


@pytest.mark.timeout(400)
def test_a_mix_of_every_fault_loses_nothing_and_repeats_nothing(tmp_path):
    redis_program()
    command = [sys.executable, DRIVER, "--jobs", "300", "--faults", "14", "--keep", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert (report["jobs"], report["faults"]["total"], report["violations"]) == (300, 14, {})
    assert [name for name in EXERCISED if not report["counts"].get(name)] == []
    assert report["takeover seconds"]["count"]
    assert set(report["failures"]) <= {"max_attempts"}


def test_the_driver_runs_and_audits_every_feature():
    redis_program()
    postgres_folder()
    command = [sys.executable, DRIVER, "--all", "--jobs=12", "--faults=0", "--workers=2", "--seed=197"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = json.loads(done.stdout)["counts"]
    assert counts["sessions compared"] == 12
    assert [name for name in EXERCISED_BY_ALL if not counts.get(name)] == []
