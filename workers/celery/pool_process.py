"""A worker inside a Celery process: one event loop, on which the pool runs its jobs."""

from __future__ import annotations

import asyncio
import logging
import os
import secrets
import select
import socket
import threading
import time
from concurrent.futures import CancelledError, Future
from contextlib import suppress

import uvloop

from ...records.transitions import Ready
from ...stores.backend import connect
from ...stores.loop_thread import LoopThread
from ...tools.run.default_executor import DefaultExecutor
from ...tools.run.threads import ToolThreads
from ..process.worker import Worker
from ..process.worker_services import WorkerServices
from ..registry import AgentRegistry

logger = logging.getLogger("airwing.worker")

_STORE_THREADS = 64
_STOP_SECONDS = 5
_OVERTIME_SECONDS = 10


class DrainSignal:
    """A pipe that becomes readable, and stays so. A signal handler may set it, and forked children see it too."""

    def __init__(self) -> None:
        self._read, self._write = os.pipe()

    def set(self) -> None:
        os.write(self._write, b".")

    def is_set(self, timeout: float | None = 0) -> bool:
        return bool(select.select([self._read], [], [], timeout)[0])

    async def wait(self, stop: asyncio.Event) -> None:
        """Wait for `stop`, which the signal sets."""
        loop = asyncio.get_running_loop()
        loop.add_reader(self._read, stop.set)
        try:
            await stop.wait()
        finally:
            loop.remove_reader(self._read)


class WorkerProcess:
    """Runs a `Worker` on an event loop of its own, and lets Celery's pool hand it messages."""

    def __init__(self, registry: AgentRegistry, concurrency: int, drain: DrainSignal) -> None:
        self._thread = LoopThread("airwing-jobs", uvloop.new_event_loop)
        # Searches, notes and files use the default executor, and a collection that is catching up holds its threads.
        self._thread.loop.set_default_executor(DefaultExecutor(_STORE_THREADS, thread_name_prefix="airwing-store"))
        name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        backend, self._drain_seconds = connect(registry.settings, self._thread), registry.settings.drain_seconds
        self._tool_threads = ToolThreads(concurrency)
        services = WorkerServices(name, backend.stores, backend.queue, registry, self._tool_threads)
        services.scheduler = None if registry.own_queue else backend.queue.scheduler
        self._worker, self._slots = Worker(services, concurrency), asyncio.Semaphore(concurrency)
        self._drain, self._stop = drain, asyncio.Event()
        self._serving = self._thread.start(self._serve())
        threading.Thread(target=self._enforce_drain_timeout, name="airwing-drain", daemon=True).start()

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self._thread.loop

    def check_threads(self) -> str:
        """A health check."""
        return self._tool_threads.problem

    async def _serve(self) -> None:
        async with self._worker as worker:
            info = worker.describe()
            logger.info(
                "Worker %s is ready. Modes: %s. Agents: %s.", info.id, *map(", ".join, (info.modes, info.agents))
            )
            await self._drain.wait(self._stop)
            logger.info("Draining: %d jobs will move on to other workers.", worker.describe().running)
            await worker.drain(self._drain_seconds)

    def _enforce_drain_timeout(self) -> None:
        """A drain runs on the event loop, so an async tool that blocks the loop would prevent the exit."""
        self._drain.is_set(timeout=None)
        time.sleep(self._drain_seconds + _OVERTIME_SECONDS)
        if not self._serving.done():
            logger.error("The drain did not finish. Its jobs will be taken over when their leases run out.")
            os._exit(1)

    def start(self, hint: Ready) -> Future[None]:
        """Claim a job for a message. The future is done when the job has given up its slot."""
        return self._thread.start(self._work(hint))

    def work(self, hint: Ready) -> None:
        """The same for Celery's own pools, which count a slot as taken for as long as its thread blocks."""
        with suppress(CancelledError):
            self._thread.wait(self._work(hint))

    async def _work(self, hint: Ready) -> None:
        async with self._slots:  # after a reconnect, Celery forgets the messages that are at work, and takes more
            await self._worker.start(hint)

    def join(self) -> None:
        """Once the pool is idle: stop the worker, and wait for it to sign off."""
        # A child that is recycled gets no drain signal, which would stop its siblings too.
        self.loop.call_soon_threadsafe(self._stop.set)
        with suppress(TimeoutError):
            self._serving.result(_STOP_SECONDS)
