"""What sleeping jobs cost: idle CPU, Redis memory, the inbox's time, and how late other sleeps end beside them.

    python benchmarks/sleepers.py [--jobs N] [--seconds IDLE] [--wakes N] [--spread SECONDS]

One Redis, one worker and one HTTP server are measured with no job asleep, and again once the jobs sleep for a day.
"""

from __future__ import annotations

import asyncio
import json
import statistics
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from http.client import HTTPConnection

from harness.report import arguments, print_table
from harness.servers import Server, environment
from harness.stack import JOB, Stack

from airwing.client import AsyncJob

_AT_ONCE = 200
_DAY = 86_400
_APPROVALS = 10
_REPEATS = 40


class Api(Server):
    """The HTTP API, on a stack's Redis."""

    def __init__(self, stack: Stack) -> None:
        super().__init__()
        command = ["-c", f"from airwing.web.server import serve; serve('127.0.0.1', {self.port})"]
        self.start(sys.executable, *command, env=environment(AIRWING_REDIS_URL=stack.store.url))
        self.wait_until(self.listens)

    def inbox_millis(self) -> float:
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            began = time.perf_counter()
            connection.request("GET", "/v1/inbox")
            body = connection.getresponse().read()
            millis = 1000 * (time.perf_counter() - began)
        if len(json.loads(body)["items"]) != _APPROVALS:
            raise RuntimeError(f"The inbox must list the {_APPROVALS} jobs that wait for approval: {body[:300]!r}")
        return millis


async def submit(stack: Stack, prompts: Sequence[object]) -> list[AsyncJob]:
    return await asyncio.gather(*(stack.client.submit(str(prompt), **JOB) for prompt in prompts))


async def park(stack: Stack, prompt: object, count: int, reason: str) -> None:
    """Returns once every job has been seen to wait for `reason`."""
    for start in range(0, count, _AT_ONCE):
        for job in await submit(stack, [prompt] * min(_AT_ONCE, count - start)):
            while (info := await job.info()).status != "waiting" and not info.status.ended:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            if info.reason != reason:
                raise RuntimeError(f"A job is {info.status} ({info.reason}), and does not wait for {reason}.")


def _counters(stack: Stack) -> list[float]:
    redis = stack.store.redis.info()
    redis_seconds = redis["used_cpu_sys"] + redis["used_cpu_user"]  # finer than the kernel's ticks
    return [1000 * stack.workers[0].cpu_seconds(), 1000 * redis_seconds, redis["total_commands_processed"]]


async def idle_rates(stack: Stack, seconds: float) -> list[float]:
    before = _counters(stack)
    await asyncio.sleep(seconds)
    return [(after - first) / seconds for first, after in zip(before, _counters(stack), strict=True)]


async def lateness(stack: Stack, wakes: int, spread: float) -> list[float]:
    """Milliseconds from each sleep's deadline to its logged result: the median, the 99th percentile and the least."""
    late: list[float] = []
    for job in await submit(stack, [spread * (1 + number / wakes) for number in range(wakes)]):
        events = {event.type: event async for event in job.events()}
        late.append(1000 * (events["call_finished"].time - events["call_waiting"].expires_at).total_seconds())
    return [statistics.median(late), sorted(late)[int(0.99 * wakes)], min(late)]


async def figures(stack: Stack, api: Api, seconds: float, wakes: int, spread: float) -> dict[str, float]:
    await asyncio.sleep(seconds / 10)  # for the work that follows a burst
    worker, redis, commands = await idle_rates(stack, seconds)
    inbox = statistics.median(api.inbox_millis() for _ in range(_REPEATS))
    median, p99, least = await lateness(stack, wakes, spread)
    return {
        "worker's idle CPU, ms a second": worker,
        "Redis's idle CPU, ms a second": redis,
        "Redis commands a second": commands,
        "worker's RSS, MB": stack.workers[0].process.memory_info().rss // 10**6,
        "`GET /v1/inbox`, median, ms": inbox,
        "a sleep ends late by: median, ms": median,
        "99th percentile": p99,
        "least": least,
    }


async def measure(jobs: int, seconds: float, wakes: int, spread: float) -> list[list[object]]:
    with Stack() as stack, Api(stack) as api:
        stack.add_workers(AIRWING_AGENTS="harness.sleeping_agents")
        await park(stack, "ask", _APPROVALS, "approval")  # first, so that the sleepers are newer
        none = await figures(stack, api, seconds, wakes, spread)
        before = stack.store.stored_bytes()
        await park(stack, _DAY, jobs, "sleep")
        kilobytes = (stack.store.stored_bytes() - before) / jobs / 1000
        many = await figures(stack, api, seconds, wakes, spread)
    return [["Redis memory, kB a sleeping job", "-", kilobytes], *([name, none[name], many[name]] for name in none)]


if __name__ == "__main__":
    options = arguments(__doc__, jobs=10_000, seconds=30.0, wakes=200, spread=5.0)
    rows = asyncio.run(measure(options.jobs, options.seconds, options.wakes, options.spread))
    print_table(["measure", "none asleep", f"{options.jobs:,} asleep"], rows)
