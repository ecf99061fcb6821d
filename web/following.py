"""Following a job for a caller who must be told when it waits for a person."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass

from ..client import AsyncJob
from ..records import (
    CallProgress,
    Event,
    JobEnded,
    JobInfo,
    JobPaused,
    JobStatus,
    PendingCall,
    ReplyRestarted,
    StoreUnavailable,
    TextDelta,
)

Delta = TextDelta | ReplyRestarted | CallProgress

POLL_SECONDS = 0.5
"""How often a paused job is checked. A sub-agent that begins to wait writes nothing to its parent's log."""


@dataclass(frozen=True)
class NeedsPerson:
    """The job is parked, and these calls, its own or its sub-agents', wait for a decision."""

    calls: tuple[PendingCall, ...]


def awaited_calls(job: JobInfo) -> tuple[PendingCall, ...]:
    """The calls that a parked job needs a person for. A job that still runs may yet add to them."""
    return (*job.pending, *job.children_pending) if job.status is JobStatus.WAITING else ()


async def until_person_needed(job: AsyncJob) -> AsyncGenerator[Event | NeedsPerson]:
    """The job's events and deltas from its start. The last item is `JobEnded` or `NeedsPerson`."""
    events, last, calls = job.events(deltas=True), None, ()
    while not calls:
        next_event = asyncio.ensure_future(anext(events, None))
        try:
            while isinstance(last, JobPaused) and not calls and not next_event.done():
                with suppress(StoreUnavailable):  # the follower waits an outage out, and raises if it lasts
                    calls = awaited_calls(await job.info())
                if not calls:
                    await asyncio.wait([next_event], timeout=POLL_SECONDS)
            if not calls:
                if not (event := await next_event):
                    return
                last = last if isinstance(event, Delta) else event
                yield event
        finally:
            next_event.cancel()
    # That pause may have been an earlier one, so the log can hold more.
    async for event in job.events(last and last.id, deltas=True, follow=False):
        yield event
        if isinstance(event, JobEnded):
            return
    yield NeedsPerson(calls)
