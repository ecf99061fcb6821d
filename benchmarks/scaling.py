"""Throughput with 1, 2, 4 and 8 workers of fixed concurrency behind a slow model, and how evenly they share it.

    python benchmarks/scaling.py [--most N] [--concurrency N] [--rounds N] [--delay SECONDS]

Each worker has `rounds` jobs per slot to do, all submitted at once.
"""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Iterator

from harness.report import arguments, print_table
from harness.stack import Stack
from harness.workload import Task

from airwing.records import JobStarted


async def batch(stack: Stack, task: Task, count: int) -> tuple[float, Counter[str]]:
    """Jobs a second, and how many each worker took."""
    began = time.monotonic()
    jobs = await asyncio.gather(*(stack.submit(task) for _ in range(count)))
    await asyncio.gather(*(job.result(timeout=300) for job in jobs))
    rate = count / (time.monotonic() - began)
    return rate, Counter([event.worker for job in jobs async for event in job.events() if type(event) is JobStarted])


def rows(most: int, concurrency: int, rounds: int, delay: float) -> Iterator[list[object]]:
    with Stack() as stack:
        workers, alone = 1, 0.0
        while workers <= most:
            stack.add_workers(workers - len(stack.workers), concurrency)
            asyncio.run(batch(stack, Task(2, delay=delay), workers * concurrency))  # warms each worker up
            rate, shares = asyncio.run(batch(stack, Task(3, delay=delay), workers * concurrency * rounds))
            alone, fewest = alone or rate, min(shares.values()) if len(shares) == workers else 0
            yield [
                workers,
                shares.total(),
                rate,
                f"{rate / alone / workers:.0%}",
                f"{fewest} to {max(shares.values())}",
            ]
            workers *= 2


if __name__ == "__main__":
    options = arguments(__doc__, most=8, concurrency=8, rounds=5, delay=0.5)
    print_table(["workers", "jobs", "jobs/s", "of linear", "jobs per worker"], rows(**vars(options)))
