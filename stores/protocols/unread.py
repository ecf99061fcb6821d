"""Keeping the messages that a job left unread: an optional addition to a `SessionStore`."""

from __future__ import annotations

from typing import Protocol

from ...records import Event
from .abilities import probe, requirement


class UnreadKeeper(Protocol):
    """An optional ability of a `SessionStore`: keeping a job's unread messages for the session's next job.

    It takes one method and two rules. `airwing.testing.UnreadKeeperSuite` tests them.

    - `JobInfo.unread` counts the messages in a job's inbox, and the inbox outlasts the job.
    - The next job of the session to be claimed for the first time gets the inboxes of the jobs that have ended, in the
      order that they ended and before its own, with `Standing.carried` set. `Commit.inbox_taken` takes from them.

    Without them, a message is dropped if its job fails or is cancelled before reading it.
    """

    async def unread(self, job_id: str) -> list[Event]:
        """The messages and other events in the job's inbox, oldest first. Empty for an unknown job."""
        ...


unread_keeper_of = probe(UnreadKeeper)
require_unread_keeper = requirement(UnreadKeeper, "cannot list unread messages")
