"""Dispatching a step's tool calls: approvals, running each at most once, and waits."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from ...context.context import passages_of
from ...context.engine import Engine
from ...context.log.passages import stored
from ...context.workspace.files import Files
from ...context.workspace.workspace import files_of
from ...records import (
    CallDecided,
    CallFinished,
    CallStarted,
    CallWaiting,
    Citation,
    Conflict,
    Event,
    ModelReplied,
    ToolCall,
    ToolError,
)
from ...records.jobs import WaitKind
from ...records.log import moment
from ...stores.outages import retry_on_outage
from ...stores.queue.job_queue import JobQueue
from ...tools.define.outcomes import Ask, Delegate, File
from ...tools.run.call_results import Outcome as ToolOutcome
from ...tools.run.invocation import Invocation
from ...tools.run.result_buffer import LARGE_RESULT_BYTES
from ...tools.run.threads import NoThread
from ...tools.run.toolbox import Toolbox
from ..hooks.chain import Hook, call_chain
from .children import Children
from .journal import Journal
from .outcomes import DRAINED, NO_THREAD, Outcome, Pause, Stop, failed
from .result_files import StoredFiles, store_files
from .state import JobState, OpenCall
from .window import Window

INTERRUPTED = (
    "This call was interrupted, so its outcome is unknown: it may or may not have taken effect. "
    "Check before you call it again."
)


@dataclass(kw_only=True)
class CallDispatcher:
    """Takes each open call of a step as far as it can go: to its result, or to a wait."""

    toolbox: Toolbox
    hooks: Sequence[Hook]
    children: Children
    engine: Engine
    window: Window
    journal: Journal
    state: JobState
    queue: JobQueue
    draining: asyncio.Event
    approval_seconds: float | None
    attended: bool
    """Whether anybody could approve or answer a call."""
    _starved: bool = False
    """A call of this dispatch was left unstarted, since it got no thread."""
    _storing: asyncio.Lock = field(default_factory=asyncio.Lock)
    _reading: asyncio.Lock = field(default_factory=asyncio.Lock)
    _numbering: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def dispatch(self, reply: ModelReplied | None = None) -> None:
        """Commit `reply` and run its calls or, without one, go on with the open calls. Raises Stop to wait."""
        reply = reply and self.engine.with_real_names(reply)
        only = self._only_call(reply) if reply else None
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
        # A step that a crash cut into is no progress, or a tool that kills its worker could do so for ever.
        if not self.state.open_calls and self.state.step_intact:
            await self.journal.note_progress()
        if outcome := self._reason_to_stop():
            raise Stop(outcome)

    async def _advance_in_order(self, calls: Sequence[tuple[OpenCall, Invocation]]) -> None:
        for pending, invocation in calls:
            await self._advance(pending, invocation)
            if self._starved or (pending.blocked and pending.blocked.kind == "approval"):
                return

    async def _advance(self, pending: OpenCall, prepared: Invocation | CallFinished, *, cleared: bool = False) -> None:
        """`prepared` is a result if the call's name or arguments are wrong. See `_advance_all` for `cleared`."""
        if pending.blocked:
            await self._expire_if_due(pending.blocked)
        elif not cleared and (result := await self._known_result(pending)):
            await self._finish(result)
        elif isinstance(prepared, CallFinished):
            await self._finish(prepared)
        else:
            try:
                await self._start(pending, prepared, cleared=cleared)
            except NoThread:
                self._starved = True
            finally:
                prepared.release()

    async def _start(self, pending: OpenCall, invocation: Invocation, *, cleared: bool) -> None:
        call = pending.call
        if not pending.decision and await invocation.needs_approval():
            await self.journal.commit(self._waiting(call, "approval", invocation.arguments))
            return
        if not self.draining.is_set():
            await invocation.reserve()  # first, so that no start is logged for a tool that cannot run
        if cleared or not self.draining.is_set():
            if not invocation.idempotent and not pending.started:
                await self.journal.commit(CallStarted(call_id=call.id), replicated=True)
            await self._run(call, invocation)

    async def _known_result(self, pending: OpenCall) -> CallFinished | None:
        """The result of a call whose tool must not run, or must not run again."""
        call = pending.call
        if pending.child_ended:
            return await self.children.result_of(call)
        match pending.decision:
            case CallDecided(verdict="answered", text=answer):
                return _result(call, answer, "ok")
            case CallDecided(verdict="denied", text=reason):
                why = f" Their reason: {reason}" if reason else ""
                return _result(call, f"A person denied this call.{why}", "denied")
            case CallDecided(verdict="expired"):
                return _result(call, "Nobody responded in time, so this call was denied.", "denied")
            case _:
                return replace(_result(call, INTERRUPTED, "unknown"), interrupted=True) if pending.started else None

    async def _run(self, call: ToolCall, invocation: Invocation) -> None:
        """Run the tool, and commit its outcome together with its changes to the context."""
        outcome = await call_chain(self.hooks, lambda _: retry_on_outage(invocation.run))(call)
        if not invocation.files and not invocation.serial:
            await self._commit(call, outcome, serial=False)
            return
        saved = await self._store_files(invocation.files) if invocation.files else None
        # A file's version is its place in the log, so files are committed in the order in which they are numbered.
        async with self._numbering:
            await self._commit(call, outcome, saved, serial=invocation.serial)

    async def _store_files(self, returned: Sequence[File]) -> StoredFiles:
        async with self._reading:  # reading a file's text holds one of the threads that the worker's jobs share
            return await retry_on_outage(lambda: asyncio.to_thread(store_files, returned, self._files))

    @property
    def _files(self) -> Files:
        return files_of(self.engine.context.workspace)

    async def _commit(
        self, call: ToolCall, outcome: ToolOutcome, saved: StoredFiles | None = None, *, serial: bool
    ) -> None:
        changes: list[Event] = []
        shown = passages_of(self.engine.context).take() if serial else None
        try:
            for change in self.engine.take_changes() if serial else ():
                changes += await self.window.admit(change)
            match outcome:
                case Ask(question=question):
                    await self.journal.commit(*changes, self._waiting(call, "question", {"question": question}))
                case Delegate():
                    child_id = await self.children.spawn(call, outcome)
                    await self.journal.commit(*changes, replace(self._waiting(call, "child", {}), child_id=child_id))
                case CallFinished():
                    if saved:
                        outcome = saved.add_to(outcome, self._files)
                        changes += saved.written
                    await self._finish(outcome, changes, shown)
        except ToolError as error:
            await self._finish(_result(call, str(error), "error"), changes)

    async def _finish(
        self, result: CallFinished, changes: Sequence[Event] = (), shown: Sequence[Citation] | None = None
    ) -> None:
        # Storing a result copies it, so large ones take turns.
        async with self._storing if len(result.content) > LARGE_RESULT_BYTES else nullcontext():
            *files, logged = await self.window.admit(result)
            if shown is not None and isinstance(logged, CallFinished):  # only now is its content final
                logged = replace(logged, passages=tuple(stored(passage, logged.content) for passage in shown))
            await self.journal.commit(*changes, *files, logged)

    def _now(self) -> datetime:
        """The store's time as of the latest commit: deadlines must not depend on any one worker's clock."""
        return moment(self.journal.standing.millis)

    def _waiting(self, call: ToolCall, kind: WaitKind, arguments: dict[str, Any]) -> CallWaiting:
        seconds = None if kind == "child" else self.approval_seconds
        expires_at = self._now() + timedelta(seconds=seconds) if seconds else None
        return CallWaiting(call_id=call.id, name=call.name, kind=kind, arguments=arguments, expires_at=expires_at)

    async def _expire_if_due(self, waiting: CallWaiting) -> None:
        """A timeout is a decision like a person's, so the store settles a race between the two."""
        if waiting.expires_at and waiting.expires_at <= self._now():
            decision = CallDecided(call_id=waiting.call_id, verdict="expired")
            with suppress(Conflict):
                await retry_on_outage(lambda: self.queue.decide(self.journal.lease.job_id, decision, "expired"))
            await self.journal.commit()  # fetches the inbox, which now has the decision that won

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
        if not waits:
            return None
        first = min(waits, key=lambda wait: wait.kind == "child")
        if first.kind != "child" and not self.attended:
            return failed(
                "needs_person",
                f"{first.name} waits for a person, and Agent.run has nobody to ask. "
                "Submit the job to a worker, or to airwing.testing.InMemoryClient.",
            )
        deadlines = [max((wait.expires_at - self._now()).total_seconds(), 0) for wait in waits if wait.expires_at]
        return Pause(first.kind, min(deadlines, default=None), for_inbox=True)


async def _concurrently(work: Sequence[Coroutine[Any, Any, None]]) -> None:
    if len(work) == 1:
        return await work[0]
    try:
        async with asyncio.TaskGroup() as tasks:
            for piece in work:
                tasks.create_task(piece)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None


def _result(call: ToolCall, content: str, outcome: Literal["ok", "error", "denied", "unknown"]) -> CallFinished:
    return CallFinished(call_id=call.id, name=call.name, content=content, outcome=outcome)
