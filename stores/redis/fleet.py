"""The session store's methods on shared state: workers, counts, rate limits, groups and status changes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...records import GroupInfo, JobInfo, QueueInfo, WorkerInfo
from ...records import transitions as t
from ...records.codec import load
from ...records.jobs import StatusChange
from ...records.tenants import split_name
from ..protocols.refusals import refusal
from ..write_ids import write_id
from .replies import USAGE_FIELDS, parse_change, parse_hash, parse_usage
from .scripts import ScriptRunner, millis, run


class LuaFleetOperations:
    """`FleetOperations` without `watch`, and `CallGate`, as calls to the scripts. The base of `LuaSessionStore`."""

    def __init__(self, connection: ScriptRunner) -> None:
        self._connection, self._keys = connection, connection.keys

    async def workers(self) -> list[WorkerInfo]:
        _, workers = await run(self._connection, "read_workers", {})
        return sorted((load(WorkerInfo, data) for data in workers if data), key=lambda worker: worker.id)

    async def leave(self, worker_id: str) -> None:
        await self._connection.acall("HDEL", self._keys("workers"), worker_id)
        await self._connection.acall("HDEL", self._keys("claimed"), f"counted {worker_id}")
        await self._connection.acall("ZREM", self._keys("schedulers"), worker_id)
        await self._connection.acall("ZREM", self._keys("heartbeats"), worker_id)  # last: a sweep cleans up by this key

    async def queues(self) -> list[QueueInfo]:
        _, queues = await run(self._connection, "read_queues", {})
        return [QueueInfo(mode=mode.decode(), depth=n, oldest_seconds=age / 1000) for mode, n, age in sorted(queues)]

    async def counts(self) -> dict[str, int]:
        counts = await self._connection.acall("HGETALL", self._keys("counts"))
        return {name.decode(): int(count) for name, count in counts.items()}

    async def pace(self, name: str, seconds: float) -> float:
        named = {"name": name, "micros": round(seconds * 1e6), "nonce": write_id()}
        return (await run(self._connection, "pace", named))[1] / 1e6

    async def admit(self, lease: t.Lease, call: t.PlannedCall) -> t.Admission:
        named: dict[str, Any] = {"id": lease.job_id, "token": lease.token, "nonce": write_id()}
        named["patience"] = None if call.patience is None else call.patience * 1e6
        if call.turn_seconds:
            named |= {"model": call.model, "micros": round(call.turn_seconds * 1e6)}
        if call.usage:
            named |= {"tokens": call.usage.total_tokens, "cost": call.usage.cost or None}
        caps = [cap or "" for limits in call.ancestors for cap in (limits.max_tokens, limits.max_cost)]
        _, verdict, micros = await run(self._connection, "admit", named, caps if call.usage else ())
        return t.Admission(verdict.decode(), micros / 1e6)

    async def withdraw(self, lease: t.Lease) -> None:
        await run(self._connection, "withdraw", {"id": lease.job_id, "token": lease.token})

    async def set_group(
        self, name: str, max_cost: float | None, max_running: int | None, retention: float
    ) -> Sequence[t.Ready]:
        named = {"name": name, "max_cost": max_cost, "max_running": max_running, "retention": millis(retention)}
        return (await run(self._connection, "set_group", named))[0]

    async def group(self, name: str) -> GroupInfo:
        _, flat, jobs, ended = await run(self._connection, "read_group", {"name": name})
        fields = parse_hash(flat)
        return GroupInfo(
            name=split_name(name)[1],
            max_cost=float(fields["max_cost"]) if "max_cost" in fields else None,
            max_running=int(fields["max_running"]) if "max_running" in fields else None,
            jobs=jobs,
            ended=ended,
            usage=parse_usage([fields.get(field) for field in USAGE_FIELDS]),
        )

    async def ended_in(self, group: str, after: int, limit: int) -> list[tuple[int, str]]:
        ended, has_archived = await self._live_ended_in(group, after, limit)
        if has_archived:
            raise refusal("archived", group)
        return ended

    async def _live_ended_in(self, group: str, after: int, limit: int) -> tuple[list[tuple[int, str]], bool]:
        """Also says whether the archive may have jobs that belong in the page."""
        _, flat, more = await run(self._connection, "read_ended", {"name": group, "after": after, "limit": limit})
        return [(int(number), job_id) for job_id, number in parse_hash(flat).items()], bool(more)

    async def changes(self, consumer: str, limit: int, *, reopen: bool) -> list[StatusChange]:
        named = {"consumer": consumer, "limit": limit, "reopen": reopen}
        while (entries := (await run(self._connection, "changes", named))[1]) in (b"again", b"more"):
            named["reopen"] = entries == b"again"
        changes = [parse_change(entry) for entry in entries]
        if archived := {change.job_id for change, entry in zip(changes, entries, strict=True) if entry[2] == b""}:
            metadata = await self._archived_metadata(archived)
            changes = [replace(change, metadata=metadata.get(change.job_id, change.metadata)) for change in changes]
        return changes

    async def _archived_metadata(self, job_ids: Collection[str]) -> Mapping[str, dict[str, Any]]:
        raise refusal("archived", "")

    async def _archived_jobs(self, job_ids: Collection[str]) -> Mapping[str, JobInfo]:
        """The archived jobs by id, without those of deleted sessions."""
        raise refusal("archived", "")

    async def acknowledge(self, consumer: str, change_id: str) -> None:
        await self._connection.acall("ZREM", self._keys("unacknowledged", consumer), change_id)


async def backlog_by_agent(store: LuaFleetOperations, limit: int) -> list[tuple[str, str, int, int]]:
    """Up to `limit` rows of a mode, an agent, its jobs that are ready, and those whose lease has expired."""
    _, rows = await run(store._connection, "read_backlog", {"limit": limit})  # pyright: ignore[reportPrivateUsage]
    return sorted((mode.decode(), agent.decode(), ready, abandoned) for mode, agent, ready, abandoned in rows)
