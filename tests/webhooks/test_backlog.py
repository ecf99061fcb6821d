"""The store's rules, with the test in the place of a worker: claims, pauses, limits, giving up and erasure."""

import pytest
from sqlalchemy import event

from airwing.client import Client, Forbidden, InvalidInput, NotFound
from airwing.client.blocking import THREAD
from airwing.config.settings import WebhookSettings
from airwing.stores.redis import webhooks
from airwing.stores.redis.sessions import RedisSessionStore
from airwing.stores.redis.webhooks import Outcome, WebhookStore
from airwing.workers.services.webhooks.messages import message_for
from support.archives import tiers_on
from support.redis_server import RedisServer, wait_until
from support.stored import dump
from support.webhooks import new_secret

FOR_EVER = 3_600


class Driver:
    """Takes a worker's steps for the endpoint `app`, one at a time. It sends no request."""

    def __init__(self, server, namespace):
        self.client = Client(server.url, namespace=namespace)
        self.store = WebhookStore(RedisSessionStore(server.url, namespace=namespace))
        self.webhook, self._server, self._namespace = self.client.webhook("app"), server, namespace
        self.configure()

    def configure(self, **fields):
        self.settings = WebhookSettings(url="http://127.0.0.1", secret=new_secret(), **fields)
        return self.poll()

    def poll(self):
        return THREAD.wait(self.store.poll({"app": self.settings}, None))[0]

    def read(self):
        return THREAD.wait(self.store.read_changes("app", self.settings))

    def add(self, batch):
        messages = [message_for("app", change, for_tenant=False) for change in batch.changes]
        THREAD.wait(self.store.add("app", batch, messages))

    def submit(self, number=1, client=None, **options):
        jobs = [(client or self.client).submit("Later.", delay=600, **options) for _ in range(number)]
        self.read_all()
        return jobs

    def read_all(self):
        while batch := self.read():
            self.add(batch)

    def exchange(self, *outcomes, room=100, lease=FOR_EVER):
        return THREAD.wait(self.store.exchange("app", self.settings, outcomes, room, lease))

    def fail(self, attempts, backoff=0):
        self.exchange(*(Outcome(attempt, "HTTP 500.", backoff) for attempt in attempts), room=0)

    def keys(self):
        return [key[3:] for key in dump(self._server.redis, self._namespace) if "webhook" in key or "deliver" in key]


def changed_at(driver, job):
    return next(update.time for update in driver.client.updates(job.id, timeout=0) if update.job_id == job.id)


@pytest.fixture
def driver(redis_server, namespace):
    return Driver(redis_server, namespace)


def test_each_step_is_safe_to_repeat_and_leaves_nothing_behind(driver):
    driver.client.for_tenant("acme").submit("Later.", delay=600).cancel()
    batch = driver.read()
    assert driver.read() is None, "one worker reads at a time"
    driver.add(batch)
    [expired] = driver.exchange(lease=0)
    [second] = driver.exchange()
    driver.fail([expired])
    assert driver.exchange() == [], "an expired claim does not release the current one"
    driver.fail([second, second])
    [third] = driver.exchange()
    assert (third.id, third.body, third.number) == (expired.id, expired.body, 3)
    [last] = driver.exchange(Outcome(third))
    assert driver.exchange(Outcome(third)) == driver.exchange(Outcome(last)) == []
    driver.add(batch)
    info = driver.webhook.info()
    assert (info.pending, info.delivered, info.errors) == (0, 2, 1) and driver.keys() == ["webhook:app", "webhooks"]


def test_changes_that_an_endpoint_does_not_want_are_passed_in_one_step(driver):
    driver.configure(statuses="cancelled")
    job = driver.client.submit("Later.", delay=600)
    assert driver.read().changes == [] and driver.poll() == (False, False)
    job.cancel()
    assert [each.change.status for each in driver.read().changes] == ["cancelled"]


def test_a_dead_endpoint_gets_single_probes_of_the_newest_job_until_one_succeeds(driver, monkeypatch):
    monkeypatch.setattr(webhooks, "PAUSE_AFTER_FAILURES", 3)
    driver.configure(backoff_seconds=0.01)
    driver.submit(3)
    driver.fail(driver.exchange())
    [*_, newest] = driver.submit(3)
    [probe] = wait_until(driver.exchange)
    assert newest.id.encode() in probe.body and driver.webhook.info().state == "paused"
    driver.configure(backoff_seconds=FOR_EVER)
    driver.fail(wait_until(driver.exchange))
    assert driver.exchange() == [] and driver.poll() == (False, False)
    assert len(driver.exchange(Outcome(probe))) == 5 and driver.webhook.info().state != "paused"


def test_a_paused_endpoints_deliveries_give_up_without_an_attempt(driver, monkeypatch):
    monkeypatch.setattr(webhooks, "PAUSE_AFTER_FAILURES", 1)
    driver.submit(3)
    driver.fail(driver.exchange(room=1))
    driver.configure(give_up_seconds=0)
    assert sorted((each.attempts, each.error) for each in driver.webhook.failed()) == [
        *[(0, "Not sent, since the endpoint was paused after this error: HTTP 500.")] * 2,
        (1, "HTTP 500."),
    ]
    assert driver.webhook.resend_all() == 3 and len(driver.exchange()) == 1, "a resend brings the next probe forward"


def test_a_jobs_next_change_is_tried_once_the_one_before_has_given_up(driver):
    driver.configure(give_up_seconds=0)
    driver.submit()[0].cancel()
    driver.read_all()
    driver.fail(queued := driver.exchange(), FOR_EVER)
    driver.fail(cancelled := driver.exchange(), FOR_EVER)
    assert [each.type for each in driver.webhook.failed()] == ["job.cancelled", "job.queued"]
    assert driver.webhook.resend_all() == 2 and driver.webhook.resend(queued[0].id) is False
    [first] = driver.exchange()
    [second] = driver.exchange(Outcome(first))
    assert [(each.id, each.body) for each in (first, second)] == [(each.id, each.body) for each in queued + cancelled]
    with pytest.raises(NotFound, match="no delivery"):
        driver.webhook.resend(first.id)


@pytest.mark.parametrize(("limit", "value"), [("MAX_DELIVERIES", 2), ("MAX_DELIVERY_BYTES", 15_000)])
def test_a_full_backlog_leaves_changes_in_the_feed_and_a_full_failed_list_drops_its_oldest(
    driver, monkeypatch, limit, value
):
    monkeypatch.setattr(webhooks, limit, value)
    driver.configure(give_up_seconds=0)
    jobs = [driver.submit(metadata={"padding": "x" * 10_000})[0].id for _ in range(3)]
    assert (driver.webhook.info().pending, driver.webhook.info().full, driver.poll()) == (2, True, (False, True))
    for _ in jobs:
        driver.fail(driver.exchange(room=1))
        driver.read_all()
    assert len(kept := [each.job_id for each in driver.webhook.failed()]) == 2 and kept[0] == jobs[2]
    assert (driver.webhook.info().pending, driver.webhook.info().dropped) == (0, 1)


def test_many_failed_deliveries_are_paged_resent_and_deleted_in_batches(driver):
    driver.configure(give_up_seconds=0)
    jobs = driver.submit(230)
    driver.fail(driver.exchange(room=20))
    for _ in range(3):
        driver.poll()
    first = driver.webhook.failed(limit=150)
    rest = driver.webhook.failed(limit=150, cursor=first.cursor)
    assert sorted(each.job_id for each in first + rest) == sorted(job.id for job in jobs) and rest.cursor is None
    assert driver.webhook.resend_all() == driver.webhook.info().pending == 230
    driver.webhook.delete()
    assert driver.keys() == driver.client.webhooks() == []


def test_old_failures_and_then_an_endpoint_that_no_worker_has_are_pruned(driver, redis_server, namespace):
    driver.configure(give_up_seconds=0)
    driver.submit(3, driver.client.for_tenant("acme"))
    driver.fail(attempts := driver.exchange(room=2))
    redis_server.redis.hset(f"{namespace}:v1:delivery:{attempts[0].id}", "failed", 1)
    THREAD.wait(driver.store.prune())
    assert [each.id for each in driver.webhook.failed()] == [attempts[1].id]
    redis_server.redis.hset(f"{namespace}:v1:webhook:app", "seen", 1)
    assert driver.webhook.info().state == "unserved"
    THREAD.wait(driver.store.prune())
    assert driver.keys() == []


def test_erasing_a_tenant_removes_the_bytes_of_its_deliveries_even_those_being_read(tmp_path, namespace):
    with RedisServer(tmp_path, "--rdbcompression", "no") as server:
        (driver := Driver(server, namespace)).configure(give_up_seconds=0)
        doomed, marked = driver.client.for_tenant("zebrafish"), {"metadata": {"secret": "axolotl"}}
        jobs = driver.submit(3, doomed, **marked)
        driver.fail(driver.exchange(room=1))
        in_flight = driver.exchange(room=1)
        driver.submit(1, driver.client.for_tenant("kept"))
        doomed.submit("Later.", delay=600, **marked)
        late = driver.read()

        def found():
            server.redis.save()
            saved = (tmp_path / "dump.rdb").read_bytes().decode("latin-1")
            return [text for text in ("zebrafish", "axolotl", *(job.id for job in jobs)) if text in saved]

        assert len(found()) == 5
        driver.client.tenant("zebrafish").erase()
        driver.add(late)
        driver.fail(in_flight)
        driver.read_all()
        assert found() == [] and [each.tenant for each in driver.exchange()] == ["kept"]
        assert (driver.webhook.info().pending, driver.webhook.info().failed) == (1, 0)


def test_the_oldest_wait_is_a_pending_deliverys_or_that_of_a_change_still_in_the_feed(driver):
    assert driver.webhook.info().oldest_pending_at is None
    first = driver.client.submit("Later.", delay=600).info()
    assert (driver.webhook.info().pending, driver.webhook.info().oldest_pending_at) == (0, changed_at(driver, first))
    driver.read_all()
    queued_at = driver.webhook.info().oldest_pending_at
    second = driver.client.submit("Later.", delay=600).info()
    assert driver.webhook.info().oldest_pending_at == queued_at
    driver.exchange(*map(Outcome, driver.exchange()))
    assert driver.webhook.info().oldest_pending_at == changed_at(driver, second)
    driver.read_all()
    driver.exchange(*map(Outcome, driver.exchange()))
    assert driver.webhook.info().oldest_pending_at is None


def test_a_batch_of_archived_jobs_takes_one_query_and_a_deleted_job_none(driver, redis_server, namespace, tmp_path):
    with tiers_on(redis_server, namespace, f"sqlite:///{tmp_path}/archive.db") as tiers:
        driver.store, queries = WebhookStore(tiers.stores.sessions), []
        driver.configure(statuses="succeeded")

        def read():
            with tiers.archive.read() as connection:
                engine = connection.engine
            event.listen(engine, "before_cursor_execute", record := lambda *args: queries.append(args[2]))
            driver.add(batch := driver.read())
            event.remove(engine, "before_cursor_execute", record)
            return [each.job for each in batch.changes]

        tiers.client.session(tiers.run("Deleted.").id).delete()
        assert (read(), queries) == ([None], [])

        jobs = [tiers.run("Done.") for _ in range(8)]
        tiers.archive_all()
        assert read() == [job.info() for job in jobs]
        assert sum("fields" in query for query in queries) == 1

        kept, deleted = tiers.run("Kept."), tiers.run("Deleted once archived.")
        tiers.archive_all()
        tiers.client.session(deleted.id).delete()
        assert read() == [kept.info(), None]


def test_a_tenant_and_bad_arguments_are_refused(driver):
    acme = driver.client.for_tenant("acme")
    for refused in (acme.webhooks, lambda: acme.webhook("app")):
        with pytest.raises(Forbidden, match="operator"):
            refused()
    typo = driver.client.webhook("ap")
    for unknown in (typo.info, typo.failed, typo.resend_all, typo.delete, lambda: typo.resend("msg_1")):
        with pytest.raises(NotFound, match="Did you mean 'app'"):
            unknown()
    for bad in ({"limit": 0}, {"limit": 1_001}, {"cursor": "x"}):
        with pytest.raises(InvalidInput):
            driver.webhook.failed(**bad)
