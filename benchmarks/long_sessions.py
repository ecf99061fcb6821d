"""What a turn costs the worker as its session grows.

    python benchmarks/long_sessions.py [--results N ...] [--cases MODE:SIZE ...] [--turns N] [--cold N] [--no-snapshots]

One job fills a session with results, ten to a step. A turn is then a new job with one tool call and an answer. A cold
turn is the first that a new worker process takes in the session. Linux only.
"""

from __future__ import annotations

import asyncio
import statistics
import time

from harness.report import parser, print_table
from harness.servers import Process
from harness.stack import Stack

CASES = ["pilot:small", "copilot:small", "navigator:small", "copilot:offloaded", "navigator:offloaded"]
_WARM_UP_RESULTS = 150  # enough for a snapshot


class Sessions:
    """Runs jobs on one worker at a time, and measures its CPU."""

    def __init__(self, stack: Stack, mode: str, snapshots: bool) -> None:
        self.stack, self.mode = stack, mode
        self.settings = {"AIRWING_AGENTS": "harness.long_agents"}
        if not snapshots:
            self.settings["AIRWING_SESSION_STORE"] = "harness.long_agents:without_snapshots"
        self.worker: Process | None = None
        self.messages = 0
        """In the latest request."""

    async def new_worker(self) -> None:
        """It first takes turns in a session of its own, so that no figure includes imports."""
        if self.worker:
            self.worker.__exit__(None, None, None)
        self.worker = self.stack.add_workers(mode=self.mode, **self.settings)
        for prompt in (f"grow {_WARM_UP_RESULTS} small", "turn", "turn"):
            await self.run(f"warm-up-{self.worker.process.pid}", prompt)

    async def run(self, session: str, prompt: str) -> float:
        """The worker's CPU for the job, in ms."""
        clock = ~self.worker.process.pid << 3 | 2  # clock_getcpuclockid(3): /proc counts in steps of 10 ms
        before = time.clock_gettime(clock)
        job = await self.stack.client.submit(prompt, agent="bench", mode=self.mode, session=session)
        self.messages = int((await job.result(timeout=900)).output)
        await asyncio.sleep(0.01)  # for the work that follows the job's end
        return 1000 * (time.clock_gettime(clock) - before)


async def measure(case: str, sizes: list[int], turns: int, cold: int, snapshots: bool) -> list[list[object]]:
    mode, size = case.split(":")
    with Stack() as stack:
        sessions = Sessions(stack, mode, snapshots)
        await sessions.new_worker()
        names = {results: f"s{results}" for results in sizes}
        for results in filter(None, sizes):
            await sessions.run(names[results], f"grow {results} {size}")

        async def in_turn(rounds: int, prompt: str, *, fresh: bool = False) -> dict[int, list[float]]:
            """The sessions alternate, so that the machine's drift falls on all alike."""
            millis = {results: list[float]() for results in sizes}
            for _ in range(rounds):
                if fresh:
                    await sessions.new_worker()
                for results, name in names.items():
                    millis[results].append(await sessions.run(name if results else f"new-{time.time_ns()}", prompt))
                    in_view.setdefault(results, sessions.messages)
            return millis

        in_view: dict[int, int] = {}
        first = await in_turn(cold, "turn", fresh=True)
        warm = await in_turn(turns, "turn")
        searches = await in_turn(3 if mode != "pilot" and size == "small" else 0, "search")
    return [
        [
            *(mode, size, results, in_view[results]),
            *(statistics.mean(warm[results]), statistics.median(first[results])),
            statistics.median(searches[results]) if searches[results] else "-",
        ]
        for results in sizes
    ]


if __name__ == "__main__":
    options = parser(__doc__, turns=32, cold=5)
    options.add_argument("--results", type=int, nargs="+", default=[0, 500, 5_000, 20_000])
    options.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    options.add_argument("--no-snapshots", action="store_true", help="use a store that keeps none")
    given = options.parse_args()
    print_table(
        ["mode", "results", "how many", "messages in view", "warm, ms", "cold, ms", "with `search_history`, ms"],
        (
            row
            for case in given.cases
            for row in asyncio.run(measure(case, given.results, given.turns, given.cold, not given.no_snapshots))
        ),
    )
