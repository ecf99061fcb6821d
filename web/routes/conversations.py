"""A session's log as a conversation: what people and the model said, with the tools' work folded into counts."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import Annotated, Any

from fastapi import APIRouter, Query

from ...client.client import backend_of
from ...client.job import mark_unserved
from ...context.log.earlier_files import is_offloaded
from ...records import (
    CallDecided,
    CallWaiting,
    Event,
    FileWritten,
    InvalidInput,
    JobEnded,
    JobInfo,
    JobStarted,
    MessageAdded,
    ModelReplied,
)
from ...records.log import position_of
from ...stores.protocols.refusals import refusal
from ...stores.protocols.sessions import READ_PAGE, LogOperations, read_all
from ..callers import Caller, needs
from ..disclosure import shown_job, shown_record
from ..names import Name
from .common import AppCaller, AppClient, Cursor, offset_of

PAGE_ENTRIES = 60
MAX_SCANNED_EVENTS = 5_000

Entry = dict[str, Any]

_FIELDS = (
    *("type", "id", "job_id", "time", "prompt", "continues", "limits", "path", "content", "media_type"),
    *("arguments", "verdict", "text", "by", "status", "reason", "error", "output", "citations"),
)

router = APIRouter(prefix="/sessions/{session}")


@dataclass(frozen=True)
class Conversation:
    """A stretch of a conversation, oldest first.

    An item is the readable part of an event, or has the type `work`. That stands for `steps` with calls, from the
    event `id` on, and counts the calls of each of their `tools`.
    """

    items: list[Entry]
    jobs: list[JobInfo]
    """The items' jobs, where they exist. In a fork, the first are another session's."""
    cursor: str | None
    """Fetches the stretch before this one. Null at the start, and with `after`."""
    last: str
    """Pass it as `after` to get what follows."""


@router.get("/conversation", openapi_extra=needs("read"))
async def read_conversation(
    client: AppClient,
    caller: AppCaller,
    session: Name,
    cursor: Cursor = None,
    after: Annotated[str | None, Query(description="The `last` of an earlier answer.")] = None,
) -> Conversation:
    """The end of the conversation, or a stretch before or after one that was read. Its cost is that of the stretch."""
    if cursor is not None and after is not None:
        raise InvalidInput("Give `cursor` to read back or `after` to read on, but not both.")
    backend = backend_of(client)
    store = backend.stores.sessions
    if not (stored := await store.session(client.session(session).id)):
        raise refusal("no_session", session)
    if after is not None:
        start = position_of(after)
        events = await read_all(store, stored.scope, start, start + READ_PAGE)
    else:
        stop = stored.length if cursor is None else min(offset_of(cursor), stored.length)
        events = await _read_back(store, stored.scope, stop)
        start = stop - len(events)
    items = _entries(caller, events)
    found = await asyncio.gather(*map(store.job, dict.fromkeys(item["job_id"] for item in items if item["job_id"])))
    jobs = await mark_unserved(backend, (job.info for job in found if job))
    earlier = str(start) if start and after is None else None
    return Conversation(items, [shown_job(caller, job) for job in jobs], earlier, str(start + len(events)))


async def _read_back(store: LogOperations, scope: str, stop: int) -> list[Event]:
    """The events of one page that ends at `stop`. Where it can, the page begins with a job's first event."""
    events, start = list[Event](), stop
    while start and stop - start < MAX_SCANNED_EVENTS:
        start, until = max(0, start - READ_PAGE), start
        events = await read_all(store, scope, start, until) + events
        if len(said := [event for event in events if _is_said(event)]) > PAGE_ENTRIES:
            return _from_job_of(said[-PAGE_ENTRIES], events)
    return events


def _from_job_of(first: Event, events: Sequence[Event]) -> list[Event]:
    """The events from the start of `first`'s job. A loaded message has no job, so they begin with it."""
    return list(dropwhile(lambda event: event.job_id != first.job_id if first.job_id else event is not first, events))


def _is_said(event: Event) -> bool:
    """Whether a reader sees the event itself, and not as a part of the work."""
    match event:
        case JobStarted() | JobEnded() | MessageAdded(source="user") | CallWaiting(kind="question") | CallDecided():
            return True
        case ModelReplied():
            return not event.calls and bool(event.content.strip())
        case FileWritten():
            return not is_offloaded(event.path)
        case _:
            return False


def _entries(caller: Caller, events: Sequence[Event]) -> list[Entry]:
    entries: list[Entry] = []
    work: Entry | None = None
    for event in events:
        if isinstance(event, ModelReplied) and event.calls:
            if not work or work is not entries[-1] or work["job_id"] != event.job_id:
                work = {"type": "work", "id": event.id, "job_id": event.job_id, "time": event.time, "steps": 0}
                entries.append(work)
            work["steps"] += 1
            work.setdefault("tools", Counter()).update(call.name for call in event.calls)
        elif _is_said(event):
            record = shown_record(caller, event.to_dict())
            entries.append({name: record[name] for name in _FIELDS if name in record})
    return entries
