"""Submits the jobs of schedules' ticks. Every worker runs this, so there is no beat process."""

from __future__ import annotations

import asyncio
import logging

from ...records import StoreUnavailable
from ...stores.backend import Backend
from ...stores.queue.schedules import submit_tick
from ...stores.redis.schedules import ScheduleRecords
from .sweeper import every

logger = logging.getLogger("airwing.worker")

POLL_SECONDS = 1


async def tick_in_background(records: ScheduleRecords, backend: Backend) -> None:
    await every(POLL_SECONDS, lambda: submit_due_ticks(records, backend))


async def submit_due_ticks(records: ScheduleRecords, backend: Backend) -> None:
    """A tick that fails stays due, and is tried again when its claim has run out."""
    while batch := await records.claim_due():
        queues = (backend.within(due.tenant, create=False).queue for due in batch)
        ticks = (submit_tick(records, queue, backend.settings, due) for queue, due in zip(queues, batch, strict=True))
        for due, error in zip(batch, await asyncio.gather(*ticks, return_exceptions=True), strict=True):
            if error and not isinstance(error, StoreUnavailable):
                logger.error("The job of schedule %r could not be submitted.", due.name, exc_info=error)
