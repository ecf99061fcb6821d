"""`WebhookStore`: endpoints and their deliveries, as calls to the scripts in `lua/webhooks/`."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from ...config.settings import WebhookSettings
from ...config.webhooks import server_of
from ...records import JobInfo, JobStatus, StatusChange, log
from ...records.webhooks import FailedDelivery, WebhookInfo, WebhookState
from .connection import Argument
from .replies import parse_change, parse_hash, parse_job
from .scripts import BATCH_UNITS, millis, run

if TYPE_CHECKING:
    from .sessions import LuaSessionStore

MAX_DELIVERIES = 50_000
MAX_DELIVERY_BYTES = 64 << 20
"""Both limits are for one endpoint, and apply once to its pending deliveries and once to its failed ones."""
PAUSE_AFTER_FAILURES = 20
"""An endpoint is paused once this many deliveries have failed their first attempt, with no success between."""
MAX_PAUSE_SECONDS = 60
KEEP_SECONDS = 7 * 86_400
"""How long a failed delivery is kept, and an endpoint that no worker has."""
UNSERVED_SECONDS = 30
_READ_LEASE_SECONDS = 2


class Change(NamedTuple):
    """A status change, with its job as it stands now."""

    change: StatusChange
    job: JobInfo | None
    """None if it has been deleted."""
    feed: bytes
    """The id of its tenant's feed. Empty for the operator's job."""


class ChangeBatch(NamedTuple):
    """What an endpoint wants of the feed's entries from `after` to `last`."""

    after: bytes
    last: bytes
    changes: list[Change]
    more: bool


class Message(NamedTuple):
    """The request that a change becomes."""

    source: Change
    id: str
    type: str
    body: bytes


class Attempt(NamedTuple):
    """A delivery that one worker has claimed. `number` counts from 1."""

    id: str
    claim: str
    tenant: str | None
    number: int
    body: bytes


class Outcome(NamedTuple):
    """How an attempt ended. Without an `error`, the endpoint accepted it."""

    attempt: Attempt
    error: str = ""
    backoff_seconds: float = 0


class WebhookStore:
    """The webhooks of a session store. Each method is safe to repeat. It never stores a URL or a secret."""

    def __init__(self, sessions: LuaSessionStore) -> None:
        self._sessions, self._connection = sessions, sessions._connection  # pyright: ignore[reportPrivateUsage]

    async def _run(self, script: str, rest: Iterable[Argument] = (), /, **named: Any) -> list[Any]:
        limits = {
            "max_count": MAX_DELIVERIES,
            "max_bytes": MAX_DELIVERY_BYTES,
            "pause_after": PAUSE_AFTER_FAILURES,
            "max_pause": millis(MAX_PAUSE_SECONDS),
        }
        return (await run(self._connection, f"webhooks/{script}", limits | named, rest))[1:]

    async def _run_to_end(self, script: str, /, **named: Any) -> None:
        while (await self._run(script, **named))[0]:
            pass

    # For workers

    async def clock(self) -> float:
        """The store's time, in seconds."""
        return (await self._run("read"))[0] / 1000

    async def poll(self, endpoints: Mapping[str, WebhookSettings], since: float | None) -> list[tuple[bool, bool]]:
        """Register the endpoints. For each: whether the feed has changes to read, and whether a delivery is due.

        A new endpoint gets the changes from `since` on the store's clock, or else from now.
        """
        rest = chain.from_iterable(
            (name, server_of(each.url), " ".join(each.statuses), each.tenant or "", millis(each.give_up_seconds) or 0)
            for name, each in endpoints.items()
        )
        [answers] = await self._run("poll", rest, since=millis(since))
        return [(bool(unread), bool(due)) for unread, due in answers]

    async def read_changes(self, name: str, endpoint: WebhookSettings) -> ChangeBatch | None:
        """None if there is nothing new, the backlog is full, or another worker is reading."""
        named = {"name": name, "tenant": endpoint.tenant, "lease": millis(_READ_LEASE_SECONDS)}
        if not (found := await self._run("read_changes", map(str, endpoint.statuses), **named)):
            return None
        after, last, entries, flat_jobs, more = found
        live = {job_id.decode(): parse_hash(flat) for job_id, flat, _ in flat_jobs if flat}
        jobs = {job_id: parse_job(job_id, fields).info for job_id, fields in live.items()}
        if archived := [job_id.decode() for job_id, _, is_archived in flat_jobs if is_archived]:
            jobs |= await self._sessions._archived_jobs(archived)  # pyright: ignore[reportPrivateUsage]
        parsed = ((parse_change((entry_id, fields, None)), feed) for entry_id, fields, feed in entries)
        changes = [Change(change, jobs.get(change.job_id), feed) for change, feed in parsed]
        return ChangeBatch(after, last, changes, bool(more))

    async def add(self, name: str, batch: ChangeBatch, messages: Sequence[Message]) -> None:
        """Store a batch's deliveries and move past it, unless another worker has."""
        rest = chain.from_iterable(
            (message_id, change.job_id, change.tenant or "", feed, kind, change.id.partition("-")[0], body)
            for (change, _, feed), message_id, kind, body in messages
        )
        await self._run("add", rest, name=name, after=batch.after, last=batch.last)

    async def exchange(
        self, name: str, endpoint: WebhookSettings, outcomes: Sequence[Outcome], room: int, lease_seconds: float
    ) -> list[Attempt]:
        """Record `outcomes`, and claim up to `room` due deliveries, each of another job, for `lease_seconds`."""
        rest = chain.from_iterable(
            (attempt.id, attempt.claim, error, millis(backoff) or 0) for attempt, error, backoff in outcomes
        )
        times = {"lease": lease_seconds, "backoff": endpoint.backoff_seconds, "give_up": endpoint.give_up_seconds}
        named = {what: millis(seconds) for what, seconds in times.items()}
        [claimed] = await self._run(
            "exchange", rest, name=name, room=room, claim=(claim := secrets.token_hex(8)), **named
        )
        return [
            Attempt(delivery_id.decode(), claim, tenant.decode() or None, number, body)
            for delivery_id, tenant, number, body in claimed
        ]

    async def prune(self) -> None:
        await self._run_to_end("prune", keep=millis(KEEP_SECONDS))

    # For clients

    async def endpoints(self) -> list[WebhookInfo]:
        """By name."""
        now, found = await self._run("read")
        return [_parse_endpoint(now, *each) for each in sorted(found)]

    async def failed(self, name: str, below: int | None, limit: int) -> list[tuple[int, FailedDelivery]]:
        """Latest first, each with a number to pass as `below`."""
        found: list[tuple[int, FailedDelivery]] = []
        while room := min(limit - len(found), BATCH_UNITS):
            [batch] = await self._run("read_failed", name=name, below=found[-1][0] if found else below, limit=room)
            found += ((serial, _parse_failed(delivery_id, *fields)) for serial, delivery_id, fields in batch)
            if len(batch) < room:
                break
        return found

    async def resend(self, name: str, delivery_id: str) -> int | None:
        """1, or 0 if the delivery is pending already. None if the endpoint has no such delivery."""
        found = await self._run("resend", name=name, id=delivery_id)
        return found[0] if found else None

    async def resend_all(self, name: str) -> int:
        """Returns how many. One that gives up again meanwhile is not sent a second time."""
        total, last = 0, None
        while True:
            count, last = await self._run("resend", name=name, last=last)
            total += count
            if count < BATCH_UNITS:
                return total

    async def delete(self, name: str) -> None:
        await self._run_to_end("delete", name=name)

    async def erase(self, tenant: str) -> None:
        await self._run_to_end("erase", tenant=tenant)


def _moment(millis: bytes | str | int | None) -> datetime | None:
    return log.moment(int(millis)) if millis else None


def _parse_endpoint(
    now: int, name: bytes, flat: list[bytes], pending: int, failed: int, oldest: int | bytes, paused: int, full: int
) -> WebhookInfo:
    fields = parse_hash(flat)
    state: WebhookState = "ok"
    if now - int(fields["seen"]) > UNSERVED_SECONDS * 1000:
        state = "unserved"
    elif paused:
        state = "paused"
    elif int(fields.get("errored", 0)) > int(fields.get("succeeded", 0)):
        state = "failing"
    return WebhookInfo(
        name=name.decode(),
        server=fields["server"],
        statuses=tuple(map(JobStatus, fields["statuses"].split())),
        tenant=fields["tenant"] or None,
        state=state,
        pending=pending,
        full=bool(full),
        failed=failed,
        delivered=int(fields.get("delivered", 0)),
        errors=int(fields.get("errors", 0)),
        dropped=int(fields.get("dropped", 0)),
        oldest_pending_at=_moment(oldest),
        last_success_at=_moment(fields.get("succeeded")),
        last_error_at=_moment(fields.get("errored")),
        last_error=fields.get("error"),
        seen_at=log.moment(int(fields["seen"])),
    )


def _parse_failed(delivery_id: bytes, *fields: bytes | None) -> FailedDelivery:
    job, tenant, kind, time, attempts, error, attempted, failed = ((field or b"").decode() for field in fields)
    return FailedDelivery(
        id=delivery_id.decode(),
        type=kind,
        job_id=job,
        tenant=tenant or None,
        attempts=int(attempts),
        error=error,
        changed_at=log.moment(int(time)),
        last_attempt_at=_moment(attempted),
        failed_at=log.moment(int(failed)),
    )
