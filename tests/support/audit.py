"""Checks the promise: jobs' logs against what `support.witness` recorded outside Redis."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from pathlib import Path

from redis import Redis

from airwing.client import NotFound
from airwing.client.blocking import inner
from airwing.client.client import backend_of
from support.audit_archive import secrets_in_archive
from support.audit_hooks import check_hooks, has_hooks
from support.audit_waits import check_waits
from support.hooked import SECRET
from support.job_record import Effects, JobRecord
from support.stored import matches_in
from support.witness import tag_of

_NOT_IDEMPOTENT = ("effect", "guarded", "slow", "bulky", "spin", "hog", "announce", "build", "reveal")
_NOT_IDEMPOTENT += ("render", "tick")
# What belongs to the fleet rather than to a session.
_FLEET_KINDS = {"celery", "changes", "claimed", "counts", "heartbeats", "modes", "serial", "served", "workers"}
_FLEET_KINDS |= {"usage", "usage-days", "fork-search", "locations", "archive"}
_FLEET_KINDS |= {"claim", "lanes", "passed", "schedulers"}  # a claim's key expires after a minute
_JOBS_AT_ONCE = 500


@dataclass
class Audit:
    """Labels must be unique among all the prompts."""

    faults: dict[str, list[str]] = field(default_factory=dict)
    """By kind. Empty where the promise held."""
    logs: dict[str, list] | None = field(default_factory=dict)
    """By job. A long run passes None, so that none is kept."""
    counts: Counter = field(default_factory=Counter)

    def add(self, kind, where):
        self.faults.setdefault(kind, []).append(where)


def audit(fleet, job_ids, found=None, also=lambda job: (), read=None):
    """Of acknowledged jobs and their children, once all should have ended. It reads them in batches.

    `also` gets each job's record, a parent's before its children's, and gives further kinds of fault.
    `read` may replace `read_jobs`, and gets only the ids.
    """
    found, stored_secrets = found or Audit(), cache(partial(stored_matches, fleet, SECRET))
    with Path(fleet.env["EFFECTS_FILE"]).open("a+") as lines:
        lines.seek(0)
        effects = Effects(lines)
    for job_id, info, events in (read or partial(read_jobs, fleet.client))(job_ids):
        if not info:
            found.add("lost", job_id)
            continue
        if found.logs is not None:
            found.logs[job_id] = events
        job, counts = JobRecord(info, events, effects), found.counts
        counts.update([info.status.value, *(["children"] if info.parent else [])])
        kinds = {*_check_ends(job), *_check_steps(job, counts), *_check_calls(job, counts), *check_waits(job, counts)}
        if has_hooks(job):
            kinds.update(check_hooks(job, stored_secrets(), counts))
        for kind in kinds.union(also(job)):
            found.add(kind, job_id)
    return found


def archive_of(fleet):
    return getattr(backend_of(inner(fleet.client)).stores.sessions, "archive", None)


def stored_matches(fleet, pattern):
    """What a regular expression finds anywhere in Redis or the archive."""
    with Redis.from_url(fleet.env["AIRWING_REDIS_URL"], protocol=2) as redis:
        found = matches_in(redis, fleet.env["AIRWING_NAMESPACE"], pattern)
    return found | secrets_in_archive(archive, pattern) if (archive := archive_of(fleet)) else found


def batches(items, size=_JOBS_AT_ONCE):
    items = iter(items)
    while batch := list(islice(items, size)):
        yield batch


def read_jobs(client, job_ids):
    """The id, the info and the events of each job, and of its descendants."""

    def read(job_id):
        try:
            info = client.job(job_id).info()
        except NotFound:
            return job_id, None, []
        # From the session, since a job's own events stop at its first end.
        session = (client.for_tenant(info.tenant) if info.tenant else client).session(info.session)
        return job_id, info, [event for event in session.events() if event.job_id == job_id]

    with ThreadPoolExecutor(8) as threads:
        for batch in batches(job_ids):
            while jobs := list(threads.map(read, batch)):
                yield from jobs
                batch = {getattr(event, "child_id", None) for _, _, events in jobs for event in events} - {None}


def _interruptions(job):
    return job.info.attempts - 1 + sum(event.reason == "drained" for event in job.of("job_paused"))


def _check_ends(job):
    info, events, ends = job.info, job.events, job.of("job_ended")
    if not info.status.ended:
        yield "lost"
    elif not events and info.status == "cancelled":  # it never had its session's log
        return
    if len(ends) != info.status.ended or (ends and (ends[0] is not events[-1] or ends[0].status != info.status)):
        yield "not one end"


def _check_steps(job, counts):
    info, starts, replies = job.info, job.of("job_started"), job.of("model_replied")
    counts["steps"] += len(replies)
    numbers = [reply.content for reply in replies if reply.calls]
    if len(starts) > 1 or info.steps != len(replies) or numbers != [f"step {n}" for n in range(len(numbers))]:
        yield "repeated step"
    if not starts:
        return
    # A reply that was in flight when its worker went is asked for again. No other may be.
    # The jobs of a schedule share a prompt, so the model's record does not tell them apart.
    again = 0 if "tick" in info.metadata else job.effects.times(f"asked {tag_of(starts[0].prompt)}") - len(replies)
    counts["replies lost in flight"] += again
    if again > _interruptions(job) + (info.status != "succeeded"):
        yield "repeated step"
    scripted = [step for step in json.loads(starts[0].prompt)["steps"] if not isinstance(step, str)]
    if info.status == "succeeded" and len(numbers) < len(scripted):
        yield "skipped step"


def _check_calls(job, counts):
    approvals = [event for event in job.of("call_decided") if event.verdict == "approved"]
    counts["approvals"] += len(approvals)
    counts["approvals with edits"] += sum(event.arguments is not None for event in approvals)
    for call in job.calls:
        outcomes, label = [result.outcome for result in job.of("call_finished", call)], job.final_label(call)
        runs = job.effects.times(label)
        if len(outcomes) > 1 or (not outcomes and job.info.status == "succeeded"):
            yield "not one result"
        if outcomes == ["unknown"]:
            counts["unknown outcomes"] += 1
            if not _interruptions(job) or call.name not in (*_NOT_IDEMPOTENT, "poison"):
                yield "needless unknown"
        if call.name == "lookup" and len(set(job.effects.details(label))) > 1:
            yield "changed idempotency key"
        if job.effects.versions(call.arguments.get("label")) - {label}:
            yield "ran with other arguments than the log's"
        if call.name in _NOT_IDEMPOTENT:
            counts["side effects"] += runs
            if runs > 1:
                yield "repeated side effect"
            if outcomes == ["ok"] and not runs:
                yield "result without its side effect"
        if call.name == "guarded" and runs and all(event.call_id != call.id for event in approvals):
            yield "ran unapproved"


def leaked_keys(redis, namespace):
    """What is left of sessions. Once all have been deleted, there must be nothing."""
    names = (key.decode() for key in redis.scan_iter(f"{namespace}:v1:*", count=1_000))
    return sorted(name for name in names if name.split(":")[2] not in _FLEET_KINDS)
