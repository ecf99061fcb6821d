"""The end of a call's hook chain: logging the call's start, and running its tool."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ...records import CallFinished, CallRewritten, CallStarted, Event, ToolCall
from ...stores.outages import retry_on_outage
from ...tools.run.call_results import Outcome
from ...tools.run.invocation import Invocation
from ...tools.run.toolbox import Toolbox
from .journal import Journal
from .state import OpenCall


class NotStarted(Exception):
    """The worker is draining or the job is about to fail, so the call's tool is not started."""


class ToolRun:
    """Runs one open call, with the arguments that the hooks pass on. A hook may skip it, or run it more than once."""

    def __init__(
        self,
        pending: OpenCall,
        invocation: Invocation,
        toolbox: Toolbox,
        journal: Journal,
        may_start: Callable[[], bool],
    ) -> None:
        self._pending, self._toolbox, self._journal, self._may_start = pending, toolbox, journal, may_start
        self._before_takeover = pending.rewritten
        self._runs, self._prepared_for = 0, pending.call.arguments
        self.invocation = invocation
        self.outcome: Outcome | None = None
        """What the tool last gave, before any hook changed it."""

    async def __call__(self, call: ToolCall) -> Outcome:
        """Raises NoThread or NotStarted if the tool has not run."""
        pending, events = self._pending, list[Event]()
        if self._before_takeover is not None:  # the idempotency key is the same, so the arguments must be too
            call = replace(call, arguments=self._before_takeover)
        if self._runs or call.arguments != self._prepared_for:
            if isinstance(prepared := self._toolbox.prepare(call), CallFinished):
                return replace(prepared, content=f"A hook changed this call's arguments. {prepared.content}")
            self.invocation.release()
            self.invocation, self._prepared_for = prepared, call.arguments
        invocation = self.invocation
        await invocation.reserve()  # first, so that no start is logged for a tool that cannot run
        if not self._runs and not self._may_start():
            raise NotStarted
        self._runs += 1
        if call.arguments != (pending.call.arguments if pending.rewritten is None else pending.rewritten):
            events.append(CallRewritten(call_id=call.id, arguments=call.arguments))
        if not invocation.idempotent and not pending.started:
            events.append(CallStarted(call_id=call.id))
        if events:
            await self._journal.commit(*events, replicated=True)
        self.outcome = await retry_on_outage(invocation.run)
        return self.outcome
