"""The parts of the loop that differ in a replay: its calls, its waits and its messages."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace

from ...context.context import passages_of
from ...context.engine import Engine
from ...context.log.passages import restored
from ...context.log.state import patch
from ...context.workspace.files import Files
from ...context.workspace.workspace import files_of
from ...records import (
    CallFinished,
    CallStarted,
    CallWaiting,
    Citation,
    Event,
    InvalidInput,
    MessageAdded,
    ModelReplied,
    ToolCall,
    ToolError,
)
from ...stores.outages import retry_on_outage
from ...stores.queue.recordings import RecordedCall
from ...tools.builtin.waiting import AskUser, DelegateTask
from ...tools.define.outcomes import Ask, Callback, Sleep
from ...tools.run.call_results import finished
from ...tools.run.invocation import Invocation
from ...tools.run.reach import reach_of
from ..hooks.guard import REMOVED, Guard
from .citations import renumber
from .journal import Journal
from .outcomes import Outcome, Pause
from .playback import Playback
from .result_files import StoredFiles
from .state import JobState, OpenCall
from .tool_calls import CallDispatcher
from .waits import Waits
from .window import Window

_GO_ON = "Do not try it again. Go on without it, and say in your answer what you could not do."
NOT_RUN = f"This call did not run: this job is a rehearsal, in which it may not act on other systems. {_GO_ON}"
NOBODY = f"This call got no response: this job is a rehearsal, in which no person or system will respond. {_GO_ON}"

_HEADING = re.compile(r"^\[(\d+)\] ", re.MULTILINE)


class ReplayWaits(Waits):
    """A sleep ends at once, and nobody is asked."""

    def for_request(self, call: ToolCall, request: Ask | Callback | Sleep) -> CallWaiting:
        if not isinstance(request, Sleep):
            raise ToolError(NOBODY)
        return replace(super().for_request(call, request), expires_at=self._store_time)

    async def end_if_due(self, call: ToolCall, waiting: CallWaiting) -> CallFinished | None:
        """Also if the store's clock has gone back since the sleep began."""
        due = replace(waiting, expires_at=self._store_time) if waiting.kind == "sleep" else waiting
        return await super().end_if_due(call, due)


class ReplayWindow(Window):
    """Gives the model the original's steering messages, each after as many steps as the original had taken."""

    def __init__(self, engine: Engine, journal: Journal, state: JobState, guard: Guard, playback: Playback) -> None:
        super().__init__(engine, journal, state, guard)
        self._messages = playback.messages

    async def read_carried(self) -> None:
        await self._deliver(-1)

    async def read_inbox(self) -> None:
        await super().read_inbox()
        if self._messages and not self._state.open_calls:
            # The original could not end before it had read them all, so neither can a replay that takes fewer steps.
            early = self._messages[0].steps if self._state.final_reply else 0
            await self._deliver(max(self._state.steps, early))

    async def _deliver(self, steps: int) -> None:
        while self._messages and self._messages[0].steps <= steps:
            message = await self._checked(MessageAdded(content=self._messages[0].text))
            await self._journal.commit(*await self.admit(message))


@dataclass
class _RecordedFiles(StoredFiles):
    """A recorded call's files, which its recorded result names already."""

    shown: set[str] = field(default_factory=set[str])
    """The paths of those that the result showed as images."""

    def add_to(self, result: CallFinished, files: Files) -> CallFinished:
        added = super().add_to(result, files)
        attachments = tuple(each for each in added.attachments if each.path in self.shown)
        return replace(added, content="\n".join([result.content, *self.refusals]), attachments=attachments)


@dataclass(kw_only=True)
class ReplayDispatcher(CallDispatcher):
    """Gives each call its recorded result, runs it, or refuses it. `around_call` hooks see only those that run."""

    playback: Playback
    recorded_files: Files

    def _reason_to_stop(self) -> Outcome | None:
        """A sleep is over already, so the next dispatch ends it without a trip through the queue."""
        outcome = super()._reason_to_stop()
        return None if isinstance(outcome, Pause) and outcome.reason == "sleep" else outcome

    def _only_call(self, reply: ModelReplied) -> None:
        """No call may start with its reply's commit, before it has been looked at."""

    async def _refuse_invalid(self, call: ToolCall, result: CallFinished) -> None:
        await super()._refuse_invalid(call, replace(result, replayed="refused"))

    async def _start(self, pending: OpenCall, invocation: Invocation, *, cleared: bool) -> None:
        call, reach = pending.call, reach_of(invocation.tool)
        recorded = self.playback.matches.get(call.id)
        decision = recorded and recorded.decision
        if recorded and (reach != "session" or (decision and decision.verdict != "approved")):
            await self._play(call, recorded, with_context=invocation.serial)
        elif reach == "anywhere":
            await self._refuse(call, NOBODY if isinstance(invocation.tool, AskUser) else NOT_RUN)
        elif not recorded and await invocation.needs_approval():
            await self._refuse(call, NOBODY)
        elif decision and decision.arguments is not None and not pending.decision:
            await self.journal.commit(replace(decision, call_id=call.id))
            await self._advance(pending, self.toolbox.prepare(pending.call))  # with the arguments as they were edited
        elif not self.draining.is_set():
            invocation.idempotent = True  # it changes nothing, so it runs again after a takeover
            await self._run(pending, invocation, cleared=False)

    async def _refuse(self, call: ToolCall, why: str) -> None:
        await self.results.commit(replace(finished(call, why, "denied"), replayed="refused"))

    async def _play(self, call: ToolCall, recorded: RecordedCall, *, with_context: bool) -> None:
        """Only a call that runs in turn may change the context, since the changes of all are taken together."""
        content = recorded.result.content
        passages = [restored(passage, content) for passage in recorded.result.passages or ()]
        if whole := recorded.whole:
            content = await retry_on_outage(lambda: asyncio.to_thread(self.recorded_files.text, whole))
        content, shown = await self._renumbered(call, content, passages)
        result = replace(recorded.result, call_id=call.id, content=content, attachments=(), passages=None)
        result = replace(await self.guard.check_result(call, result), replayed="recorded")
        if result.content != content:
            shown = [await self.results.as_shown(call, passage, result.content) for passage in shown]
        changes = await self._changes(call, recorded, with_context=with_context)
        saved = await retry_on_outage(lambda: asyncio.to_thread(self._copy_files, recorded))
        await self.results.commit_with_files(
            result, saved, changes, None if recorded.result.passages is None else shown
        )

    async def _renumbered(self, call: ToolCall, text: str, passages: Sequence[Citation]) -> tuple[str, list[Citation]]:
        """The replay's own searches may have taken the numbers that these passages had."""
        shown = [passages_of(self.engine.context).number(passage) for passage in passages]
        numbers = {old.number: new.number for old, new in zip(passages, shown, strict=True)}
        if all(old == new for old, new in numbers.items()):
            return text, shown
        if call.name == DelegateTask.name:
            return await asyncio.to_thread(renumber, text, numbers), shown
        return _HEADING.sub(lambda found: f"[{numbers.get(int(found[1]), found[1])}] ", text), shown

    async def _changes(self, call: ToolCall, recorded: RecordedCall, *, with_context: bool) -> list[Event]:
        """What is logged before the result, apart from files. The loop and the view go by waits and decisions too."""
        changes: list[Event] = [CallStarted(call_id=call.id)] if recorded.had_effect else []
        if (decision := recorded.decision) and decision.verdict != "approved":
            text = await self.guard.check_input(decision.text, "answer", call)
            changes.append(replace(decision, call_id=call.id, text=text))
        if recorded.slept is not None:
            changes.append(self.waits.for_request(call, Sleep(recorded.slept)))
        for message in recorded.messages:
            text = await self.guard.check_input(message.content, "result", call) or REMOVED
            changes += await self.window.admit(replace(message, content=text))
        if recorded.state and with_context:
            state = deepcopy(self.engine.context.state)
            with suppress(LookupError, TypeError, ToolError):  # the replay's state may differ so that they do not fit
                patch(state, (edit for change in recorded.state for edit in change.edits))
                self.engine.context.state = state
                changes += self.engine.take_changes()
        return changes

    def _copy_files(self, recorded: RecordedCall) -> StoredFiles | None:
        if not recorded.files:
            return None
        saved = _RecordedFiles(shown={attachment.path for attachment in recorded.result.attachments})
        for file in recorded.files:
            try:
                saved.written.append(files_of(self.engine.context.workspace).put(self.recorded_files.contents(file)))
            except InvalidInput as error:
                saved.refusals.append(f"[{file.path} was not saved. {error}]")
        return saved
