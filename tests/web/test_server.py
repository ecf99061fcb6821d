"""`serve`, as a process of its own on a real Redis."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection

import httpx2
import pytest

from airwing.client import Client, ConfigError
from airwing.web.server import serve
from support.redis_server import RedisServer, wait_until

PROGRAM = "from airwing.web.server import serve; serve('127.0.0.1', 0)"


@contextmanager
def running(url, namespace, **env):
    env = {**os.environ, "AIRWING_REDIS_URL": url, "AIRWING_NAMESPACE": namespace, **env}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            yield process, int(re.fullmatch(r".*http://127\.0\.0\.1:(\d+)\n", line)[1])
        finally:
            process.kill()


@pytest.mark.parametrize(("stop", "count"), [(signal.SIGTERM, 500), (signal.SIGINT, 1)])
def test_one_process_serves_many_streams_and_they_do_not_hold_up_its_end(redis_server, namespace, stop, count):
    client = Client(redis_server.url, namespace=namespace)
    ends, stays = client.submit("a", delay=600), client.submit("b", delay=600)
    with running(redis_server.url, namespace) as (process, port), ExitStack() as stack:

        def ask(path):
            connection = HTTPConnection("127.0.0.1", port, timeout=60)
            stack.callback(connection.close)
            connection.request("GET", path)
            return connection

        poll = ask(f"/v1/jobs/{stays.id}/result?timeout=300")
        streams = [ask(f"/v1/jobs/{ends.id}/events").getresponse() for _ in range(count)]
        left_open = ask(f"/v1/jobs/{stays.id}/events").getresponse()
        ends.cancel()
        assert all(b"event: job_ended" in stream.read() for stream in streams)

        process.send_signal(stop)
        assert b"event:" not in left_open.read()  # a stream that was cut off would raise IncompleteRead
        assert poll.getresponse().status == 409
        assert (process.wait(), process.stderr.read()) == (0, "")


def test_without_redis_it_is_healthy_but_not_ready_and_logs_no_key(tmp_path, namespace):
    with (
        RedisServer(tmp_path) as redis,
        running(redis.url, namespace, AIRWING_API_KEYS="the-right-key") as (process, port),
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
    ):
        wait_until(lambda: http.get("/readyz").status_code == 200)
        redis.kill()
        assert [http.get("/healthz").status_code, (ready := http.get("/readyz")).status_code] == [200, 503]
        assert str(redis.port) not in ready.text
        assert http.get("/v1/jobs", headers={"authorization": "Bearer a-wrong-key"}).status_code == 401
        redis.start()
        wait_until(lambda: http.get("/v1/jobs", headers={"authorization": "Bearer the-right-key"}).status_code == 200)
        process.terminate()
        assert "-key" not in process.stderr.read()


def test_it_says_why_it_cannot_start(monkeypatch, redis_server):
    monkeypatch.setenv("AIRWING_REDIS_URL", redis_server.url)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ConfigError, match=f"Port {port} is in use"):
            serve("127.0.0.1", port)
        with pytest.raises(ConfigError, match="AIRWING_API_KEYS"):
            serve("0.0.0.0", port)
    with pytest.raises(ConfigError, match="65535"):
        serve("127.0.0.1", 70_000)


def test_without_the_extra_it_imports_and_names_the_extra():
    hidden = "import sys; sys.modules.update(fastapi=None, uvicorn=None, starlette=None); "
    errors = subprocess.run([sys.executable, "-c", hidden + PROGRAM], capture_output=True, text=True).stderr
    assert "ConfigError" in errors and "extra `web`" in errors
