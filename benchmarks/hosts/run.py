"""A run's phases: start the hosts, submit jobs while inflicting each fault in turn, and audit."""

import asyncio
import json
import os
import random
import sys
import time
from contextlib import suppress
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

from airwing.client import AsyncClient, Conflict, JobFailed, NotFound
from airwing.client.blocking import THREAD
from airwing.stores.outages import retry_on_outage
from support.agents import call, script
from support.fleet import Fleet
from support.redis_server import wait_until

from .audit import Fault, Submission, recovery, verdict
from .faults import FAILOVERS, Cluster

NAMESPACE = "hosts"
TESTS = str(Path(__file__).resolve().parents[2] / "tests")


def make_script(rng, name):
    """Two to four steps, the first with a side effect."""

    def steps(label):
        slow = call("slow", label=label, seconds=round(rng.uniform(0.1, 0.8), 2))
        return [slow, call("effect", label=label), call("lookup", label=label), call("guarded", label=label)]

    later = (rng.choices(steps(f"{name}.{n}"), [4, 2, 3, 1])[0] for n in range(rng.randint(1, 3)))
    return script(steps(name)[0], *later, f"done {name}")


class Application:
    """Submits jobs at a steady rate whatever happens, each until it is acknowledged, and approves whatever waits."""

    def __init__(self, url, rate, seed):
        self._client, self._rate, self._rng = AsyncClient(url, namespace=NAMESPACE), rate, random.Random(seed)
        self._by_id, self._approving = {}, set()
        self.submissions, self.lost, self.submitting = [], set(), True
        self.newest_job = {}
        """By worker's host, when the newest job that it was seen to run was submitted."""

    async def run(self):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._attend(tasks))
            for number in count():
                if not self.submitting:
                    break
                self.submissions.append(submission := Submission(time.time()))
                tasks.create_task(self._see_through(submission, f"j{number}", make_script(self._rng, f"j{number}")))
                await asyncio.sleep(1 / self._rate)

    async def _see_through(self, submission, name, prompt):
        job = await retry_on_outage(partial(self._client.submit, prompt, agent="witness", idempotency_key=name))
        submission.job_id, self._by_id[job.id] = job.id, submission
        try:
            with suppress(JobFailed):
                await retry_on_outage(job.result)
            submission.ended = time.time()
        except NotFound:
            self.lost.add(job.id)

    async def _attend(self, tasks):
        while True:
            for status in ("running", "waiting"):
                for info in await retry_on_outage(partial(self._client.jobs, status=status)):
                    if not (submission := self._by_id.get(info.id)):
                        continue
                    if info.worker:
                        host = info.worker.partition("-")[0]
                        self.newest_job[host] = max(self.newest_job.get(host, 0), submission.began)
                    for call_id in {pending.id for pending in info.pending} - self._approving:
                        self._approving.add(call_id)
                        tasks.create_task(self._approve(submission, call_id))
            await asyncio.sleep(0.1)

    async def _approve(self, submission, call_id):
        with suppress(Conflict, NotFound):  # a failover dropped the call
            await retry_on_outage(partial(self._client.job(submission.job_id).approve, call_id))
            submission.approved.add(call_id)
        self._approving.remove(call_id)

    def finished(self, before):
        """Whether the jobs from before that time have all ended, or are known to be lost."""
        return all(each.ended or each.job_id in self.lost for each in self.submissions if each.began < before)


def time_of(conditions, seconds):
    """When each condition first held, or None for one that did not within so many seconds."""
    times, deadline = [None] * len(conditions), time.time() + seconds
    while None in times and time.time() < deadline:
        times = [at or (time.time() if holds() else None) for at, holds in zip(times, conditions, strict=True)]
        time.sleep(0.1)
    return times


def await_recovery(cluster, app, since, patience):
    """When Redis was whole, when every worker had a new job, and when the older jobs had ended."""

    def workers_are_back():
        return all(app.newest_job.get(host, 0) > since for host in cluster.worker_hosts)

    return time_of([cluster.is_whole, workers_are_back, partial(app.finished, since)], patience)


def inflict(kind, seconds, cluster, app, patience):
    """One fault, from its start until the fleet has recovered."""
    old = cluster.primary()
    getattr(cluster, kind)()
    fault = Fault(kind, time.time())
    (fault.promoted,) = time_of(
        [lambda: cluster.primary() not in (old, None)], patience if kind in FAILOVERS else seconds
    )
    time.sleep(max(0, fault.began + seconds - time.time()))
    fault.dropped_packets, fault.repaired = cluster.repair(), time.time()
    fault.whole, fault.workers_back, _ = await_recovery(cluster, app, fault.repaired, patience)
    return fault


def shortcomings(fault):
    """What makes the rest of the run meaningless: a fault that did not bite, or a fleet that did not recover."""
    if not (fault.kind.startswith("kill") or fault.dropped_packets):
        yield "the partition dropped nothing"
    if fault.kind in FAILOVERS and not fault.promoted:
        yield "no replica was promoted"
    if not fault.whole:
        yield "Redis did not recover"
    if not fault.workers_back:
        yield "a worker took no more jobs"


def start(options):
    cluster = Cluster(options.keep, options.workers, random.Random(options.seed))
    wait_until(cluster.replicates, what="the replicas")
    cluster.start_sentinels()
    wait_until(cluster.primary, what="the sentinels")
    os.environ["AIRWING_WAIT_REPLICAS"] = str(options.wait_replicas)  # for the client and the workers alike
    env = {"AIRWING_AGENTS": "support.witness", "PYTHONPATH": TESTS, "MODEL_SECONDS": "0.1"}
    fleet = Fleet(cluster.url, NAMESPACE, options.keep, AIRWING_LEASE_SECONDS=str(options.lease), **env)
    cluster.start_workers(fleet.env)
    wait_until(lambda: cluster.exited() or len(fleet.client.workers()) == options.workers, 120, "the workers")
    if logs := cluster.exited():
        sys.exit(f"A process did not start:\n{logs[0]}")
    wait_until(cluster.is_whole, what="the sentinels to find each other")
    return cluster, fleet


def run(options):
    cluster, fleet = start(options)
    rng, app = random.Random(options.seed), Application(cluster.url, options.rate, options.seed)
    kinds = list(islice(cycle(options.only), options.faults))
    rng.shuffle(kinds)
    began, running, faults, problems = time.time(), THREAD.start(app.run()), [], {}
    for kind in kinds:
        time.sleep(rng.uniform(2, 3))  # so that the fault finds jobs at every stage
        faults.append(fault := inflict(kind, options.seconds * rng.uniform(0.75, 1.25), cluster, app, options.patience))
        print(json.dumps(recovery(fault, app.submissions)), file=sys.stderr)
        if running.done():
            running.result()
        if problems := {problem: [kind] for problem in shortcomings(fault)}:
            break
    app.submitting = False
    time_of([partial(app.finished, time.time())], options.patience)
    # A job that the client saw end on a primary that was then demoted runs its last step again.
    time_of([lambda: not any(fleet.client.jobs(status=s) for s in ("queued", "running", "waiting"))], options.patience)
    running.cancel()
    violations, figures = verdict(fleet, app.submissions, faults)
    unseen = {each.job_id for each in app.submissions if each.job_id and not each.ended}
    problems |= {
        "never acknowledged": [number for number, each in enumerate(app.submissions) if not each.job_id],
        "the client never saw the end": sorted(unseen.difference(violations.get("lost", ()))),
        "a process exited by itself": cluster.exited(),
    }
    violations |= {kind: where for kind, where in problems.items() if where}
    return {
        "jobs": len(app.submissions),
        "seconds": round(time.time() - began),
        "wait replicas": options.wait_replicas,
        "failovers": sum(bool(fault.promoted) for fault in faults),
        **figures,
        "violations": {kind: len(where) for kind, where in violations.items()},
        "examples": {kind: where[:3] for kind, where in violations.items()},
        "recovery seconds": [recovery(fault, app.submissions) for fault in faults],
    }
