"""The calls that wait: their events and deadlines, their results, and the pause that they make of the job."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, get_args

from ...records import CallDecided, CallFinished, CallResolved, CallWaiting, Conflict, ToolCall
from ...records.jobs import FOR_PEOPLE, WaitKind
from ...records.log import moment
from ...stores.outages import retry_on_outage
from ...stores.protocols.sessions import SessionStore
from ...stores.protocols.waits import require_wait_keeper
from ...stores.queue.job_queue import JobQueue
from ...tools.define.outcomes import Ask, Callback, Sleep
from ...tools.run.call_results import finished
from ...tools.run.outputs import NO_OUTPUT
from .journal import Journal
from .outcomes import Outcome, Pause, failed
from .state import OpenCall


@dataclass(kw_only=True)
class Waits:
    """One job's waits for people, other systems, children and time."""

    journal: Journal
    queue: JobQueue
    store: SessionStore
    approval_seconds: float | None
    attended: bool
    """Whether anybody could approve, answer or resolve a call."""

    def for_approval(self, call: ToolCall, arguments: dict[str, Any]) -> CallWaiting:
        return self._event(call, "approval", arguments, self.approval_seconds)

    def for_child(self, call: ToolCall, child_id: str) -> CallWaiting:
        return CallWaiting(call_id=call.id, name=call.name, kind="child", child_id=child_id)

    def for_request(self, call: ToolCall, request: Ask | Callback | Sleep) -> CallWaiting:
        """The wait that a tool asked for. Raises ConfigError for a callback that the store could not take."""
        match request:
            case Ask():
                return self._event(call, "question", {"question": request.question}, self.approval_seconds)
            case Sleep():
                return self._event(call, "sleep", {"seconds": request.seconds}, request.seconds)
            case Callback():
                require_wait_keeper(self.store)
                return self._event(call, "callback", call.arguments, request.timeout)

    def _event(self, call: ToolCall, kind: WaitKind, arguments: dict[str, Any], seconds: float | None) -> CallWaiting:
        expires_at = None if seconds is None else self.journal.now() + timedelta(seconds=seconds)
        return CallWaiting(call_id=call.id, name=call.name, kind=kind, arguments=arguments, expires_at=expires_at)

    @property
    def _store_time(self) -> datetime:
        return moment(self.journal.standing.millis)

    async def end_if_due(self, call: ToolCall, waiting: CallWaiting) -> CallFinished | None:
        """The result of a sleep that is over. Another timeout goes through the store, which settles any race."""
        if not waiting.expires_at or waiting.expires_at > self._store_time:
            return None
        if waiting.kind == "sleep":
            return finished(call, f"Slept for {waiting.arguments['seconds']:.10g} seconds.", "ok")
        with suppress(Conflict):
            await retry_on_outage(lambda: self._expire(waiting))
        await self.journal.commit()  # fetches the inbox, which now has whatever came first
        return None

    async def _expire(self, waiting: CallWaiting) -> None:
        job_id = self.journal.lease.job_id
        if waiting.kind == "callback":
            await self.queue.resolve(job_id, CallResolved(call_id=waiting.call_id, expired=True), "expired")
        else:
            await self.queue.decide(job_id, CallDecided(call_id=waiting.call_id, verdict="expired"), "expired")

    def pause(self, waits: Sequence[CallWaiting]) -> Outcome:
        first = min(waits, key=lambda wait: get_args(WaitKind).index(wait.kind))
        if first.kind in (*FOR_PEOPLE, "callback") and not self.attended:
            what = "a person" if first.kind in FOR_PEOPLE else "a callback"
            return failed(
                "needs_person",
                f"{first.name} waits for {what}, and Agent.run has nobody to ask. "
                "Submit the job to a worker, or to airwing.testing.InMemoryClient.",
            )
        now = self._store_time
        deadlines = [max((wait.expires_at - now).total_seconds(), 0) for wait in waits if wait.expires_at]
        return Pause(first.kind, min(deadlines, default=None), for_inbox=True)


def awaited_result(pending: OpenCall) -> CallFinished | None:
    """The result that a person or another system gave, or a timeout. Hooks have checked its text in the inbox."""
    call, resolution = pending.call, pending.resolution
    match pending.decision:
        case CallDecided(verdict="answered", text=answer):
            return finished(call, answer, "ok")
        case CallDecided(verdict="denied", text=reason):
            why = f" Their reason: {reason}" if reason else ""
            return finished(call, f"A person denied this call.{why}", "denied")
        case CallDecided(verdict="expired"):
            return finished(call, "Nobody responded in time, so this call was denied.", "denied")
        case _:
            pass
    # If the tool was cut off by a crash and its callback has come, that shows what the call did.
    if not resolution or not (pending.started or (pending.waiting and pending.waiting.kind == "callback")):
        return None
    if resolution.expired:
        late = "The call was made, but no result came back in time. Its work may still be done."
        return finished(call, f"{late} Check before you call it again.", "error")
    return finished(call, resolution.result or NO_OUTPUT, "error" if resolution.is_error else "ok")
