"""Callbacks, and finding the waits that are for people: an optional addition to a `SessionStore`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from ...records import CallResolved, JobInfo, Page
from ...records.transitions import Ready
from .abilities import probe, requirement


class WaitKeeper(Protocol):
    """An optional ability of a `SessionStore`: serving jobs that wait for other systems, however many they are.

    `airwing.testing.WaitKeeperSuite` tests it. Without it, a `Callback` fails its job with `config_error`, and the HTTP
    API's inbox reads every waiting and running job. A `Sleep` needs only the `SessionStore`'s timers.
    """

    async def resolve(
        self, job_id: str, resolution: CallResolved, fingerprint: str, *, repeat_only: bool = False
    ) -> Sequence[Ready]:
        """Put a call's first resolution in the inbox, and ready the job if it is waiting. The call need not wait yet.

        A repeat with the same fingerprint does nothing, also after the job's end. Raises `Conflict` if the call has
        another resolution, or the job has ended. Raises `NotFound` for an unknown job and, with `repeat_only`, for a
        call that has no resolution.
        """
        ...

    async def pending_jobs(self, cursor: str | None, limit: int) -> tuple[Page[JobInfo], int]:
        """A page of the jobs that have a pending call, whatever their status, and how many such jobs there are.

        The job that has had one for longest is first. A cursor is a whole number of up to 15 digits. A page may be
        short and still have one.
        """
        ...


wait_keeper_of = probe(WaitKeeper)
require_wait_keeper = requirement(WaitKeeper, "cannot take callbacks")
