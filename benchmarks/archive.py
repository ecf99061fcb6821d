"""The archive on Postgres: what a move costs and leaves in Redis, listings, usage, and a follow-up.

    python benchmarks/archive.py [--parts moves listings follow-ups] [--moved N] [--large N] [--listed N] [--repeats N]

Each part has its own Redis, Postgres and worker. `harness/clones.py` makes the many jobs from ones that really ran.
"""

from __future__ import annotations

import asyncio
import json
import os
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import psycopg
from harness.clones import PREFIX, clone_in_redis, load_into_archive
from harness.history import CASES, DAYS, history, matching_ids
from harness.report import parser, print_table
from harness.servers import Postgres
from harness.stack import JOB, Stack
from harness.workload import ANSWER, Task

_WAVE = 10_000
_SOURCES = 100
_PAGE = 100
_USAGE_DAYS, _USAGE_KINDS = 30, 200


class ArchiveStack(Stack):
    """With one worker, which moves a session only when `move` has made it due."""

    def __init__(self) -> None:
        postgres = Postgres()
        os.environ["AIRWING_DATABASE_URL"] = postgres.url  # for the clients
        super().__init__()
        self.postgres, self.redis = self.enter_context(postgres), self.store.redis
        self.add_workers(AIRWING_DATABASE_URL=postgres.url, AIRWING_ARCHIVE_AFTER_SECONDS="86400")
        self.move([self.run_job(Task(1))])
        # After the first move, the worker lists all the sessions in Redis once more.
        self.workers[0].wait_until(lambda: self.redis.hget(f"{PREFIX}archive", "scanned") == b"2")
        self.redis.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)

    def run_job(self, task: Task, session: str | None = None) -> str:
        job = self.sync_client.submit(task.prompt, session=session, **JOB)
        if (output := job.result(300).output) != ANSWER:
            raise RuntimeError(f"A job answered {output!r}.")
        return job.id

    def move(self, sessions: Sequence[str]) -> float:
        """The seconds from the worker's first claim until nothing of these sessions' jobs is in Redis."""
        state = partial(self.redis.hget, f"{PREFIX}archive")
        revision, wanted = state("revision"), int(state("sessions") or 0) + len(sessions)
        self.redis.zadd(f"{PREFIX}archivable", dict.fromkeys(sessions, 0))
        while state("revision") == revision:
            time.sleep(0.002)
        began = time.perf_counter()
        while (moved := int(state("sessions") or 0)) < wanted:  # each wait has a time limit
            self.workers[0].wait_until(lambda: int(state("sessions") or 0) > moved)
        self.workers[0].wait_until(lambda: not self.redis.exists(f"{PREFIX}deferred"))
        return time.perf_counter() - began

    def bytes_without_feed(self) -> int:
        self.workers[0].wait_until(lambda: not self.redis.info("memory")["lazyfree_pending_objects"])
        self.redis.slowlog_reset()
        return self.store.stored_bytes() - (self.redis.memory_usage(f"{PREFIX}changes", samples=0) or 0)

    def longest_command(self) -> float:
        """In milliseconds, since the last call. 0 if none took 1 ms."""
        entries, _ = self.redis.pipeline().slowlog_get(100_000).slowlog_reset().execute()
        return max((entry["duration"] for entry in entries), default=0) / 1000

    def require_rows(self, jobs: int, events: int) -> None:
        with psycopg.connect(self.postgres.url) as connection:
            counts = "SELECT (SELECT count(*) FROM airwing_jobs), (SELECT sum(last - first + 1) FROM airwing_events)"
            if (found := connection.execute(counts).fetchone()) != (jobs, events):
                raise RuntimeError(f"The archive has {found} jobs and events, not {jobs} and {events}.")

    def events_of(self, session: str) -> int:
        return len(self.sync_client.session(session).events())


def moves(stack: ArchiveStack, jobs: int, large: int) -> Iterator[list[object]]:
    first = stack.events_of(stack.sync_client.sessions()[0].id)
    sources = [stack.run_job(Task(10)) for _ in range(min(_SOURCES, jobs))]
    before, each, worker = stack.bytes_without_feed(), stack.events_of(sources[0]), stack.workers[0]
    waves, longest, cpu, live = list[tuple[int, float]](), 0.0, 0.0, 0.0
    for start in range(0, jobs, _WAVE):
        ids = clone_in_redis(stack.redis, sources, min(_WAVE, jobs - start))
        live = live or (stack.bytes_without_feed() - before) / len(ids)
        stack.longest_command()
        cpu -= worker.cpu_seconds()
        waves.append((len(ids), stack.move(ids)))
        cpu += worker.cpu_seconds()
        longest = max(longest, stack.longest_command())
    stack.require_rows(1 + jobs, first + jobs * each)
    yield ["Redis's memory for a live job, bytes", live]
    yield [
        f"the same after {jobs:,} are archived, without the status feed",
        (stack.bytes_without_feed() - before) / jobs,
    ]
    yield ["jobs archived a second", jobs / sum(seconds for _, seconds in waves)]
    yield ["the same in the slowest wave", min(count / seconds for count, seconds in waves)]
    yield ["the worker's CPU, ms a job", 1000 * cpu / jobs]
    yield ["the longest script, ms", longest]

    clone_in_redis(stack.redis, sources, large, "large")
    stack.longest_command()
    yield [f"one session of {large:,} jobs: archiving it, s", stack.move(["large"])]
    yield ["the longest script, ms", stack.longest_command()]
    stack.require_rows(1 + jobs + large, first + (jobs + large) * each)
    began = time.perf_counter()
    stack.sync_client.submit("Later.", session="large", delay=3_600)
    yield ["a `submit` that restores it, s", time.perf_counter() - began]
    yield ["the longest script, ms", stack.longest_command()]


def fill_history(stack: ArchiveStack, jobs: int) -> None:
    job_id = stack.run_job(Task(10))
    fields = {name.decode(): value.decode() for name, value in stack.redis.hgetall(f"{PREFIX}job:{job_id}").items()}
    given = stack.redis.get(f"{PREFIX}input:{job_id}")
    stack.move([job_id])
    load_into_archive(stack.redis, stack.postgres.url, history(fields | {"inbox": "0"}, jobs), given)
    [(today, _)] = stack.redis.zrange(f"{PREFIX}usage-days", -1, -1, withscores=True)
    [total] = stack.redis.hvals(f"{PREFIX}usage:{today.decode()}")
    totals = {f"agent=agent{n // 4}\tmode=pilot\tmodel=model{n % 4}": total for n in range(_USAGE_KINDS)}
    for day in range(int(today) - DAYS, int(today)):
        stack.redis.pipeline().hset(f"{PREFIX}usage:{day}", mapping=totals).zadd(
            f"{PREFIX}usage-days", {day: day}
        ).execute()


async def timed(operation: Callable[[], Awaitable[Any]], repeats: int) -> tuple[Any, list[float]]:
    """Its result, and the median and the most of its times in milliseconds."""
    times: list[float] = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = await operation()
        times.append(1000 * (time.perf_counter() - began))
    return result, [statistics.median(times), max(times)]


def listings(stack: ArchiveStack, repeats: int) -> Iterator[list[object]]:
    """Each page is checked against a scan of the whole table."""
    asyncio.run(stack.client.jobs())  # connects
    for name, filters in CASES.items():
        count, ids = matching_ids(stack.postgres.url, filters, _PAGE)
        page, times = asyncio.run(timed(partial(stack.client.jobs, limit=_PAGE, **filters), repeats))
        if [job.id for job in page] != ids:
            raise RuntimeError(f"The page for {json.dumps(filters, default=str)} is not the newest {len(ids)} jobs.")
        yield [name, count, *times]
    today = datetime.now(UTC).date()
    month = partial(stack.client.usage, since=today - timedelta(_USAGE_DAYS), until=today)
    rows, times = asyncio.run(timed(month, repeats))
    yield [f"{_USAGE_DAYS} days' usage by day and agent, in {len(rows):,} rows", "-", *times]


def follow_ups(stack: ArchiveStack, steps: int, repeats: int) -> Iterator[list[object]]:
    """Each session is followed up once. Live and archived ones take turns, so that both meet the same noise."""

    def millis(session: str) -> float:
        began = time.perf_counter()
        stack.run_job(Task(1), session)
        return 1000 * (time.perf_counter() - began)

    pairs = [(stack.run_job(Task(steps)), stack.run_job(Task(steps))) for _ in range(repeats)]
    stack.move([archived for _, archived in pairs])
    live, archived = zip(*((millis(one), millis(other)) for one, other in pairs), strict=True)
    for name, times in (("live", live), ("archived", archived)):
        yield [name, statistics.median(times), max(times)]


def main() -> None:
    parts = ["moves", "listings", "follow-ups"]
    options = parser(__doc__, moved=100_000, large=9_999, listed=1_000_000, steps=100, repeats=30)
    options.add_argument("--parts", nargs="+", choices=parts, default=parts)
    given = options.parse_args()
    for part in given.parts:
        with ArchiveStack() as stack:
            if part == "moves":
                print_table(["ten-step jobs, one worker", "measured"], moves(stack, given.moved, given.large))
            elif part == "listings":
                fill_history(stack, given.listed)
                head = [f"a page of {_PAGE}, of {given.listed:,} jobs", "jobs that match", "median, ms", "most, ms"]
                print_table(head, listings(stack, given.repeats))
            else:
                head = [f"a follow-up to {given.steps} steps", "median, ms", "most, ms"]
                print_table(head, follow_ups(stack, given.steps, given.repeats))


if __name__ == "__main__":
    main()
