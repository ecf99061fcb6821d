"""A worker is killed before and after each write of a job's life, and each write loses its reply."""

from collections import Counter
from contextlib import ExitStack
from itertools import pairwise

import pytest

from airwing.client import Client
from support.agents import call, script
from support.audit import audit, leaked_keys
from support.hooked import HOOKED_OUTPUT, OUTPUT_MARK, sent_secret, with_secret
from support.proxy import Proxy, write_of
from support.redis_server import wait_until

AT_ONCE = 6
# The sweeper resends a message that seems slow, so how many there are of these depends on the machine's load.
UNSTEADY = ("message", "claim_next")


def life(name):
    """A plain call, an idempotent one, a change of state, a note, an offloaded result, an approval and a child."""
    child = call("delegate", task=script(call("effect", label=f"{name}-child")), files=["given.txt"])
    return script(
        call("effect", label=f"{name}-plain"),
        call("lookup", label=f"{name}-idempotent"),
        [call("add_todo", item="once"), call("save_note", key="kept", content="once")],
        call("bulky", label=f"{name}-offloaded"),
        call("guarded", label=f"{name}-approved"),
        child,
        "done",
    )


def submit(client, name, mode="navigator"):
    return client.submit(life(name), agent="witness", mode=mode, files={"given.txt": "text"})


def submit_hooked(client, name, mode):
    """A blocked call, a rewritten one, a sleep, an edited approval and a callback, under every kind of hook."""
    steps = [
        [call("effect", label=f"{name}-block"), call("lookup", label=f"{name}-rewrite")],
        call("nap", label=f"{name}-sleep", seconds=0),
        call("guarded", label=f"{name}-edit"),
        call("build", label=f"{name}-callback"),
    ]
    return client.submit(with_secret(script(*steps, "done"), name), agent=HOOKED_OUTPUT, mode=mode, session=name)


def ended(job):
    """Approves and resolves what waits, on the way."""
    info = job.info()
    for pending in info.pending if info.status == "waiting" else ():
        label = pending.arguments["label"]
        job.approve(pending.id, arguments={"label": f"{label}@edited"} if label.endswith("-edit") else None)
    if info.reason == "callback" and info.status == "waiting":
        wait = next(event for event in job.events(follow=False) if getattr(event, "kind", "") == "callback")
        job.resolve(wait.call_id, f"built {wait.arguments['label']} with {sent_secret(job.id)}")
    return info.status.ended


def assert_whole(fleet, job):
    session = fleet.client.session(job.id)
    assert (job.result().output, job.info().steps) == ("done", 7)
    assert job.info().usage.input_tokens == 900, "each of its own and its child's replies is paid for once"
    assert len(session.todos()) == len(session.notes()) == len(fleet.client.jobs(parent=job.id)) == 1
    results = [event for event in job.events() if event.type == "call_finished"]
    assert {result.outcome for result in results} <= {"ok", "unknown"}
    for result in results:
        if result.name == "bulky" and result.outcome == "ok":
            assert session.read_file(result.path).endswith("19999]")


class Doomed:
    """A job with a queue and a worker of its own. The worker is killed at `point`: a write, its number, and when."""

    def __init__(self, fleet, port, stack, submit, point):
        self.point, self.writes = point, Counter()
        self.mode = "_".join(map(str, point))
        self.env = {f"AIRWING_MODES__{self.mode}__TOOL_GROUPS".upper(): "planning,files,memory,delegation"}
        self.job = submit(fleet.client, self.mode, self.mode)
        proxy = stack.enter_context(Proxy(port, self._breaks, lambda: self.worker.kill()))
        # One slot, so that the writes have one order. The test ends the lease itself.
        env = {"AIRWING_REDIS_URL": proxy.url, "AIRWING_LEASE_SECONDS": "3600", **self.env}
        self.worker = fleet.fork("--mode", self.mode, "--concurrency", "1", wait=False, **env)
        self.reached = False

    def _breaks(self, command):
        if self.reached:
            return "before"
        if write := write_of(command):
            self.writes[write] += 1
            if (write, self.writes[write]) == self.point[:2]:
                self.reached = True
                return self.point[2]
        return None

    def over(self):
        if self.worker.poll() is None and not self.reached and ended(self.job):
            self.worker.kill()
        return self.worker.poll() is not None


def crash_everywhere(fleet, redis_server, namespace, submit, kinds, sides=("before", "after")):
    """One job for each side of each write of these kinds. Gives the jobs once ended, and a whole job's writes."""
    with ExitStack() as stack:
        for name in ("loads_scripts", "counts_writes"):
            rehearsal = Doomed(fleet, redis_server.port, stack, submit, (name,))
            wait_until(rehearsal.over, 60)
        runs = []
        for write, count in ((write, rehearsal.writes[write]) for write in kinds):
            for point in ((write, number + 1, when) for number in range(count) for when in sides):
                wait_until(lambda: sum(not run.over() for run in runs) < AT_ONCE, 120)
                runs.append(Doomed(fleet, redis_server.port, stack, submit, point))
        wait_until(lambda: all([run.over() for run in runs]), 120)  # noqa: C419 - each must get its approval
    assert [run.point for run in runs if not run.reached and run.point[0] not in UNSTEADY] == []

    leases = f"{namespace}:v1:leases"
    redis_server.redis.zadd(leases, dict.fromkeys(redis_server.redis.zrange(leases, 0, -1), 0))
    env = {name: value for run in runs for name, value in run.env.items()}
    fleet.fork(AIRWING_MODE=",".join(run.mode for run in runs), AIRWING_LEASE_SECONDS="3600", **env)
    wait_until(lambda: all([ended(run.job) for run in runs]), 120)  # noqa: C419
    print(f"{len(runs)} crash points: {dict(rehearsal.writes)}")
    return [run.job for run in runs], rehearsal.writes


@pytest.mark.timeout(600)
def test_a_crash_before_or_after_any_write_loses_nothing_and_repeats_nothing(fleet, redis_server, namespace):
    kinds = ("claim_next", "commit", "blob", "note", "reserve", "submit", "message")
    jobs, writes = crash_everywhere(fleet, redis_server, namespace, submit, kinds)
    assert writes.keys() == set(kinds) and writes["commit"] > 25
    found = audit(fleet, [job.id for job in jobs])
    assert found.faults == {}
    # Each of the four calls that are not idempotent is in doubt at two points: after its start, and before its result.
    # The offloaded one is also in doubt on both sides of its file's write.
    assert found.counts["unknown outcomes"] == 4 * 2 + 2
    for job in jobs:
        assert_whole(fleet, job)
    for info in fleet.client.jobs(limit=1000):
        if not info.parent:
            fleet.client.session(info.session).delete()
    assert leaked_keys(redis_server.redis, namespace) == []


@pytest.mark.timeout(600)
def test_a_crash_before_any_commit_repeats_no_hook_and_loses_no_wait(fleet, redis_server, namespace):
    """A crash just after a commit leaves the same log as one just before the next, with less done."""
    fleet.env["AIRWING_AGENTS"] = "support.hooked"
    jobs, writes = crash_everywhere(fleet, redis_server, namespace, submit_hooked, ["commit"], ["before"])
    assert writes["rewrite_input"] == 1 and writes["commit"] > 15
    found = audit(fleet, [job.id for job in jobs])
    assert found.faults == {} and {job.result().output for job in jobs} == {f"done {OUTPUT_MARK}"}
    for name in ("blocked calls", "rewritten calls", "sleeps", "approvals with edits"):
        assert found.counts[name] == len(jobs), name
    # The approved call and the callback's tool are each in doubt at one point.
    assert (found.counts["unknown outcomes"], found.counts["callbacks"]) == (2, len(jobs) - 1)


def losing_replies(times):
    """Each write lands, and loses its reply so many times."""
    seen = Counter()

    def breaks(command):
        if write := write_of(command):
            # Each try at making a session proposes another scope.
            seen[key := (write, *(part for name, part in pairwise(command) if name != b"new_scope"))] += 1
            return "after" if seen[key] <= times else None
        return None

    return breaks, lambda: {key[0] for key in seen}


@pytest.mark.parametrize("times", [1, 2], ids=["resent by the connection", "retried as an outage"])
def test_a_workers_write_whose_reply_is_lost_counts_once(fleet, redis_server, times):
    with Proxy(redis_server.port) as proxy:
        fleet.fork("--mode", "navigator", AIRWING_REDIS_URL=proxy.url, AIRWING_LEASE_SECONDS="3600")
        loads_scripts = submit(fleet.client, "rehearsal")
        wait_until(lambda: ended(loads_scripts), 60)
        proxy.breaks, kinds = losing_replies(times)
        job = submit(fleet.client, "job")
        wait_until(lambda: ended(job), 60)
    assert kinds() == {"claim_next", "commit", "blob", "note", "reserve", "submit", "message"}
    assert_whole(fleet, job)
    found = audit(fleet, [job.id])
    assert (found.faults, found.counts["unknown outcomes"], job.info().attempts) == ({}, 0, 1)


def test_a_clients_write_whose_reply_is_lost_counts_once(fleet, redis_server, namespace):
    fleet.fork()

    def use(client, name):
        client.group(name, max_running=2)
        steps = script(call("guarded", label=name), "first", "second")
        job = client.submit(steps, agent="witness", session=name, group=name, files={"a.txt": name}, if_busy="reject")
        (pending,) = wait_until(lambda: job.info().pending, 60)
        job.send("Also this.")
        job.approve(pending.id)
        job.result(60)
        types = Counter(event.type for event in job.events())
        assert (types["message_added"], types["call_decided"], fleet.effects().count(name)) == (1, 1, 1)
        assert client.submit("Later.", session=name, delay=600).cancel()
        assert len(client.jobs(session=name)) == 2
        fork = client.session(name).fork()
        assert len(list(fork.events())) == types.total()
        fork.delete()
        client.session(name).delete()

    use(fleet.client, "loads-scripts")
    breaks, kinds = losing_replies(1)
    with Proxy(redis_server.port, breaks) as proxy:
        use(Client(proxy.url, namespace=namespace), "lossy")
    assert kinds() >= {"submit", "reserve", "blob", "send", "decide", "cancel", "fork", "delete", "set_group"}
    wait_until(lambda: all(":group:" in key for key in leaked_keys(redis_server.redis, namespace)))
