"""One worker under a steady mix of jobs. Its memory, threads, connections and descriptors should stay flat.

    python benchmarks/soak.py [--minutes N] [--at-once N]

The mix has plain, followed and cancelled jobs. Sessions are kept for ten seconds, so Redis should level off too.
"""

from __future__ import annotations

import asyncio
import itertools
import time

from harness.report import arguments, print_row, print_table
from harness.stack import Stack
from harness.workload import Task, drive

_SAMPLES = 10
_MIX = (Task(10, delay=0.2), Task(2, tokens=50, tokens_per_second=50), Task(1, delay=0.2), Task(30, delay=0.1))


async def soak(stack: Stack, minutes: float, at_once: int) -> None:
    worker, began, done = stack.add_workers(concurrency=at_once).process, time.monotonic(), 0

    async def lane(first: int) -> None:
        nonlocal done
        for number in itertools.count(first):
            if number % 5 < len(_MIX):
                await drive(stack.run, _MIX[number % 5], 1, 0)
            else:
                job = await stack.submit(Task(10, delay=0.2))
                await asyncio.sleep(0.5)
                await job.cancel()
            done += 1

    print_table(["minute", "jobs", "RSS, MB", "threads", "descriptors", "Redis connections", "Redis, MB"], [])
    async with asyncio.TaskGroup() as tasks:
        lanes = [tasks.create_task(lane(number)) for number in range(at_once)]
        for sample in range(1, _SAMPLES + 1):
            minute = minutes * sample / _SAMPLES
            await asyncio.sleep(began + 60 * minute - time.monotonic())
            held = [worker.memory_info().rss / 1e6, worker.num_threads(), worker.num_fds()]
            connections = stack.store.redis.info("clients")["connected_clients"]
            print_row([f"{minute:g}", done, *held, connections, stack.store.stored_bytes() / 1e6])
        for task in lanes:
            task.cancel()


if __name__ == "__main__":
    with Stack(retention=10) as stack:
        asyncio.run(soak(stack, **vars(arguments(__doc__, minutes=20.0, at_once=20))))
