"""What each kind of job costs Redis, and so how many agents one Redis carries.

    python benchmarks/capacity.py [--at-once N] [--seconds N]

Redis runs commands on one core. The last two columns keep that core half idle, and take a step every five seconds.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator

from harness.report import arguments, print_table
from harness.stack import Stack
from harness.workload import Task, drive

LOAD, STEP_SECONDS = 0.5, 5
KINDS = {
    "1 step": Task(1),
    "10 steps": Task(10),
    "100 steps": Task(100),
    "2 steps, each streamed for 5 s and followed": Task(2, tokens=500, tokens_per_second=100),
}


def rows(at_once: int, seconds: float) -> Iterator[list[object]]:
    with Stack() as stack:
        stack.add_workers(concurrency=at_once)
        asyncio.run(drive(stack.run, Task(2, tokens=5), at_once, 1))
        for name, task in KINDS.items():
            stored, cpu = stack.store.stored_bytes(), stack.store.cpu_seconds()
            jobs = asyncio.run(drive(stack.run, task, at_once, seconds))
            per_step = (stack.store.cpu_seconds() - cpu) / jobs / task.steps
            per_job = (stack.store.stored_bytes() - stored) / jobs
            steps = LOAD / per_step
            figures = [round(1e9 / per_job, -2), round(steps, -1), round(steps * STEP_SECONDS, -2)]
            yield [name, task.text_bytes / 1000, per_job / 1000, figures[0], 1000 * per_step, *figures[1:]]


if __name__ == "__main__":
    head = ["job", "its text, kB", "memory, kB", "jobs per GB", "CPU, ms a step", "steps/s", "agents at work"]
    print_table(head, rows(**vars(arguments(__doc__, at_once=100, seconds=3.0))))
