"""Clients with a worker inside, for tests that have no Redis."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterable
from dataclasses import replace
from threading import Event
from urllib.parse import urlsplit

from ..client import AsyncClient, Client
from ..config.settings import Settings, load_settings
from ..models import Model
from ..stores.backend import Backend
from ..stores.bundle import MemoryStores
from ..stores.loop_thread import LoopThread

# Load fakeredis before any test runs: it subclasses `redis.Redis`, which a test may have mocked.
from ..stores.memory import sessions as sessions
from ..stores.queue.broker import LocalBroker
from ..stores.queue.job_queue import JobQueue
from ..workers import Agent
from ..workers.inprocess import with_short_retries
from ..workers.process.local import local_worker
from ..workers.registry import AgentRegistry, by_name

logger = logging.getLogger("airwing.worker")

_THREAD = LoopThread("airwing-testing")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def _with_local_webhooks(settings: Settings) -> Settings:
    """Tests often share a `.env` with real workers, and a real receiver would act on their signed events."""
    local = {
        name: endpoint
        for name, endpoint in settings.webhooks.items()
        if urlsplit(endpoint.url.get_secret_value()).hostname in _THIS_MACHINE
    }
    for name in sorted(settings.webhooks.keys() - local.keys()):
        logger.warning("Webhook %s gets nothing, since an in-memory client sends only to localhost.", name)
    return settings.model_copy(update={"webhooks": local})


class AsyncInMemoryClient(AsyncClient):
    """An `AsyncClient` whose jobs run in this process, in every mode, on stores of its own.

    `model`, if given, takes the place of each agent's. The worker stops with `close()` or at the end of a `with`.
    """

    def __init__(
        self, agents: Iterable[Agent] = (), *, model: str | Model | None = None, tenant: str | None = None
    ) -> None:
        named = {name: replace(agent, model=model) if model else agent for name, agent in by_name(agents).items()}
        # No other worker will ever start, so fail a job with an unknown agent at once.
        settings, broker = _with_local_webhooks(with_short_retries(load_settings(defer_seconds=0))), LocalBroker()
        stores = MemoryStores(settings)
        self._backend = Backend(settings, stores, JobQueue(stores, broker)).within(tenant)
        serving = Event()

        async def serve() -> None:
            async with local_worker(stores, broker, AgentRegistry(settings, named, settings.all_modes())):
                while not await stores.sessions.workers():  # noqa: ASYNC110
                    await asyncio.sleep(0.001)
                serving.set()
                await asyncio.Future()

        self._worker = _THREAD.start(serve())
        self._worker.add_done_callback(lambda _: serving.set())
        serving.wait()

    def close(self) -> None:
        self._worker.cancel()

    async def __aexit__(self, *_: object) -> None:
        self.close()


class InMemoryClient(Client):
    """The blocking version of `AsyncInMemoryClient`."""

    def __init__(
        self, agents: Iterable[Agent] = (), *, model: str | Model | None = None, tenant: str | None = None
    ) -> None:
        self._own = AsyncInMemoryClient(agents, model=model, tenant=tenant)
        super(Client, self).__init__(self._own)

    def close(self) -> None:
        self._own.close()

    def __exit__(self, *_: object) -> None:
        self.close()
