"""What the sandbox adds to a command, on a real worker whose workspace is in Redis.

python benchmarks/sandbox.py [--jobs N]

Each job runs `true` five times. A time runs from the commit of the model's reply to the commit of the result, so it
has the fetch of every file, the sandbox's start and end, and the search for changes.
"""

from __future__ import annotations

import random
import statistics

from harness.report import arguments, print_table
from harness.stack import JOB, Stack

WORKSPACES = {"empty": (0, 0), "one file of 10 MB": (1, 10_000_000), "1,000 files of 10 KB": (1_000, 10_000)}


def command_millis(stack: Stack, count: int, size: int) -> list[float]:
    """One job's commands, in order."""
    files = {f"data/{number}.txt": random.randbytes(size // 2).hex() for number in range(count)}
    (job := stack.sync_client.submit("Go.", files=files, **JOB)).result(timeout=300)
    events = list(job.events(follow=False))
    replies, results = ([e for e in events if e.type == kind] for kind in ("model_replied", "call_finished"))
    if failed := [result.content for result in results if result.content != "Exit status 0.\n[No output.]"]:
        raise RuntimeError(failed[0])
    return [(result.time - reply.time).total_seconds() * 1000 for reply, result in zip(replies, results, strict=False)]


def row(stack: Stack, name: str, jobs: int) -> list[object]:
    times = [command_millis(stack, *WORKSPACES[name]) for _ in range(jobs)]
    first, later = [job[0] for job in times], [millis for job in times for millis in job[1:]]
    return [name, statistics.median(first), statistics.median(later), statistics.quantiles(first + later, n=20)[-1]]


if __name__ == "__main__":
    jobs = arguments(__doc__, jobs=10).jobs
    with Stack() as stack:
        stack.add_workers(AIRWING_AGENTS="harness.sandbox_agents", AIRWING_MODES__PILOT__TOOL_GROUPS="code")
        head = ["workspace", "first after a claim, median ms", "later ones, median ms", "95th percentile of all, ms"]
        print_table(head, (row(stack, name, jobs) for name in WORKSPACES))
