"""The conformance suite for a `UsageKeeper`."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from typing import cast

from ..records import JobPaused, LeaseLost, MessageAdded, ModelReplied, Usage, UsageRow
from ..records.usage_report import sum_rows
from ..stores.protocols.usage import UsageKeeper, require_usage_keeper
from .session_rig import BaseSessionSuite, Rig
from .session_suite import SPENT
from .suite import equal, false, raises, recognized, states_rules, true

_CALL = (("m", SPENT),)


async def _totals(rig: Rig, *by: str) -> list[UsageRow]:
    """Summed over the days, since a test may run at midnight."""
    return sum_rows(await cast("UsageKeeper", rig.store).daily_usage(None, None), by)


@states_rules(lambda suite: Rig(recognized(suite.make_store(), require_usage_keeper)))
class UsageKeeperSuite(BaseSessionSuite):
    """The tests that a `UsageKeeper` must pass. Subclass it under a name that begins with `Test`."""

    async def test_each_call_counts_under_its_model(self, rig: Rig) -> None:
        """The totals are exact. Tokens without a price are counted apart, and make the cost unknown."""
        holder, odd = await rig.start("a"), "x:y=é z"
        await holder.commit(model_calls=[*_CALL, *_CALL, (odd, Usage(input_tokens=5, output_tokens=1))])
        await holder.commit(model_calls=[("m", Usage(input_tokens=10**15, cache_write_tokens=3, cost=1e-9))])
        tokens = UsageRow(input_tokens=10**15 + 20, cached_tokens=8, cache_write_tokens=3, output_tokens=4)
        unpriced = UsageRow(model=odd, calls=1, input_tokens=5, output_tokens=1, unpriced_tokens=6)
        equal(await _totals(rig, "model"), [replace(tokens, model="m", calls=3, known_cost=0.500000001), unpriced])
        equal([(row.cost, row.known_cost) for row in await _totals(rig)], [(None, 0.500000001)])

    async def test_only_a_stored_commit_counts_and_only_once(self, rig: Rig) -> None:
        """A repeat adds nothing. Nor does a commit that is turned down, or that has lost its lease."""
        holder = await rig.start("a")
        commit = holder.next_commit(model_calls=_CALL)
        for _ in range(2):
            await rig.store.commit(holder.lease, commit)
        await rig.store.send("a", MessageAdded(content="Wait."), "nonce")
        false((await holder.commit(JobPaused(reason="child"), model_calls=_CALL, if_inbox_empty=True)).accepted)
        await rig.store.cancel("a")
        with raises(LeaseLost):
            await holder.commit(ModelReplied(), model_calls=_CALL)
        equal([row.calls for row in await _totals(rig)], [1])

    async def test_a_child_counts_under_its_own_agent_and_outlives_deletion(self, rig: Rig) -> None:
        """A child's calls are not added to its parent's agent. The totals stay when the sessions go."""
        parent = await rig.start("a", agent="lead")
        child = await rig.start("b", agent="checker", parent="a", parent_call="c1")
        await child.succeed(usage=SPENT, model_calls=_CALL)
        await parent.succeed(usage=SPENT, model_calls=_CALL)
        true(await rig.store.delete("a"))
        found = [(row.agent, row.mode, row.cost) for row in await _totals(rig, "agent", "mode")]
        equal(found, [("checker", "copilot", 0.25), ("lead", "copilot", 0.25)])

    async def test_both_ends_of_a_range_of_days_are_included(self, rig: Rig) -> None:
        """A call counts on the day of its commit, in UTC."""
        keeper = cast("UsageKeeper", rig.store)
        await (await rig.start("a")).succeed(model_calls=_CALL)
        ended = (await rig.info("a")).finished_at
        assert ended
        day, one = ended.date(), timedelta(days=1)
        equal([row.day for row in await keeper.daily_usage(day, day)], [day])
        equal([await keeper.daily_usage(day + one, None), await keeper.daily_usage(None, day - one)], [[], []])
