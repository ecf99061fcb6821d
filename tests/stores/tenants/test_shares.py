"""Whose job a free slot goes to, and the caps on slots and queues."""

from collections import Counter, deque
from itertools import count
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airwing.records import Forbidden, JobPaused, JobStarted, JobStatus, QueueFull, Usage
from airwing.records.tenants import qualify
from airwing.records.transitions import JobInput, Lease, PlannedCall, Submission, Terms
from airwing.stores import RedisSessionStore
from airwing.stores.redis.connection import RedisConnection
from airwing.stores.tenants.sessions import TenantSessionStore
from airwing.testing.session_rig import LeaseHolder

AGENTS = ("assistant", "other")


class Slots:
    """Submits for tenants, and claims as workers do."""

    def __init__(self, connection):
        self.store, self._numbers = RedisSessionStore(connection), count()

    async def set(self, tenant, **settings):
        return await self.store.tenants.set(tenant, settings)

    async def submit(self, tenant, jobs=1, **fields):
        store = TenantSessionStore(self.store, tenant, ["copilot"], create=True) if tenant else self.store
        ids = [f"j{next(self._numbers)}" for _ in range(jobs)]
        for job_id in ids:
            await store.submit(
                Submission(**{"id": job_id, "session": job_id, "input": JobInput(prompt="Go.")} | fields)
            )
        return ids

    async def claim(self, agents=AGENTS, seconds=60):
        lease = Lease("", "w", f"t{next(self._numbers)}", seconds)
        if not (claim := await self.store.claim_next(lease, ["copilot"], Terms(agents, 9))):
            return None
        holder = LeaseHolder(self.store, Lease(claim.job.info.id, "w", lease.token, seconds), claim, claim.position)
        holder.tenant, holder.id = claim.job.info.tenant, claim.job.info.id
        return holder

    async def run(self, slots, claims, lasts=lambda tenant: 1):
        """Each tenant's time in slots, when a job takes `lasts(tenant)` ticks."""
        running, used = [], Counter()
        while claims:
            while claims and len(running) < slots:
                running.append([lasts((holder := await self.claim()).tenant), holder])
                claims -= 1
            for entry in running.copy():
                used[entry[1].tenant] += 1
                entry[0] -= 1
                if not entry[0]:
                    running.remove(entry)
                    await entry[1].succeed()
        return used

    async def status(self, job_id):
        return (info := (await self.store.job(job_id)).info).status, info.reason


@pytest.fixture
def slots(connection):
    return Slots(connection)


async def test_a_flood_of_high_priority_does_not_delay_another_tenant_or_the_operator(slots):
    await slots.submit("flood", 40, priority="high")
    running = deque([await slots.claim() for _ in range(4)])
    for tenant in ("a", "b", None, "c"):
        await slots.submit(tenant, priority="low")
        await running.popleft().succeed()
        holder = await slots.claim()
        assert holder.tenant == tenant
        await holder.succeed()
        running.append(await slots.claim())


@pytest.mark.parametrize("size", [1, 2, 5, 8])
async def test_weights_of_three_and_one_share_any_number_of_slots(slots, size):
    await slots.set("big", weight=3)
    await slots.submit("big", 70), await slots.submit("small", 70, priority="high", agent="other")
    used = await slots.run(size, 80)
    assert used["big"] / used["small"] == pytest.approx(3, rel=0.1)


async def test_long_jobs_win_a_tenant_no_more_slots(slots):
    await slots.submit("long", 40), await slots.submit("short", 120)
    used = await slots.run(6, 110, lambda tenant: 10 if tenant == "long" else 1)
    assert used["long"] == pytest.approx(used["short"], rel=0.1)


async def test_a_tenant_that_was_idle_has_saved_nothing_up(slots):
    await slots.submit("late"), await slots.submit("busy", 60)
    await slots.run(1, 40)
    await slots.submit("late", 20)
    assert await slots.run(1, 10) == {"late": 5, "busy": 5}


async def test_priority_orders_a_tenants_own_jobs_and_a_worker_takes_only_its_agents(slots):
    [low], [high] = await slots.submit("a", priority="low"), await slots.submit("a", priority="high", agent="other")
    [theirs] = await slots.submit("b", agent="third")
    assert [(await slots.claim()).id for _ in range(2)] == [high, low] and await slots.claim() is None
    assert (await slots.claim(["third"])).id == theirs


async def test_max_running_counts_children_and_a_waiting_job_has_no_slot(slots):
    await slots.set("a", max_running=1, max_queued=2)
    parent, second = await slots.submit("a", 2)
    holder = await slots.claim()
    assert await slots.status(second) == ("queued", "tenant_full") and await slots.claim() is None
    children = await slots.submit("a", 2, parent=parent, parent_call="c")  # past max_queued, too
    assert await slots.claim() is None
    assert [
        hint.job_id for hint in (await holder.commit(JobStarted(prompt=""), JobPaused(reason="child"))).ready
    ] == children[:1]
    order = []
    while holder := await slots.claim():
        assert await slots.claim() is None
        order.append(holder.id)
        await holder.succeed()
    assert order == [children[0], parent, second]  # the parent's end has cancelled its second child


async def test_a_cap_applies_to_jobs_that_are_ready_already_and_lifting_it_frees_them(slots):
    await slots.submit("a", 130)
    await slots.set("a", max_running=2)
    assert [bool(await slots.claim()) for _ in range(3)] == [True, True, False]
    assert (await slots.store.queues())[0].depth == 0
    assert len(await slots.store.tenants.set("a", {}, ["max_running"])) == 128
    assert (await slots.store.backlog("w", ["copilot"], Terms(AGENTS, 9))).lanes[0].ready == 128


async def test_past_max_queued_a_submit_is_refused_but_a_repeat_is_not(slots):
    await slots.set("a", max_queued=2)
    await slots.submit("a", idempotency_key="k"), await slots.submit("a", delay=3_600)
    with pytest.raises(QueueFull, match="2 queued jobs"):
        await slots.submit("a")
    await slots.submit("a", idempotency_key="k"), await slots.submit("b", 3)
    await slots.claim(), await slots.submit("a")
    assert (info := await slots.store.tenants.read("a")).queued == 2 and info.running == 1


async def test_agents_and_modes_are_checked_after_inheritance(slots):
    await slots.submit("a", session="s", agent="other")
    await slots.set("a", agents=["assistant"], modes=["copilot", "own"])
    for fields in ({"agent": "other"}, {"session": "s"}, {"mode": "pilot"}, {"agent": "assist"}):
        with pytest.raises(Forbidden, match=r"cannot use the \w+ '\w+'. It can use: (assistant|copilot, own)\.$"):
            await slots.submit("a", **fields)
    with pytest.raises(Forbidden, match="made-up"):
        await slots.submit("b", mode="made-up")
    await slots.submit("a", mode="own")
    assert (await slots.store.tenants.read("a")).queued == 2


async def test_a_tenant_cannot_fill_the_rosters_with_made_up_agents(slots):
    for number in range(100):
        await slots.submit("a", agent=f"made-up-{number}")
    with pytest.raises(Forbidden):
        await slots.submit("a", agent="one-more")
    await slots.submit("a", agent="made-up-0")


async def test_tenants_take_turns_under_a_rate_limit(slots, connection):
    await slots.set("b", weight=2)
    await slots.store.pace("m", 3_600)
    for tenant, priority in (("a", "high"), ("b", "low"), (None, "low")):
        for _ in await slots.submit(tenant, 8, priority=priority):
            holder = await slots.claim()
            assert (
                await slots.store.admit(holder.lease, PlannedCall(model="m", turn_seconds=0.13))
            ).verdict != "admitted"
            await holder.commit(JobStarted(prompt=""), JobPaused(reason="rate_limited"))
    await connection.acall("DEL", connection.keys("pace", "m"))
    woken = [
        (await slots.store.job(hint.job_id)).info.tenant
        for hint in (await slots.store.sweep({}, take_over=False)).ready
    ]
    assert Counter(woken) == {"a": 2, "b": 4, None: 2}


async def test_calls_in_flight_reserve_a_tenants_budget(slots):
    await slots.set("a", max_cost=1.0)
    await slots.submit("a", 2)
    first, second = await slots.claim(), await slots.claim()
    call = PlannedCall(model="m", usage=Usage(input_tokens=10, cost=1.0))
    assert [(await slots.store.admit(each.lease, call)).verdict for each in (first, second)] == [
        "admitted",
        "budget_reserved",
    ]
    standing = await first.commit(usage=Usage(input_tokens=10, cost=1.0))
    assert (standing.tenant_cost, standing.tenant_max_cost) == (1.0, 1.0)
    assert (await slots.store.admit(second.lease, call)).verdict == "spent"


ACTIONS = st.sampled_from(
    ["submit", "submit", "chain", "claim", "claim", "end", "pause", "yield", "cancel", "crash", "cap", "weigh"]
)


@settings(max_examples=12)
@given(st.lists(st.tuples(ACTIONS, st.sampled_from(["a", "b", None]), st.integers(1, 3)), min_size=20, max_size=60))
async def test_counts_hold_and_every_job_runs_whatever_happens(redis_server, steps):
    slots = Slots(connection := RedisConnection(redis_server.url, f"p{uuid4().hex}"))
    jobs, held, caps = [], [], {}
    for action, tenant, number in steps:
        if action in ("submit", "chain"):
            jobs += await slots.submit(
                tenant, agent=AGENTS[number % 2], **({"session": "s"} if action == "chain" else {})
            )
        elif action in ("claim", "crash") and (holder := await slots.claim(seconds=60 if action == "claim" else 0)):
            assert sum(each.tenant == holder.tenant for each in held) < caps.get(holder.tenant, 99)
            held.append(holder) if action == "claim" else await slots.store.sweep({}, take_over=True)
        elif action == "end" and held:
            await held.pop(0).succeed()
        elif action in ("pause", "yield") and held:
            wake = 0.001 if action == "pause" else 0
            await held.pop().commit(
                JobPaused(reason="x"), wake_seconds=wake, pause_as=[JobStatus.WAITING, JobStatus.QUEUED][number % 2]
            )
        elif action == "cancel" and jobs:
            await slots.store.cancel(job_id := jobs[-number % len(jobs)])
            held = [each for each in held if each.id != job_id]
        elif action in ("cap", "weigh") and tenant:
            await slots.set(tenant, **{"max_running" if action == "cap" else "weight": number})
            caps |= {tenant: number} if action == "cap" else {}
    for info in await slots.store.tenants.all():
        found = Counter(job.status for job in await slots.store.jobs({"tenant": info.name}, None, 100))
        assert (info.queued, info.running, info.waiting) == (found["queued"], found["running"], found["waiting"])
    for holder in held:
        await holder.succeed()
    while await connection.acall("ZCARD", connection.keys("timers")) | bool(holder := await slots.claim()):
        await (holder.succeed() if holder else slots.store.sweep({}, take_over=True))
    assert all([JobStatus((await slots.status(job_id))[0]).ended for job_id in jobs])
    kinds = {key.decode().split(":")[2] for key in redis_server.redis.keys(connection.keys("*"))}
    assert not kinds & {"roster", "rosters", "tenant-lane", "tenant-jobs", "tenant-held", "lane"}
    for tenant in "ab":
        assert redis_server.redis.hget(connection.keys("tenant", tenant), "admitted") in (None, b"0")


def test_qualified_names_are_part_of_the_stored_format():
    assert (qualify("acme", "chat"), qualify(None, "chat")) == ("acme\x1fchat", "chat")
