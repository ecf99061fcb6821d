"""The client on threads, loops and forks, and what it costs Redis."""

import asyncio
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from airwing.client import AsyncClient, Client, ConfigError, JobCancelled, StoreUnavailable, UnsupportedVersion
from airwing.client.client import SUBMITS_AT_ONCE, backend_of
from airwing.stores.protocols import signals
from airwing.stores.queue.celery_broker import CeleryBroker
from airwing.stores.redis import subscriber
from airwing.stores.redis.sessions import RedisSessionStore
from support.redis_server import RedisServer, free_port, wait_until


@pytest.fixture
def client(redis_server, namespace):
    return Client(redis_server.url, namespace=namespace)


async def test_the_sync_client_works_inside_a_running_loop(client):
    assert client.submit("Hi.").info().status == "queued"


def test_one_client_serves_many_threads(client):
    with ThreadPoolExecutor(16) as threads:
        assert len(set(threads.map(lambda n: client.submit(str(n)).id, range(100)))) == 100


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_client_works_on_both_sides_of_a_fork(client):
    job = client.submit("Hi.")
    with pytest.raises(TimeoutError):
        job.result(timeout=0.05)

    def in_child():
        job.cancel()
        with pytest.raises(JobCancelled):
            job.result(30)

    (child := multiprocessing.get_context("fork").Process(target=in_child)).start()
    with pytest.raises(JobCancelled):
        job.result(30)
    child.join()
    assert child.exitcode == 0


def test_an_async_client_outlives_its_first_loop(redis_server, namespace):
    client = AsyncClient(redis_server.url, namespace=namespace)
    job = asyncio.run(client.submit("Hi."))
    assert asyncio.run(job.cancel())
    assert asyncio.run(job.info()).status == "cancelled"


async def test_workers_hear_of_a_gathered_batch_before_all_of_it_is_stored(redis_server, namespace, monkeypatch):
    stored, publish = [], CeleryBroker.publish

    async def noting(self, ready):
        await publish(self, ready)
        stored.append(redis_server.redis.zcard(f"{namespace}:v1:jobs"))

    monkeypatch.setattr(CeleryBroker, "publish", noting)
    client = AsyncClient(redis_server.url, namespace=namespace)
    await asyncio.gather(*(client.submit(str(n)) for n in range(500)))
    assert stored[0] <= SUBMITS_AT_ONCE < stored[-1] == 500


async def test_a_thousand_followers_share_their_connections_and_are_woken_by_push(tmp_path, monkeypatch):
    monkeypatch.setattr(signals, "RECHECK_SECONDS", 3600)
    with RedisServer(tmp_path) as server:
        client = AsyncClient(server.url)
        jobs = await asyncio.gather(*(client.submit(str(n)) for n in range(1000)))

        async def follow(job):
            return [event.type async for event in job.events(deltas=True)]

        followers = asyncio.gather(*map(follow, jobs))
        while len(server.redis.pubsub_channels()) < 2000:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        assert server.redis.info()["connected_clients"] < 40
        await asyncio.gather(*(job.cancel() for job in jobs))
        assert await followers == [["job_ended"]] * 1000


def test_a_broken_subscription_is_made_again_only_once_somebody_watches(tmp_path, monkeypatch):
    monkeypatch.setattr(subscriber, "_RECONNECT_SECONDS", 0.01)
    with RedisServer(tmp_path) as server:
        store = RedisSessionStore(server.url)

        async def watch():
            with store.watch("topic"):
                await asyncio.to_thread(wait_until, lambda: len(server.redis.pubsub_channels()) == 2)

        for _ in range(2):
            asyncio.run(watch())
            task = store._subscriber.get()._task
            server.kill()
            wait_until(task.done)
            server.start()


def test_an_unreachable_redis_is_an_error_and_no_hang():
    client = Client(f"redis://:hunter2@127.0.0.1:{free_port()}")
    for act in (lambda: client.submit("Hi."), client.job("x").result, lambda: list(client.job("x").events())):
        with pytest.raises(StoreUnavailable, match=r"Cannot reach Redis at 127\.0\.0\.1") as caught:
            act()
        assert "hunter2" not in str(caught.value)


def test_a_wrong_password_is_named(tmp_path):
    with RedisServer(tmp_path, "--requirepass", "right") as server, pytest.raises(ConfigError, match="credentials"):
        Client(server.url.replace("//", "//:wrong@")).jobs()


@pytest.mark.parametrize("variable", ["AIRWING_API_KEYS", "AIRWING_MCP__FILES__COMMAND"])
def test_clients_share_their_settings_only_if_the_secrets_are_the_same_too(redis_server, monkeypatch, variable):
    def backend(secret):
        monkeypatch.setenv(variable, secret * 32)
        return backend_of(AsyncClient(redis_server.url))

    assert backend("a") is backend("a") and backend("a").settings != backend("b").settings


def test_namespaces_do_not_see_each_other(client, redis_server, namespace):
    client.submit("Hi.", session="*")
    assert not Client(redis_server.url, namespace=f"{namespace}.other").jobs()


def test_data_of_a_newer_format_is_refused_by_name(client, redis_server, namespace):
    redis_server.redis.set(f"{namespace}:format", 99)
    with pytest.raises(UnsupportedVersion, match="format 99"):
        client.submit("Hi.")


def test_a_client_loads_no_model_sdk_no_celery_and_no_tantivy(redis_server, namespace):
    program = (
        "import sys; from airwing.client import Client;"
        f"Client({redis_server.url!r}, namespace={namespace!r}).submit('Hi.');"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "redis" in loaded and not {"openai", "anthropic", "celery", "tantivy"} & set(loaded)
