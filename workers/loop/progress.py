"""Passing what running tools say of their work on to the job's followers."""

from __future__ import annotations

import asyncio
from collections import deque
from contextlib import suppress
from itertools import count

from ...records import CallProgress, StoreUnavailable
from ...records.codec import clean_text
from ...records.secrets import redact
from ...records.transitions import ProgressBatch
from ...stores.protocols.progress import progress_feed_of
from ...stores.protocols.sessions import SessionStore
from ...tools.run.schema_size import warn_once
from ...tools.run.threads import NoThread
from ..hooks.failures import HookStop
from ..hooks.guard import Guard
from .journal import Journal
from .state import JobState

COALESCE_SECONDS = 0.05
MAX_REPORT_CHARS = 1_000
MAX_BATCH_REPORTS = 20


class ProgressWriter:
    """Writes a batch of reports at most every `COALESCE_SECONDS`. Of a flood, the latest are kept."""

    def __init__(self, store: SessionStore, journal: Journal, state: JobState, guard: Guard) -> None:
        self._feed, self._journal, self._state, self._guard = progress_feed_of(store), journal, state, guard
        self._loop = asyncio.get_running_loop()
        self._unsent = deque[tuple[str, str]](maxlen=MAX_BATCH_REPORTS)
        self._indexes = count(1)
        self._writing = asyncio.Lock()
        self._scheduled = False
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, call_id: str, text: str) -> None:
        """Any thread may call it."""
        if not self._feed:
            warn_once("Tools' progress is dropped, since the session store is no airwing.stores.ProgressFeed.")
        elif not self._guard.output_hooks and not self._journal.released.is_set():
            self._unsent.append((call_id, text))
            if not self._scheduled:
                self._scheduled = True
                with suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._loop.call_later, COALESCE_SECONDS, self._start_flush)

    def _start_flush(self) -> None:
        self._tasks.add(task := asyncio.create_task(self._scheduled_flush()))
        task.add_done_callback(self._tasks.discard)

    async def _scheduled_flush(self) -> None:
        async with self._writing:
            self._scheduled = False
            await self._write()

    async def flush(self) -> None:
        """Call it before a result is committed, so that followers get the call's last reports first."""
        if self._unsent or self._writing.locked():
            async with self._writing:
                await self._write()

    async def _write(self) -> None:
        unsent = [self._unsent.popleft() for _ in range(len(self._unsent))]
        reports = tuple([report for call_id, text in unsent if (report := await self._checked(call_id, text))])
        if reports and self._feed:
            batch = ProgressBatch(self._journal.position, next(self._indexes), reports)
            with suppress(StoreUnavailable):
                await self._feed.write_progress(self._journal.lease, batch)

    async def _checked(self, call_id: str, text: str) -> CallProgress | None:
        """None for a call that has finished, and for a text that a hook does not pass."""
        if not (pending := self._state.open_calls.get(call_id)):
            return None
        try:  # cut last, so that no half of a secret is left
            text = await self._guard.check_input(clean_text(text[: 2 * MAX_REPORT_CHARS]), "progress", pending.call)
        except (HookStop, NoThread):
            return None
        return CallProgress(call_id=call_id, text=redact(text)[:MAX_REPORT_CHARS])
