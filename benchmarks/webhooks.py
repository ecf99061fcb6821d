"""Whether every job's webhooks arrive, in order, through worker kills and a receiver that fails a third of the time.

    python benchmarks/webhooks.py [--jobs N] [--workers N] [--kill-every JOBS] [--seed N]

Each kill is a SIGKILL of a random worker, which is then replaced. The receiver verifies each signature, and what it
accepted is compared with the feed of updates. It counts, so it needs no quiet machine. Exits with 1 on any problem.
"""

from __future__ import annotations

import asyncio
import random
import sys
import time
from collections import Counter
from pathlib import Path

from harness.report import arguments, print_table
from harness.stack import Stack
from harness.workload import Task

from airwing.records import StatusChange

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.webhooks import Receiver, Request, audit

_AT_ONCE = 100
_STALLED_SECONDS = 300
# Of 30,000 deliveries, one fails about ten times in a row. From the default of 2 seconds, that would take half an hour.
_FIELDS = {"backoff_seconds": 0.01, "timeout": 5}
_LEASES = {"AIRWING_LEASE_SECONDS": "5", "AIRWING_MAX_ATTEMPTS": "100"}


async def run_jobs(stack: Stack, jobs: int, kill_every: int, variables: dict[str, str], chance: random.Random) -> int:
    """Returns the number of kills."""
    numbers, kills, replacing = iter(range(1, jobs + 1)), 0, asyncio.Lock()

    async def lane() -> None:
        nonlocal kills
        for number in numbers:
            await stack.run(Task(steps=1))
            if number % kill_every == 0:
                async with replacing:
                    stack.workers.pop(chance.randrange(len(stack.workers))).process.kill()
                    kills += 1
                    await asyncio.to_thread(lambda: stack.add_workers(**variables))

    await asyncio.gather(*(lane() for _ in range(_AT_ONCE)))
    return kills


async def read_feed(stack: Stack) -> list[StatusChange]:
    changes: list[StatusChange] = []
    async for update in stack.client.updates("audit", timeout=0):
        changes.append(update)
        await update.ack()
    return changes


def wait_for_deliveries(stack: Stack, changes: int) -> None:
    delivered, progress_at = 0, time.monotonic()
    while delivered < changes and time.monotonic() - progress_at < _STALLED_SECONDS:
        time.sleep(0.5)
        if (now := stack.sync_client.webhook("app").info().delivered) > delivered:
            delivered, progress_at = now, time.monotonic()


def main() -> int:
    options = arguments(__doc__, jobs=10_000, workers=2, kill_every=500, seed=1)
    failures = random.Random(options.seed)

    async def answer(request: Request) -> int:
        await asyncio.sleep(0.01)  # so that a kill finds requests under way
        return 500 if failures.random() < 1 / 3 else 204

    with Stack() as stack, Receiver(answer) as receiver:
        stack.add_workers(options.workers, **(variables := receiver.env(**_FIELDS) | _LEASES))
        kills = asyncio.run(run_jobs(stack, options.jobs, options.kill_every, variables, random.Random(options.seed)))
        changes = asyncio.run(read_feed(stack))
        wait_for_deliveries(stack, len(changes))
        problems, info = audit(receiver, changes), stack.sync_client.webhook("app").info()
    accepted, statuses = Counter(each.id for each in receiver.accepted()), Counter(r.status for r in receiver.requests)
    rows = {
        "jobs": len({change.job_id for change in changes}),
        "workers killed": kills,
        "status changes": len(changes),
        "changes accepted": len(accepted),
        "accepted more than once": sum(count > 1 for count in accepted.values()),
        "requests": len(receiver.requests),
        "answered with 500": statuses[500],
        "gave up": info.failed,
        "problems": len(problems),
    }
    print_table(["count", "of"], ((count, what) for what, count in rows.items()))
    print(*problems[:20], sep="\n")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
