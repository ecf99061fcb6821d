"""The collections that a job's tools may read."""

from __future__ import annotations

import threading
from dataclasses import replace

from ...records import KnowledgeFiltered
from ...records.metadata import intersect
from ...records.transitions import Claim, StoredJob
from ...stores.knowledge.library import Library
from ...stores.knowledge.store import KnowledgeStore
from ...stores.outages import retrying
from .worker_services import WorkerServices


def with_session_filter(claim: Claim, latest: KnowledgeFiltered | None) -> Claim:
    """The claim, with the job's filter narrowed by the latest one in its session's log.

    They differ if the filter changed during the job's delay, or if a 0.1 client made the fork.
    """
    job = claim.job
    if not latest:
        return claim
    where = intersect(job.info.knowledge_filter or {}, latest.where)
    return replace(claim, job=replace(job, info=replace(job.info, knowledge_filter=where)))


def job_knowledge(
    worker: WorkerServices, library: Library, job: StoredJob, released: threading.Event
) -> list[KnowledgeStore]:
    """Every tool gets its documents from here, so the job's filter is applied here alone.

    Tools wait out an outage, so that the model never hears of it.
    """

    def visible(store: KnowledgeStore) -> KnowledgeStore:
        return store.restricted(where) if (where := job.info.knowledge_filter) else store

    collections = [retrying(visible(library.collection(name)), released) for name in job.info.knowledge]
    return [*collections, *map(visible, dict.fromkeys(worker.knowledge))]
