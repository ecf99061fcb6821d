"""Passing an imported history through a job's hooks."""

from __future__ import annotations

import asyncio

from ...context.engine import Engine
from ...records import HistoryChecked
from ...records.codec import digest
from ..hooks.failures import HookStop
from ..hooks.guard import Guard
from ..loop.journal import Journal

BLOCKED = "[A guardrail blocked this text.]"


async def check_history(guard: Guard, engine: Engine, journal: Journal) -> None:
    """Before the first job after an import starts, log what the hooks change. Raises HookStop or NoThread."""
    if not guard.input_hooks or not engine.is_unchecked:
        return
    changes: dict[str, str] = {}
    for text, source in (await asyncio.to_thread(engine.imported_texts)).items():
        try:
            checked = await guard.check_input(text, source)
        except HookStop as stop:
            if not stop.blocked:
                raise
            checked = BLOCKED  # to fail instead would fail every job of the session
        if checked != text:
            changes[digest(text)] = checked
    await journal.commit(HistoryChecked(changes=changes))
