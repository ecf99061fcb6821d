"""What a tenant, an archive, a webhook and a hook add to the CPU of a step, together and one by one.

    python benchmarks/overhead.py [--cases NAME...] [--steps N...]

For each case, a bare stack and one with the features take turns for `--rounds`. A turn keeps `--at-once` jobs going,
starts new ones for `--seconds`, and ends when the last webhook is delivered and the last session that is due is
archived. A ratio is the median of the rounds' own ratios, since a shared machine's speed drifts.
It needs Postgres's programs, but no running server.
"""

from __future__ import annotations

import asyncio
import os
import statistics
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import psycopg
from harness.clones import PREFIX
from harness.hooks import hook_calls
from harness.report import parser, print_table
from harness.servers import Postgres
from harness.stack import Stack
from harness.workload import Task, drive

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.webhooks import Receiver

ALL = ("queued", "running", "waiting", "succeeded", "failed", "cancelled")
ENDS = ("succeeded", "failed", "cancelled")
_STATUSES_OF_A_JOB = {"queued", "running", "succeeded"}
# Soon enough that sessions move while jobs run, as fast as they end. So they do on any fleet with a steady load.
SOON, NOT_DUE = 0.1, 86_400


@dataclass(frozen=True)
class Features:
    """What a stack has turned on. `statuses` are its webhook's, and `hook` is a class of `harness.hooks`."""

    tenant: str | None = None
    archive_after: float | None = None
    statuses: tuple[str, ...] = ()
    hook: str | None = None


EVERYTHING = Features("acme", SOON, ALL, "RedactCards")
CASES = {
    "all": ("all four: archiving, every status", EVERYTHING),
    "all-ends": ("all four: archiving, ends only", replace(EVERYTHING, statuses=ENDS)),
    "all-not-due": ("all four: nothing due, every status", replace(EVERYTHING, archive_after=NOT_DUE)),
    "all-not-due-ends": ("all four: nothing due, ends only", replace(EVERYTHING, archive_after=NOT_DUE, statuses=ENDS)),
    "tenant": ("a tenant", Features(tenant="acme")),
    "archive": ("an archive: archiving", Features(archive_after=SOON)),
    "archive-not-due": ("an archive: nothing due", Features(archive_after=NOT_DUE)),
    "webhook": ("a webhook: every status", Features(statuses=ALL)),
    "webhook-ends": ("a webhook: ends only", Features(statuses=ENDS)),
    "hook": ("a hook: `Redact`", Features(hook="RedactCards")),
    "hook-sync": ("a hook: sync, on each result", Features(hook="OwnRedaction")),
    "hook-async": ("a hook: async, on each tool call", Features(hook="AllowTools")),
    "bare": ("nothing, to show the noise", Features()),
}


@dataclass(frozen=True)
class Cpu:
    """Milliseconds a step."""

    worker: float
    redis: float
    postgres: float = 0.0

    @property
    def total(self) -> float:
        return self.worker + self.redis + self.postgres


class FeatureStack(Stack):
    """One worker with these features. It counts what it has run, to check that each feature did its work."""

    def __init__(self, features: Features) -> None:
        self.features, self.jobs, self.steps = features, 0, 0
        self.postgres = Postgres() if features.archive_after else None
        variables = {"AIRWING_DATABASE_URL": self.postgres.url} if self.postgres else {}
        with patch.dict(os.environ, variables):  # for this stack's clients alone
            super().__init__("always")
        self.receiver = self.enter_context(Receiver())
        if features.tenant:
            self.client = self.client.for_tenant(features.tenant)
        if self.postgres:
            self.enter_context(self.postgres)
            variables["AIRWING_ARCHIVE_AFTER_SECONDS"] = str(features.archive_after)
        if features.statuses:
            variables |= self.receiver.env(statuses=",".join(features.statuses))
        if features.hook:
            variables["AIRWING_MODES__PILOT__HOOKS"] = f"harness.hooks.{features.hook}"
        self.worker = self.add_workers(**variables)

    def measure(self, task: Task, lanes: int, seconds: float) -> Cpu:
        processes = [each for each in (self.worker, self.store, self.postgres) if each]
        before = [process.cpu_seconds() for process in processes]
        jobs = asyncio.run(drive(self.run, task, lanes, seconds))
        self.jobs, self.steps = self.jobs + jobs, self.steps + jobs * task.steps
        self.worker.wait_until(self._has_caught_up, "did not deliver or archive everything")
        spent = [process.cpu_seconds() - began for process, began in zip(processes, before, strict=True)]
        self._check()
        return Cpu(*(1000 * each / (jobs * task.steps) for each in spent))

    def _expected(self) -> dict[str, int]:
        features = self.features
        return {
            "steps of the tenant": self.steps if features.tenant else 0,
            "archived jobs": self.jobs if features.archive_after == SOON else 0,
            "deliveries": self.jobs * len(_STATUSES_OF_A_JOB.intersection(features.statuses)),
            "hook calls": {None: 0, "AllowTools": self.steps - self.jobs}.get(features.hook, self.steps),
        }

    def _has_caught_up(self) -> bool:
        expected, redis = self._expected(), self.store.redis
        return (
            len(self.receiver.requests) >= expected["deliveries"]
            and int(redis.hget(f"{PREFIX}archive", "sessions") or 0) >= expected["archived jobs"]
            and not redis.exists(f"{PREFIX}deferred")
            and not (self.features.statuses and self.sync_client.webhook("app").info().pending)
        )

    def _check(self) -> None:
        found = {
            "steps of the tenant": sum(row.calls for row in self.sync_client.usage(["tenant"]) if row.tenant),
            "archived jobs": self._archived_jobs(),
            "deliveries": len(self.receiver.accepted()),
            "hook calls": hook_calls(self.worker.folder),
        }
        if found != self._expected():
            raise RuntimeError(f"With {self.features}, {self.jobs} jobs left {found}, not {self._expected()}.")

    def _archived_jobs(self) -> int:
        """The table exists only if Airwing has used the database."""
        if not self.postgres:
            return 0
        with psycopg.connect(self.postgres.url) as connection:
            return connection.execute("SELECT count(*) FROM airwing_jobs").fetchone()[0]


Rounds = list[tuple[Cpu, Cpu]]
"""For each round, the bare stack's figures and the other's."""


def take_turns(features: Features, tasks: Sequence[Task], lanes: int, seconds: float, rounds: int) -> Iterator[Rounds]:
    with FeatureStack(Features()) as bare, FeatureStack(features) as other:
        for stack in (bare, other):
            stack.measure(Task(2), lanes, 0)  # imports, connections and caches are not counted
        for task in tasks:
            yield [(bare.measure(task, lanes, seconds), other.measure(task, lanes, seconds)) for _ in range(rounds)]


def table_row(case: str, rounds: Rounds) -> list[object]:
    def median(side: int, figure: str) -> float:
        return statistics.median(getattr(pair[side], figure) for pair in rounds)

    def ratio(figure: str) -> str:
        ratios = [getattr(other, figure) / getattr(bare, figure) for bare, other in rounds]
        return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"

    return [
        CASES[case][0],
        *(median(0, "worker"), median(1, "worker"), ratio("worker")),
        *(median(1, "redis"), median(1, "postgres") if CASES[case][1].archive_after else "-"),
        *(median(0, "total"), median(1, "total"), ratio("total")),
    ]


def main() -> None:
    line = parser(__doc__, at_once=10, seconds=3.0, rounds=5)
    line.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    line.add_argument("--steps", nargs="+", type=int, default=[10, 100], help="of a job; default: 10 100")
    options = line.parse_args()

    tables = {Task(steps): list[list[object]]() for steps in options.steps}
    for case in options.cases:
        turns = take_turns(CASES[case][1], list(tables), options.at_once, options.seconds, options.rounds)
        for rounds, (task, rows) in zip(turns, tables.items(), strict=True):
            rows.append(row := table_row(case, rounds))
            print(f"{case}, {task.steps} steps: the worker takes {row[3]} times the CPU", file=sys.stderr)
    head = ["with", "bare worker", "worker", "ratio", "Redis", "Postgres", "bare, in all", "in all", "ratio"]
    for task, rows in tables.items():
        print(f"\n**{task.steps}-step jobs** (CPU in ms a step; a ratio's least and most are in brackets)")
        print_table(head, rows)


if __name__ == "__main__":
    main()
