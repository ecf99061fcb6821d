"""The store of jobs, logs and timers. `SessionStore`, at the end, gives the rules that hold for every method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from ...records import CallDecided, Event, GroupInfo, JobInfo, MessageAdded, Page, QueueInfo, WorkerInfo
from ...records.jobs import StatusChange
from ...records.transitions import (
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
"""The first and the longest delay of the exponential backoff for resending a lost message."""
REDELIVERY_SECONDS = 60
FEED_SECONDS = 7 * 86_400
FEED_LENGTH = 1_000_000
SWEEP_BATCH = 200
MAX_OVERDUE = 2_000
"""How many expired leases, and how many due timers, `queues` counts."""
READ_PAGE = 250


class JobOperations(Protocol):
    """The methods by which clients submit, steer and read jobs."""

    async def submit(self, submission: Submission) -> tuple[str, Sequence[Ready]]:
        """Add a job, and return its id and the jobs made ready. A known id or idempotency key returns the first job.

        The job is "queued". It waits for its delay (reason "delayed"), then for the session's earlier jobs
        ("session_busy"), then for room in its group ("group_full"), and then it is ready. A group admits jobs by
        priority, then by age, and does not count children. Options left at None are the session's, and a new
        session's agent is "assistant" and its knowledge ("default",). With `key_in_session`, each session has its own
        idempotency keys. `if_busy="interrupt"` first cancels the session's running and waiting jobs ("interrupted"),
        but not those that are still delayed. A job that ends before it starts should not hand on an agent or a mode
        that no worker has had. Only a `FilterKeeper` is given a `knowledge_filter` that restricts anything.

        Raises `Conflict` if the key was used with another fingerprint, or `scope` is not the session's.
        Raises `SessionBusy` for `if_busy="reject"`, `LeaseLost` if the parent has ended, and `InvalidInput` if the
        session has 10,000 jobs.
        """
        ...

    async def cancel(self, job_id: str) -> tuple[bool, Sequence[Ready]]:
        """End a job (reason "cancelled") and its children ("parent_ended"). False if it had ended. Raises `NotFound`.

        Each one that has started gets a `JobEnded` in its log. Its lease is revoked, and its worker is signalled.
        """
        ...

    async def send(self, job_id: str, message: MessageAdded, nonce: str) -> None:
        """Put a message in the job's inbox, once per `nonce`.

        For a caller's idempotency key, the nonce is `<hash of the key>:<hash of the text>`. The key holds for as long
        as the store remembers that. A store may raise `Conflict` for a known key with another text.

        Raises `NotFound`, `Conflict` if the job has ended, or `InvalidInput` if it has 1,000 unread messages.
        """
        ...

    async def decide(self, job_id: str, decision: CallDecided, fingerprint: str) -> Sequence[Ready]:
        """Put the decision in the inbox, drop the call from the job's `pending`, and ready the job if it is waiting.

        A repeat with the same fingerprint does nothing. A call that waits again can be decided again.
        Raises `NotFound` if the job is unknown or the call is not pending. Raises `Conflict` if the call was decided
        otherwise, the job has ended, or `expires_at` has passed and the verdict is not "expired".
        """
        ...

    async def job(self, job_id: str) -> StoredJob | None:
        """The job, or None if it is unknown."""
        ...

    async def input(self, job_id: str) -> JobInput | None:
        """The input as it was submitted, also after the end. None if the job is unknown."""
        ...

    async def jobs(self, filters: Mapping[str, str], cursor: str | None, limit: int) -> Page[JobInfo]:
        """Newest first. The filters are status, agent, mode, session, group and parent. All must match exactly.

        The last page has no cursor. Another may be short, even empty.
        """
        ...


class LogOperations(Protocol):
    """The methods on sessions and their logs."""

    async def session(self, name: str) -> StoredSession | None:
        """The session, or None if it is unknown."""
        ...

    async def reserve(self, name: str) -> str:
        """Create the session if need be, keep it for at least an hour, and return its scope.

        A session that is deleted and created again gets a new scope.
        """
        ...

    async def read(self, scope: str, after: int, limit: int) -> list[Event]:
        """Up to `limit` events after position `after`, in order. Empty at the log's end, and for an unknown scope.

        Positions count from 1, without gaps. Each event has its `id` (the position, as text), `job_id` and `time`.
        """
        ...

    async def fork(self, source: str, target: str, length: int) -> None:
        """Give the reserved session `target` the first `length` events of `source`, unchanged, and its defaults.

        Raises `NotFound`, or `Conflict` if the target has a log or jobs of its own.
        """
        ...

    async def delete(self, name: str) -> Sequence[str]:
        """Delete a session with its jobs and their children, and return the scopes that are now garbage.

        Empty for an unknown session. Raises `SessionBusy` if it has an unfinished job.
        """
        ...

    async def collected(self, scope: str) -> None:
        """Record that the scope's files and notes were dropped, so that sweeps stop returning it as garbage."""
        ...


class LeaseOperations(Protocol):
    """The methods by which workers claim and run jobs."""

    async def claim(self, hint: Ready, lease: Lease, terms: Terms | None) -> Claim | Declined | None:
        """Lease a ready job, and mark it "running". A repeat with the same token returns the claim again.

        None if the job is unknown or not ready. `Declined` if its agent or its crashes are outside `terms`: it stays
        ready. The first claim and each takeover count as an attempt; a claim after a pause does not.
        """
        ...

    async def commit(self, lease: Lease, commit: Commit) -> Standing:
        """Append the events, and apply the rest of `commit`. A repeat with the same `serial` writes nothing.

        Usage is added to the job, its ancestors and its group. Costs add up without rounding errors, and one unknown
        cost makes the sum None. A job's end readies the next job of its session and of its group, and cancels its
        children. A child's end puts `ChildEnded` in its parent's inbox, and readies the parent if it is waiting.
        `commit.pending` joins the job's `pending`. A closing `JobEnded` or `JobPaused` gives the job its reason.

        Raises `LeaseLost` unless the lease's token and the log's position both match.
        """
        ...

    async def write_draft(self, lease: Lease, position: int, index: int, text: str) -> bool:
        """Add piece number `index` of the reply that will follow `position`, and say whether the draft is watched.

        A repeated index, a lost lease or an old position adds nothing. The next commit of events drops the draft.
        """
        ...

    async def read_draft(self, job_id: str, position: int, start: int) -> list[str]:
        """The pieces from number `start` on. Empty unless the draft follows `position`."""
        ...

    def renew(self, worker: WorkerInfo, seconds: float, leases: Sequence[Lease], counts: Mapping[str, int]) -> set[str]:
        """List the worker as live, extend its leases, add to the fleet's counts, and return the lost tokens.

        An expired lease is extended too, unless a sweep has taken it over.
        This method blocks: it is called from a thread of its own, so that a busy event loop loses no lease.
        """
        ...

    async def sweep(self, queues: Mapping[tuple[str, int], bool], *, take_over: bool) -> Swept:
        """Ready the jobs whose timers are due or (with `take_over`) whose leases ran out, and expire idle sessions.

        Timers fire in the order of their due times. A takeover counts as a crash. A job that has started comes back
        at rank 0. A session is idle while it has no unfinished job, and a retention of 0 keeps it for ever.

        `queues` maps a mode and rank to whether the broker's queue is empty. A job's message counts as lost if the job
        has been ready for a second, and its queue is empty or a later message of that queue was claimed (by the
        `millis` of a claim's `hint`). Such a job is returned again, with a backoff that doubles up to 30 seconds.
        """
        ...


class FleetOperations(Protocol):
    """The methods on shared state: workers, counts, rate limits, groups and the feed of status changes."""

    def watch(self, *topics: str) -> AbstractContextManager[Watch]:
        """Subscribe to topics. `Signals` lists those that a store must send, and implements this for one process."""
        ...

    async def workers(self) -> list[WorkerInfo]:
        """The workers whose last `renew` has not expired, by id."""
        ...

    async def leave(self, worker_id: str) -> None:
        """Remove the worker from `workers` at once."""
        ...

    async def queues(self) -> list[QueueInfo]:
        """The count of ready jobs in each mode that has had one, by mode.

        It should include the jobs that the next sweep will make ready, since without a worker there is no sweep.
        """
        ...

    async def counts(self) -> dict[str, int]:
        """Totals since the namespace began: `jobs:<status>`, `takeovers`, and what `renew` added. No zeros."""
        ...

    async def pace(self, name: str, seconds: float) -> float:
        """Book `seconds` of a shared rate limit, and return the wait until they begin. A negative value refunds."""
        ...

    async def set_group(
        self, name: str, max_cost: float | None, max_running: int | None, retention: float
    ) -> Sequence[Ready]:
        """Set the caps that are not None, and return the jobs that this admits.

        A group without jobs is forgotten after `retention` (0: never).
        """
        ...

    async def group(self, name: str) -> GroupInfo:
        """The group's caps and totals. An unknown group has no caps and no jobs."""
        ...

    async def ended_in(self, group: str, after: int, limit: int) -> list[tuple[int, str]]:
        """A group's ended jobs in the order that they ended: each id, with a number to pass as `after`."""
        ...

    async def changes(self, consumer: str, limit: int, *, reopen: bool) -> list[StatusChange]:
        """Status changes that the consumer has not had, or has left unacknowledged for 60 seconds.

        Oldest first, each with its job's metadata. A new consumer starts at the oldest change that is kept.
        `reopen` makes all the consumer's unacknowledged changes due now.
        """
        ...

    async def acknowledge(self, consumer: str, change_id: str) -> None:
        """Never give this change to this consumer again."""
        ...


class SessionStore(JobOperations, LogOperations, LeaseOperations, FleetOperations, Protocol):
    """The store of jobs, their sessions' logs, leases and timers. `airwing.testing.SessionStoreSuite` tests one.

    - Each method is atomic, and may be called from any thread and event loop. A refused call writes nothing.
    - A method that changes very many jobs may do so in batches, if sweeps finish them when its caller dies.
    - Each method is safe to repeat, because a caller that got no reply calls again. Only `pace` and the counts of
      `renew` may take effect twice.
    - In an outage, raise `StoreUnavailable`: workers wait and retry. Any other error is taken for a bug.
    - A method that makes jobs ready returns them, and the caller publishes them.
    - Times come from the store's clock. Events, metadata and inputs come back exactly as they were given.
    """


async def read_all(store: LogOperations, scope: str, after: int = 0, until: int | None = None) -> list[Event]:
    """The events after one position and up to another, or to the log's end."""
    events: list[Event] = []
    while limit := READ_PAGE if until is None else max(0, min(READ_PAGE, until - after - len(events))):
        events += (page := await store.read(scope, after + len(events), limit))
        if len(page) < limit:
            break
    return events
