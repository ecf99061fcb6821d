"""How long the command and the client take to start, with the interpreter's own start included.

python benchmarks/startup.py [--runs N]
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time

from harness.report import arguments, print_table
from harness.servers import Redis, environment

COMMANDS = {
    "Python alone": ["-c", "pass"],
    "`airwing --help`": ["-m", "airwing.cli", "--help"],
    "`import airwing.client`": ["-c", "import airwing.client"],
    "the same, and a first call to Redis": ["-c", "from airwing.client import Client; Client().queues()"],
}


def seconds(command: list[str], store: Redis) -> tuple[float, float]:
    """By the clock, and of CPU."""
    variables, began, cpu = environment(AIRWING_REDIS_URL=store.url), time.perf_counter(), sum(os.times()[2:4])
    subprocess.run([sys.executable, *command], env=variables, cwd=store.folder, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began, sum(os.times()[2:4]) - cpu


if __name__ == "__main__":
    runs = arguments(__doc__, runs=7).runs
    with Redis() as store:
        times = {name: [seconds(command, store) for _ in range(runs)] for name, command in COMMANDS.items()}
    rows = ([name, *map(statistics.median, zip(*each, strict=True))] for name, each in times.items())
    print_table(["start of", "median, s", "CPU, s"], rows)
