"""What a receiver gets, and when."""

import logging
import os
import signal
import ssl
import threading
from base64 import b64decode
from collections import Counter
from itertools import chain

from aiohttp import ClientOSError, web
from standardwebhooks import Webhook

from airwing.config.settings import WebhookSettings
from airwing.models.http.pool import close_models
from airwing.records.disclosure import WITHHELD
from airwing.stores.redis import webhooks as store
from airwing.testing import InMemoryClient, ScriptedModel, ToolCall
from airwing.workers import Agent, Blocked, Hook, Redact
from airwing.workers.services.webhooks.sender import Sender
from support.agents import call, script
from support.archives import tiers_on
from support.redis_server import wait_until
from support.serving import calling, pending
from support.stored import everything_in
from support.waiting_agents import waiter
from support.webhooks import Receiver, audit, hang, new_secret

QUICK = {"backoff_seconds": 0.01}
ENDS = {"statuses": "succeeded,failed,cancelled"}


def run(client, *steps, **options):
    (job := client.submit(script(*steps or ["Done."]), agent="waiter", **options)).result(60)
    return job


def cancelled(client, number=1):
    """Jobs that have had two changes, and cost no step."""
    jobs = [client.submit("Later.", delay=600) for _ in range(number)]
    for job in jobs:
        job.cancel()
    return jobs


def changes_of(client):
    return list(client.updates("audit", timeout=0))


def test_each_change_arrives_signed_with_the_status_and_reason_that_it_had(worker, receiver):
    client = worker(receiver.env())
    job = client.submit(script(call("guarded", label="a")), agent="waiter", metadata={"order": "é\u2028"})
    [asked] = pending(job)
    waiting = receiver.wait_for(job, "job.waiting")[-1]
    job.approve(asked.id)
    requests = receiver.wait_for(job)
    assert [each.type[4:] for each in requests] == ["queued", "running", "waiting", "queued", "running", "succeeded"]
    assert (waiting.data["reason"], waiting.data["pending"]) == ("approval", [asked.to_dict()])
    assert all(each.type == f"job.{each.data['status']}" for each in requests)
    assert requests[-1].data == job.info().to_dict() and list(requests[-1].json) == ["type", "timestamp", "data"]
    assert audit(receiver, changes_of(client)) == []
    assert len({each.raw.transport for each in requests}) == 1, "one connection serves them all"


def test_the_in_memory_client_sends_and_resends_while_agent_run_sends_nothing(monkeypatch, receiver):
    for name, value in receiver.env(give_up_seconds=0, statuses="running").items():
        monkeypatch.setenv(name, value)

    def use_a_client() -> str:
        """Lasts for several polls, during which the `Agent.run` around it is running."""
        with InMemoryClient([waiter]) as client:
            job = run(client)
            [failed] = wait_until(lambda: client.webhooks() and client.webhook("app").failed())
            receiver.answer = lambda request: 200
            assert client.webhook("app").resend(failed.id)
            return receiver.wait_for(job, "job.running")[0].data["id"]

    receiver.answer = lambda request: 500
    job_id = Agent("outer", model=calling(ToolCall("use_a_client", {})), tools=[use_a_client]).run("Go.").output
    assert [each.data["id"] for each in receiver.requests] == [job_id, job_id]


def test_the_in_memory_client_leaves_out_an_endpoint_on_another_host(monkeypatch, receiver, caplog):
    for name, value in (receiver.env() | receiver.env("shop", url="https://shop.invalid/t0ken")).items():
        monkeypatch.setenv(name, value)
    with InMemoryClient() as client:  # it gets no job, so nothing is sent in any case
        assert [info.name for info in wait_until(client.webhooks)] == ["app"]
    assert "Webhook shop gets nothing" in caplog.text and "t0ken" not in caplog.text


def test_retries_keep_the_id_the_body_and_each_jobs_order(worker, receiver):
    tries = Counter()

    def fail_twice(request):
        tries[request.id] += 1
        return 503 if tries[request.id] <= 2 else 200

    receiver.answer = fail_twice
    worker(receiver.env(**QUICK))
    client = worker(receiver.env(**QUICK))
    for job in [run(client) for _ in range(5)]:
        receiver.wait_for(job)
    assert audit(receiver, changes := changes_of(client)) == [] and list(tries.values()) == [3] * 15

    receiver.requests.reverse()
    assert audit(receiver, changes), "the audit sees disorder"
    receiver.requests[:] = receiver.requests[:0:-1]
    assert len(audit(receiver, changes)) == 1, "and a loss"


def test_a_killed_workers_deliveries_are_sent_by_another(forking_fleet, receiver):
    forking_fleet.env |= receiver.env(timeout=1, **QUICK) | {"AIRWING_LEASE_SECONDS": "1"}
    first = forking_fleet.fork()

    async def kill(request):
        os.kill(first.pid, signal.SIGKILL)
        await hang(request)

    receiver.answer = kill
    jobs = cancelled(forking_fleet.client, 10)
    first.wait()
    receiver.answer = lambda request: 200
    forking_fleet.fork()
    for job in jobs:
        receiver.wait_for(job, "job.cancelled")
    assert audit(receiver, changes_of(forking_fleet.client)) == [] and receiver.requests[0].status is None


def test_a_hung_endpoint_holds_up_no_job_and_no_other_endpoint(worker, receiver):
    with Receiver(hang) as hung:
        client = worker(receiver.env() | hung.env("hung", timeout=120, concurrency=3))
        cancelled(client, 5)
        wait_until(lambda: len(hung.requests) >= 3)
        receiver.wait_for(run(client))
        assert len(hung.requests) == 3


def test_a_delivery_that_always_fails_holds_up_only_its_own_job(worker, receiver, monkeypatch):
    monkeypatch.setattr(store, "PAUSE_AFTER_FAILURES", 2)
    receiver.answer = lambda request: 500 if request.data["metadata"] else 200
    client = worker(receiver.env(**QUICK))
    stuck = run(client, metadata={"poison": True})
    wait_until(lambda: client.webhook("app").info().errors > 2)
    assert client.webhook("app").info().state == "failing"
    receiver.wait_for(run(client))
    assert {each.type for each in receiver.requests if each.data["id"] == stuck.id} == {"job.queued"}


def test_a_title_is_withheld_until_on_input_has_passed_it(worker, receiver):
    checking, checked = threading.Event(), threading.Event()

    class Gate(Hook):
        def on_input(self, ctx, text, source):
            if "Block" in text:
                raise Blocked("No.")
            checking.set()
            checked.wait(60)
            return text

    agent = Agent("cards", model=ScriptedModel(lambda _: "Done."), hooks=[Gate(), Redact({"card": r"4111\d+"})])
    client = worker(receiver.env(), [agent])
    job = client.submit("Charge 4111222233334444.", agent="cards")
    receiver.wait_for(job, "job.running")
    assert checking.wait(60) and "4111222233334444" in job.info().title
    checked.set()
    assert [each.data["title"] for each in receiver.wait_for(job)] == ["", "", "Charge [card]."]
    receiver.wait_for(client.submit("Block 4111222233334444.", agent="cards"), "job.failed")
    (never_started := client.submit("Drop 4111222233334444.", agent="cards", delay=600)).cancel()
    receiver.wait_for(never_started, "job.cancelled")
    assert not any(b"4111222233334444" in each.body for each in receiver.requests)


def test_a_sub_agents_changes_are_sent_and_a_replays_are_not(worker, receiver):
    client = worker(receiver.env(**ENDS))
    job = run(client, call("delegate", task=script("Child.")), mode="navigator")
    job.replay().result(60)
    receiver.wait_for(last := run(client))
    wait_until(lambda: not client.webhook("app").info().pending)
    [child] = client.jobs(parent=job.id)
    parents = {each.data["id"]: each.data["parent"] for each in receiver.requests}
    assert parents == {child.id: job.id, job.id: None, last.id: None}


def test_a_tenants_endpoint_gets_only_that_tenants_jobs_and_none_of_the_operators_details(worker, receiver):
    with Receiver() as own:
        client = worker(receiver.env() | own.env("acme", tenant="acme") | own.env("unborn", tenant="nobody"))
        others = [run(client), run(client.for_tenant("globex"))]
        job = client.for_tenant("acme").submit("Go.", agent="missing", session="chat")
        shown, whole = (each.wait_for(job, "job.failed")[-1].data for each in (own, receiver))
        assert all(receiver.wait_for(other) for other in others)
    assert {(each.data["id"], each.data["worker"]) for each in own.requests} == {(job.id, None)}
    assert "missing" in whole["error"] and shown == whole | {"error": WITHHELD}
    assert (shown["tenant"], shown["session"]) == ("acme", "chat")


def test_a_new_endpoint_starts_with_its_worker_and_a_removed_one_resumes_where_it_was(worker, receiver, connection):
    run(worker({}))
    worker.stop()
    *_, (_, old_change) = connection.call("XRANGE", feed := connection.keys("changes"), "-", "+")
    connection.pipeline([("DEL", feed), ("XADD", feed, "1-0", *chain(*old_change.items()))])  # long ago
    receiver.wait_for(first := run(worker(receiver.env(**ENDS))))
    worker.stop()
    while_removed = run(client := worker({}))
    assert (client.webhook("app").info().pending, len(receiver.requests)) == (0, 1)
    worker(receiver.env(**ENDS))
    receiver.wait_for(while_removed)
    receiver.wait_for(elsewhere := run(client))  # on the worker that lacks the endpoint
    assert [each.data["id"] for each in receiver.requests] == [first.id, while_removed.id, elsewhere.id]


def test_a_backlog_follows_a_changed_url_but_not_to_another_tenant(worker, receiver):
    with Receiver(lambda request: 500) as old:
        client = worker(old.env(give_up_seconds=0, **ENDS))
        own, other = run(client.for_tenant("acme")), run(client.for_tenant("globex"))
        wait_until(lambda: client.webhook("app").info().failed == 2)
        worker.stop()
    assert client.webhook("app").resend_all() == 2  # now, so that the worker that stopped has claimed neither
    worker(receiver.env(tenant="acme", give_up_seconds=0, **ENDS))
    [failed] = wait_until(client.webhook("app").failed)
    assert receiver.wait_for(own) == receiver.requests
    assert failed.job_id == other.id and "TENANT" in failed.error


def test_during_a_rotation_either_secret_verifies(worker, receiver):
    client = worker(receiver.env(secret=f"{(new := new_secret())}, {receiver.secret}", **ENDS))
    [request] = receiver.wait_for(run(client))
    assert Webhook(new).verify(request.body, dict(request.raw.headers)) == request.json


async def endless(request):
    await (response := web.StreamResponse()).prepare(request.raw)
    while True:
        await response.write(b"x" * 65_536)


async def stalled(request):
    await web.StreamResponse().prepare(request.raw)
    await hang(request)


def hang_up(request):
    request.raw.transport.close()
    return hang(request)


def test_each_kind_of_answer_is_bounded_and_described_without_a_secret(worker, caplog, redis_server, namespace):
    caplog.set_level(logging.DEBUG, "airwing")
    with Receiver() as target:
        answers = {
            "redirect": lambda _: web.Response(status=307, headers={"Location": target.url}),
            "echo": lambda request: web.Response(status=500, reason="t0ken", text=str(request.raw.url)),
            "hang": hang,
            "hangup": hang_up,
            "garbage": lambda request: request.raw.transport.write(b"t0ken\r\n\r\n") or hang(request),
            "endless": endless,
            "stalled": stalled,
        }
        with Receiver(lambda request: answers[request.raw.query["to"]](request)) as receiver, Receiver() as gone:
            gone.__exit__()
            server, variables = receiver.url.replace("//", "//user:pa55word€%2F@"), {}
            urls = {name: f"{server}/t0ken?to={name}&sig=t0ken" for name in answers}
            for name, url in (urls | {"refused": f"{gone.url}/t0ken", "tls": server.replace("http", "https")}).items():
                timeout = 0.5 if name in ("hang", "stalled") else 120
                variables |= receiver.env(name, url=url, timeout=timeout, give_up_seconds=0, **ENDS)
            cancelled(client := worker(variables))
            wait_until(lambda: all(info.delivered or info.failed for info in client.webhooks()))
    assert {info.name: info.last_error for info in client.webhooks()} == {
        "redirect": "HTTP 307. Redirects are not followed.",
        "echo": "HTTP 500.",
        "hang": "No answer within 0.5 seconds.",
        "hangup": "The server closed the connection without an answer.",
        "garbage": "The request failed (ClientResponseError).",
        "refused": "Connection refused.",
        "tls": "The TLS handshake failed.",
        "endless": None,
        "stalled": None,
    }
    credentials = b64decode(receiver.requests[0].raw.headers["authorization"].removeprefix("Basic "))
    assert target.requests == [] and credentials.decode() == "user:pa55word€/"
    logged = [record.getMessage() for record in caplog.records if record.name.startswith("airwing")]
    seen = f"{logged} {client.webhooks()} {everything_in(redis_server.redis, namespace)}"
    assert "webhook echo failed. HTTP 500." in seen
    assert [secret for secret in ("t0ken", "pa55word", receiver.secret[6:]) if secret in seen] == []


def test_a_connection_that_breaks_after_it_opened_is_described_by_its_cause():
    describe = Sender(WebhookSettings(url="https://127.0.0.1", secret=new_secret()))._describe
    (alert := ClientOSError(1, "certificate required")).__cause__ = ssl.SSLError(1)
    assert describe(alert) == "The TLS handshake failed."
    assert describe(ClientOSError(None, "Can not write")) == "The server closed the connection without an answer."


async def test_the_back_off_starts_at_seconds_doubles_and_obeys_retry_after(receiver):
    sender = Sender(WebhookSettings(url=receiver.url, secret=receiver.secret))

    async def backoff(number, **headers):
        receiver.answer = lambda _: web.Response(status=429, headers=headers)
        outcome = await sender.send(store.Attempt("msg_1", "", None, number, b'{"type": "", "data": {}}'))
        return outcome.backoff_seconds

    for number, least in ((1, 2), (2, 4), (3, 8), (11, 2_048)):
        assert least <= await backoff(number) <= 1.1 * least
    assert await backoff(12) == await backoff(5_000) == await backoff(1, **{"Retry-After": "999999"}) == 3_600
    assert await backoff(1, **{"Retry-After": "90"}) == 90 and await backoff(1, **{"Retry-After": "soon"}) < 3
    await close_models()


async def test_a_proxy_is_used_and_is_named_when_a_request_fails(receiver, monkeypatch):
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)

    async def error(proxy, url):
        monkeypatch.setenv("ALL_PROXY", proxy)
        sender = Sender(WebhookSettings(url=url, secret=receiver.secret))
        return (await sender.send(store.Attempt("msg_1", "", None, 1, b'{"type": "", "data": {}}'))).error

    with Receiver() as gone:
        pass
    assert await error(receiver.url, signed := f"{gone.url}/a%7Eb?sp=%2Frun&sig=%2B") == ""
    assert [each.raw.raw_path for each in receiver.requests] == [signed], "the URL is sent as it was typed"
    assert (await error(gone.url, receiver.url)).startswith("Connection refused. The request went to the environment's")
    assert (await error(receiver.url, gone.url.replace("http", "https"))).startswith("The proxy answered HTTP ")
    await close_models()


def test_a_job_that_is_archived_or_deleted_before_its_change_is_read_still_sends_it(
    worker, receiver, redis_server, namespace, tmp_path, monkeypatch
):
    worker(receiver.env(**ENDS))
    worker.stop()
    with tiers_on(redis_server, namespace, url := f"sqlite:///{tmp_path}/archive.db") as tiers:
        deleted, archived = tiers.run("One."), tiers.run("Two.", metadata={"a": 1})
        tiers.client.session(deleted.id).delete()
        tiers.archive_all()
    monkeypatch.setenv("AIRWING_DATABASE_URL", url)
    client = worker(receiver.env(**ENDS))
    assert receiver.wait_for(archived)[0].data == client.job(archived.id).info().to_dict()
    known = {"id": deleted.id, "session": deleted.id, "status": "succeeded", "metadata": {}, "deleted": True}
    assert receiver.wait_for(deleted)[0].data == known | dict.fromkeys(["reason", "parent", "tenant"])
