"""The commands find the calls that wait in a job's sub-agents."""

import pytest

from support.team import ASKS, hand, submit, waiting_below


@pytest.fixture
def fleet(forking_fleet):
    return forking_fleet


def test_the_top_job_shows_and_decides_the_calls_below_it(airwing, fleet):
    fleet.fork("--mode", "navigator", AIRWING_AGENTS="support.team")
    job = submit(fleet.client, [hand("middle", hand("leaf", ASKS))] * 2)
    first, second = waiting_below(job, 2)
    assert first.id == second.id
    commands = [f"approve {call.job_id} {call.id}" for call in (first, second)]

    for printed in (
        airwing("show", job.id).out,
        airwing("result", job.id, "--timeout", "0.01", code=124).err,
        airwing("approve", job.id, code=2).err,
        airwing("deny", job.id, first.id, code=2).err,
    ):
        assert all(command in printed for command in commands), printed
    assert len(airwing.json("show", job.id)["children_pending"]) == 2

    airwing("deny", first.job_id, first.id)
    assert "is a sub-agent's" in airwing("approve", job.id, first.id, code=2).err
    assert "guarded" in airwing("approve", job.id).err
    job.result(60)
    assert fleet.effects() == ["it"]
