"""Getting a model call admitted under the limits that its job shares with others: rate limits and budgets."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from ...config.prices import priced
from ...config.settings import Price
from ...records import ModelRequest, StoreUnavailable, Usage
from ...records.bounds import RESERVED_REPLY_TOKENS
from ...records.transitions import Admission, Lease, PlannedCall
from ...stores.outages import retry_on_outage
from ...stores.protocols.call_gate import CallGate
from ...stores.protocols.sessions import FleetOperations
from ...stores.write_ids import one_write
from .journal import Journal
from .limits import JobLimits
from .outcomes import Pause, Stop
from .slot_wait import SlotWait
from .state import JobState

RECHECK_SECONDS = 600
"""A sweep wakes a parked job when there is room. This timer wakes it if only 0.1 workers are left."""


@dataclass(kw_only=True)
class CallAdmission:
    """Holds a job's model call back until its turn has come and its shared budgets have room for it."""

    gate: CallGate
    journal: Journal
    state: JobState
    limits: JobLimits
    slot: SlotWait
    prices: Mapping[str, Price]
    estimate: Callable[[ModelRequest], Usage]

    async def wait(self, model: str, request: ModelRequest, turn_seconds: float) -> None:
        """Returns when the request may be sent. Raises Stop to park the job, or if it may make no more calls."""
        usage = self._most_usage(model, request) if self.limits.shares_budget else None
        if not usage and not turn_seconds:
            return
        with self.slot.patience() as patience:
            call = PlannedCall(
                model=model.lower(),
                turn_seconds=turn_seconds,
                patience=patience if self.slot.may_park else None,
                usage=usage,
                ancestors=self.limits.ancestors,
            )
            if (admission := await self._admit(call)).verdict == "spent":
                await self.journal.commit()  # fetches what the other jobs have spent
                self.limits.check()
                admission = await self._admit(replace(call, usage=None))  # the cap has just been raised
            if admission.verdict != "admitted":
                raise Stop(Pause(admission.verdict, RECHECK_SECONDS))
            await self._wait_for_turn(admission.wait_seconds)

    async def _admit(self, call: PlannedCall) -> Admission:
        with one_write():
            return await retry_on_outage(lambda: self.gate.admit(self.journal.lease, call))

    async def _wait_for_turn(self, seconds: float) -> None:
        try:
            if seconds:
                await self.slot.sleep(seconds)
            self.limits.check()  # a drain may have begun, or other jobs spent the shared budgets
        except BaseException:
            with suppress(StoreUnavailable):
                await self.gate.withdraw(self.journal.lease)
            raise

    def _most_usage(self, model: str, request: ModelRequest) -> Usage:
        """What the call may use. All the room in the window would be safer, but would leave few calls side by side."""
        reply = request.settings.get("max_tokens") or max(RESERVED_REPLY_TOKENS, self.state.last_usage.output_tokens)
        return priced(model, replace(self.estimate(request), output_tokens=reply), self.prices)


class PaceOnlyGate:
    """One job's `CallGate` on a store that has only `pace`. It admits every call, however far away its turn is."""

    def __init__(self, store: FleetOperations) -> None:
        self._store = store
        self._latest: PlannedCall | None = None

    async def admit(self, lease: Lease, call: PlannedCall) -> Admission:
        self._latest = call
        return Admission("admitted", await self._store.pace(call.model, call.turn_seconds) if call.turn_seconds else 0)

    async def withdraw(self, lease: Lease) -> None:
        if self._latest and self._latest.turn_seconds:
            await self._store.pace(self._latest.model, -self._latest.turn_seconds)
