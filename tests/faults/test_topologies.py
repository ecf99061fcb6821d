"""Replicas, Sentinel, TLS, Unix sockets and Cluster, for the client and the worker alike."""

import subprocess
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

import pytest
import redis

from airwing.client import Client, ConfigError, StoreUnavailable
from airwing.client.blocking import THREAD, inner
from airwing.stores.outages import retry_on_outage
from airwing.stores.redis import connection
from support.agents import call
from support.audit import audit
from support.checks import began, outcomes, run, takes_work
from support.forking import ForkingFleet
from support.proxy import Proxy
from support.redis_server import RedisServer, free_port, need_program, redis_program, wait_until

LONG = {"AIRWING_LEASE_SECONDS": "3600"}
PASSWORD = "p@ss/w:rd;#?%"
LOGIN = f":{quote(PASSWORD, safe='')}@"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve_redis(stack, tmp_path_factory):
    def serve(*options):
        options = ("--repl-diskless-sync-delay", "0", *map(str, options))
        return stack.enter_context(RedisServer(tmp_path_factory.mktemp("redis"), *options))

    return serve


@pytest.fixture
def fleet_at(stack, namespace, tmp_path):
    return lambda url: stack.enter_context(ForkingFleet(url, namespace, tmp_path, **LONG))


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """Self-signed, for 127.0.0.1. The file holds its key too."""
    need_program("openssl")
    path = tmp_path_factory.mktemp("tls") / "redis.pem"
    request = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-days", "2", "-subj", "/CN=test"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "-", "-out", "-"]
    path.write_bytes(subprocess.run([*request, *names], check=True, capture_output=True).stdout)
    return path


def tls_options(certificate, port):
    files = [part for name in ("cert", "key", "ca-cert") for part in (f"--tls-{name}-file", str(certificate))]
    return ["--tls-port", str(port), *files]


def tls_query(certificate):
    return "&".join(f"{name}={certificate}" for name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"))


def in_step(primary):
    """The replica confirms writes."""
    with primary.pipeline(transaction=False) as pipe:
        return pipe.publish("ping", "").execute_command("WAIT", 1, 100).execute()[1] == 1


def serves(fleet):
    """A job with files, its events as they come, and a cancel, which reaches the worker by subscription."""
    worker = fleet.fork()
    job = run(fleet, call("read_file", path="a.txt"), files={"a.txt": "text"})
    assert list(job.events())[-1].output == "text"
    job = run(fleet, call("linger", label="g"))
    began(fleet, "g")
    job.cancel()
    wait_until(lambda: fleet.effects()[-1].startswith("stopped g"))
    assert PASSWORD not in worker.output() and LOGIN not in worker.output()


def test_tls_with_a_client_certificate_and_a_password(serve_redis, fleet_at, certificate):
    serve_redis(*tls_options(certificate, port := free_port()), "--requirepass", PASSWORD)
    url = f"rediss://{LOGIN}127.0.0.1:{port}/3"
    serves(fleet := fleet_at(f"{url}?{tls_query(certificate)}"))

    with pytest.raises(StoreUnavailable, match="certificate verify failed"):
        Client(url).submit("A server that nobody vouches for.")
    worker = fleet.fork(wait=False, AIRWING_REDIS_URL=url)
    assert worker.wait(60) and "certificate verify failed" in worker.output()


def test_a_unix_socket_with_a_password(serve_redis, fleet_at, tmp_path_factory):
    path = tmp_path_factory.mktemp("u") / "a b.sock"
    serve_redis("--unixsocket", path, "--requirepass", PASSWORD)
    serves(fleet_at(f"unix://{LOGIN}{quote(str(path))}?db=3"))
    with pytest.raises(ConfigError, match="refused the credentials"):
        Client(f"unix://:wrong@{quote(str(path))}").submit("Hello.")


@pytest.mark.parametrize("slots", [0, 1])
def test_a_cluster_is_refused_by_name(serve_redis, fleet_at, slots):
    options = ("--cluster-enabled", "yes", "--cluster-port", free_port(), "--cluster-require-full-coverage", "no")
    server = serve_redis(*options)
    if slots:
        server.redis.execute_command("CLUSTER ADDSLOTSRANGE", 0, slots - 1)
    fleet = fleet_at(server.url)
    worker = fleet.fork(wait=False)
    assert worker.wait(60) and "is a Cluster" in worker.output()
    for use in (lambda: run(fleet, "done"), fleet.client.knowledge().keys):
        with pytest.raises(ConfigError, match="is a Cluster"):
            use()
    assert server.redis.dbsize() == 0


def test_a_submit_an_approval_and_a_side_effect_count_only_once_a_replica_has_them(
    serve_redis, fleet_at, stack, monkeypatch
):
    monkeypatch.setenv("AIRWING_WAIT_REPLICAS", "1")
    monkeypatch.setattr("airwing.stores.redis.connection._REPLICA_MILLIS", 1_000)
    primary = serve_redis()
    replication = stack.enter_context(Proxy(primary.port))
    serve_redis("--replicaof", "127.0.0.1", replication.port)
    wait_until(lambda: in_step(primary.redis))
    fleet = fleet_at(primary.url)
    fleet.fork()
    waiting = run(fleet, call("guarded", label="approved"))
    starting = run(fleet, call("linger", label="g"), call("effect", label="started"))
    (pending,) = wait_until(lambda: waiting.info().pending)
    began(fleet, "g")

    replication.cut()
    fleet.open_gate("g")
    writes = [lambda: run(fleet, "done", idempotency_key="k"), lambda: waiting.approve(pending.id)]
    for write in writes * 2:  # a repeat finds its work done and writes nothing, and still must not count
        with pytest.raises(StoreUnavailable, match="0 of 1 Redis replicas"):
            write()
        primary.redis.client_kill_filter(_type="normal", skipme=True)
    wait_until(lambda: "call_started" in [event.type for event in starting.events(follow=False)])
    assert not {"approved", "started"} & set(fleet.effects())

    replication.heal()
    wait_until(lambda: in_step(primary.redis))
    jobs = [writes[0](), waiting, starting]
    assert [job.result(60).output for job in jobs] == ["done", "did approved", "did started"]
    assert len(fleet.client.jobs()) == 3 and audit(fleet, [job.id for job in jobs]).faults == {}


@contextmanager
def sentinel(folder, port, lines):
    (config := folder / f"sentinel-{port}.conf").write_text("\n".join(["bind 127.0.0.1", f"dir {folder}", *lines, ""]))
    process = subprocess.Popen([redis_program(), config, "--sentinel"], stdout=subprocess.DEVNULL)
    try:
        yield
    finally:
        process.kill()
        process.wait()


def attempt(action):
    try:
        return action()
    except redis.RedisError:
        return None


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_a_sentinel_failover_loses_no_acknowledged_job_and_repeats_no_side_effect(
    serve_redis, fleet_at, stack, certificate, tmp_path, monkeypatch, tls
):
    monkeypatch.setenv("AIRWING_WAIT_REPLICAS", "1")
    secure = [free_port() for _ in range(3)]
    shared = ["--requirepass", PASSWORD, "--masterauth", PASSWORD, *(["--tls-replication", "yes"] if tls else [])]
    primary = serve_redis(*shared, *tls_options(certificate, secure[0]))
    port = secure[0] if tls else primary.port
    serve_redis(*shared, *tls_options(certificate, secure[1]), "--replicaof", "127.0.0.1", port)
    wait_until(lambda: attempt(lambda: in_step(redis.Redis("127.0.0.1", primary.port, password=PASSWORD, protocol=2))))

    plain, words = free_port(), tls_options(certificate, secure[2])
    lines = [f"{name[2:]} {value}" for name, value in zip(words[::2], words[1::2], strict=True)]
    lines += [f"port {plain}", "requirepass watch", f"tls-replication {'yes' if tls else 'no'}"]
    lines += [f"sentinel monitor main 127.0.0.1 {port} 1", f'sentinel auth-pass main "{PASSWORD}"']
    stack.enter_context(sentinel(tmp_path, plain, [*lines, "sentinel failover-timeout main 2000"]))
    watch = redis.Redis("127.0.0.1", plain, password="watch", protocol=2, retry=None)
    wait_until(
        lambda: [r for r in attempt(lambda: watch.sentinel_slaves("main")) or () if r["master-link-status"] == "ok"]
    )

    # The first sentinel of the list is down.
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{secure[2] if tls else plain}"
    query = f"master=main&sentinel_password=watch&{tls_query(certificate) if tls else ''}"
    fleet = fleet_at(f"sentinel{'s' * tls}://{LOGIN}{hosts}/3?{query}")
    fleet.env["AIRWING_LEASE_SECONDS"] = "15"  # a job whose last commits the failover drops waits for its lease
    serves(fleet)
    running = run(fleet, call("effect", label="a", gate="after"), call("effect", label="b"))
    wait_until(lambda: "a" in fleet.effects())
    jobs = [running, *(run(fleet, call("effect", label=f"n{n}"), delay=n / 10) for n in range(10))]
    wait_until(lambda: in_step(redis.Redis("127.0.0.1", primary.port, password=PASSWORD, protocol=2)))

    primary.kill()
    watch.sentinel_set("main", "down-after-milliseconds", 1000)
    wait_until(lambda: watch.sentinel_master("main")["port"] != port, 60, "the failover")
    fleet.open_gate("after")
    promoted = watch.sentinel_master("main")["port"]
    watch.sentinel_set("main", "down-after-milliseconds", 60_000)
    serve_redis(*shared, *tls_options(certificate, free_port()), "--replicaof", "127.0.0.1", promoted)

    for job in jobs:
        job.result(60)
    assert (audit(fleet, [job.id for job in jobs]).faults, outcomes(running)) == ({}, ["ok", "ok"])
    takes_work(fleet)


def test_a_primary_that_is_demoted_behind_one_address_is_left_for_the_new_one(serve_redis, fleet_at, stack):
    """As managed services fail over: the name moves, and open connections stay with what is now a replica."""
    old = serve_redis()
    new = serve_redis("--replicaof", "127.0.0.1", old.port)
    address = stack.enter_context(Proxy(old.port))
    fleet = fleet_at(address.url)
    fleet.fork()
    job = run(fleet, call("effect", label="a", gate="g"), call("effect", label="b"))
    wait_until(lambda: "a" in fleet.effects() and in_step(old.redis))

    new.redis.replicaof("NO", "ONE")
    address.target = new.port
    old.redis.replicaof("127.0.0.1", new.port)
    fleet.open_gate("g")
    assert (job.result(60).output, outcomes(job)) == ("did b", ["ok", "ok"])
    takes_work(fleet)


@pytest.mark.parametrize("has_written", [False, True])
def test_a_client_that_was_cut_off_with_the_old_primary_reads_its_jobs_from_the_new_one(
    serve_redis, stack, tmp_path, monkeypatch, has_written
):
    """Just after a partition ends: the sentinels name another primary, and the old one has yet to be demoted."""
    monkeypatch.setenv("AIRWING_WAIT_REPLICAS", "1")
    monkeypatch.setattr(connection, "_REPLICA_MILLIS", 100)
    old, new, port = serve_redis(), serve_redis(), free_port()
    serve_redis("--replicaof", "127.0.0.1", new.port)
    stack.enter_context(sentinel(tmp_path, port, [f"port {port}", f"sentinel monitor main 127.0.0.1 {old.port} 1"]))
    watch = redis.Redis("127.0.0.1", port, protocol=2, retry=None)
    wait_until(lambda: attempt(watch.ping) and in_step(new.redis))
    client = Client(f"sentinel://127.0.0.1:{port}/0?master=main")
    Client(new.url).notebook("team").save("key", "On the new primary.")
    assert client.jobs() == client.notebook("team").keys() == []
    if has_written:
        with pytest.raises(StoreUnavailable, match="Only 0 of 1"):
            client.submit("Unconfirmed.")

    watch.sentinel_remove("main")
    watch.sentinel_monitor("main", "127.0.0.1", new.port, 1)
    job = THREAD.wait(retry_on_outage(lambda: inner(client).submit("Go.", idempotency_key="k"), 30))
    assert (client.job(job.id).info().status, client.notebook("team").keys()) == ("queued", ["key"])
