"""Which job a job was made from, and retries and messages that are safe to repeat."""

import json
from dataclasses import replace

import pytest

from airwing.client import Conflict, InvalidInput, Limits, NotFound
from airwing.client.blocking import inner
from airwing.client.client import backend_of
from airwing.records import Page
from airwing.testing import InMemoryClient
from support.agents import call
from support.archives import tiers_on
from support.released_store import ReleasedStore


@pytest.fixture
def tiers(redis_server, namespace, tmp_path):
    with tiers_on(redis_server, namespace, f"sqlite:///{tmp_path}/airwing.db") as tiers:
        yield tiers


def stopped(client, **options):
    (job := client.submit("Go.", agent="nobody", delay=600, **options)).cancel()
    return job


def origin(job):
    return job.info().origin, job.info().origin_kind


@pytest.mark.parametrize("tenant", [None, "acme"])
def test_derived_jobs_are_found_in_both_tiers_until_they_are_deleted(tiers, tenant):
    client = tiers.client.for_tenant(tenant) if tenant else tiers.client
    first = stopped(client, metadata={"origin": "x"})
    (retry := first.retry()).cancel()
    fork = stopped(client, session="fork", forked_from=first.id)
    expected = [(None, None), (first.id, "retry"), (first.id, "fork")]

    def derived():
        page = first.derived(limit=1)
        return [job.id for job in (*page, *(first.derived(cursor=page.cursor) if page.cursor else ()))]

    for move in (lambda: None, tiers.archive_all, lambda: stopped(client, session="fork")):
        move()
        assert [origin(job) for job in (first, retry, fork)] == expected
        assert derived() == [fork.id, retry.id] and not retry.derived()
    client.session("fork").delete()
    assert derived() == [retry.id] and "by-origin" not in tiers.kinds()


def test_another_tenants_job_is_no_origin(tiers):
    acme, rival = map(tiers.client.for_tenant, ("acme", "rival"))
    own = stopped(acme)
    assert origin(stopped(rival, forked_from=own.id)) == origin(stopped(rival, forked_from="none")) == (None, None)
    assert not own.derived()
    for read in (rival.job(own.id).derived, rival.job(own.id).messages):
        with pytest.raises(NotFound):
            read()


def test_a_child_has_no_origin_and_a_retry_of_version_0_1_has_one(tiers):
    first = stopped(tiers.client)
    fork = tiers.run(call("delegate", task='["Deep."]'), mode="navigator", forked_from=first.id)
    assert [(child.origin, child.origin_kind) for child in tiers.client.jobs(parent=fork.id)] == [(None, None)]

    (retry := first.retry()).cancel()
    tiers.redis.hset(tiers.key(f"job:{retry.id}"), "spec", json.dumps({"retry_of": first.id}))
    tiers.redis.zrem(tiers.key(f"by-origin:{first.id}"), retry.id)
    assert origin(retry) == (first.id, "retry")
    assert [job.id for job in first.derived()] == [fork.id, retry.id]
    full = first.derived(limit=1)
    last = first.derived(limit=1, cursor=full.cursor)
    assert ([job.id for job in full], [job.id for job in last], last.cursor) == ([fork.id], [retry.id], None)


def test_a_store_that_knows_no_origins_still_gives_them_and_keeps_keys():
    class WithoutOrigins(ReleasedStore):
        async def job(self, job_id):
            job = await self._inner.job(job_id)
            return job and replace(job, info=replace(job.info, origin=None, origin_kind=None))

        async def jobs(self, *arguments):
            page = await self._inner.jobs(*arguments)
            return Page((replace(info, origin=None, origin_kind=None) for info in page), page.cursor)

    with InMemoryClient() as client:
        stores = backend_of(inner(client)).stores
        stores.sessions = WithoutOrigins(stores.sessions)
        first = stopped(client)
        (retry := first.retry(idempotency_key="a")).cancel()
        [name] = {client.session(first.id).fork(idempotency_key="a").id for _ in range(2)}
        fork = stopped(client, session=name, forked_from=first.id)
        assert [origin(job) for job in (retry, fork)] == [(first.id, "retry"), (first.id, "fork")]
        assert [job.id for job in first.derived()] == [retry.id] == [first.retry(idempotency_key="a").id]


def test_a_retrys_key_gives_that_retry_however_it_has_ended(tiers):
    first = stopped(tiers.client)
    (retry := first.retry(Limits(max_steps=3), idempotency_key="a")).cancel()
    (second := first.retry(idempotency_key="b")).cancel()
    tiers.archive_all()
    assert [first.retry(idempotency_key=key).id for key in "ab"] == [retry.id, second.id]
    assert origin(second) == (retry.id, "retry")
    with pytest.raises(Conflict, match=f"key made job {retry.id}"):
        first.retry(Limits(max_steps=4), idempotency_key="a")


def test_a_messages_key_sends_it_once_for_as_long_as_the_job_is_kept(tiers):
    job = tiers.submit("Go.", delay=600)
    job.send("One.", idempotency_key="a")
    job.send("Two.")
    tiers.redis.hset(tiers.key(f"job:{job.id}"), "sent_keys", 1000)
    with pytest.raises(InvalidInput, match="1,000 messages with a key"):
        job.send("Three.", idempotency_key="b")
    for move in (lambda: tiers.redis.delete(tiers.key(f"sent:{job.id}")), job.cancel, tiers.archive_all):
        move()
        job.send("One.", idempotency_key="a")
        with pytest.raises(Conflict, match="another text"):
            job.send("Other.", idempotency_key="a")
        assert job.messages() == ["One.", "Two."]
    with pytest.raises(Conflict, match="has ended"):
        job.send("Late.")
