"""Choosing the job at the claim: an optional addition to a `SessionStore`."""

from __future__ import annotations

from collections.abc import Collection
from typing import Protocol

from ...records.transitions import Backlog, Claim, Lease, Terms
from .abilities import probe

AGEING_SECONDS = 60
AGEING_TURN = 10
SCHEDULER_SECONDS = 5
BACKLOG_SAMPLE = 100


class Scheduler(Protocol):
    """An optional ability of a `SessionStore`: choosing the best ready job when a worker has a free slot.

    Define both methods on the store's class. `airwing.testing.SchedulerSuite` tests them.
    Without them, a worker claims the job that a message names, so jobs run in the order of their messages.
    A `Scheduler` sets `agent` on each `Ready`. It leaves it out while a worker is live that has not called `backlog`
    in the last 5 seconds, since that worker reads only its mode's messages.
    """

    async def claim_next(self, lease: Lease, modes: Collection[str], terms: Terms) -> Claim | None:
        """As `claim`, for the best ready job within `modes` and `terms`. None if there is none.

        Best is by priority, then started jobs and children, then the oldest. When 9 claims in a row have passed over
        an agent's lower priorities, the next takes the one of those that has waited longest, if that is over 60 s.
        `lease.job_id` is only the job that the message named. A repeat with the same token leases no second job.
        """
        ...

    async def backlog(self, worker_id: str, modes: Collection[str], terms: Terms) -> Backlog:
        """The ready jobs of `modes`, by agent: for every agent in `terms` that has any, and for a sample of the others.

        An agent whose last ready job has gone is listed once more, with none.
        """
        ...


scheduler_of = probe(Scheduler)
