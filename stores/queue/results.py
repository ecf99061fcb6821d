"""Waiting for a job's end, and reading its result."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace

from ...records import JobCancelled, JobEnded, JobFailed, JobResult, JobStatus, UnsupportedVersion
from ...records.transitions import StoredJob
from ..outages import CLIENT_SECONDS, retry_on_outage
from ..protocols.refusals import refusal
from ..protocols.sessions import SessionStore


async def load_job(store: SessionStore, job_id: str) -> StoredJob:
    """Raises NotFound."""
    if not (job := await store.job(job_id)):
        raise refusal("no_job", job_id)
    return with_origin(job)


def with_origin(job: StoredJob) -> StoredJob:
    """Copy the origin from the spec into the info, which a store that was written for 0.1 does not do."""
    if job.info.origin or not (origin := job.spec.origin or job.spec.retry_of):
        return job
    return replace(job, info=replace(job.info, origin=origin, origin_kind=job.spec.origin_kind or "retry"))


async def wait_for_end(store: SessionStore, job_id: str, load: Callable[[], Awaitable[StoredJob]]) -> StoredJob:
    """Call `load` until the job has ended."""
    with store.watch(f"end:{job_id}") as watch:
        while not (job := await load()).info.status.ended:
            await watch.wait()
        return job


def result_of(job: StoredJob, end: JobEnded) -> JobResult:
    return JobResult(output=end.output, usage=job.info.usage, steps=job.info.steps, citations=list(end.citations))


async def read_success(store: SessionStore, job: StoredJob) -> JobEnded:
    """The last event of a job that has ended, with its output. Raises JobFailed, JobCancelled or NotFound."""
    if job.info.status is not JobStatus.SUCCEEDED:
        raise (JobFailed if job.info.status is JobStatus.FAILED else JobCancelled)(job.info)
    match await retry_on_outage(lambda: store.read(job.scope, job.last - 1, 1), CLIENT_SECONDS):
        case [JobEnded() as end]:
            return end
        case []:
            raise refusal("no_job", job.info.id)
        case _:
            raise UnsupportedVersion(f"A newer Airwing ended job {job.info.id}. Upgrade this one to read its result.")
