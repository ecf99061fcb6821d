"""Airwing as users run it: Redis, `airwing worker` processes, a client, and a model over HTTP."""

from __future__ import annotations

import sys
from contextlib import ExitStack

from airwing.client import AsyncClient, AsyncJob, Client
from airwing.records import TextDelta

from .servers import Fsync, ModelServer, Process, Redis, environment
from .workload import Task

# Pilot sends the whole history, as the peers do. The other modes would mask old results.
JOB = {"agent": "bench", "mode": "pilot"}


class Stack(ExitStack):
    def __init__(self, fsync: Fsync = "everysec", retention: float | None = None) -> None:
        super().__init__()
        self._retention = retention
        self.store = self.enter_context(Redis(fsync))
        self.model = self.enter_context(ModelServer())
        self.client = AsyncClient(self.store.url, namespace="airwing")
        self.sync_client = Client(self.store.url, namespace="airwing")
        self.workers: list[Process] = []

    def add_workers(self, count: int = 1, concurrency: int = 32, mode: str = JOB["mode"], **settings: str) -> Process:
        """Gives the last of them, once all are ready."""
        variables = {"AIRWING_REDIS_URL": self.store.url, "AIRWING_AGENTS": "harness.agents", **self.model.variables}
        for _ in range(count):
            worker = Process()
            command = ["-m", "airwing.cli", "worker", "--mode", mode, "--concurrency", concurrency]
            worker.start(sys.executable, *command, env=environment(**variables | settings))
            self.workers.append(self.enter_context(worker))
        pids = {str(worker.process.pid) for worker in self.workers[-count:]}
        self.workers[-1].wait_until(lambda: pids <= {info.id.split("-")[-2] for info in self.sync_client.workers()})
        return self.workers[-1]

    async def submit(self, task: Task) -> AsyncJob:
        return await self.client.submit(task.prompt, retention=self._retention, **JOB)

    async def run(self, task: Task) -> str:
        job = await self.submit(task)
        if task.tokens:
            return "".join([event.text async for event in job.events(deltas=True) if isinstance(event, TextDelta)])
        return (await job.result(timeout=300)).output
