"""Steps that the fault tests share."""

import secrets

from support.agents import call, script
from support.redis_server import wait_until


def run(fleet, *steps, **options):
    return fleet.client.submit(script(*steps), **{"agent": "witness", **options})


def began(fleet, *labels):
    wait_until(lambda: {f"began {label}" for label in labels} <= set(fleet.effects()), 60, f"{labels} to begin")


def outcomes(job):
    return [event.outcome for event in job.events(follow=False) if event.type == "call_finished"]


def takes_work(fleet, **options):
    label = secrets.token_hex(4)
    assert run(fleet, call("effect", label=label), **options).result(60).output == f"did {label}"


def key(fleet, name):
    return f"{fleet.env['AIRWING_NAMESPACE']}:v1:{name}"


def settle(server, fleet):
    """Let every lease run out now, so that a test can use leases too long for a loaded machine to lose."""
    for job_id in server.redis.zrange(key(fleet, "leases"), 0, -1):
        server.redis.zadd(key(fleet, "leases"), {job_id: 0}, xx=True)


def renewals(server, fleet, job, seconds):
    """Wait until the job's lease has been extended by so much."""

    def expiry():
        return server.redis.zscore(key(fleet, "leases"), job.id) or 0

    first = expiry()
    assert first
    wait_until(lambda: expiry() > first + 1000 * seconds, 60, "the lease to be renewed")


def sweeps(server, fleet, count):
    """Wait for so many sweeps, one after another. Each is seen by the dead worker that it strikes off."""
    for _ in range(count):
        server.redis.zadd(key(fleet, "heartbeats"), {"gone": 0})
        wait_until(lambda: server.redis.zscore(key(fleet, "heartbeats"), "gone") is None, 60, "a sweep")
