"""Listing jobs, and a sweep, with few jobs stored and with many.

    python benchmarks/listing.py [--few N] [--many N]

Of the stored jobs, nine in ten were cancelled and wait out their retention, and the rest are queued.
"""

from __future__ import annotations

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable

from harness.report import arguments, print_table
from harness.stack import JOB, Stack
from harness.workload import Task

from airwing.client.client import backend_of
from airwing.records.transitions import ALL_RANKS

_AT_ONCE = 500
_REPEATS = 60


async def fill(stack: Stack, jobs: int) -> None:
    for start in range(0, jobs, _AT_ONCE):
        batch = await asyncio.gather(*(stack.submit(Task(1)) for _ in range(min(_AT_ONCE, jobs - start))))
        await asyncio.gather(*(job.cancel() for number, job in enumerate(batch) if number % 10))


async def operations(stack: Stack) -> dict[str, Callable[[], Awaitable[object]]]:
    client = stack.client
    cursor = (await client.jobs(limit=100)).cursor
    waiting = {(JOB["mode"], rank): False for rank in ALL_RANKS}
    return {
        "the newest 100 jobs": lambda: client.jobs(),
        "the next page": lambda: client.jobs(cursor=cursor),
        "100 queued jobs": lambda: client.jobs(status="queued"),
        "100 queued jobs of one agent": lambda: client.jobs(status="queued", agent=JOB["agent"]),
        "the failed jobs of one agent (none)": lambda: client.jobs(status="failed", agent=JOB["agent"]),
        "a sweep": lambda: backend_of(client).stores.sessions.sweep(waiting, take_over=True),
    }


async def millis(operation: Callable[[], Awaitable[object]]) -> float:
    began = time.perf_counter()
    await operation()
    return 1000 * (time.perf_counter() - began)


async def measure(few: int, many: int) -> list[list[object]]:
    """The two stores take turns, so that both meet the same noise."""
    with Stack() as small, Stack() as large:
        await asyncio.gather(fill(small, few), fill(large, many))
        on_small, on_large = await operations(small), await operations(large)
        rows: list[list[object]] = []
        for name in on_small:
            pairs = [(await millis(on_small[name]), await millis(on_large[name])) for _ in range(_REPEATS)]
            with_few, with_many = map(statistics.median, zip(*pairs, strict=True))
            rows.append([name, with_few, with_many, with_many / with_few])
    return rows


if __name__ == "__main__":
    options = arguments(__doc__, few=1000, many=100_000)
    head = ["median, ms", f"{options.few:,} jobs", f"{options.many:,} jobs", "ratio"]
    print_table(head, asyncio.run(measure(options.few, options.many)))
