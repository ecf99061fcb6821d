"""Tenants through the clients, with a worker: what is theirs alone, and what they may spend."""

from datetime import UTC, datetime, timedelta

import pytest

from airwing.client import Client, ConfigError, Conflict, Forbidden, InvalidInput, JobFailed, NotFound
from airwing.client.blocking import inner
from airwing.client.client import backend_of
from airwing.stores import RedisSessionStore
from airwing.stores.protocols.filters import filter_keeper_of
from airwing.stores.protocols.listings import lister_of
from airwing.stores.protocols.progress import progress_feed_of
from airwing.stores.protocols.unread import unread_keeper_of
from airwing.stores.protocols.usage import require_usage_keeper
from airwing.stores.protocols.waits import wait_keeper_of
from airwing.stores.redis import scripts
from airwing.stores.redis.connection import Script
from airwing.stores.tenants.cursors import Cursors
from airwing.testing import InMemoryClient
from support.agents import call, script
from support.serving import parked, pending, serving
from support.stored import dump, everything_in
from support.tenant_agents import AGENTS

WAITER = {"agent": "waiter", "mode": "navigator"}


def results(job):
    job.result(60)
    return [event.content for event in job.events() if event.type == "call_finished"]


@pytest.mark.parametrize("on_redis", [True, False])
def test_the_same_names_are_other_things_for_each_tenant_and_for_the_operator(on_redis, connection):
    with serving(AGENTS, connection if on_redis else None) as operator:
        clients = {None: operator, "acme": operator.for_tenant("acme"), "a:b ü": operator.for_tenant("a:b ü")}
        names = {"session": "chat", "notebook": "team", "group": "batch", "idempotency_key": "k", **WAITER}
        for number, client in enumerate(clients.values()):
            client.knowledge().add("fact", f"The code is doc{number}.")
            client.notebook("team").save(f"key{number}", f"note{number}")
        for number, (tenant, client) in enumerate(clients.items()):
            reads = [call("search_knowledge", query="code"), call("recall_notes")]
            job = client.submit(script([*reads, call("delegate", task=script(reads[0]))], "Done."), **names)
            seen = " ".join(results(job))
            assert [seen.count(f"doc{n}") + seen.count(f"note{n}") for n in range(3)] == [
                3 * (n == number) for n in range(3)
            ]
            assert ((info := job.info()).tenant, info.session, info.group) == (tenant, "chat", "batch")
            assert (
                [each.id for each in client.jobs(session="chat")]
                == [job.id]
                == [each.id for each in client.jobs(group="batch")]
            )
            assert {(each.id, each.tenant) for each in client.sessions()} == {
                ("chat", tenant),
                (client.jobs(parent=job.id)[0].id, tenant),
            }
            assert client.group("batch").info().jobs == 1 and client.collections() == ["default"]
            assert [each.id for each in client.group("batch").as_completed(5)] == [job.id]
        assert [job.tenant for job in operator.jobs()] == [name for name in reversed(clients) for _ in range(2)]
        assert operator.jobs(tenant="acme") == clients["acme"].jobs() != []
        assert [(row.tenant, row.calls) for row in operator.usage(["tenant"])] == [(None, 4), ("a:b ü", 4), ("acme", 4)]
        assert [row.calls for row in clients["acme"].usage([])] == [4]
        assert [tenant.name for tenant in operator.tenants()] == ["a:b ü", "acme"]


def test_tools_and_hooks_know_the_tenant():
    with InMemoryClient(AGENTS, tenant="acme") as client:
        job = client.submit(script(call("whose")), agent="signer", session="s")
        assert job.result(60).output == "acme s for acme"


def test_a_tenant_and_the_operator_follow_a_tools_progress(client):
    job = client.for_tenant("acme").submit(script(call("whose"), call("build", label="a")), agent="reporter")
    parked(job, "callback")
    for handle in (job, client.job(job.id)):
        events = handle.events(deltas=True, follow=False)
        assert [event.text for event in events if event.type == "call_progress"] == ["Looking."]


def test_the_operator_steers_and_retries_a_tenants_job_as_that_tenants(client):
    acme = client.for_tenant("acme")
    job = client.job(
        acme.submit(
            script(call("guarded", label="x"), call("build", label="y"), "Done."), session="s", group="g", **WAITER
        ).id
    )
    job.approve(pending(job)[0].id)
    job.cancel()
    retry = client.job(job.id).retry()
    assert ((info := retry.info()).tenant, info.session, info.group) == ("acme", "s", "g")
    assert acme.job(job.id).retry().id == retry.id and client.sessions() == []


def test_each_tenant_has_a_feed_of_its_own_and_the_operator_has_all(client, redis_server, namespace):
    clients = {"acme": client.for_tenant("acme"), "other": client.for_tenant("other"), None: client}
    for each in clients.values():
        each.submit(script("Done."), session="secret-name", metadata={"n": 1}, **WAITER).result(60)
    for tenant, each in clients.items():
        updates = list(each.updates("mailer", timeout=0))
        assert [(u.tenant, u.session, u.metadata) for u in updates] == [
            (name, "secret-name", {"n": 1}) for name in ([tenant] if tenant else clients) for _ in range(3)
        ]
        for update in updates[1:]:
            update.ack()
        assert [update.id for update in each.updates("mailer", timeout=0)] == [updates[0].id]
    assert str(dump(redis_server.redis, namespace)["v1:changes"]).count("secret-name") == 3  # the operator's own


def test_a_tenants_cursors_page_its_listings_and_are_not_the_fleets_serials(client):
    acme = client.for_tenant("acme")
    for _ in range(5):
        for each in (acme, client):
            each.submit("Later.", delay=3_600)
    for listing in (acme.jobs, acme.sessions, lambda **page: acme.jobs(text="later", **page)):
        items = page = listing(limit=2)
        while page.cursor:
            assert int(page.cursor) > 1_000
            items += (page := listing(limit=2, cursor=page.cursor))
        assert [item.id for item in items] == [job.id for job in client.jobs()][1::2]
    cursors = Cursors(b"secret", "acme")
    assert all(cursors.reveal(cursors.hide(serial)) == serial for serial in (0, 1, 2**24, 2**48 - 1))


def test_a_shared_collection_can_be_read_and_not_changed(client, tmp_path):
    client.knowledge("handbook").add("rules", "Refunds take eleven days.")
    acme, other = client.for_tenant("acme"), client.for_tenant("other")
    tenant, shared = client.tenant("acme", shared_knowledge=["handbook"]), acme.knowledge("handbook")
    search = script(call("search_knowledge", query="refunds"))
    assert "eleven" in results(acme.submit(search, knowledge="handbook", **WAITER))[0]
    assert "eleven" not in str(other.submit(search, knowledge="handbook", **WAITER).result(60).output)
    assert (acme.collections(), other.collections()) == (["handbook"], [])
    (tmp_path / "a.txt").write_text("Mine.")
    writes = [lambda: shared.add("rules", "None."), lambda: shared.remove("rules"), shared.delete]
    writes += [lambda: shared.set_language("german"), lambda: shared.set_embedding_model(None)]
    for write in (*writes, lambda: shared.ingest(tmp_path / "a.txt")):
        with pytest.raises(Forbidden, match="the operator's"):
            write()
    assert client.knowledge("handbook").keys() == ["rules"]
    tenant.clear("shared_knowledge")
    assert shared.get("rules") is None
    shared.add("own", "Mine.")
    with pytest.raises(Conflict, match="would hide"):
        client.tenant("acme", shared_knowledge=["handbook"])


@pytest.mark.parametrize("period", ["day", "month"])
def test_at_max_cost_jobs_fail_by_name_and_a_retry_goes_on_in_the_next_period(client, redis_server, namespace, period):
    tenant, acme = client.tenant("acme", max_cost=0.03, period=period), client.for_tenant("acme")
    acme.submit(script(call("delegate", task=script("Deep."))), session="s", **WAITER).result(60)
    fork = acme.session("s").fork()
    with pytest.raises(JobFailed, match="for its tenant") as caught:
        (job := acme.submit(script("Done."), session=fork.id)).result(60)
    assert caught.value.reason == "tenant_max_cost" and (info := tenant.info()).cost == 0.03
    assert timedelta(0) < info.period_ends_at - datetime.now(UTC) <= timedelta(1 if period == "day" else 31)
    assert client.for_tenant("other").submit(script("Done."), **WAITER).result(60)

    redis_server.redis.hincrby(f"{namespace}:v1:tenant:acme", period, -1)  # as if that was spent in the period before
    assert tenant.info().cost == 0 and job.retry().result(60).output == "Done." and tenant.info().cost == 0.01


def test_the_scripts_months_are_the_calendars(connection):
    source = Script("sessions/prelude", "sessions/tenants", constants=scripts._CONSTANTS).source
    source += "\nfor i, day in ipairs(list) do now = day * 86400000 list[i] = periods().month end return list"
    days = [datetime(1999, 12, 1, tzinfo=UTC) + timedelta(number) for number in range(40_000)]
    numbers = [int(day.timestamp()) // 86_400 for day in days]
    months = connection.call("EVAL", source, 0, connection.keys.prefix, 0, *numbers)
    assert {month - 12 * day.year - day.month for month, day in zip(months, days, strict=True)} == {-3}


def test_settings_are_kept_until_they_are_cleared(client):
    assert client.tenant("acme").info().created_at is None and client.tenants() == []
    client.tenant("acme", weight=2.5, max_running=4, agents=["waiter"], modes="Navigator")
    tenant = client.tenant("acme", max_queued=9, max_cost=5, agents=[])
    info = tenant.info()
    assert (info.weight, info.max_running, info.max_queued, info.max_cost) == (2.5, 4, 9, 5)
    assert (info.agents, info.modes, info.period) == ((), ("navigator",), "month")
    with pytest.raises(Forbidden):
        client.for_tenant("acme").submit("Go.", **WAITER)
    tenant.clear("weight", "agents", "max_cost")
    assert ((info := tenant.info()).weight, info.agents, info.max_cost, info.max_running) == (1, None, None, 4)


BAD = [{"weight": 0}, {"weight": 1e9}, {"weight": float("nan")}, {"max_running": 1.5}, {"max_queued": True}]
BAD += [{"max_cost": "5"}, {"period": "week"}, {"agents": 5}, {"agents": ["a\nb"]}, {"max_costs": 5}]


def test_bad_settings_and_names_are_refused(client):
    for options in BAD:
        with pytest.raises(InvalidInput):
            client.tenant("acme", **options)
    for name in ("", "a\x1fb", "x" * 129, 7):
        for use in (client.tenant, client.for_tenant, lambda name: client.jobs(tenant=name)):
            with pytest.raises(InvalidInput):
                use(name)
    with pytest.raises(InvalidInput):
        client.for_tenant(None)  # which must not quietly be the operator
    for use in (client.session, client.knowledge, client.notebook, client.group):
        with pytest.raises(InvalidInput):
            use("acme\x1fchat")
    with pytest.raises(InvalidInput, match="max_cost"):
        client.tenant("acme").clear("max_costs")
    assert client.tenants() == []


def test_only_a_keys_hash_is_stored_and_only_its_tenant_revokes_it(client, redis_server, namespace):
    tenant = client.tenant("acme")
    key = tenant.create_key("backend", scopes=["submit", "read"])
    assert key.secret[4:] not in everything_in(redis_server.redis, namespace) + repr(key)
    assert tenant.keys() == [key] and tenant.keys()[0].secret is None and key.scopes == ("read", "submit")
    for scopes in ([], ["admin"]):
        with pytest.raises(InvalidInput):
            tenant.create_key("other", scopes)
    assert [client.tenant(name).revoke_key(key.id) for name in ("other", "acme", "acme")] == [False, True, False]


def test_no_tenant_is_made_while_a_worker_of_version_0_1_runs(redis_server, namespace):
    redis_server.redis.zadd(
        heartbeats := f"{namespace}:v1:heartbeats", {"old": 1e15}
    )  # all that its heartbeat has of ours
    acme = Client(redis_server.url, namespace=namespace, tenant="acme")
    for write in (lambda: acme.submit("Go."), lambda: acme.knowledge().add("a", "A.")):
        with pytest.raises(Conflict, match="upgraded"):
            write()
    redis_server.redis.zrem(heartbeats, "old")
    acme.submit("Go.")
    assert redis_server.redis.get(f"{namespace}:format") == b"2"
    with pytest.raises(NotFound):  # and not Archived: format 2 need not have an archive
        acme.job("unknown").info()


def test_a_session_store_of_ones_own_says_that_it_keeps_no_tenants(redis_server, namespace, tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text("class Store: ...\n")
    monkeypatch.setenv("AIRWING_SESSION_STORE", f"{tmp_path}/own.py:Store")
    with pytest.raises(ConfigError, match="own session store"):
        Client(redis_server.url, namespace=namespace, tenant="acme")


def test_tenants_work_on_a_subclass_that_has_the_protocols_signatures(client, connection):
    class Subclass(RedisSessionStore):
        async def list_sessions(self, below, limit):
            return await super().list_sessions(below, limit)

        async def pending_jobs(self, cursor, limit):
            return await super().pending_jobs(cursor, limit)

        async def daily_usage(self, first, last):
            return await super().daily_usage(first, last)

    backend_of(inner(client)).stores.sessions = Subclass(connection)
    acme = client.for_tenant("acme")
    for each in (client, acme):
        each.submit(script("Done."), session="chat", **WAITER).result(60)
    assert [session.tenant for session in acme.sessions()] == ["acme"] and acme.usage([])[0].calls == 1
    assert {row.tenant: row.calls for row in client.usage(["tenant"])} == {"acme": 1, None: 1}
    assert connection.thread.wait(backend_of(inner(acme)).stores.sessions.pending_jobs(None, 1)) == ([], 0)
    assert client.tenant("acme").erase().sessions == 1


def test_a_tenants_store_has_every_optional_ability_that_a_client_uses(client):
    store = backend_of(inner(client.for_tenant("acme"))).stores.sessions
    probes = (filter_keeper_of, lister_of, progress_feed_of, require_usage_keeper, unread_keeper_of, wait_keeper_of)
    assert [probe.__name__ for probe in probes if probe(store) is not store] == []
