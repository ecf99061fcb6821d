"""The conformance suite for a `CallGate`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..records import JobPaused, LeaseLost, Limits, ModelFailed, ModelReplied, Usage
from ..records.transitions import PlannedCall
from ..stores.protocols.call_gate import call_gate_of
from ..stores.protocols.sessions import SessionStore
from .session_rig import BaseSessionSuite, LeaseHolder, Rig, ids
from .suite import equal, raises, states_rules, true

TURN = PlannedCall(model="m", turn_seconds=1000)
DOLLAR = PlannedCall(model="m", usage=Usage(input_tokens=10, cost=1))


class CallGateRig(Rig):
    """A `Rig` whose store is a `CallGate`."""

    def __init__(self, store: SessionStore) -> None:
        super().__init__(store)
        gate = call_gate_of(store)
        assert gate, "the store's class must define `admit` and `withdraw`"
        self.gate = gate

    async def ask(self, holder: LeaseHolder, call: PlannedCall) -> str:
        """The verdict. A job that is refused pauses, as it does on a worker."""
        verdict = (await self.gate.admit(holder.lease, call)).verdict
        if verdict not in ("admitted", "spent"):
            await holder.commit(JobPaused(reason=verdict), wake_seconds=600)
        return verdict

    async def start_and_ask(self, job_id: str, call: PlannedCall, **fields: Any) -> str:
        return await self.ask(await self.start(job_id, **fields), call)

    async def booked_turns(self) -> int:
        return round(await self.store.pace("m", 0) / TURN.turn_seconds)

    async def woken(self) -> list[str]:
        return ids((await self.store.sweep({}, take_over=False)).ready)

    async def serve_turns(self) -> list[str]:
        """Let each turn pass, and have the job that is woken take the next. Returns those jobs."""
        await self.store.pace("m", -1e6)
        if not (woken := await self.woken()):
            return []
        equal(len(woken), 1)
        equal(await self.ask(await self.hold(woken[0]), TURN), "admitted")
        return [*woken, *await self.serve_turns()]


@states_rules(lambda suite: CallGateRig(suite.make_store()))
class CallGateSuite(BaseSessionSuite):
    """The tests that a `SessionStore` must also pass if it is a `CallGate`. Subclass it as `SessionStoreSuite`."""

    async def test_a_turn_is_booked_only_within_the_jobs_patience(self, rig: CallGateRig) -> None:
        """`admit` books on the timeline of `pace`. It refuses a turn that is further away than `patience`."""
        equal(await rig.start_and_ask("first", TURN), "admitted")
        second = await rig.gate.admit((await rig.start("second")).lease, replace(TURN, patience=1500))
        true(second.verdict == "admitted" and 900 < second.wait_seconds <= 1000)
        equal(await rig.start_and_ask("third", replace(TURN, patience=1500)), "rate_limited")
        equal((await rig.booked_turns(), await rig.woken()), (2, []))

    async def test_refused_jobs_are_woken_by_priority_and_then_in_order(self, rig: CallGateRig) -> None:
        """A sweep readies as many refused jobs as there is room for. A job that has ended loses its place."""
        await rig.store.pace("m", 1000)
        for job_id in ("low-1", "low-2", "low-3", "normal-1", "high-1"):
            await rig.start_and_ask(job_id, TURN, priority=job_id.partition("-")[0])
        await rig.store.cancel("low-2")
        equal(await rig.serve_turns(), ["high-1", "normal-1", "low-1", "low-3"])

    async def test_a_new_call_passes_only_jobs_of_lower_priority(self, rig: CallGateRig) -> None:
        """A call is refused if it would take the turn of a job that waits ahead of it, even if that turn is near."""
        await rig.store.pace("m", 1000)
        await rig.start_and_ask("waits", TURN)
        await rig.store.pace("m", -1000)
        equal(await rig.start_and_ask("later", TURN), "rate_limited")
        equal(await rig.start_and_ask("urgent", TURN, priority="high"), "admitted")

    async def test_a_woken_job_that_is_refused_again_keeps_its_place(self, rig: CallGateRig) -> None:
        """A job's place dates from its first refusal. Being woken books nothing."""
        await rig.store.pace("m", 1000)
        for job_id in ("older", "newer"):
            await rig.start_and_ask(job_id, TURN)
        await rig.store.pace("m", -1000)
        equal((await rig.woken(), await rig.booked_turns()), (["older"], 0))
        await rig.store.pace("m", 1000)
        equal(await rig.ask(await rig.hold("older"), TURN), "rate_limited")
        equal(await rig.serve_turns(), ["older", "newer"])

    async def test_a_call_that_cannot_park_is_never_refused(self, rig: CallGateRig) -> None:
        """With `patience=None` a call books its turn, though that is far, its budget is reserved and others wait."""
        await rig.store.set_group("g", 1, None, 0)
        call = replace(DOLLAR, turn_seconds=TURN.turn_seconds)
        equal([await rig.start_and_ask(job_id, call, group="g") for job_id in "ab"], ["admitted", "budget_reserved"])
        equal(await rig.start_and_ask("c", replace(call, patience=None), group="g"), "admitted")
        equal(await rig.booked_turns(), 2)

    async def test_an_unused_turn_is_given_back_once(self, rig: CallGateRig) -> None:
        """`withdraw` gives back the job's turn. So does the end of its lease, if the turn's time has not come."""
        used, withdrawn, cancelled = [await rig.start(job_id) for job_id in ("used", "withdrawn", "cancelled")]
        for holder in (used, withdrawn, cancelled):
            await rig.ask(holder, replace(TURN, patience=1e6))
        for _ in range(2):
            await rig.gate.withdraw(withdrawn.lease)
        equal(await rig.booked_turns(), 2)
        for holder in (used, withdrawn, cancelled):
            await rig.store.cancel(holder.lease.job_id)
            await rig.gate.withdraw(holder.lease)
        equal(await rig.booked_turns(), 1)
        with raises(LeaseLost):
            await rig.gate.admit(cancelled.lease, TURN)

    async def test_calls_in_flight_reserve_a_groups_budget(self, rig: CallGateRig) -> None:
        """A call is admitted while what is spent and reserved is under the cap. Usage replaces a reservation."""
        await rig.store.set_group("g", 1.5, None, 0)
        first, second, third = [await rig.start(job_id, group="g") for job_id in ("first", "second", "third")]
        verdicts = [await rig.ask(holder, DOLLAR) for holder in (first, second, third)]
        equal((verdicts, await rig.woken()), (["admitted", "admitted", "budget_reserved"], []))
        await first.commit(ModelReplied(content=""), usage=Usage(input_tokens=1, cost=0.25))
        equal(await rig.woken(), ["third"])
        equal(await rig.ask(await rig.hold("third"), DOLLAR), "admitted")

    async def test_reservations_keep_their_dollars_when_a_groups_cap_changes(self, rig: CallGateRig) -> None:
        """Calls in flight count in full against a lowered cap. A raised cap wakes as many jobs as it has room for."""
        await rig.store.set_group("g", 100, None, 0)
        equal([await rig.start_and_ask(job_id, DOLLAR, group="g") for job_id in "ab"], 2 * ["admitted"])
        await rig.store.set_group("g", 1.5, None, 0)
        equal([await rig.start_and_ask(job_id, DOLLAR, group="g") for job_id in "cdef"], 4 * ["budget_reserved"])
        await rig.store.set_group("g", 4.5, None, 0)
        equal(await rig.woken(), ["c", "d", "e"])

    async def test_a_call_that_ends_without_usage_frees_its_reservation(self, rig: CallGateRig) -> None:
        """A commit of events, `withdraw`, another `admit` and the end of the lease each free a reservation."""
        await rig.store.set_group("g", 1, None, 0)
        holders = [await rig.start(job_id, group="g") for job_id in ("fails", "withdraws", "cancelled")]
        equal(await rig.ask(holders[0], DOLLAR), "admitted")
        await holders[0].commit(ModelFailed(model="m", kind="transient", error="Broke."))
        equal(await rig.ask(holders[1], DOLLAR), "admitted")
        await rig.gate.withdraw(holders[1].lease)
        equal([await rig.ask(holders[2], DOLLAR) for _ in range(2)], ["admitted", "admitted"])
        await rig.store.cancel("cancelled")
        equal(await rig.start_and_ask("last", DOLLAR, group="g"), "admitted")

    async def test_children_reserve_their_ancestors_budget(self, rig: CallGateRig) -> None:
        """Once a budget is used up, `admit` answers "spent", and a sweep readies all the jobs that wait for it."""
        await rig.start("parent")
        call = replace(DOLLAR, ancestors=[Limits(max_tokens=10)])
        children = [await rig.start(job_id, parent="parent", parent_call=job_id) for job_id in ("a", "b", "c")]
        equal([await rig.ask(child, call) for child in children], ["admitted", "budget_reserved", "budget_reserved"])
        await children[0].commit(ModelReplied(content=""), usage=Usage(input_tokens=10))
        equal((await rig.ask(children[0], call), await rig.woken()), ("spent", ["b", "c"]))
