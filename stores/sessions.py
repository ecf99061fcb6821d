"""The store of jobs, logs and timers.

Each method is atomic, is safe to repeat, and may be called from any event loop. One that makes jobs ready returns them,
for the caller to publish. Times come from the store's clock. Any method may raise `StoreUnavailable`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from ..records import CallDecided, Event, GroupInfo, JobInfo, MessageAdded, Page, QueueInfo, WorkerInfo
from ..records.jobs import StatusChange
from ..records.transitions import (
    Claim,
    Commit,
    Declined,
    JobInput,
    Lease,
    Ready,
    Standing,
    StoredJob,
    StoredSession,
    Submission,
    Swept,
    Terms,
)
from .signals import Watch

RESERVATION_SECONDS = 3_600
REPUBLISH_SECONDS = (1, 30)
"""A lost message is sent again after the first of these, then twice as late each time, up to the second."""
REDELIVERY_SECONDS = 60
FEED_SECONDS = 7 * 86_400
FEED_LENGTH = 1_000_000
SWEEP_BATCH = 200
READ_PAGE = 250


class Jobs(Protocol):
    """What clients do with jobs."""

    async def submit(self, submission: Submission) -> tuple[str, Sequence[Ready]]:
        """Add a job and return its id, or the id of the job that has its idempotency key.

        Raises `Conflict`, `SessionBusy`, or `InvalidInput` for a session that is full.
        """
        ...

    async def cancel(self, job_id: str) -> tuple[bool, Sequence[Ready]]:
        """End a job and its children, and revoke their leases. False if it had ended. Raises `NotFound`."""
        ...

    async def send(self, job_id: str, message: MessageAdded, nonce: str) -> None:
        """Put a message in the job's inbox, once per `nonce`. Raises `NotFound`, or `Conflict` after the end."""
        ...

    async def decide(self, job_id: str, decision: CallDecided, fingerprint: str) -> Sequence[Ready]:
        """Put the decision on a pending call in the inbox, and wake the job.

        A repeat, known by its fingerprint, does nothing, until the call waits anew. Past the call's `expires_at`, only
        the verdict "expired" is taken. Raises `NotFound` or `Conflict`.
        """
        ...

    async def job(self, job_id: str) -> StoredJob | None: ...

    async def input(self, job_id: str) -> JobInput | None: ...

    async def jobs(self, filters: Mapping[str, str], cursor: str | None, limit: int) -> Page[JobInfo]:
        """Newest first. The filters are status, agent, mode, session, group and parent.

        A page may be short, even empty, and still have a cursor.
        """
        ...


class Logs(Protocol):
    """Sessions and their logs."""

    async def session(self, name: str) -> StoredSession | None: ...

    async def reserve(self, name: str) -> str:
        """Make sure that the session exists for `RESERVATION_SECONDS` more, and return its scope."""
        ...

    async def read(self, scope: str, after: int, limit: int) -> list[Event]:
        """The events that follow position `after`, in order."""
        ...

    async def fork(self, source: str, target: str, length: int) -> None:
        """Give the reserved session `target` the start of `source`'s log, and its defaults.

        Raises `NotFound`, or `Conflict` if the target has a log or jobs of its own.
        """
        ...

    async def delete(self, name: str) -> Sequence[str]:
        """Delete a session with its jobs and their children, and return the scopes that are now garbage.

        Raises `SessionBusy`.
        """
        ...

    async def collected(self, scope: str) -> None:
        """The scope's files and notes have been dropped, so no sweep need name it again."""
        ...


class Leases(Protocol):
    """What workers do with jobs."""

    async def claim(self, hint: Ready, lease: Lease, terms: Terms | None) -> Claim | Declined | None:
        """Take a job. None if it is not ready: the message was a duplicate, or came late."""
        ...

    async def commit(self, lease: Lease, commit: Commit) -> Standing:
        """Raises `LeaseLost`, having written nothing, unless the lease and the log's position both hold."""
        ...

    async def write_draft(self, lease: Lease, position: int, index: int, text: str) -> bool:
        """Add piece number `index` of the reply that will follow `position`, and say whether the draft is watched.

        The next commit drops the draft.
        """
        ...

    async def read_draft(self, job_id: str, position: int, start: int) -> list[str]:
        """The pieces from number `start` on, if the draft follows `position`."""
        ...

    def renew(self, worker: WorkerInfo, seconds: float, leases: Sequence[Lease], counts: Mapping[str, int]) -> set[str]:
        """List the worker as live, extend its leases, add to the fleet's counts, and return the lost tokens.

        This one blocks: it is called from a thread of its own, so that a busy loop loses no lease.
        """
        ...

    async def sweep(self, queues: Mapping[tuple[str, int], bool], *, take_over: bool) -> Swept:
        """Ready the jobs whose timers are due or (with `take_over`) whose leases ran out, and expire idle sessions.

        `queues` maps a mode and rank to whether the broker has no message for it. There, a job that has been ready
        for a while is returned again if the queue is empty or a later message has been claimed.
        """
        ...


class Fleet(Protocol):
    """What all workers and clients share."""

    def watch(self, *topics: str) -> AbstractContextManager[Watch]:
        """Be woken by changes: see `signals` for the topics."""
        ...

    async def workers(self) -> list[WorkerInfo]: ...

    async def leave(self, worker_id: str) -> None: ...

    async def queues(self) -> list[QueueInfo]: ...

    async def counts(self) -> dict[str, int]:
        """Totals since the namespace began: `jobs:<status>`, `takeovers`, and what workers have added."""
        ...

    async def pace(self, name: str, seconds: float) -> float:
        """Book the next `seconds` of a shared timeline, and return how long until they begin. Below 0 gives back."""
        ...

    async def set_group(
        self, name: str, max_cost: float | None, max_running: int | None, retention: float
    ) -> Sequence[Ready]:
        """Set the caps that are not None. A group without jobs is forgotten after `retention` (0: never)."""
        ...

    async def group(self, name: str) -> GroupInfo: ...

    async def ended_in(self, group: str, after: int, limit: int) -> list[tuple[int, str]]:
        """A group's ended jobs in the order that they ended: each id, with a number to pass as `after`."""
        ...

    async def changes(self, consumer: str, limit: int, *, reopen: bool) -> list[StatusChange]:
        """Status changes that the consumer has not had, or has left unacknowledged for `REDELIVERY_SECONDS`.

        Oldest first. `reopen` makes all its unacknowledged ones due now.
        """
        ...

    async def acknowledge(self, consumer: str, change_id: str) -> None: ...


class SessionStore(Jobs, Logs, Leases, Fleet, Protocol):
    pass


async def read_all(store: Logs, scope: str, after: int = 0, until: int | None = None) -> list[Event]:
    """The events after one position and up to another, or to the log's end."""
    events: list[Event] = []
    while limit := READ_PAGE if until is None else max(0, min(READ_PAGE, until - after - len(events))):
        events += (page := await store.read(scope, after + len(events), limit))
        if len(page) < limit:
            break
    return events
