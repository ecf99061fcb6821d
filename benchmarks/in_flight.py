"""Many jobs at once in one worker process, behind a slow model: the time against the ideal, and the memory.

python benchmarks/in_flight.py [--jobs N] [--steps N] [--delay SECONDS]
"""

from __future__ import annotations

import asyncio
import time

from harness.report import arguments, print_table
from harness.stack import Stack
from harness.workload import Task, drive

from airwing.records.bounds import MAX_PAGE


async def measure(stack: Stack, jobs: int, task: Task) -> list[object]:
    worker = stack.add_workers(concurrency=jobs)
    await stack.run(Task(2))
    cpu, began = worker.cpu_seconds(), time.monotonic()
    run = asyncio.create_task(drive(stack.run, task, jobs, 0))
    megabytes = threads = 0
    while not run.done():
        megabytes = max(megabytes, worker.process.memory_info().rss // 10**6)
        threads = max(threads, worker.process.num_threads())
        await asyncio.wait([run], timeout=0.5)
    seconds, ideal = time.monotonic() - began, float(task.steps * task.delay)
    millis = 1000 * (worker.cpu_seconds() - cpu) / (run.result() * task.steps)
    page = await stack.client.jobs(limit=min(jobs, MAX_PAGE))
    intake = max((job.started_at - job.created_at).total_seconds() for job in page if job.started_at)
    return [jobs, ideal, seconds, seconds / ideal, intake, megabytes, threads, millis]


if __name__ == "__main__":
    options = arguments(__doc__, jobs=1000, steps=10, delay=5.0)
    with Stack() as stack:
        row = asyncio.run(measure(stack, options.jobs, Task(options.steps, delay=options.delay)))
    times = ["ideal, s", "took, s", "ratio", "longest wait to start, s"]
    print_table(["jobs", *times, "peak RSS, MB", "threads", "CPU, ms a step"], [row])
