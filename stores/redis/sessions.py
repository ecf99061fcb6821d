"""The session store on Redis: each transition is one script in `lua/sessions/`."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from functools import cached_property
from itertools import chain
from typing import Any

from ...records import (
    CallDecided,
    CallResolved,
    ChildEnded,
    Event,
    JobEnded,
    JobInfo,
    JobPaused,
    MessageAdded,
    Page,
    StoreUnavailable,
    WorkerInfo,
    log,
)
from ...records import transitions as t
from ...records.codec import clean_text, dump, load
from ...records.errors import StoreFull
from ..loop_thread import PerProcess
from ..protocols.relay import TextPiece
from ..protocols.signals import Watch
from ..write_ids import write_id
from .connection import RedisConnection
from .fleet import LuaFleetOperations
from .imports import LuaImporter
from .listings import LuaListings
from .log_read import LogRead
from .replies import (
    parse_claim,
    parse_hash,
    parse_job,
    parse_lane,
    parse_session,
    parse_standing,
    usage_fields,
)
from .schedules import ScheduleRecords, tick_arguments
from .scripts import BATCH_UNITS, BYTES_PER_UNIT, Named, finish, millis, new_nonce, run, start, start_blocking
from .snapshots import LuaSnapshots
from .subscriber import Subscriber
from .tenants import TenantRecords
from .usage import LuaUsageKeeper, model_call_arguments

_RENEWALS_PER_SCRIPT = 1_000
_UPLOAD_SECONDS = 60  # the expiry of a large input, in case its client dies before the submit


class LuaSessionStore(LuaFleetOperations, LuaImporter, LuaListings, LuaSnapshots, LuaUsageKeeper):
    """All of `SessionStore` but `watch`, as calls to the scripts. The Redis and in-memory stores both extend it."""

    @cached_property
    def tenants(self) -> TenantRecords:
        return TenantRecords(self._connection)

    @cached_property
    def schedules(self) -> ScheduleRecords:
        return ScheduleRecords(self._connection)

    @abstractmethod
    def watch(self, *topics: str) -> AbstractContextManager[Watch]: ...

    # Jobs

    async def submit(self, submission: t.Submission) -> tuple[str, Sequence[t.Ready]]:
        return await self._submit(submission, {})

    async def _submit(self, submission: t.Submission, of_tenant: Named) -> tuple[str, Sequence[t.Ready]]:
        s = submission
        named = {
            **of_tenant,
            **tick_arguments(s.tick),
            "id": s.id,
            "session": s.session,
            "scope": s.scope,
            "new_scope": new_nonce(),
            "spec": dump(s.spec),
            "agent": s.agent,
            "mode": s.mode,
            "knowledge": None if s.knowledge is None else json.dumps(s.knowledge),
            "filter": None if s.knowledge_filter is None else json.dumps(s.knowledge_filter),
            "notebook": s.notebook,
            "retention": millis(s.retention),
            "default_agent": t.DEFAULT_AGENT,
            "default_mode": s.default_mode,
            "default_retention": millis(s.default_retention),
            "priority": s.priority,
            "rank": s.rank,
            "delay": millis(s.delay) or None,
            "if_busy": s.if_busy,
            "group": s.group,
            "idempotency_key": s.idempotency_key,
            "key_in_session": s.key_in_session,
            "fingerprint": s.fingerprint,
            "parent": s.parent,
            "origin": s.spec.origin,
            "replay": s.spec.replay is not None,
            "is_fork": s.spec.origin_kind == "fork",
            "notice": s.parent and log.encode(ChildEnded(call_id=s.parent_call, child_id=s.id)),
        }
        async with self._pass_input(s.id, dump(s.input)) as given:
            ready, job_id = await run(self._connection, "submit", named, given, replicated=True)
        return job_id.decode(), ready

    @asynccontextmanager
    async def _pass_input(self, job_id: str, data: bytes) -> AsyncGenerator[list[bytes]]:
        """The input as the script's argument. A large one goes ahead instead, since Lua would take long to copy it."""
        if len(data) <= BATCH_UNITS * BYTES_PER_UNIT:
            yield [data]
            return
        await self._connection.acall("SET", self._keys("input", job_id), data, "NX", "EX", _UPLOAD_SECONDS)
        try:
            yield []
        finally:
            with suppress(StoreUnavailable):
                await run(self._connection, "drop_input", {"id": job_id})

    async def cancel(self, job_id: str) -> tuple[bool, Sequence[t.Ready]]:
        ready, cancelled = await run(self._connection, "cancel", {"id": job_id, "nonce": new_nonce()})
        return bool(cancelled), ready

    async def send(self, job_id: str, message: MessageAdded, nonce: str) -> None:
        await run(self._connection, "send", {"id": job_id, "nonce": nonce}, [log.encode(message)])

    async def unread(self, job_id: str) -> list[Event]:
        events: list[Event] = []
        while page := (await run(self._connection, "read_inbox", {"id": job_id, "start": len(events)}))[1]:
            events += map(log.decode, page)
        return events

    async def decide(self, job_id: str, decision: CallDecided, fingerprint: str) -> Sequence[t.Ready]:
        named = {"id": job_id, "call": decision.call_id, "fingerprint": fingerprint}
        named |= {"expired": "1"} if decision.verdict == "expired" else {}
        return (await run(self._connection, "decide", named, [log.encode(decision)], replicated=True))[0]

    async def resolve(
        self, job_id: str, resolution: CallResolved, fingerprint: str, *, repeat_only: bool = False
    ) -> Sequence[t.Ready]:
        named = {"id": job_id, "call": resolution.call_id, "fingerprint": fingerprint, "repeat_only": repeat_only}
        return (await run(self._connection, "resolve", named, [log.encode(resolution)], replicated=True))[0]

    async def job(self, job_id: str) -> t.StoredJob | None:
        _, fields, has_children = await run(self._connection, "read_job", {"id": job_id})
        return parse_job(job_id, parse_hash(fields), bool(has_children)) if fields else None

    async def input(self, job_id: str) -> t.JobInput | None:
        while not (data := await self._connection.acall("GET", self._keys("input", job_id))):
            if not (await run(self._connection, "locate", {"kind": "job", "name": job_id}))[1]:
                return None
        return load(t.JobInput, data)

    async def jobs(self, filters: Mapping[str, str], cursor: str | None, limit: int) -> Page[JobInfo]:
        page = await self._list(filters, cursor, limit)
        await self._require_whole(filters, int(page.cursor or 0))
        return page

    async def _list(self, filters: Mapping[str, str], cursor: str | None, limit: int) -> Page[JobInfo]:
        page = Page[JobInfo](cursor=cursor)
        while True:
            named = {"cursor": page.cursor, "limit": limit - len(page)}
            _, jobs, after = await run(self._connection, "list_jobs", named, chain(*filters.items()))
            page.extend(parse_job(job_id.decode(), parse_hash(fields)).info for job_id, fields in jobs)
            page.cursor = after.decode() if after else None
            if len(page) == limit or not page.cursor:
                return page

    # Logs

    async def session(self, name: str) -> t.StoredSession | None:
        _, *found = await run(self._connection, "read_session", {"name": name})
        return parse_session(*found) if found else None

    async def knowledge_filter(self, session: str) -> dict[str, list[Any]] | None:
        _, data = await run(self._connection, "read_filter", {"name": session})
        return json.loads(data) if data else None

    async def reserve(self, name: str) -> str:
        return (await run(self._connection, "reserve", {"name": name, "new_scope": new_nonce()}))[1].decode()

    async def read(self, scope: str, after: int, limit: int) -> list[Event]:
        read = LogRead(self._keys, scope, after, limit)
        while command := read.command():
            read.take(await self._connection.acall(*command))
        if read.found_nothing and await self._has_moved(scope, read.next_position):
            return await LuaSessionStore.read(self, scope, after, limit)
        return read.events

    async def _has_moved(self, scope: str, position: int) -> bool:
        """After an empty read: whether the log has that position by now. Raises Archived if the log is there."""
        return (await run(self._connection, "locate", {"kind": "scope", "name": scope}))[1] >= position

    async def fork(self, source: str, target: str, length: int) -> None:
        named = {"source": source, "target": target, "length": length, "nonce": new_nonce()}
        try:
            while unfinished := (await run(self._connection, "fork", named))[1:]:
                named["scope"] = unfinished[0]
        except StoreFull:  # the part that was copied would keep Redis full, and halt every job
            await finish(self._connection, [f"fork:{named['nonce']}"])
            raise

    async def delete(self, name: str) -> Sequence[str]:
        if not (session := await self.session(name)):
            return []
        _, deferred, scopes = await start(self._connection, "delete", {"name": name, "scope": session.scope})
        _, later_scopes = await finish(self._connection, deferred)
        return [scope.decode() for scope in (*scopes, *later_scopes)]

    async def collected(self, scope: str) -> None:
        await self._connection.acall("SREM", self._keys("garbage"), scope)

    # Leases

    async def claim(self, hint: t.Ready, lease: t.Lease, terms: t.Terms | None) -> t.Claim | t.Declined | None:
        named = {
            "id": lease.job_id,
            "worker": lease.worker,
            "token": lease.token,
            "lease": millis(lease.seconds),
            "queue": f"{hint.mode}:{hint.rank}",
            "millis": hint.millis,
            "max_crashes": terms.max_crashes if terms else None,
        }
        _, *answer = await run(self._connection, "claim", named, terms.agents if terms else ())
        if not answer:
            return None
        if answer[0] == b"declined":
            return t.Declined(answer[1].decode(), answer[2] / 1000)
        return parse_claim(*answer[1:])

    async def claim_next(self, lease: t.Lease, modes: Collection[str], terms: t.Terms) -> t.Claim | None:
        named = {
            "id": lease.job_id,
            "worker": lease.worker,
            "token": lease.token,
            "lease": millis(lease.seconds),
            "modes": " ".join(modes),
            "max_crashes": terms.max_crashes,
        }
        while True:
            _, *answer = await run(self._connection, "claim_next", named, terms.agents or [""])
            if answer != [b"again"]:
                return parse_claim(*answer[1:]) if answer else None

    async def backlog(self, worker_id: str, modes: Collection[str], terms: t.Terms) -> t.Backlog:
        named = {"worker": worker_id, "modes": " ".join(modes), "max_crashes": terms.max_crashes}
        _, now, lanes = await run(self._connection, "backlog", named, terms.agents or [""])
        return t.Backlog(millis=now, lanes=[parse_lane(*lane) for lane in lanes])

    async def commit(self, lease: t.Lease, commit: t.Commit) -> t.Standing:
        named: dict[str, Any] = {
            "id": lease.job_id,
            "token": lease.token,
            "serial": commit.serial,
            "position": commit.position,
            "seconds": commit.seconds,
            "steps": commit.steps or None,
            "progress": commit.progress,
            "no_attempt": commit.no_attempt,
            "inbox_taken": commit.inbox_taken or None,
            "if_inbox_empty": commit.if_inbox_empty,
        }
        for call in commit.pending:
            named[f"pending:{call.id}"] = dump(call)
            named[f"expires:{call.id}"] = call.expires_at and int(call.expires_at.timestamp() * 1000)
        if commit.inbox_taken:
            named["notices_taken"] = commit.inbox_taken - sum(isinstance(e, MessageAdded) for e in commit.events)
        if commit.usage:
            named |= {"spent": True, **usage_fields(commit.usage)}
        if commit.model_calls:
            named |= model_call_arguments(commit.model_calls)
        match commit.closing:
            case JobEnded(status=status, reason=reason, error=error):
                named |= {"status": status.value, "reason": reason, "error": error and clean_text(error)}
            case JobPaused(reason=reason):
                named |= {"status": commit.pause_as.value, "reason": reason, "wake": millis(commit.wake_seconds)}
            case None:
                pass
        events = map(log.encode, commit.events)
        ready, accepted, standing = await run(self._connection, "commit", named, events, replicated=commit.replicated)
        return parse_standing(standing, ready, bool(accepted))

    async def write_draft(self, lease: t.Lease, position: int, index: int, text: str) -> bool:
        named = {"id": lease.job_id, "token": lease.token, "position": position, "index": index}
        return (await run(self._connection, "write_draft", named, [clean_text(text)]))[1] > 0

    async def read_draft(self, job_id: str, position: int, start: int) -> list[str]:
        _, pieces = await run(self._connection, "read_draft", {"id": job_id, "position": position, "start": start})
        return [piece.decode() for piece in pieces]

    async def write_progress(self, lease: t.Lease, batch: t.ProgressBatch) -> None:
        named = {"id": lease.job_id, "token": lease.token, "entry": f"{batch.position}-{batch.index}"}
        await run(self._connection, "write_progress", named, [dump(batch)])

    async def read_progress(self, job_id: str, position: int, index: int) -> list[t.ProgressBatch]:
        entries = await self._connection.acall("XRANGE", self._keys("progress", job_id), f"{position}-{index}", "+")
        return [load(t.ProgressBatch, fields[b"reports"]) for _, fields in entries]

    async def rewrite_input(self, lease: t.Lease, given: t.JobInput, spec: t.JobSpec) -> None:
        named = {"id": lease.job_id, "token": lease.token, "spec": dump(spec)}
        await run(self._connection, "rewrite_input", named, [dump(given)])

    def renew(
        self, worker: WorkerInfo, seconds: float, leases: Sequence[t.Lease], counts: Mapping[str, int]
    ) -> set[str]:
        serves = [*(f"agent:{name}" for name in worker.agents), *(f"mode:{name}" for name in worker.modes)]
        named = {
            "id": worker.id,
            "serves": "\n".join(serves),
            "info": dump(worker),
            "lease": millis(seconds),
            "nonce": write_id() if counts else None,
        }
        named |= {f"count:{name}": count for name, count in counts.items()}
        lost: set[str] = set()
        for first in range(0, len(leases) or 1, _RENEWALS_PER_SCRIPT):  # the nonce keeps the counts from adding twice
            batch = leases[first : first + _RENEWALS_PER_SCRIPT]
            held = chain.from_iterable((lease.job_id, lease.token) for lease in batch)
            lost.update(token.decode() for token in start_blocking(self._connection, "renew", named, held)[2])
        return lost

    async def sweep(self, queues: Mapping[tuple[str, int], bool], *, take_over: bool) -> t.Swept:
        pairs = chain.from_iterable((f"{mode}:{rank}", int(empty)) for (mode, rank), empty in queues.items())
        ready, garbage, more = await run(self._connection, "sweep", {"take_over": take_over}, pairs)
        return t.Swept(ready=ready, garbage=[scope.decode() for scope in garbage], more=bool(more))


class RedisSessionStore(LuaSessionStore):
    """The `SessionStore` on Redis. `redis` is a URL. The options mean the same as the settings of those names."""

    def __init__(self, redis: str | RedisConnection, *, namespace: str = "airwing", wait_replicas: int = 0) -> None:
        connection = RedisConnection(redis, namespace, wait_replicas) if isinstance(redis, str) else redis
        super().__init__(connection)
        self._subscriber = PerProcess(lambda: Subscriber(connection))

    def watch(self, *topics: str) -> AbstractContextManager[Watch]:
        return self._subscriber.get().signals.watch(*topics)

    async def relay_text(self, job_id: str, piece: TextPiece) -> bool:
        return await self._connection.acall("PUBLISH", self._keys("signal", f"text:{job_id}"), piece.encode()) > 0
