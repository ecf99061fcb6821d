"""Fairness between tenants: the wait beside a flood, shares by weight, what a claim costs Redis, and an erasure.

    python benchmarks/tenants.py [--flood JOBS] [--others TENANTS] [--seconds A_JOB] [--shares JOBS] [--tenants N]

All but the claims run on one `airwing worker` with 32 slots. Times are the store's own, from each job's record.
"""

from __future__ import annotations

import asyncio
import statistics
import time
from collections import Counter
from collections.abc import Sequence

from harness.report import arguments, print_table
from harness.servers import Redis
from harness.stack import JOB, Stack

from airwing.client import AsyncClient
from airwing.records import JobEnded, JobStatus
from airwing.records.transitions import Commit, Lease, Terms
from airwing.stores import RedisSessionStore

SLOTS = 32
_AT_ONCE = 200
_CLAIMS = 2_000

Rows = list[list[object]]


async def submit_all(clients: Sequence[AsyncClient], seconds: float, **options: str) -> None:
    for start in range(0, len(clients), _AT_ONCE):
        await asyncio.gather(
            *(each.submit(str(seconds), **JOB, **options) for each in clients[start : start + _AT_ONCE])
        )


async def beside_a_flood(flood: int, others: int, seconds: float) -> Rows:
    """Each other tenant submits once the job of the one before has started."""
    with Stack() as stack:
        await submit_all([stack.client.for_tenant("flood")] * flood, seconds, priority="high")
        stack.add_workers(concurrency=SLOTS, AIRWING_AGENTS="harness.timed_agents")
        flooder, waits = await stack.client.tenant("flood"), []
        while (await flooder.info()).running < SLOTS:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        for number in range(others):
            job = await stack.client.for_tenant(f"tenant {number}").submit(str(seconds), **JOB)
            while not (info := await job.info()).started_at:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            waits.append(1000 * (info.started_at - info.created_at).total_seconds())
        if not (left := (await flooder.info()).queued):
            raise RuntimeError("The flood ran out before the last of the others had started. Make it larger.")
        began = time.perf_counter()
        report = await flooder.erase()
        erasing = time.perf_counter() - began
        if report.jobs != flood:
            raise RuntimeError(f"The erasure must remove all {flood:,} jobs: {report}")
    return [
        [f"wait of {others:,} others' jobs, each of {1000 * seconds:g} ms: median, ms", statistics.median(waits)],
        ["longest, ms", max(waits)],
        ["the flood's jobs still queued after the last", left],
        [f"erasing the flood's {flood:,} jobs, s", erasing],
    ]


async def shares(jobs: int, seconds: dict[str, float]) -> float:
    """The slot time of weight 3 over that of weight 1, while both have jobs queued."""
    with Stack() as stack:
        tenants = [await stack.client.tenant("big", weight=3), await stack.client.tenant("small", weight=1)]
        for name, priority in (("small", "high"), ("big", "low")):
            count = round(jobs * min(seconds.values()) / seconds[name])
            await submit_all([stack.client.for_tenant(name)] * count, seconds[name], priority=priority)
        stack.add_workers(concurrency=SLOTS, AIRWING_AGENTS="harness.timed_agents")
        while all([(await tenant.info()).queued for tenant in tenants]):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        found = page = await stack.client.jobs(limit=1_000)
        while page.cursor:
            found += (page := await stack.client.jobs(limit=1_000, cursor=page.cursor))
    end = min(max(job.started_at for job in found if job.tenant == name and job.started_at) for name in seconds)
    used = Counter()
    for job in found:
        if job.started_at and job.started_at < end:
            used[job.tenant] += (min(job.finished_at or end, end) - job.started_at).total_seconds()
    return used["big"] / used["small"]


async def claim_micros(tenants: int, jobs: int) -> float:
    """Redis's own time in the claim's script, with 32 jobs running and the others ready. 0 tenants is the operator."""
    with Redis("everysec") as server:
        operator, store = AsyncClient(server.url, namespace="airwing"), RedisSessionStore(server.url)
        owners = [operator.for_tenant(f"tenant {number}") for number in range(tenants)] or [operator]
        await submit_all([owners[number % len(owners)] for number in range(jobs)], 0)
        running, micros = [], []
        for number in range(min(_CLAIMS, jobs)):
            before = server.redis.info("commandstats")["cmdstat_evalsha"]["usec"]
            claim = await store.claim_next(Lease("", "w", str(number), 600), [JOB["mode"]], Terms([JOB["agent"]], 2))
            micros.append(server.redis.info("commandstats")["cmdstat_evalsha"]["usec"] - before)
            running.append(Lease(claim.job.info.id, "w", str(number), 600))
            if len(running) == SLOTS:
                end = JobEnded(status=JobStatus.SUCCEEDED, output="done")
                await store.commit(running.pop(0), Commit(serial=1, position=0, events=[end]))
    return float(statistics.median(micros))


async def measure(flood: int, others: int, seconds: float, jobs: int, tenants: int) -> Rows:
    rows = await beside_a_flood(flood, others, seconds)
    for name, factor in (("equal jobs", 1), ("the small one's jobs 4 times as long", 4)):
        rows.append(
            [f"slot time at weights 3 and 1, {name}", await shares(jobs, {"big": seconds, "small": factor * seconds})]
        )
    for count in (0, 1, tenants):
        rows.append([f"a claim with {count:,} tenants, µs of Redis", await claim_micros(count, 2 * tenants)])
    return rows


if __name__ == "__main__":
    given = arguments(__doc__, flood=20_000, others=500, seconds=0.5, shares=800, tenants=10_000)
    figures = asyncio.run(measure(given.flood, given.others, given.seconds, given.shares, given.tenants))
    print_table(["measure", "figure"], figures)
