"""Totals of tokens and cost by day: an optional addition to a `SessionStore`."""

from __future__ import annotations

from datetime import date
from typing import Protocol

from ...records import UsageRow
from .abilities import requirement


class UsageKeeper(Protocol):
    """An optional ability of a `SessionStore`: keeping what was spent, for longer than the jobs that spent it.

    `commit` adds each of a `Commit`'s `model_calls` to the totals of its model, the job's own agent and mode, and the
    store's day in UTC. A commit that is a repeat, or is refused, adds nothing. Deleting a session takes nothing away.

    `airwing.testing.UsageKeeperSuite` tests it. Without it, `usage()` raises `ConfigError`.
    """

    async def daily_usage(self, first: date | None, last: date | None) -> list[UsageRow]:
        """The totals from the day `first` to the day `last`, both included, in any order. Each has every dimension."""
        ...


require_usage_keeper = requirement(UsageKeeper, "keeps no totals of usage")
