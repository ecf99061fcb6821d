import time
from types import SimpleNamespace

import pytest

from airwing.stores.knowledge.embedders import batches, breaker, pacing
from support.embedders import forget_models, minilm, toy  # noqa: F401
from support.embedding_server import EmbeddingServer


@pytest.fixture
def server(monkeypatch):
    with EmbeddingServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
    forget_models()


@pytest.fixture
def clock(monkeypatch):
    """Stops the time of retries, pauses and turns. A sleep is noted in `slept`, and moves `now`."""
    clock = SimpleNamespace(now=time.monotonic(), slept=[], monotonic=lambda: clock.now)

    def sleep(seconds):
        clock.slept.append(seconds)
        clock.now += seconds

    clock.sleep = sleep
    for module in (batches, breaker, pacing):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(pacing, "_own_timeline", pacing.PerProcess(pacing._Timeline))
    return clock
