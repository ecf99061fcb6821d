"""Dispatching a step's tool calls: approvals, running each at most once, and waits."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...context.engine import Engine
from ...records import CallFinished, CallStarted, ModelReplied, ToolCall
from ...tools.run.call_results import finished
from ...tools.run.invocation import Invocation
from ...tools.run.threads import NoThread
from ...tools.run.toolbox import Toolbox
from ..hooks.chain import Hook, call_chain
from ..hooks.failures import HookStop
from ..hooks.guard import Guard
from .call_results import CallResults
from .children import Children
from .journal import Journal
from .outcomes import DRAINED, NO_THREAD, Outcome, Stop, failed
from .progress import ProgressWriter
from .state import JobState, OpenCall
from .tool_run import NotStarted, ToolRun
from .waits import Waits, awaited_result
from .window import Window

INTERRUPTED = (
    "This call was interrupted, so its outcome is unknown: it may or may not have taken effect. "
    "Check before you call it again."
)
WITHHELD = "A guardrail withheld this call's result. The call may have taken effect."


@dataclass(kw_only=True)
class CallDispatcher:
    """Takes each open call of a step as far as it can go: to its result, or to a wait."""

    toolbox: Toolbox
    hooks: Sequence[Hook]
    guard: Guard
    children: Children
    engine: Engine
    window: Window
    journal: Journal
    state: JobState
    waits: Waits
    results: CallResults
    progress: ProgressWriter
    draining: asyncio.Event
    _starved: bool = False
    """A call of this dispatch was left unstarted, since it got no thread."""
    _hook_stop: HookStop | None = None
    """Ends the job, once the calls that are running have their results."""

    async def dispatch(self, reply: ModelReplied | None = None) -> None:
        """Commit `reply` and run its calls or, without one, go on with the open calls. Raises Stop to wait."""
        reply = reply and self.engine.with_real_names(reply)
        only = self._only_call(reply) if reply and not self.guard.call_hooks else None
        cleared = only if only and not only.may_need_approval and only.reserve_now() else None
        try:
            if reply:
                start = [CallStarted(call_id=reply.calls[0].id)] if cleared and not cleared.idempotent else []
                await self.journal.commit(reply, *start, usage=reply.usage, replicated=bool(start))
            await self._advance_all(cleared)
        finally:
            if cleared:
                cleared.release()

    def _only_call(self, reply: ModelReplied) -> Invocation | None:
        only = self.toolbox.prepare(reply.calls[0]) if len(reply.calls) == 1 and not self.draining.is_set() else None
        return only if isinstance(only, Invocation) else None

    async def _advance_all(self, cleared: Invocation | None) -> None:
        """`cleared` is the reply's only call if it can run at once, as most can. Its start is logged already."""
        self._starved = False
        if not self.state.open_calls:
            return
        if not cleared:
            await self.window.read_inbox()
        # Context-aware calls run one at a time in call order, and the others side by side.
        serial: list[tuple[OpenCall, Invocation]] = []
        work: list[Coroutine[Any, Any, None]] = []
        for pending in self.state.open_calls.values():
            prepared = cleared or self.toolbox.prepare(pending.call)
            if isinstance(prepared, Invocation) and prepared.serial and not cleared:
                serial.append((pending, prepared))
            else:
                work.append(self._advance(pending, prepared, cleared=bool(cleared)))
        await _concurrently([*work, self._advance_in_order(serial)] if serial else work)
        if self._hook_stop:
            raise self._hook_stop
        # A step that a crash cut into is no progress, or a tool that kills its worker could do so for ever.
        if not self.state.open_calls and self.state.step_intact:
            await self.journal.note_progress()
        if outcome := self._reason_to_stop():
            raise Stop(outcome)

    async def _advance_in_order(self, calls: Sequence[tuple[OpenCall, Invocation]]) -> None:
        for pending, invocation in calls:
            await self._advance(pending, invocation)
            if self._starved or self._hook_stop or (pending.blocked and pending.blocked.kind == "approval"):
                return

    async def _advance(self, pending: OpenCall, prepared: Invocation | CallFinished, *, cleared: bool = False) -> None:
        """`prepared` is a result if the call's name or arguments are wrong. See `_advance_all` for `cleared`."""
        call = pending.call
        try:
            if pending.blocked:
                if result := await self.waits.end_if_due(call, pending.blocked):
                    await self.results.commit(result)
            elif pending.child_ended:
                answer, saved = await self.children.result_of(call)
                await self.results.commit_with_files(await self.guard.check_result(call, answer), saved)
            elif not cleared and (result := _known_result(pending)):
                await self.results.commit(result)
            elif isinstance(prepared, CallFinished):
                await self._refuse_invalid(call, prepared)
            else:
                await self._start(pending, prepared, cleared=cleared)
        except NoThread:
            self._starved = True
        except HookStop as stop:
            self.journal.end_with(finished(call, WITHHELD, "denied"))
            self._hook_stop = self._hook_stop or stop

    async def _refuse_invalid(self, call: ToolCall, result: CallFinished) -> None:
        if child_id := await self.children.already_submitted(call):
            await self.journal.commit(self.waits.for_child(call, child_id))
        else:
            await self.results.commit(await self.guard.check_result(call, result))

    async def _start(self, pending: OpenCall, invocation: Invocation, *, cleared: bool) -> None:
        if not pending.decision and await invocation.needs_approval():
            await self.journal.commit(self.waits.for_approval(pending.call, invocation.arguments))
        elif cleared or not self.draining.is_set():
            await self._run(pending, invocation, cleared=cleared)

    async def _run(self, pending: OpenCall, invocation: Invocation, *, cleared: bool) -> None:
        """Run the tool inside the hooks, and commit its outcome."""
        call = pending.call

        def may_start() -> bool:
            return cleared or not (self.draining.is_set() or self._hook_stop)

        run = ToolRun(pending, invocation, self.toolbox, self.journal, may_start)
        try:
            outcome = await call_chain(self.hooks, self.guard.context_for(call), run)(call)
            await self.progress.flush()
            await self.results.commit_run(call, outcome, run)
        except NotStarted:
            pass
        finally:
            run.invocation.release()

    def _reason_to_stop(self) -> Outcome | None:
        if stuck := self.toolbox.threads.problem():
            return failed("stuck_threads", f"{stuck} That is too many for one job. Give the tools' own I/O a timeout.")
        open_calls = self.state.open_calls.values()
        if not open_calls or self.journal.standing.inbox:
            return None
        waits = [pending.blocked for pending in open_calls if pending.blocked]
        if self.draining.is_set() and len(waits) < len(open_calls):
            return DRAINED
        if self._starved:
            return NO_THREAD
        return self.waits.pause(waits) if waits else None


def _known_result(pending: OpenCall) -> CallFinished | None:
    """The result of a call whose tool must not run, or must not run again."""
    if result := awaited_result(pending):
        return result
    return replace(finished(pending.call, INTERRUPTED, "unknown"), interrupted=True) if pending.started else None


async def _concurrently(work: Sequence[Coroutine[Any, Any, None]]) -> None:
    if len(work) == 1:
        return await work[0]
    try:
        async with asyncio.TaskGroup() as tasks:
            for piece in work:
                tasks.create_task(piece)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
