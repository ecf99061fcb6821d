"""Runs jobs on several hosts through seeded partitions and Sentinel failovers, and audits what became of them.

    sudo .venv/bin/python benchmarks/hosts --faults 24 --seed 1

The hosts are network namespaces: three with a Redis and a sentinel each, one for each worker, and the client's. The
machine's own network is not touched. It needs root, iproute2 and nftables.

The seed fixes the jobs, the faults' order and their lengths. Exits with 1 if the audit finds anything, as it should
with `--wait-replicas 0`.
"""

import json
import logging
import os
import signal
import sys
import tempfile
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parents[1]
sys.path[:1] = [str(BENCHMARKS), str(BENCHMARKS.parent / "tests")]

from harness.report import parser  # noqa: E402

from hosts.faults import FAULTS  # noqa: E402
from hosts.network import is_isolated, obstacle, run_isolated  # noqa: E402
from hosts.run import run  # noqa: E402


def parse_arguments():
    made = parser(__doc__, faults=24, seed=1, workers=3, wait_replicas=2, lease=5.0)
    made.add_argument("--rate", type=float, default=5, help="jobs submitted a second")
    made.add_argument("--seconds", type=float, default=25, help="how long a fault lasts, give or take a quarter")
    made.add_argument("--only", nargs="+", choices=FAULTS, default=FAULTS, metavar="FAULT", help=", ".join(FAULTS))
    made.add_argument("--patience", type=float, default=90, help="seconds to recover before the run gives up")
    made.add_argument(
        "--keep", type=lambda name: Path(name).resolve(), help="an empty folder for the logs and the data"
    )
    return made.parse_args()


def main():
    options = parse_arguments()
    if not (options.keep and is_isolated()):
        if reason := obstacle():
            sys.exit(reason)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with tempfile.TemporaryDirectory() as folder:
            sys.exit(run_isolated([sys.executable, __file__, *sys.argv[1:], "--keep", options.keep or folder]))
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))  # the kernel then ends the other processes
    options.keep.mkdir(exist_ok=True)
    os.chdir(options.keep)  # away from any `.env`
    for name in [name for name in os.environ if name.upper().startswith("AIRWING_")]:
        del os.environ[name]
    logging.disable(logging.WARNING)  # the client's, about each outage
    report = run(options)
    print(json.dumps(report, indent=1))
    sys.exit(bool(report["violations"]))


if __name__ == "__main__":
    main()
