from contextlib import ExitStack

import pytest

from airwing.stores.tenants import erasure
from airwing.workers.services.webhooks import service
from support.fixtures import forking_fleet, invoke  # noqa: F401
from support.redis_server import wait_until
from support.serving import serving
from support.waiting_agents import waiter
from support.webhooks import Receiver


@pytest.fixture(autouse=True)
def quick(own_environment, monkeypatch, tmp_path):
    monkeypatch.setenv("EFFECTS_FILE", str(tmp_path / "effects.log"))
    monkeypatch.setattr(service, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(service, "_STOP_SECONDS", 0.1)
    monkeypatch.setattr(erasure, "SETTLE_SECONDS", 0)


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def worker(connection):
    """`worker(variables)` gives the client of a worker on Redis that alone has them. `worker.stop()` ends them all."""
    with ExitStack() as stack:

        def start(variables, agents=(waiter,)):
            with pytest.MonkeyPatch.context() as patch:
                for name, value in variables.items():
                    patch.setenv(name, value)
                client = stack.enter_context(serving(agents, connection))
            names = {name.split("__")[1].lower() for name in variables}
            wait_until(lambda: names <= {info.name for info in client.webhooks()})
            return client

        start.stop = stack.close
        yield start
