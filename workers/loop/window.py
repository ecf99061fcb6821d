"""Adding text to the model's context window, and keeping it within its size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...context.engine import Engine
from ...context.window.summary import Summariser
from ...records import (
    CallDecided,
    CallResolved,
    Event,
    FileWritten,
    MessageAdded,
    ModelError,
    UnknownEvent,
    UnsupportedVersion,
)
from ...records.codec import digest
from ...stores.outages import retry_on_outage
from ..hooks.failures import HookStop
from ..hooks.guard import Guard
from .journal import Journal
from .outcomes import Stop, failed
from .state import JobState


class Window:
    """Commits the events that the context engine proposes."""

    def __init__(self, engine: Engine, journal: Journal, state: JobState, guard: Guard) -> None:
        self._engine, self._journal, self._state, self._guard = engine, journal, state, guard

    async def admit(self, event: Event, files: Sequence[FileWritten] = ()) -> list[Event]:
        """The events to log for `event`. A text that is too large becomes a file and a preview. See `Engine.admit`."""
        return await retry_on_outage(lambda: self._engine.admit(event, files))

    async def notify(self, source: str, text: str) -> None:
        """Give the model a notice from Airwing."""
        await self._journal.commit(*await self.admit(MessageAdded(content=f"[{text}]", source=source)))

    async def read_inbox(self) -> None:
        """Move the messages, decisions and children's ends that have arrived into the log."""
        while self._journal.standing.inbox:
            await self._read_batch()

    async def read_carried(self) -> None:
        """Move the messages that the session's earlier jobs left unread into the log."""
        while self._journal.standing.inbox and self._journal.standing.carried:
            await self._read_batch(drop_unchecked=True)

    async def _read_batch(self, *, drop_unchecked: bool = False) -> None:
        arrived, carried = self._journal.standing.inbox, self._journal.standing.carried
        if newer := next((event for event in arrived if isinstance(event, UnknownEvent)), None):
            raise UnsupportedVersion(f"A newer Airwing sent this job a {newer.tag} event. Upgrade the workers.")
        # Another job's decisions and children mean nothing to this one.
        events: list[Event] = []
        for index, event in enumerate(arrived):
            if carried and not isinstance(event, MessageAdded):
                continue
            try:
                events += await self.admit(await self._checked(event))
            except HookStop as stop:
                # If a hook failed, the message stays for a retry. A new job drops it, or it would fail them all.
                dropped = stop.blocked or drop_unchecked
                if dropped and isinstance(event, MessageAdded):
                    events.append(MessageAdded(content="[A guardrail blocked a message.]", source="blocked"))
                if not (dropped and carried):  # a message to another job is not this one's fault
                    self._journal.end_with(*events, inbox_taken=index + dropped)
                    raise
        await self._journal.commit(*events, inbox_taken=len(arrived))

    async def _checked(self, event: Event) -> Event:
        """The event with its text as the hooks leave it."""
        if isinstance(event, MessageAdded):
            return replace(event, content=await self._guard.check_input(event.content, "message"))
        if not isinstance(event, CallDecided | CallResolved):
            return event
        call = pending.call if (pending := self._state.open_calls.get(event.call_id)) else None
        if isinstance(event, CallDecided):
            text = await self._guard.check_input(event.text, "answer", call)
            return event if text == event.text else replace(event, text=text, text_digest=digest(event.text))
        return replace(event, result=await self._guard.check_input(event.result, "result", call))

    async def fit(self, summarise: Summariser) -> None:
        """Mask or summarise old messages until the next request fits."""
        try:
            edits = await retry_on_outage(lambda: self._engine.fit(summarise))
        except ModelError as error:
            raise Stop(failed("context_overflow", str(error))) from None
        if edits:
            await self._journal.commit(*edits)
