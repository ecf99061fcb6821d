"""From `submit` to the result, on an idle worker with an instant model, through the sync client.

python benchmarks/latency.py [--jobs N]
"""

from __future__ import annotations

import statistics
import time

from harness.report import arguments, print_table
from harness.servers import Fsync
from harness.stack import JOB, Stack
from harness.workload import Task


def measure(fsync: Fsync, jobs: int) -> list[object]:
    with Stack(fsync) as stack:
        stack.add_workers()

        def one() -> float:
            time.sleep(0.02)  # so that the worker is idle
            began = time.perf_counter()
            stack.sync_client.submit(Task(1).prompt, **JOB).result(timeout=60)
            return 1000 * (time.perf_counter() - began)

        one()
        millis = [one() for _ in range(jobs)]
    percentiles = statistics.quantiles(millis, n=100, method="inclusive")
    return [fsync, statistics.median(millis), percentiles[89], percentiles[98]]


if __name__ == "__main__":
    options = arguments(__doc__, jobs=200)
    head = ["appendfsync", "median, ms", "90th percentile", "99th"]
    print_table(head, (measure(fsync, options.jobs) for fsync in ("everysec", "always")))
