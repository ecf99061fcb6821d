"""Admitting model calls under the limits that jobs share: an optional addition to a `SessionStore`."""

from __future__ import annotations

from typing import Protocol

from ...records.transitions import Admission, Lease, PlannedCall
from .abilities import probe


class CallGate(Protocol):
    """An optional ability of a `SessionStore`: admitting each model call under shared budgets and rate limits.

    Define both methods on the store's class. `airwing.testing.CallGateSuite` tests them.
    Without them, a job waits for its turn under a rate limit in its slot, and calls reserve nothing of a budget.
    """

    async def admit(self, lease: Lease, call: PlannedCall) -> Admission:
        """Reserve the call's estimate in its ancestors' and its group's budgets, and book its turn as `pace` does.

        It reserves nothing, and answers "spent", if one of those budgets is used up. It refuses the call if the rest of
        a budget is reserved, if the turn is more than `call.patience` away, or if a job ahead of this one waits.
        It may let a call pass those jobs if there is room for them all. It never refuses one whose `patience` is None.

        A refused job that pauses as "waiting" keeps its place, and `sweep` readies it when there is room: by priority,
        and then in the order of asking. It may then wait up to 2 seconds for its turn, whatever its `patience`.

        A reservation lasts until the job's next commit of events or usage, its next `admit`, or the end of its lease.
        The last two also give back a turn whose time has not come. Raises `LeaseLost`.
        """
        ...

    async def withdraw(self, lease: Lease) -> None:
        """Give back the turn and the reservations of the job's latest call, which was not sent."""
        ...


call_gate_of = probe(CallGate)
