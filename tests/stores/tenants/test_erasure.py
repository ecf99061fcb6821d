"""After `erase()`, no store holds anything of the tenant, and everybody else has all that they had."""

import asyncio
from itertools import count

import pytest
from sqlalchemy import MetaData, select

from airwing.client import Forbidden, StoreUnavailable
from airwing.client.blocking import THREAD, inner
from airwing.client.client import backend_of
from airwing.records import ErasureReport
from airwing.stores.archive.mover import Mover
from airwing.stores.archive.tables import SCHEMA
from airwing.stores.redis import scripts
from airwing.stores.tenants.erasure import resume_erasures
from airwing.stores.tenants.stores import TenantStores
from airwing.testing import InMemoryClient
from support.agents import call, script
from support.archives import tiers_on
from support.fleet import Fleet
from support.redis_server import RedisServer, wait_until
from support.serving import pending
from support.stored import everything_in
from support.tenant_agents import AGENTS

WAITER = {"agent": "waiter", "mode": "navigator"}


def plant(operator, marker):
    """A tenant of that name, with it in every kind of name and text. Returns the sessions that stay busy."""
    operator.tenant(marker, max_cost=50, max_running=5).create_key(marker)
    client = operator.for_tenant(marker)
    client.knowledge(marker).add(marker, f"About {marker}.", metadata={marker: marker})
    assert client.knowledge(marker).search(marker)
    client.notebook(marker).save(marker, marker)
    client.group(marker, max_cost=9), client.group(f"{marker} unused", max_running=1)
    steps = [call("save_note", key=marker, content=marker), call("delegate", task=script(marker))]
    named = {"metadata": {marker: marker}, "files": {f"{marker}.txt": marker}, **WAITER}
    client.submit(script(steps), session=marker, **named).result(60)
    client.submit(script(marker), idempotency_key=marker, group=marker, **named).result(60)
    client.session(marker).fork(name=f"{marker} fork")
    waiting = client.submit(script(call("guarded", label="x")), session=f"{marker} busy", **named)
    pending(waiting), waiting.send(marker)
    client.submit(marker, session=f"{marker} busy", agent=marker)
    list(client.updates(marker, timeout=0))
    stores = backend_of(inner(client)).stores
    stores.blobs.put(THREAD.wait(stores.sessions.reserve(f"{marker} reserved")), "blob", marker.encode())
    return {f"{marker}\x1f{marker} {name}" for name in ("busy", "reserved")}


def report(tenant):
    return ErasureReport(tenant=tenant, jobs=5, cancelled=2, sessions=5, collections=1, notebooks=1, keys=1)


def files_with(marker, folder):
    return [path for path in folder.rglob("*") if path.is_file() and marker.encode() in path.read_bytes()]


def snapshot(server):
    """Redis's memory as it would be saved, with the bytes of any entry that a stream has only marked as deleted."""
    server.redis.config_set("rdbcompression", "no")
    server.redis.save()
    return (server.folder / "dump.rdb").read_bytes().decode("latin-1")


def test_nothing_of_a_tenant_is_left_in_any_store(tmp_path_factory, tmp_path, namespace, database_url):
    (tmp_path / "bucket").mkdir()
    options = {"blob_url": f"file://{tmp_path}/bucket", "data_dir": tmp_path / "data"}
    options |= {"document_store": "sql", "note_store": "sql"} if "postgres" in database_url else {}
    with (
        RedisServer(tmp_path_factory.mktemp("redis")) as server,
        tiers_on(server, namespace, database_url, **options) as tiers,
    ):
        operator = tiers.client
        busy = plant(operator, "zebrafish") | plant(operator, "okapi")
        tiers.archive_all(but=busy)
        operator.for_tenant("zebrafish").session("zebrafish").fork(name="again")  # in both tiers now
        operator.for_tenant("zebrafish").session("again").delete()
        kept, spent = operator.for_tenant("okapi").session("okapi").export(), operator.usage([])

        def holders(marker):
            with tiers.archive.database.read(SCHEMA) as connection:
                (tables := MetaData()).reflect(connection)
                rows = [
                    row
                    for t in tables.sorted_tables
                    if "namespace" in t.c
                    for row in connection.execute(select(t).where(t.c.namespace == namespace))
                ]
            texts = {"redis": everything_in(server.redis, namespace) + snapshot(server), "sql": repr(rows)}
            return {name for name, text in texts.items() if marker in text} | {
                p.relative_to(tmp_path).parts[0][:4] for p in files_with(marker, tmp_path)
            }

        assert holders("zebrafish") >= {"redis", "sql", "buck", "data"}
        assert operator.tenant("zebrafish").erase() == report("zebrafish")
        assert holders("zebrafish") == set()
        assert operator.for_tenant("okapi").session("okapi").export() == kept and operator.usage([]) == spent
        assert (
            {job.tenant for job in operator.jobs()}
            == {u.tenant for u in operator.updates("all", timeout=0)}
            == {"okapi"}
        )
        assert [row.tenant for row in operator.usage(["tenant"])] == [None, "okapi"]
        assert operator.tenant("zebrafish").erase() == ErasureReport(tenant="zebrafish")
        assert operator.for_tenant("zebrafish").submit(script("Anew."), session="zebrafish", **WAITER).result(60)


def test_a_copy_that_a_mover_left_in_the_archive_is_erased_too(redis_server, namespace, tmp_path, monkeypatch):
    with tiers_on(redis_server, namespace, f"sqlite:///{tmp_path}/a.db") as tiers:
        (acme := tiers.client.for_tenant("acme")).submit(script("Done."), session="s", **WAITER).result(60)
        monkeypatch.setattr(Mover, "_drop", lambda self, claims: 0)
        write = Mover._copy
        monkeypatch.setattr(
            Mover,
            "_copy",
            lambda self, claims: (write(self, claims), tiers.redis.delete(tiers.key("session:acme\x1fs")))[0],
        )
        Mover(tiers.archive, 0).move_batch()
        assert tiers.rows() and not acme.sessions()
        tiers.client.tenant("acme").erase()
        assert tiers.rows() == {}


def test_erasing_works_in_memory():
    with InMemoryClient(AGENTS) as operator:
        plant(operator, "zebrafish")
        assert operator.tenant("zebrafish").erase() == report("zebrafish")
        client = operator.for_tenant("zebrafish")
        assert (
            operator.tenants() == operator.jobs() == client.collections() == client.notebook("zebrafish").keys() == []
        )


def test_an_erasure_that_is_cut_off_at_any_script_is_finished_by_another(client, redis_server, namespace, monkeypatch):
    """One tenant is cut off again and again, each time one script later."""
    plant(client, "zebrafish")
    stores, start, me = backend_of(inner(client)).stores, scripts.start, object()
    acme, left = client.for_tenant("zebrafish"), [0]

    async def dying(connection, name, *arguments, **named):
        answer = await start(connection, name, *arguments, **named)
        if name.startswith(("tenants/", "delete", "list_sessions")) and name != "tenants/claim_erasure":
            left[0] -= 1
            if left[0] == 0:
                raise StoreUnavailable(me)
        return answer

    monkeypatch.setattr(scripts, "start", dying)
    left[0] = 1
    with pytest.raises(StoreUnavailable):
        client.tenant("zebrafish").erase()
    assert client.tenants()[0].erasing and client.tenant("zebrafish").keys() == []
    for write in (
        lambda: acme.submit("Go."),
        lambda: acme.knowledge().add("a", "A."),
        lambda: acme.notebook("n").save("a", "A."),
    ):
        with pytest.raises(Forbidden, match="erasure"):
            write()
    for point in count(1):
        if not redis_server.redis.zadd(f"{namespace}:v1:erasing", {"zebrafish": 0}, xx=True, ch=True):
            break
        left[0] = point
        THREAD.wait(_quietly(resume_erasures(stores)))
    wait_until(lambda: "zebrafish" not in everything_in(redis_server.redis, namespace))
    assert point > 5


async def _quietly(work):
    await asyncio.gather(work, return_exceptions=True)


def test_a_job_or_a_request_that_outlasts_the_erasure_does_not_bring_the_tenant_back(client):
    client.tenant("acme", weight=2).erase()
    late = TenantStores(backend_of(inner(client)).stores, "acme", create=False)
    for write in (
        lambda: late.notebook("n").save("a", "A.", 3, 0),
        lambda: late.library.collection("c").add("a", "A."),
    ):
        with pytest.raises(Forbidden):
            write()
    acme = client.for_tenant("acme")  # nor does an application that tidies up after it
    acme.knowledge().remove("a"), acme.knowledge().delete(), acme.notebook("n").delete("a"), acme.session("s").delete()
    assert client.tenants() == []


def test_on_real_workers_a_takeover_keeps_the_tenant_and_erasure_reaches_each_hosts_index(
    redis_server, namespace, tmp_path
):
    env = {
        "AIRWING_LEASE_SECONDS": "2",
        "AIRWING_MODE": "navigator",
        "AIRWING_DATA_DIR": str(host := tmp_path / "host"),
    }
    with Fleet(redis_server.url, namespace, tmp_path, **env) as fleet:
        first, acme = fleet.start(), fleet.client.for_tenant("acme")
        tenant = fleet.client.tenant("acme", max_running=1)
        acme.knowledge().add("a", "About zebrafish.")
        steps = (
            call("lookup", label="a", gate="g"),
            call("search_knowledge", query="zebrafish"),
            call("effect", label="b", gate="never"),
        )
        job = acme.submit(script(*steps), agent="actor", mode="navigator")
        wait_until(fleet.effects)
        first.kill(), fleet.start(), fleet.open_gate("g")
        wait_until(lambda: "b" in fleet.effects())
        assert job.info().attempts == 2 and tenant.info().running == 1 and files_with("zebrafish", host)
        assert tenant.erase().cancelled == 1
        wait_until(lambda: not files_with("zebrafish", host) and fleet.client.workers()[-1].running == 0)
        assert "zebrafish" not in everything_in(redis_server.redis, namespace)
