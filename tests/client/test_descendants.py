"""A job's info shows the calls that wait for a person anywhere below it."""

from dataclasses import replace

import pytest

from airwing.client.blocking import inner
from airwing.testing import InMemoryClient
from support.redis_server import wait_until
from support.team import ASKS, LEAD, hand, submit, waiting_below


@pytest.fixture(autouse=True)
def effects(monkeypatch, tmp_path):
    monkeypatch.setenv("EFFECTS_FILE", str(tmp_path / "effects.log"))


def test_the_top_job_lists_its_descendants_calls_apart_from_its_own(serve):
    client = serve(LEAD)
    job = submit(client, [ASKS, hand("middle", [ASKS, hand("leaf", ASKS)])])
    of_child, of_grandchild = waiting_below(job, 2)
    (own,) = wait_until(lambda: job.info().pending)
    agents = [client.job(call.job_id).info().agent for call in (own, of_child, of_grandchild)]
    assert agents == ["lead", "middle", "leaf"]
    assert client.job(of_child.job_id).info().children_pending == (of_grandchild,)
    (listed,) = client.jobs(agent="lead")
    assert (listed.pending, listed.children_pending) == ((own,), ())
    with pytest.raises(TimeoutError, match=f"call {of_grandchild.id} of its sub-agent {of_grandchild.job_id}"):
        job.result(timeout=0)

    for call in (of_grandchild, of_child, own):
        client.job(call.job_id).approve(call.id)
    assert (job.result(60).output, job.info().children_pending) == ("did it", ())


def test_only_a_job_that_may_have_unfinished_children_costs_a_listing(monkeypatch):
    with InMemoryClient([LEAD]) as client:
        childless, parent, ended = (
            submit(client, step) for step in (ASKS, hand("middle", ASKS), hand("middle", "Hi."))
        )
        wait_until(lambda: childless.info().pending)
        calls = waiting_below(parent, 1)
        ended.result(60)

        store, listings = inner(childless)._store, []
        jobs, job = store.jobs, store.job
        monkeypatch.setattr(store, "jobs", lambda *arguments: listings.append(arguments) or jobs(*arguments))
        assert childless.info().children_pending == ended.info().children_pending == () and not listings

        async def as_released(job_id):
            return replace(await job(job_id), has_children=None)

        monkeypatch.setattr(store, "job", as_released)
        assert ended.info().children_pending == () and not listings
        assert parent.info().children_pending == calls
