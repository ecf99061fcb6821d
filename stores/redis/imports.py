"""The session store's `SessionImporter` methods."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from itertools import chain

from ...records import Event, HistoryImported, KnowledgeFiltered, log
from ...records.transitions import ImportedSession
from .connection import Argument
from .scripts import BATCH_UNITS, BYTES_PER_UNIT, ScriptRunner, millis, run

_Entry = tuple[int, int, str, bytes]
"""An event's position, its time, its job and its stored form."""


class LuaImporter:
    """Writes a log under a reservation in batches, and then renames the reservation. A base of `LuaSessionStore`."""

    _connection: ScriptRunner

    async def import_session(self, reservation: str, name: str, session: ImportedSession) -> None:
        named: dict[str, Argument | None] = {"reservation": reservation, "name": name, "scope": session.scope}
        for batch in await asyncio.to_thread(_batches, session.events):
            await run(self._connection, "import", named, chain.from_iterable(batch))
        for position, event in enumerate(session.events, 1):
            if isinstance(event, KnowledgeFiltered):
                named |= {"filter": json.dumps(event.where), "filter_at": position}
            elif isinstance(event, HistoryImported):
                named["imported_at"] = position
        named |= {
            "length": len(session.events),
            "agent": session.agent,
            "mode": session.mode,
            "knowledge": None if session.knowledge is None else json.dumps(session.knowledge),
            "notebook": session.notebook,
            "retention": millis(session.retention),
        }
        await run(self._connection, "import", named, replicated=True)

    async def session_knowledge(self, name: str) -> list[str] | None:
        _, data = await run(self._connection, "read_knowledge", {"name": name})
        return json.loads(data) if data else None


def _batches(events: Sequence[Event]) -> list[list[_Entry]]:
    batches, work = list[list[_Entry]](), 0.0
    for position, event in enumerate(events, 1):
        data = log.encode(event)
        units = 0.2 + 2 * len(data) / BYTES_PER_UNIT
        if not batches or work + units > BATCH_UNITS:
            batches.append([])
            work = 0
        batches[-1].append((position, round(event.time.timestamp() * 1000), event.job_id, data))
        work += units
    return batches
