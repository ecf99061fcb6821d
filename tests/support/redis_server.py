"""A real Redis on a free loopback port."""

import os
import shutil
import socket
import subprocess
import time

import pytest
import redis


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=30, what="the condition"):
    """Poll until `condition()` is truthy, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value


def need_program(*names):
    """The first of these on PATH. With none, the test is skipped on a laptop and fails in CI."""
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {names[0]} on PATH")
    return program


def redis_program():
    """TEST_REDIS_SERVER names another build, such as Valkey's."""
    return os.environ.get("TEST_REDIS_SERVER") or need_program("redis-server", "valkey-server")


class RedisServer:
    def __init__(self, folder, *options):
        self.folder, self.options, self.port = folder, options, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.redis = redis.Redis("127.0.0.1", self.port, protocol=2, retry=None)
        self.process = None

    def start(self):
        command = [redis_program(), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen([*command, "--dir", self.folder, *self.options], stdout=subprocess.DEVNULL)
        wait_until(self._answers, what="Redis to start")
        return self

    def _answers(self):
        assert self.process.poll() is None, "Redis exited at start-up"
        try:
            return self.redis.ping()
        except redis.AuthenticationError:
            return True
        except redis.RedisError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.redis.close()
