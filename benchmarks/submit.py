"""How fast one process submits a batch of jobs.

python benchmarks/submit.py [--jobs N] [--runs N]
"""

from __future__ import annotations

import asyncio
import statistics
import time
from collections.abc import Callable

from harness.report import arguments, print_table
from harness.servers import Fsync
from harness.stack import JOB, Stack
from harness.workload import Task


def gathered(stack: Stack, jobs: int) -> None:
    async def submit() -> None:
        await asyncio.gather(*(stack.submit(Task(1)) for _ in range(jobs)))

    asyncio.run(submit())


def one_by_one(stack: Stack, jobs: int) -> None:
    for _ in range(jobs):
        stack.sync_client.submit(Task(1).prompt, **JOB)


def rate(way: Callable[[Stack, int], None], fsync: Fsync, jobs: int) -> float:
    with Stack(fsync) as stack:
        way(stack, 1)
        began = time.perf_counter()
        way(stack, jobs)
        seconds = time.perf_counter() - began
        if (queued := stack.sync_client.queues()[0].depth - 1) != jobs:
            raise RuntimeError(f"{queued} of {jobs} jobs were queued.")
    return jobs / seconds


def rates(way: Callable[[Stack, int], None], fsync: Fsync, jobs: int, runs: int) -> str:
    taken = [rate(way, fsync, jobs) for _ in range(runs)]
    return f"{statistics.median(taken):,.0f} ({min(taken):,.0f} to {max(taken):,.0f})"


if __name__ == "__main__":
    size = vars(arguments(__doc__, jobs=5000, runs=5))
    ways = {"`AsyncClient`, with `asyncio.gather`": gathered, "`Client`, one after another": one_by_one}
    print_table(
        ["client", "jobs/s, fsync every second", "jobs/s, fsync always"],
        ([name, rates(way, "everysec", **size), rates(way, "always", **size)] for name, way in ways.items()),
    )
