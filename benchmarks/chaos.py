"""Runs jobs on real workers and a real Redis through a seeded mix of faults, and audits what became of them.

    python benchmarks/chaos.py --jobs 10000 --faults 200 --seed 1 [--archive]

The seed fixes the jobs and the order of the faults, though not what each fault happens to hit. Exits with 1 if the
audit finds anything.
"""

import argparse
import asyncio
import io
import json
import logging
import os
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stdout, suppress
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from chaos_archive import AFTER_SECONDS, FollowUps, settled
from chaos_callbacks import PLANS, Builder, insist
from chaos_faults import MODE, Havoc, schedule

from airwing.client import AsyncClient, Conflict, NotFound, SessionBusy, StoreUnavailable
from airwing.client.blocking import THREAD
from support.agents import call, script
from support.audit import archive_of, audit, leaked_keys
from support.audit_archive import row_counts
from support.forking import ForkingFleet
from support.hooked import HOOKED, HOOKED_OUTPUT, sent_secret, with_secret
from support.postgres import PostgresServer
from support.redis_server import RedisServer

NAMESPACE = "chaos"
IN_FLIGHT = 100
"""Fewer than the fleet's slots, so that a takeover's time is not time spent in a queue."""


def first_release_steps(rng, label):
    """Each with its weight."""
    return [
        (30, call("slow", label=label, seconds=round(rng.uniform(0.05, 0.5), 2))),
        (22, call("effect", label=label)),
        (22, call("lookup", label=label)),
        (8, [call("slow", label=f"{label}a", seconds=0.1), call("lookup", label=f"{label}b")]),
        (7, call("guarded", label=label)),
        (6, call("add_todo", item=label)),
        (4, call("save_note", key=label, content="noted")),
        (1, call("bulky", label=label)),
    ]


def waiting_steps(rng, label):
    nap = call("nap", label=f"{label}n", seconds=round(rng.uniform(0, 2), 2))
    plan = rng.choice(list(PLANS))
    build = call("build", label=f"{label}b", plan=plan, timeout=PLANS[plan])
    edited = call("guarded", label=f"{label}-edit")
    return [(8, nap), (16, build), (3, edited), (4, [nap, build, edited, call("slow", label=label, seconds=0.2)])]


def hooked_steps(rng, label):
    return [
        (10, call("reveal", label=label)),
        (8, call(rng.choice(["effect", "lookup", "guarded"]), label=f"{label}-block")),
        (6, call("lookup", label=f"{label}-rewrite")),
        (6, call("slow", label=f"{label}-rewrite", seconds=0.2)),
    ]


def make_script(rng, name, kinds, depth=0):
    """One to three steps of calls, and the answer. `kinds` are the functions that propose steps."""

    def step(label):
        if not depth and rng.random() < 0.05:
            tasks = [make_script(rng, f"{label}c{n}", kinds, 1) for n in range(rng.randint(1, 2))]
            return [call("delegate", task=task) for task in tasks]
        weights, steps = zip(*(weighted for kind in kinds for weighted in kind(rng, label)), strict=True)
        return rng.choices(steps, weights)[0]

    return script(*(step(f"{name}.{n}") for n in range(rng.choice([1, 1, 2, 2, 3]))), f"done {name}")


def make_job(rng, number, for_first_release):
    """An agent and a prompt. Half of the jobs have hooks, since a job without any takes a shorter path to its tools."""
    name = f"j{number}"
    if for_first_release:
        return "witness", make_script(rng, name, [first_release_steps])
    if rng.random() < 0.5:
        return "witness", make_script(rng, name, [first_release_steps, waiting_steps])
    prompt = make_script(rng, name, [first_release_steps, waiting_steps, hooked_steps])
    return rng.choice([HOOKED, HOOKED_OUTPUT]), with_secret(prompt, f"s{number}")


def make_follow_up(rng, name, agent, session):
    if agent == "witness":
        return make_script(rng, name, [first_release_steps, waiting_steps])
    return with_secret(make_script(rng, name, [first_release_steps, waiting_steps, hooked_steps]), session)


class Application:
    """Submits the jobs, each until it is acknowledged, approves whatever waits, and has callbacks sent."""

    def __init__(self, havoc, jobs, seed):
        self.client, self.jobs = AsyncClient(havoc.server.url, namespace=NAMESPACE), jobs
        self._builder = Builder(self.client, havoc.fleet)
        self.follow_ups = havoc.postgres and FollowUps(self.client, havoc, seed)
        self.acknowledged, self.open, self.finished = [], set(), 0
        self._ends = defaultdict(asyncio.Event)
        self.allowed = 0
        """How many may have been submitted by now. This spreads the jobs over the faults."""

    async def run(self):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._attend(tasks))
            tasks.create_task(self._builder.run(tasks))
            for number in range(len(self.jobs)):
                while number >= self.allowed or len(self.open) >= IN_FLIGHT:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                self.open.add(f"s{number}")
                tasks.create_task(self._converse(f"s{number}", *self.jobs[number]))
                await asyncio.sleep(0.005)

    async def _converse(self, session, agent, prompt):
        def submit(text=prompt, key="first"):
            return insist(
                partial(self.client.submit, text, agent=agent, mode=MODE, session=session, idempotency_key=key)
            )

        def submit_next(rng, name):
            return submit(make_follow_up(rng, name, agent, session), name)

        self.acknowledged.append(job_id := (await submit()).id)
        await self._ended(job_id)
        self.open.discard(session)
        if self.follow_ups:
            await self.follow_ups.follow(session, job_id, submit, submit_next, self._ended)
        self.finished += 1

    async def _ended(self, job_id):
        await self._ends[job_id].wait()

    async def _attend(self, tasks):
        while True:
            with suppress(StoreUnavailable):
                async for update in self.client.updates("chaos"):
                    tasks.create_task(self._handle(update))

    async def _handle(self, update):
        if update.status.ended:
            self._ends[update.job_id].set()
        elif update.reason == "approval":
            await self._approve(self.client.job(update.job_id))
        await insist(update.ack)

    async def _approve(self, job):
        info = await insist(job.info)
        for pending in info.pending:
            label = pending.arguments["label"]
            edit = {"label": f"{label}@edited"} if label.endswith("-edit") else None
            with suppress(Conflict, NotFound):
                if edit and info.agent != "witness":
                    await insist(partial(job.send, f"Edited, for {sent_secret(job.id)}."))
                await insist(partial(job.approve, pending.id, by="chaos", arguments=edit))

    @property
    def done(self):
        return self.finished == len(self.jobs)


def drive(havoc, options):
    rng = random.Random(options.seed)
    jobs = [make_job(rng, number, bool(options.upgrade_from)) for number in range(options.jobs)]
    app = Application(havoc, jobs, options.seed)
    faults, running = schedule(rng, options.faults, options.archive), THREAD.start(app.run())
    if options.upgrade_from:
        faults.insert(len(faults) // 4, "upgrade")
    share = options.jobs / (len(faults) + 1)

    def wait(condition):
        """Gives up once no job has moved for a while: the audit then counts what is left as lost."""
        seen, since = None, 0
        while not condition():
            if running.done():
                running.result()
            if seen != (seen := (len(app.acknowledged), len(app.open), app.finished)):
                since = time.monotonic()
            if time.monotonic() - since > options.patience:
                return False
            havoc.supervise()
            time.sleep(0.02)
        return True

    try:
        for number, fault in enumerate(faults, 1):
            app.allowed = share * (number + 1)
            if not wait(lambda due=share * number: len(app.acknowledged) >= due):
                break
            havoc.inflict(fault)
        app.allowed = options.jobs
        wait(lambda: app.done and havoc.calm)
    finally:
        running.cancel()
    return app


def spread(seconds):
    ranked = sorted(seconds)
    at = {"p50": 0.5, "p99": 0.99, "max": 1}
    figures = {name: round(ranked[min(int(q * len(ranked)), len(ranked) - 1)], 3) for name, q in at.items() if ranked}
    return {"count": len(ranked), **figures}


def takeovers(logs, havoc):
    """From each fault that took a job's worker away until the job went on: the two times."""
    for events in logs.values():
        holder = None
        for event in (event for event in events if event.type in ("job_started", "job_resumed")):
            resumed = event.time.timestamp()
            if getattr(event, "takeover", False):
                lost = [at for at in havoc.struck[holder[0]] if holder[1] - 0.1 < at < resumed] if holder else []
                if lost:
                    # A fault that the worker outlived is not the one that cost it the job.
                    began = max((at for at in lost if resumed - at > havoc.lease / 2), default=lost[0])
                    yield began, resumed
            holder = (int(event.worker.split("-")[-2]), resumed)


def takeover_figures(times, havoc):
    target = havoc.lease + 2
    up = [(a, b) for a, b in times if not any(start < b and a < stop for start, stop in havoc.outages)]
    late = Counter(" ".join(fault for at, fault in havoc.history if a - 2 < at < b) for a, b in times if b - a > target)
    return {
        "takeover target": target,
        "takeover seconds": spread(b - a for a, b in times),
        "takeover seconds, Redis up throughout": spread(b - a for a, b in up),
        "late takeovers, by the faults around them": dict(late.most_common()),
    }


def sweep_up(fleet, server, sessions, patience):
    """Delete every session, and name the keys and the tables of which something remains."""

    def delete(session):
        with suppress(SessionBusy):
            fleet.client.session(session).delete()

    def remaining():
        keys = [key for key in leaked_keys(server.redis, NAMESPACE) if not key.endswith(feed)]
        return [*keys, *(row_counts(archive).items() if archive else ())]

    feed, archive = (":consumers", ":unacknowledged:chaos"), archive_of(fleet)
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(delete, sessions))
    return settled(remaining, patience if archive else 0)  # workers finish a deletion that met a copy under way


def start_archive(stack):
    """Postgres, and the variables by which the workers and this process's clients find it."""
    postgres = stack.enter_context(PostgresServer(fsync="on"))
    os.environ.update(AIRWING_DATABASE_URL=postgres.url(), AIRWING_ARCHIVE_AFTER_SECONDS=str(AFTER_SECONDS))
    return postgres


def run(options, folder):
    env = {"AIRWING_MODE": MODE, "AIRWING_LEASE_SECONDS": str(options.lease), "AIRWING_DRAIN_SECONDS": "2"}
    agents = "unfenced" if options.break_fence else "witness" if options.upgrade_from else "hooked"
    env |= {"MODEL_SECONDS": "0.02", "AIRWING_AGENTS": f"support.{agents}"}
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(io.StringIO()))  # the fleet prints its workers' logs as it ends
        server = stack.enter_context(RedisServer(folder, "--appendonly", "yes", "--appendfsync", "always"))
        postgres = start_archive(stack) if options.archive else None
        fleet = stack.enter_context(ForkingFleet(server.url, NAMESPACE, folder, **env))
        rng = random.Random(options.seed)
        havoc = Havoc(fleet, server, postgres, rng, options.workers, options.lease, options.upgrade_from)
        began = time.time()
        app = drive(havoc, options)
        seconds, job_ids, follow_ups = time.time() - began, app.acknowledged, app.follow_ups
        havoc.end()
        server.redis.config_set("appendfsync", "no")  # for the deletions
        live = follow_ups and settled(lambda: server.redis.keys(f"{NAMESPACE}:v1:session:*"), options.patience)
        found = audit(fleet, [*job_ids, *havoc.probes, *(follow_ups.acknowledged if follow_ups else ())])
        if follow_ups:
            follow_ups.audit(fleet.client, found)
        if live:
            found.faults["never archived"] = [key.decode() for key in live]
        if unfinished := len(job_ids) - app.finished:
            found.faults["session never finished"] = [""] * unfinished
        times = list(takeovers(found.logs, havoc))
        if len(job_ids) < options.jobs:
            found.faults["never acknowledged"] = [str(number) for number in range(len(job_ids), options.jobs)]
        if leaked := sweep_up(
            fleet, server, [*(f"s{n}" for n in range(options.jobs)), *havoc.probes], options.patience
        ):
            found.faults["left after deletion"] = leaked
        if havoc.died:
            found.faults["worker died by itself"] = havoc.died
        ends = (events[-1] for events in found.logs.values() if events and events[-1].type == "job_ended")
        return {
            "jobs": len(job_ids),
            "seconds": round(seconds),
            "faults": {"total": len(havoc.history), **Counter(fault for _, fault in havoc.history)},
            "counts": dict(found.counts),
            "failures": Counter(end.reason for end in ends if end.status == "failed"),
            "violations": {kind: len(where) for kind, where in found.faults.items()},
            "examples": {kind: where[:3] for kind, where in found.faults.items()},
            **takeover_figures(times, havoc),
            "cancel seconds": {kind: spread(seconds) for kind, seconds in havoc.cancels.items()},
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=5)
    parser.add_argument("--lease", type=float, default=2)
    parser.add_argument("--patience", type=float, default=60, help="seconds without progress before the run gives up")
    parser.add_argument("--archive", action="store_true", help="archive to Postgres after 1 s, and restart that too")
    parser.add_argument("--break-fence", action="store_true", help="let any worker commit, to see the audit fail")
    parser.add_argument("--upgrade-from", metavar="PYTHON", help="begin with the workers of the Airwing in this Python")
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the workers' logs and the data")
    options = parser.parse_args()
    if options.archive and options.upgrade_from:
        parser.error("--archive cannot go with --upgrade-from, since the first release has no archive.")
    os.environ.pop("AIRWING_DATABASE_URL", None)  # no database but the driver's own
    logging.disable(logging.WARNING)  # the client's, about each outage
    with tempfile.TemporaryDirectory() as folder:
        report = run(options, options.keep or Path(folder))
    print(json.dumps(report, indent=1))
    sys.exit(bool(report["violations"]))


if __name__ == "__main__":
    main()
