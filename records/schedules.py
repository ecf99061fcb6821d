"""Schedules: what a client can learn of one, and their limits."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .jobs import Record

MAX_SCHEDULES = 100_000
"""In a namespace."""
MAX_TENANT_SCHEDULES = 1_000
MAX_PROMPT_BYTES = 256 << 10
MAX_FILE_BYTES = 2 << 20
"""For all of a schedule's files and their text. Redis keeps them with the schedule, and each tick copies them."""
CATCH_UP_SECONDS = 600
"""A tick that is no later than this gets its job, even if the next one is due too."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ScheduleInfo(Record):
    """A schedule as it stands now."""

    name: str
    tenant: str | None
    prompt: str
    cron: str
    timezone: str
    options: dict[str, Any]
    """The other arguments of `submit`, as JSON data. `files` is a list of their names."""
    paused: bool
    next_at: datetime | None
    """None while it is paused."""
    created_at: datetime
    jobs: int
    """How many ticks have had a job."""
    missed: int
    """How many had none because no worker was running."""
    skipped: int
    """How many had none because their job was refused."""
    last_at: datetime | None
    """The latest tick that had a job or was skipped."""
    last_job: str | None
    """The id of the latest job."""
    last_error: str | None
    """Why the latest tick was skipped. None if it had a job."""
