"""Parses the replies of the session scripts into records."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any, cast

from ...records import JobInfo, JobStatus, PendingCall, Usage, log
from ...records.codec import load
from ...records.jobs import Priority, StatusChange
from ...records.tenants import split_name
from ...records.transitions import (
    DEFAULT_KNOWLEDGE,
    Claim,
    JobInput,
    JobSpec,
    Lane,
    Ready,
    Standing,
    StoredJob,
    StoredSession,
)

# Cost is kept in whole nanodollars, so that Redis adds it exactly.
NANO = 1_000_000_000
USAGE_FIELDS = ("input", "cached", "cache_write", "output", "nanodollars", "unpriced")


def parse_hash(flat: Sequence[bytes]) -> dict[str, str]:
    parts = map(bytes.decode, flat)
    return dict(zip(parts, parts, strict=True))


def usage_fields(usage: Usage) -> dict[str, int]:
    tokens = (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens, usage.output_tokens)
    values = (*tokens, round((usage.cost or 0) * NANO), int(usage.unpriced))
    return {name: value for name, value in zip(USAGE_FIELDS, values, strict=True) if value}


def parse_usage(values: Sequence[bytes | str | None]) -> Usage:
    return _usage(*values)


@lru_cache(maxsize=256)  # a step's two commits report the same usage
def _usage(*values: bytes | str | None) -> Usage:
    inputs, cached, written, outputs, nanodollars, unpriced = [int(value or 0) for value in values]
    return Usage(
        input_tokens=inputs,
        cached_tokens=cached,
        cache_write_tokens=written,
        output_tokens=outputs,
        cost=None if unpriced else nanodollars / NANO,
    )


def parse_job(job_id: str, fields: dict[str, str], has_children: bool | None = None) -> StoredJob:
    def moment(name: str) -> datetime | None:
        return log.moment(int(fields[name])) if name in fields else None

    spec = load(JobSpec, fields["spec"])
    calls = [load(PendingCall, value) for name, value in fields.items() if name.startswith("pending:")]
    pending = [replace(call, asked_at=moment(f"asked:{call.id}")) for call in calls]
    info = JobInfo(
        id=job_id,
        status=JobStatus(fields["status"]),
        reason=fields.get("reason"),
        error=fields.get("error"),
        agent=fields["agent"],
        mode=fields["mode"],
        session=split_name(fields["session"])[1],
        tenant=fields.get("tenant"),
        title=spec.title,
        metadata=spec.metadata,
        knowledge=tuple(json.loads(fields["knowledge"])) if "knowledge" in fields else DEFAULT_KNOWLEDGE,
        knowledge_filter=json.loads(fields["filter"]) if "filter" in fields else None,
        notebook=fields.get("notebook"),
        group=split_name(fields["group"])[1] if "group" in fields else None,
        parent=fields.get("parent"),
        priority=cast("Priority", fields["priority"]),
        limits=spec.limits,
        created_at=log.moment(int(fields["created"])),
        started_at=moment("started"),
        finished_at=moment("finished"),
        steps=int(fields.get("steps", 0)),
        attempts=int(fields.get("attempts", 0)),
        usage=parse_usage([fields.get(name) for name in USAGE_FIELDS]),
        pending=tuple(sorted(pending, key=lambda call: call.id)),
        worker=fields.get("worker"),
        unread=max(0, int(fields.get("inbox", 0)) - int(fields.get("notices", 0))),
        origin=spec.origin or spec.retry_of,
        origin_kind="replay" if "replay" in fields else spec.origin_kind or ("retry" if spec.retry_of else None),
    )
    first, last = int(fields.get("first", 0)), int(fields.get("last", 0))
    return StoredJob(info=info, spec=spec, scope=fields["scope"], first=first, last=last, has_children=has_children)


def parse_session(scope: bytes, length: int, *names: bytes | None) -> StoredSession:
    notebook, agent, mode = (name.decode() if name else None for name in names)
    return StoredSession(scope=scope.decode(), length=length, notebook=notebook, agent=agent, mode=mode)


def parse_standing(reply: Sequence[Any], ready: Sequence[Ready] = (), accepted: bool = True) -> Standing:
    millis, usage, group, inbox, carried, tenant = reply
    tenant_cost, tenant_max_cost = tenant or (None, None)
    cost, max_cost = group or (None, None)
    return Standing(
        millis=millis,
        usage=tuple(map(parse_usage, usage)),
        group_cost=int(cost or 0) / NANO,
        group_max_cost=float(max_cost) if max_cost else None,
        inbox=tuple(map(log.decode, inbox)),
        carried=bool(carried),
        ready=ready,
        accepted=accepted,
        tenant_cost=int(tenant_cost or 0) / NANO,
        tenant_max_cost=float(tenant_max_cost) if tenant_max_cost else None,
    )


def parse_change(entry: Sequence[Any]) -> StatusChange:
    change_id, fields, spec = entry[0].decode(), parse_hash(entry[1]), entry[2]
    tenant, session = split_name(fields["session"])
    return StatusChange(
        id=change_id,
        job_id=fields["job"],
        session=session,
        tenant=tenant,
        status=JobStatus(fields["status"]),
        reason=fields["reason"] or None,
        time=log.moment(int(change_id.partition("-")[0])),
        parent=fields.get("parent") or None,
        metadata=load(JobSpec, spec).metadata if spec else {},
    )


def parse_claim(job_id: bytes, flat: list[Any], data: bytes | None, position: int, standing: list[Any]) -> Claim:
    fields = parse_hash(flat)
    return Claim(
        job=parse_job(job_id.decode(), fields),
        input=load(JobInput, data) if data else None,
        position=position,
        crashes=int(fields.get("crashes", 0)),
        takeover="takeover" in fields,
        seconds=float(fields.get("seconds", 0)),
        standing=parse_standing(standing),
    )


def parse_lane(mode: bytes, agent: bytes, ready: int, crashed: int, first: list[tuple[bytes, int]]) -> Lane:
    jobs = [(job_id.decode(), millis / 1000) for job_id, millis in first]
    return Lane(mode=mode.decode(), agent=agent.decode(), ready=ready, crashed=crashed, first=jobs)
