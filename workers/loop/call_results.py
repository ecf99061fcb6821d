"""Committing a call's outcome, in one write with its files and its changes to the context."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from ...context.context import passages_of
from ...context.engine import Engine
from ...context.log.passages import indented, stored
from ...context.tokens import as_json, clip
from ...context.workspace.files import Files
from ...context.workspace.workspace import files_of
from ...records import CallFinished, Citation, Event, MessageAdded, Rewound, ToolCall, ToolError
from ...stores.outages import retry_on_outage
from ...tools.define.outcomes import Delegate, File
from ...tools.run.call_results import Outcome, finished
from ...tools.run.result_buffer import LARGE_RESULT_BYTES
from ..hooks.guard import REMOVED, Guard
from .children import Children
from .journal import Journal
from .result_files import StoredFiles, store_files
from .state import JobState
from .tool_run import ToolRun
from .waits import Waits
from .window import Window

_QUOTED_CHARS = 4_000


@dataclass
class CallResults:
    """Logs the results and the waits of one job's calls, which may come side by side."""

    engine: Engine
    window: Window
    journal: Journal
    state: JobState
    guard: Guard
    waits: Waits
    children: Children
    _storing: asyncio.Lock = field(default_factory=asyncio.Lock)
    _reading: asyncio.Lock = field(default_factory=asyncio.Lock)
    _numbering: asyncio.Lock = field(default_factory=asyncio.Lock)
    """A file's version is its place in the log, so files are committed in the order in which they are numbered."""

    async def commit_run(self, call: ToolCall, outcome: Outcome, run: ToolRun) -> None:
        """`outcome` is what the hooks made of `run`."""
        serial, refused = run.invocation.serial, isinstance(outcome, CallFinished) and outcome.outcome == "denied"
        saved = await self._store_files(files) if (files := run.invocation.files) and not refused else None
        async with self._numbering if saved or serial else nullcontext():
            changes: list[Event] = []
            shown = passages_of(self.engine.context).take() if serial else None
            try:
                for change in self.engine.take_changes(with_files=not refused) if serial else ():
                    if not (refused and isinstance(change, MessageAdded)):
                        changes += await self.window.admit(await self._checked_change(call, change, refused))
                if isinstance(outcome, Delegate):
                    await self.journal.commit(
                        *changes, self.waits.for_child(call, await self.children.spawn(call, outcome))
                    )
                elif not isinstance(outcome, CallFinished):
                    await self.journal.commit(*changes, self.waits.for_request(call, outcome))
                else:
                    if shown and isinstance(run.outcome, CallFinished) and run.outcome.content != outcome.content:
                        shown = [await self.as_shown(call, passage, outcome.content) for passage in shown]
                    await self.commit(outcome, changes, shown, saved)
            except ToolError as error:
                await self.commit(finished(call, str(error), "error"), changes)

    async def commit_with_files(
        self,
        result: CallFinished,
        saved: StoredFiles | None,
        changes: Sequence[Event] = (),
        shown: Sequence[Citation] | None = None,
    ) -> None:
        async with self._numbering:
            await self.commit(result, changes, shown, saved)

    async def commit(
        self,
        result: CallFinished,
        changes: Sequence[Event] = (),
        shown: Sequence[Citation] | None = None,
        saved: StoredFiles | None = None,
    ) -> None:
        if (pending := self.state.open_calls[result.call_id]).proposed is not None:
            old, new = (clip(as_json(each), _QUOTED_CHARS) for each in (pending.proposed, pending.call.arguments))
            note = f"[A person changed this call's arguments before approving it, from {old} to {new}.]"
            note = await self.guard.check_input(note, "result", pending.call)
            result = replace(result, content=f"{note}\n{result.content}")
        if saved:
            result, changes = saved.add_to(result, self._files), [*changes, *saved.written]
        # Storing a result copies it, so large ones take turns.
        async with self._storing if len(result.content) > LARGE_RESULT_BYTES else nullcontext():
            *files, logged = await self.window.admit(result)
            if shown is not None and isinstance(logged, CallFinished):  # only now is its content final
                logged = replace(logged, passages=tuple(stored(passage, logged.content) for passage in shown))
            await self.journal.commit(*changes, *files, logged)

    async def _store_files(self, returned: Sequence[File]) -> StoredFiles:
        async with self._reading:  # reading a file's text holds one of the threads that the worker's jobs share
            return await retry_on_outage(lambda: asyncio.to_thread(store_files, returned, self._files))

    @property
    def _files(self) -> Files:
        return files_of(self.engine.context.workspace)

    async def _checked_change(self, call: ToolCall, change: Event, refused: bool) -> Event:
        async def checked(text: str) -> str:
            return REMOVED if refused else await self.guard.check_input(text, "result", call) or REMOVED

        if isinstance(change, MessageAdded):
            return replace(change, content=await checked(change.content))
        return replace(change, message=await checked(change.message)) if isinstance(change, Rewound) else change

    async def as_shown(self, call: ToolCall, passage: Citation, content: str) -> Citation:
        """A passage of a result that hooks have changed. What they removed must not come back in a citation."""
        if indented(passage.text) in content:
            return passage
        text = await self.guard.check_input(passage.text, "result", call)
        return replace(passage, text=text if indented(text) in content else "")
