"""The conformance suite for an `InputRewriter`."""

from __future__ import annotations

from dataclasses import replace

from ..records import JobPaused, JobStatus, LeaseLost
from ..records.transitions import JobInput, JobSpec
from ..stores.protocols.inputs import require_input_rewriter
from .session_rig import BaseSessionSuite, Rig
from .suite import equal, raises, states_rules


@states_rules(lambda suite: Rig(suite.make_store()))
class InputRewriterSuite(BaseSessionSuite):
    """The tests that an `InputRewriter` must pass. Subclass it under a name that begins with `Test`."""

    async def test_the_input_and_the_title_are_replaced(self, rig: Rig) -> None:
        """Every later read gives the new input and spec. Only the lease's holder can replace them."""
        rewriter, spec = require_input_rewriter(rig.store), JobSpec(title="Go.", metadata={"user": 7})
        given = JobInput(prompt="Stay.", checked=True)
        await rig.submit("a", spec=spec)
        holder = await rig.claim("a")
        assert holder, "`claim` gave no `Claim` for a ready job"
        await rewriter.rewrite_input(holder.lease, given, replace(spec, title="Stay."))
        await holder.commit(JobPaused(reason="drained"), pause_as=JobStatus.QUEUED, wake_seconds=0)
        with raises(LeaseLost):
            await rewriter.rewrite_input(holder.lease, JobInput(prompt="Late."), spec)
        equal(await rig.store.input("a"), given)
        equal([(job.title, job.metadata) for job in await rig.store.jobs({}, None, 9)], [("Stay.", {"user": 7})])
