"""Finding the calls that wait for a person in a job's children and grandchildren."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from itertools import chain

from ..records import JobInfo, PendingCall
from ..records.bounds import MAX_CHILD_DEPTH
from ..records.transitions import StoredJob
from ..stores.protocols.sessions import SessionStore
from .listings import all_jobs


async def with_children_pending(store: SessionStore, job: StoredJob) -> JobInfo:
    """The job's info, with `children_pending`. Reads nothing for a job that can have no unfinished child."""
    if job.has_children is False:
        return job.info
    calls = await _pending_below(store, job.info, len(job.spec.ancestors))
    return replace(job.info, children_pending=tuple(calls)) if calls else job.info


async def _pending_below(store: SessionStore, job: JobInfo, depth: int) -> list[PendingCall]:
    # Neither status nor reason rules children out: a parent may be running another call, or waiting on one.
    if job.status.ended or not job.steps or depth >= MAX_CHILD_DEPTH:
        return []
    children = await all_jobs(store, {"parent": job.id})
    below = await asyncio.gather(*(_pending_below(store, child, depth + 1) for child in children))
    return [call for child, calls in zip(children, below, strict=True) for call in chain(child.pending, calls)]


def describe_pending(job: JobInfo) -> str:
    """The calls that wait in the job and below it, for an error's message."""
    own = [f"{call.name} (call {call.id})" for call in job.pending]
    below = [f"{call.name} (call {call.id} of its sub-agent {call.job_id})" for call in job.children_pending]
    return ", ".join([*own, *below])
