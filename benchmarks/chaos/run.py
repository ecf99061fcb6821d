"""A run's phases: start the servers, drive jobs and faults, let the fleet settle, audit, and delete everything."""

import io
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stdout, suppress
from itertools import chain

from airwing.client import SessionBusy
from airwing.client.blocking import THREAD
from support.audit import Audit, archive_of, audit, leaked_keys, read_jobs
from support.audit_archive import check_listing, row_counts
from support.forking import ForkingFleet
from support.postgres import PostgresServer
from support.redis_server import RedisServer

from .application import CONSUMER, Application
from .deliveries import Deliveries
from .erasure import Erasure
from .faults import Havoc, schedule
from .feature import Stage
from .files import Files
from .follow_ups import AFTER_SECONDS, FollowUps
from .ledger import Ledger
from .processes import in_processes
from .progress import Progress, peak_megabytes
from .schedules import Schedules
from .streams import Streams
from .takeovers import spread, takeover_figures, takeovers
from .tenants import Tenants
from .waiting import settled
from .workload import MODE, OPERATOR, client_of, owners

NAMESPACE = "chaos"
_LASTING = ("consumers", f"unacknowledged:{CONSUMER}", "webhooks", "webhook:all", "webhook:acme", "shares")
"""The keys of the driver's consumer and endpoints, and the fleet's totals of its tenants."""


def start(stack, options, folder):
    """The stage, its features, and what inflicts the faults."""
    env = {"AIRWING_MODE": MODE, "AIRWING_LEASE_SECONDS": str(options.lease), "AIRWING_DRAIN_SECONDS": "2"}
    agents = "unfenced" if options.break_fence else "witness" if options.upgrade_from else "hooked"
    env |= {"MODEL_SECONDS": "0.02", "AIRWING_AGENTS": f"support.{agents}"}
    ledger = stack.enter_context(Ledger(folder / "ledger.db"))
    server = stack.enter_context(RedisServer(folder, "--appendonly", "yes", "--appendfsync", "always"))
    postgres = stack.enter_context(PostgresServer(fsync="on")) if options.archive else None
    if postgres:  # for the workers and for this process's clients
        os.environ.update(AIRWING_DATABASE_URL=postgres.url(), AIRWING_ARCHIVE_AFTER_SECONDS=str(AFTER_SECONDS))
    stage = Stage(options, ForkingFleet(server.url, NAMESPACE, folder, **env), server, ledger, Audit(logs=None))
    deliveries = Deliveries(stage, stack) if options.webhooks else None
    stack.enter_context(stage.fleet)  # after the receivers, so that no worker outlives them
    chosen = {Tenants: options.tenants, Erasure: options.tenants, Schedules: options.schedules}
    chosen |= {Files: options.files, Streams: options.streams, FollowUps: options.archive}
    features = [*(feature(stage) for feature, is_on in chosen.items() if is_on), *filter(None, [deliveries])]
    return stage, features, Havoc(stage.fleet, server, postgres, deliveries, options)


def drive(app, havoc, options):
    """Inflicts the faults, evenly among the jobs."""
    faults, running = schedule(options), THREAD.start(app.run())
    share = options.jobs / (len(faults) + 1)

    def wait(condition):
        """Gives up once no job has moved for a while: the audit then counts what is left as lost."""
        seen, since = None, 0
        while not condition():
            if running.done():
                running.result()
            if seen != (seen := (app.acknowledged, app.ended, app.finished)):
                since = time.monotonic()
            if time.monotonic() - since > options.patience:
                return False
            havoc.supervise()
            time.sleep(0.02)
        return True

    try:
        for number, fault in enumerate(faults, 1):
            app.allowed = share * (number + 1)
            if not wait(lambda due=share * number: app.acknowledged >= due):
                break
            havoc.inflict(fault)
        app.allowed = options.jobs
        wait(lambda: app.is_done and havoc.calm)
    finally:
        running.cancel()


def check_feed(job, statuses):
    """A job's changes in the feed against its log, since the audits of webhooks and caps go by the feed."""
    claims = len(job.of("job_started")) + len(job.of("job_resumed"))
    if statuses[:1] != ["queued"] or statuses[-1] != job.info.status or statuses.count("running") < claims:
        yield "change missing from the feed"


def read_batch(client, job_ids):
    return list(read_jobs(client, job_ids))


def audit_run(stage, features, havoc):
    """Adds to the stage's findings. Gives the takeovers' times and the failures' reasons."""
    ledger, found, times, failures = stage.ledger, stage.found, [], Counter()

    def also(job):
        if job.info.parent:
            ledger.add_job(job.info.id, ledger.owner_of(job.info.parent), "child")
        times.extend(takeovers(job, havoc))
        failures.update(end.reason for end in job.of("job_ended") if end.status == "failed")
        yield from check_feed(job, [status for status, _ in ledger.changes_of(job.info.id)])
        for feature in features:
            yield from feature.check_job(job)

    def read(job_ids):
        return chain.from_iterable(in_processes(stage.fleet, read_batch, job_ids))

    acknowledged = ledger.column("SELECT id FROM jobs WHERE kind NOT IN ('child', 'erased')")
    audit(stage.fleet, acknowledged, found, also, read)
    for owner in owners(stage.options):  # the operator lists everyone's
        job_ids = ledger.column("SELECT id FROM jobs WHERE kind != 'erased' AND ? IN (owner, ?)", owner, OPERATOR)
        for kind, job_id in check_listing(client_of(stage.fleet.client, owner), job_ids):
            found.add(kind if owner == OPERATOR else f"{kind}, by a tenant", job_id)
    for feature in features:
        feature.audit()
    found.counts["status changes"] = ledger.value("SELECT count(*) FROM changes")
    return times, failures


def delete_sessions(client, rows):
    def delete(row):
        with suppress(SessionBusy):
            client_of(client, row[0]).session(row[1]).delete()

    with ThreadPoolExecutor(4) as threads:
        return len(list(threads.map(delete, rows)))


def delete_everything(stage, features):
    """Delete every session, and report the keys and the tables of which something remains."""

    def remaining():
        keys = [key for key in leaked_keys(stage.server.redis, NAMESPACE) if key.split(":", 2)[2] not in _LASTING]
        return dict.fromkeys(keys, 1) | (row_counts(archive) if archive else {})

    archive = archive_of(stage.fleet)
    for count in in_processes(stage.fleet, delete_sessions, stage.ledger.rows("SELECT owner, name FROM sessions")):
        stage.found.counts["sessions deleted"] += count
    for feature in reversed(features):  # a tenant's erasure comes last, or it would hide what the others leave
        feature.clean_up()
    # Workers finish a deletion that met a copy under way.
    for name in settled(remaining, stage.options.patience if archive else 0):
        stage.found.add("left after deletion", name)


def run(options, folder):
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(io.StringIO()))  # the fleet prints its workers' logs as it ends
        stage, features, havoc = start(stack, options, folder)
        found, counts, app = stage.found, stage.found.counts, Application(stage, features)
        progress = stack.enter_context(Progress(found))
        for feature in features:
            feature.prepare()

        progress.begin("jobs", lambda: f"{app.ended} of {options.jobs} ended, {len(havoc.history)} faults")
        drive(app, havoc, options)
        havoc.end()

        progress.begin("settling")
        for job_id in havoc.probes:
            stage.ledger.add_job(job_id, OPERATOR, "probe")
            stage.ledger.add_session(OPERATOR, job_id)
        for feature in features:
            app.read_rest_of_feed()  # the one before may have ended more jobs
            feature.stop()
        app.read_rest_of_feed()
        redis_megabytes = stage.server.redis.info("memory")["used_memory"] >> 20
        stage.server.redis.config_set("appendfsync", "no")  # for the deletions

        progress.begin("audit", lambda: f"{counts['succeeded'] + counts['failed'] + counts['cancelled']} jobs read")
        times, failures = audit_run(stage, features, havoc)
        shortfalls = {"never acknowledged": options.jobs - app.acknowledged}
        shortfalls["session never finished"] = app.acknowledged - app.finished
        found.faults |= {kind: [""] * count for kind, count in shortfalls.items() if count}
        if havoc.died:
            found.faults["worker died by itself"] = havoc.died

        progress.begin("deletion", lambda: f"{counts['sessions deleted']} sessions")
        delete_everything(stage, features)
        progress.begin("end")
        return {
            "jobs": app.acknowledged,
            "seconds": {phase: seconds for phase, seconds in progress.seconds.items() if phase != "start"},
            "megabytes": {"the driver at most": peak_megabytes(), "Redis after the jobs": redis_megabytes},
            "faults": {"total": len(havoc.history), **Counter(fault for _, fault in havoc.history)},
            "counts": dict(sorted(counts.items())),
            "failures": failures,
            "violations": {kind: len(where) for kind, where in found.faults.items()},
            "examples": {kind: where[:3] for kind, where in found.faults.items()},
            **takeover_figures(times, havoc),
            "cancel seconds": {kind: spread(seconds) for kind, seconds in havoc.cancels.items()},
        }
