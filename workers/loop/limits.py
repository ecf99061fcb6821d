"""When a job must stop, and when the model is warned that it soon must."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple

from ...records import JobEnded, Limits
from .journal import Journal
from .outcomes import DRAINED, Stop, failed
from .state import JobState

WARN_SHARE = 0.8
WARN_REPEATS = 3
MAX_REPEATS = 7
# Results that differ in timings or ids are more often a real wait, so they get more room.
WARN_NEAR_REPEATS = 5
MAX_NEAR_REPEATS = 20


class _Budget(NamedTuple):
    """One limit, and how much of it is spent. `reason` is the job's, if it fails on this limit."""

    reason: str
    wording: str
    """A format for the cap."""
    spent: float
    cap: float
    warn_at: float

    @property
    def description(self) -> str:
        return self.wording.format(self.cap)


@dataclass(kw_only=True)
class JobLimits:
    """Holds a job to its own limits and to the budgets that it shares, and stops it when the worker drains."""

    own: Limits
    ancestors: Sequence[Limits]
    journal: Journal
    state: JobState
    draining: asyncio.Event
    unpriced_model: Callable[[], str | None]
    """The name of a model of this job whose cost is unknown, if there is one."""
    can_retry: bool = True

    def check(self) -> None:
        """Raises Stop unless the job may make another model call."""
        if outcome := DRAINED if self.draining.is_set() else self._exceeded():
            raise Stop(outcome)

    @property
    def shares_budget(self) -> bool:
        """Whether other jobs may spend from one of this job's budgets while it runs. Its own children do not."""
        inherited = any(limits.max_tokens or limits.max_cost for limits in self.ancestors)
        return inherited or bool(self.journal.standing.group_max_cost or self.journal.standing.tenant_max_cost)

    @asynccontextmanager
    async def time_limit(self) -> AsyncGenerator[None]:
        """Cancels its block at `max_seconds`, and raises Stop."""
        cap, clock = self.own.max_seconds, self.journal.clock
        try:
            async with clock.limit(cap):
                yield
        except TimeoutError:
            if cap and clock.seconds >= cap - 0.01:
                raise Stop(self._limit_reached("max_seconds", f"{cap:g} seconds")) from None
            raise

    def warnings(self) -> Iterator[tuple[str, str]]:
        """The source and the text of each warning that is due and has not been given."""
        state = self.state
        for budget in self._budgets() if state.steps else ():
            if budget.spent >= budget.warn_at and not state.notices[budget.reason]:
                yield budget.reason, f"This job is near its limit of {budget.description}. Give your final answer now."
        repeating = state.repeats.exact >= WARN_REPEATS or state.repeats.near >= WARN_NEAR_REPEATS
        if repeating and not state.recent_notices["repeated_calls"]:
            advice = "Try something else, or give your final answer. If this goes on, the job will be stopped."
            yield "repeated_calls", f"You keep making the same calls and getting the same results. {advice}"

    def _exceeded(self) -> JobEnded | None:
        for budget in self._budgets():
            if budget.spent >= budget.cap and budget.reason == "tenant_max_cost":
                advice = "Its work is kept. Retry it in the next period, or once the limit has been raised."
                return self._failed(budget.reason, f"The job reached the limit of {budget.description}.", advice)
            if budget.spent >= budget.cap:
                return self._limit_reached(budget.reason, budget.description)
            if budget.reason.endswith("max_cost") and (name := self.unpriced_model()):
                error = f"The job has a cost limit, and {name} has no price. Set AIRWING_PRICES."
                return failed("unknown_price", error)
        repeated = "The model repeated the same calls"
        if self.state.repeats.exact >= MAX_REPEATS:
            return failed("repeated_calls", f"{repeated}, with the same results, {MAX_REPEATS} times.")
        if self.state.repeats.near >= MAX_NEAR_REPEATS:
            error = f"{repeated} {MAX_NEAR_REPEATS} times. Only timings or ids changed in the results."
            return failed("repeated_calls", error)
        return None

    def _budgets(self) -> Iterator[_Budget]:
        standing, last = self.journal.standing, self.state.last_usage
        if cap := self.own.max_steps:
            yield _Budget("max_steps", "{:,} steps", self.state.steps, cap, cap - min(max(cap // 10, 1), 5))
        if cap := self.own.max_seconds:
            yield _own_budget("max_seconds", "{:g} seconds", self.journal.clock.seconds, cap, 0)
        for limits, usage in zip((self.own, *self.ancestors), standing.usage, strict=False):
            if cap := limits.max_tokens:
                yield _own_budget("max_tokens", "{:,} tokens", usage.total_tokens, cap, last.total_tokens)
            if cap := limits.max_cost:
                yield _own_budget("max_cost", "${:g}", usage.cost or 0, cap, last.cost or 0)
        if cap := standing.group_max_cost:
            # Many jobs share this cap, so the share that is spent says nothing of how near this job is to its end.
            near = cap - 2 * (last.cost or 0)
            yield _Budget("group_max_cost", "${:g} for its group", standing.group_cost, cap, near)
        if cap := standing.tenant_max_cost:
            near = cap - 2 * (last.cost or 0)
            yield _Budget("tenant_max_cost", "${:g} for its tenant in this period", standing.tenant_cost, cap, near)

    def _limit_reached(self, reason: str, description: str) -> JobEnded:
        advice = "Its work is kept, and a retry goes on from it."
        return self._failed(reason, f"The job reached its limit of {description}.", advice)

    def _failed(self, reason: str, error: str, retry_advice: str) -> JobEnded:
        return failed(reason, f"{error} {retry_advice}" if self.can_retry else error)


def _own_budget(reason: str, wording: str, spent: float, cap: float, per_step: float) -> _Budget:
    """The warning leaves room for two more steps like the last."""
    return _Budget(reason, wording, spent, cap, min(WARN_SHARE * cap, cap - 2 * per_step))
