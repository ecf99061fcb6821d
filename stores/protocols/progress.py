"""Passing on the progress reports of running tools: an optional addition to a `SessionStore`."""

from __future__ import annotations

from typing import Protocol

from ...records.transitions import Lease, ProgressBatch
from .abilities import probe

KEPT_BATCHES = 20


class ProgressFeed(Protocol):
    """An optional ability of a `SessionStore`: keeping a job's latest progress reports for its followers.

    `airwing.testing.ProgressFeedSuite` tests it. Without it, reports are dropped, and the worker warns once.
    """

    async def write_progress(self, lease: Lease, batch: ProgressBatch) -> None:
        """Add a batch, and signal `draft:<job>`. A repeat or a lost lease adds nothing.

        The last 20 batches are kept, until the job is deleted or has been without a worker for a minute.
        """
        ...

    async def read_progress(self, job_id: str, position: int, index: int) -> list[ProgressBatch]:
        """The kept batches from that position and index on, in order."""
        ...


progress_feed_of = probe(ProgressFeed, "read_progress")  # a tenant's view of the store only reads
