"""The verdict on a run: the common audit, less what a failover is allowed to do, and the times to recover."""

from collections import Counter
from dataclasses import dataclass, field

from support.audit import audit

ALLOWED_IN_A_FAILOVER = ("repeated step", "needless unknown", "changed idempotency key")
"""A failover can drop a job's last commits. A reply is then asked for again, and its calls are new ones."""


@dataclass
class Fault:
    """One fault, and when each thing happened, in seconds since the epoch."""

    kind: str
    began: float
    promoted: float | None = None
    """When most sentinels named another primary."""
    repaired: float | None = None
    whole: float | None = None
    """When the servers and sentinels were all in step again."""
    workers_back: float | None = None
    """When the last of the workers was seen with a job from after the repair."""
    dropped_packets: int = 0


@dataclass
class Submission:
    """One job, as the client knows it."""

    began: float
    job_id: str | None = None
    """Set once `submit` has returned."""
    ended: float | None = None
    approved: set[str] = field(default_factory=set)
    """The calls for which `approve` has returned."""


def met_a_failover(submission, events, faults):
    """Whether the job was under way while two servers could disagree."""
    ended = max([submission.ended or float("inf"), *(event.time.timestamp() for event in events)])
    return any(f.promoted and submission.began < (f.whole or float("inf")) and f.began < ended for f in faults)


def verdict(fleet, submissions, faults):
    """The violations by kind, each with its jobs, and the counts of the rest."""
    acknowledged = {each.job_id: each for each in submissions if each.job_id}
    found = audit(fleet, acknowledged)
    violations, allowed = {}, Counter()
    for kind, job_ids in found.faults.items():
        for job_id in job_ids:
            if kind in ALLOWED_IN_A_FAILOVER and met_a_failover(acknowledged[job_id], found.logs[job_id], faults):
                allowed[kind] += 1
            else:
                violations.setdefault(kind, []).append(job_id)
    for job_id, events in found.logs.items():
        # Whatever was asked twice, the log that survives has each step once.
        steps = [event.content for event in events if event.type == "model_replied"]
        if len(set(steps)) < len(steps):
            violations.setdefault("step twice in the log", []).append(job_id)
        if acknowledged[job_id].approved - {event.call_id for event in events if event.type == "call_decided"}:
            violations.setdefault("lost approval", []).append(job_id)
    return violations, {"counts": dict(found.counts), "jobs that a failover set back": dict(allowed)}


def recovery(fault, submissions):
    """Seconds from the fault's start, or from its repair, as the client saw them."""

    def since(start, moment):
        return None if moment is None else round(moment - start, 1)

    ended = [each for each in submissions if each.ended]
    new = [each.ended for each in ended if each.began > fault.began]
    caught = [each.ended for each in ended if each.began <= fault.began < each.ended]
    return {
        "fault": fault.kind,
        "lasted": since(fault.began, fault.repaired),
        "dropped packets": fault.dropped_packets,
        "promoted": since(fault.began, fault.promoted),
        "first new job ended": since(fault.began, min(new, default=None)),
        "jobs in flight ended": since(fault.began, max(caught, default=None)),
        "repair to Redis whole": since(fault.repaired, fault.whole),
        "repair to every worker at work": since(fault.repaired, fault.workers_back),
    }
