"""How long jobs took to go on after a fault had taken their worker away."""

from collections import Counter

from .faults import pid_of


def spread(seconds):
    ranked = sorted(seconds)
    at = {"p50": 0.5, "p99": 0.99, "max": 1}
    figures = {name: round(ranked[min(int(q * len(ranked)), len(ranked) - 1)], 3) for name, q in at.items() if ranked}
    return {"count": len(ranked), **figures}


def takeovers(job, havoc):
    """From each fault that took the job's worker away until the job went on: the two times."""
    holder = None
    for event in (event for event in job.events if event.type in ("job_started", "job_resumed")):
        resumed = event.time.timestamp()
        if getattr(event, "takeover", False):
            lost = [at for at in havoc.struck[holder[0]] if holder[1] - 0.1 < at < resumed] if holder else []
            if lost:
                # A fault that the worker outlived is not the one that cost it the job.
                yield max((at for at in lost if resumed - at > havoc.lease / 2), default=lost[0]), resumed
        holder = (pid_of(event.worker), resumed)


def takeover_figures(times, havoc):
    target = havoc.lease + 2
    up = [(a, b) for a, b in times if not any(start < b and a < stop for start, stop in havoc.outages)]
    late = Counter(" ".join(fault for at, fault in havoc.history if a - 2 < at < b) for a, b in times if b - a > target)
    return {
        "takeover target": target,
        "takeover seconds": spread(b - a for a, b in times),
        "takeover seconds, Redis up throughout": spread(b - a for a, b in up),
        "late takeovers, by the faults around them": dict(late.most_common(20)),
    }
