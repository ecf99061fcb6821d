"""The audit's checks of sleeps and callbacks. Each yields the kinds of fault that it finds."""

from support.job_record import JobRecord

CLOCK_GRAIN = 0.003
"""The store's time, a deadline and an event's time are each cut to whole milliseconds."""


def check_waits(job: JobRecord, counts):
    for call in job.calls:
        waits = [wait for wait in job.of("call_waiting", call) if wait.kind in ("sleep", "callback")]
        results = job.of("call_finished", call)
        if len(waits) > 1:
            yield "repeated wait"
        if call.name == "nap" and results:
            yield from _check_sleep(job, call, results[0], counts)
        if call.name == "build":
            yield from _check_callback(job, call, waits, results, counts)


def _check_sleep(job, call, result, counts):
    """By the time that the tool recorded, and not by the deadline that the worker logged."""
    counts["sleeps"] += 1
    began = min(map(float, job.effects.details("napping", call.arguments["label"])), default=float("inf"))
    if result.time.timestamp() < began + call.arguments["seconds"] - CLOCK_GRAIN:
        yield "sleep ended early"


def _check_callback(job, call, waits, results, counts):
    label = call.arguments["label"]
    accepted, resolutions = set(job.effects.details("accepted", label)), job.of("call_resolved", call)
    if len(accepted) > 1 or len(resolutions) > 1:
        yield "resolved twice"
    # A crash before the call's wait was logged makes its outcome unknown, and a callback may come after that.
    if not results or (not waits and results[0].outcome == "unknown"):
        return
    result = results[0]
    if accepted and not (result.outcome == "ok" and all(result.content.count(text) == 1 for text in accepted)):
        yield "lost callback"
    if not resolutions:
        yield "result without its callback"
    elif resolutions[0].expired:
        counts["callbacks timed out"] += 1
        timeout, began = call.arguments.get("timeout"), job.of("call_started", call)[0].time
        given_up = min(waits[0].expires_at or began, resolutions[0].time)
        if timeout is None or (given_up - began).total_seconds() < timeout - CLOCK_GRAIN:
            yield "callback timed out early"
    else:
        counts["callbacks"] += 1
        counts["callbacks before their tool returned"] += call.arguments.get("plan") == "early"
        counts["callbacks sent again"] += len(job.effects.details("accepted", label)) > 1
        if f"built {label} " not in result.content:
            yield "result without its callback"
