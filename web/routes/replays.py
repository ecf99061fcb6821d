"""Replays of jobs."""

from __future__ import annotations

from dataclasses import replace

from fastapi import APIRouter, Request

from ...records import JobInfo
from ...records.disclosure import shown_error
from ...records.replays import ComparedJob, Comparison
from ..callers import Caller, needs
from ..disclosure import shown_job
from ..names import Name
from .common import AppCaller, AppClient, Body
from .jobs import callers_trace

router = APIRouter(tags=["Jobs"])


class NewReplay(Body):
    """The options of a replay."""

    agent: str | None = None
    """By default the original's."""
    group: str | None = None
    """A group whose caps the replay shares. It is never in the original's unless this names it."""
    idempotency_key: str | None = None
    """Sending the same key and arguments again gives the first replay."""


@router.post("/jobs/{id}/replay", status_code=201, openapi_extra=needs("submit"))
async def replay_job(
    client: AppClient, caller: AppCaller, request: Request, id: Name, body: NewReplay | None = None
) -> JobInfo:
    """Do an ended job again in a fork, with today's agent and the recorded results of its calls."""
    body = body or NewReplay()
    with callers_trace(request):
        job = await client.job(id).replay(body.agent, group=body.group, idempotency_key=body.idempotency_key)
    return shown_job(caller, await job.info())


@router.get("/jobs/{id}/comparison", openapi_extra=needs("read"))
async def get_comparison(client: AppClient, caller: AppCaller, id: Name) -> Comparison:
    """The replay with this id as it stands now, beside its original."""
    pair = await client.job(id).comparison()
    return replace(pair, original=_shown(caller, pair.original), replay=_shown(caller, pair.replay))


def _shown(caller: Caller, job: ComparedJob) -> ComparedJob:
    return replace(job, error=shown_error(job.error, job.reason)) if caller.key else job
