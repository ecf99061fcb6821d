"""Runs jobs on real workers and a real Redis through a seeded mix of faults, and audits what became of them.

    python benchmarks/chaos --all --jobs 100000 --faults 1000 --seed 1

The seed fixes the jobs and the order of the faults, though not what each fault happens to hit. Progress goes to
stderr, and the report to stdout as JSON. Exits with 1 if the audit finds anything.
"""

import argparse
import gc
import json
import logging
import os
import shutil
import sys
import tempfile
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parents[1]
sys.path[:1] = [str(BENCHMARKS), str(BENCHMARKS.parent / "tests")]

from chaos.run import run  # noqa: E402

FEATURES = {
    "archive": "archive to Postgres after 1 s, follow up on archived sessions, and restart Postgres too",
    "tenants": "share the jobs among the operator and three tenants, and erase a fourth in mid-run",
    "webhooks": "post every change to a receiver that fails at times",
    "schedules": "run schedules that tick every minute",
    "files": "submit and return binary files",
    "streams": "follow some jobs' streamed text",
}


def program(name):
    if not (found := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"{name} is not a program.")
    return Path(found).absolute()


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=5)
    parser.add_argument("--lease", type=float, default=2)
    parser.add_argument("--patience", type=float, default=90, help="seconds without progress before the run gives up")
    for name, effect in FEATURES.items():
        parser.add_argument(f"--{name}", action="store_true", help=effect)
    parser.add_argument("--all", action="store_true", help=f"all of these: {', '.join(FEATURES)}")
    parser.add_argument("--break-fence", action="store_true", help="let any worker commit, to see the audit fail")
    parser.add_argument(
        "--upgrade-from", metavar="PYTHON", type=program, help="begin with the workers of the Airwing in this Python"
    )
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the workers' logs and the data")
    options = parser.parse_args()
    if options.all:
        vars(options).update(dict.fromkeys(FEATURES, True))
    if options.upgrade_from and (chosen := [name for name in FEATURES if getattr(options, name)]):
        parser.error(f"--{chosen[0]} cannot go with --upgrade-from, whose jobs must suit 0.1.")
    if options.keep and options.keep.exists() and any(options.keep.iterdir()):
        parser.error(f"--keep needs an empty folder, and {options.keep} is not.")
    return options


def main():
    options = parse()
    for name in [name for name in os.environ if name.upper().startswith("AIRWING_")]:
        del os.environ[name]  # no database, bucket or webhook but the driver's own
    logging.disable(logging.WARNING)  # the client's, about each outage
    gc.freeze()  # or each full collection would walk all that has been imported
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (options.keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        os.chdir(folder)  # away from any .env, for the same reason
        report = run(options, folder)
    print(json.dumps(report, indent=1))
    sys.exit(bool(report["violations"]))


if __name__ == "__main__":
    main()
