"""Airwing and its peers, side by side: CPU per step and bytes per job, on one model server and with one tool.

    python benchmarks/compare.py [--systems NAME...] [--rows NAME...] [--chart FILE]

Each row keeps `--at-once` jobs going, and starts new ones for `--seconds`. A shared machine's speed drifts, so the
systems take turns for `--rounds`, and each figure is the median.
The first run installs the peers into benchmarks/peers/.venv and .venv-temporal. They need Postgres's programs and
Temporal's CLI (conda-forge's `temporalio-cli`) on PATH, but no running server.
"""

from __future__ import annotations

import asyncio
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

from harness.chart import bar_charts
from harness.report import parser, print_table
from harness.servers import (
    BENCHMARKS,
    Fsync,
    ModelServer,
    Postgres,
    Process,
    Redis,
    Temporal,
    environment,
    temporal_program,
)
from harness.stack import Stack
from harness.workload import Task, drive

AIRWING: dict[str, Fsync] = {"airwing": "always", "airwing-everysec": "everysec"}
SYSTEMS = {
    "airwing": "Airwing, fsync always",
    "airwing-everysec": "Airwing, fsync every second",
    "langgraph": "LangGraph, Postgres",
    "langgraph-delta": "LangGraph, delta channel",
    "dbos": "Pydantic AI on DBOS",
    "openai-agents": "OpenAI Agents, Redis session",
    "temporal": "OpenAI Agents on Temporal",
}
WITH_CLIENT = {*AIRWING, "temporal"}
"""The systems whose client is a process of its own. The others run a job in the process that asks for it."""
ROWS = {
    "short": ("10-step jobs", Task(10)),
    "long": ("100-step jobs", Task(100)),
    "streamed": ("500 tokens a reply, at once", Task(3, tokens=500)),
    "paced": ("500 tokens a reply, 100 a second", Task(2, tokens=500, tokens_per_second=100)),
}


@dataclass(frozen=True)
class Side:
    worker: Process
    store: Redis | Postgres | Temporal
    run: Callable[[Task, int, float], int]
    client_seconds: Callable[[], float] = time.process_time


@dataclass(frozen=True)
class Figures:
    """CPU is in milliseconds per step."""

    worker: float
    store: float
    client: float
    steps_per_second: float
    kilobytes_per_job: float

    @property
    def total(self) -> float:
        return self.worker + self.store + self.client


class PeerProcess(Process):
    """`peers/serve.py`, which runs the jobs that it is told to."""

    def __init__(self, python: Path, name: str, store_url: str, variables: dict[str, str]) -> None:
        super().__init__()
        self._name, pipes = name, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.start(python, BENCHMARKS / "peers/serve.py", name, store_url, env=variables, **pipes)

    def run(self, task: Task, lanes: int, seconds: float) -> int:
        print(json.dumps([asdict(task), lanes, seconds]), file=self.process.stdin, flush=True)
        if not (jobs := self.process.stdout.readline()):
            raise self.failure(f"of {self._name} failed")
        return int(jobs)


@contextmanager
def airwing(fsync: Fsync) -> Iterator[Side]:
    with Stack(fsync) as stack:
        yield Side(stack.add_workers(), stack.store, lambda *order: asyncio.run(drive(stack.run, *order)))


@contextmanager
def peer(name: str) -> Iterator[Side]:
    python = peers_python()
    with (
        ModelServer() as model,
        Redis("always") if name == "openai-agents" else Postgres() as store,
        PeerProcess(python, name, store.url, environment(**model.variables)) as worker,
    ):
        yield Side(worker, store, worker.run)


@contextmanager
def temporal() -> Iterator[Side]:
    python = peers_python("-temporal")
    with ModelServer() as model, Temporal() as server:
        # The plugin replaces the trace provider, which undoes `set_tracing_disabled`. The variable holds.
        variables, worker = environment(**model.variables, OPENAI_AGENTS_DISABLE_TRACING="1"), Process()
        worker.start(python, BENCHMARKS / "peers/temporal_worker.py", server.url, env=variables)
        with worker, PeerProcess(python, "temporal", server.url, variables) as client:
            yield Side(worker, server, client.run, client.cpu_seconds)


def start(name: str) -> AbstractContextManager[Side]:
    if name in AIRWING:
        return airwing(AIRWING[name])
    return temporal() if name == "temporal" else peer(name)


def peers_python(suffix: str = "") -> Path:
    pins, venv = BENCHMARKS / f"peers/requirements{suffix}.txt", BENCHMARKS / f"peers/.venv{suffix}"
    python, installed = venv / "bin/python", venv / "installed.txt"
    if not installed.exists() or installed.read_text() != pins.read_text():
        print(f"Installing the peers into {venv} ...", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "--disable-pip-version-check", "-r", pins], check=True)
        installed.write_text(pins.read_text())
    return python


def measure(side: Side, task: Task, lanes: int, seconds: float) -> Figures:
    side.run(Task(2, tokens=min(task.tokens, 5)), lanes, 0)  # imports, connections and caches are not counted
    clocks = (side.worker.cpu_seconds, side.store.cpu_seconds, side.client_seconds, time.monotonic)
    stored, before = side.store.stored_bytes(), [clock() for clock in clocks]
    jobs = side.run(task, lanes, seconds)
    *cpu, wall = (clock() - began for clock, began in zip(clocks, before, strict=True))
    steps, kilobytes = jobs * task.steps, (side.store.stored_bytes() - stored) / 1000
    return Figures(*(1000 * spent / steps for spent in cpu), steps / wall, kilobytes / jobs)


def medians(rounds: list[Figures]) -> Figures:
    return Figures(*map(statistics.median, zip(*map(astuple, rounds), strict=True)))


def print_results(row: str, results: dict[str, Figures]) -> None:
    title, task = ROWS[row]
    first = next(iter(results.values()))
    print(f"\n**{title}** ({task.steps} steps and {task.text_bytes / 1000:,.1f} kB of text a job)")
    print_table(
        ["system", "worker, ms a step", "ratio", "database", "client", "all three", "ratio", "steps/s", "kB a job"],
        (
            [
                *(SYSTEMS[name], f.worker, f"{f.worker / first.worker:.1f}"),
                *(f.store, f.client if name in WITH_CLIENT else "-", f.total, f"{f.total / first.total:.1f}"),
                *(f.steps_per_second, "-" if task.tokens else f.kilobytes_per_job),  # too few bytes to tell from noise
            ]
            for name, f in results.items()
        ),
    )


def chart(results: dict[str, dict[str, Figures]]) -> str:
    def panel(row: str, figure: str) -> dict[str, float]:
        return {SYSTEMS[name]: getattr(figures, figure) for name, figures in results[row].items()}

    panels = {("Worker CPU, ms a step", ROWS[row][0]): panel(row, "worker") for row in results if row != "streamed"}
    last = "long" if "long" in results else next(iter(results))
    return bar_charts(panels | {("Stored, kB a job", ROWS[last][0]): panel(last, "kilobytes_per_job")}, "Airwing")


def main() -> None:
    line = parser(__doc__, at_once=10, seconds=3.0, rounds=3)
    line.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    line.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    line.add_argument("--chart", type=Path, default=Path("build/peers.svg"), help="where the SVG is written")
    options = line.parse_args()
    if "temporal" in options.systems:
        temporal_program()  # fail now, and not after the other systems' turns

    taken = {row: {name: list[Figures]() for name in options.systems} for row in options.rows}
    for name in options.systems * options.rounds:
        with start(name) as side:
            for row in taken:
                taken[row][name].append(figures := measure(side, ROWS[row][1], options.at_once, options.seconds))
                print(f"{name}, {row}: {figures.worker:.2f} ms a step", file=sys.stderr)
    results = {row: {name: medians(rounds) for name, rounds in taken[row].items()} for row in taken}
    for row, figures in results.items():
        print_results(row, figures)
    options.chart.parent.mkdir(parents=True, exist_ok=True)
    options.chart.write_text(chart(results))
    print(f"\n![CPU per step and bytes per job, for each system]({options.chart})")


if __name__ == "__main__":
    main()
