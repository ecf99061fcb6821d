"""The collections that a job's tools may read."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace

from ...records import Event, KnowledgeFiltered
from ...records.transitions import Claim, StoredJob
from ...stores.knowledge.store import KnowledgeStore
from ...stores.outages import retrying
from .worker_services import WorkerServices


def with_session_filter(claim: Claim, log: Sequence[Event]) -> Claim:
    """A client from before filters forks a session's log without its filter. The log's last one applies then."""
    job = claim.job
    latest = next((event for event in reversed(log) if isinstance(event, KnowledgeFiltered)), None)
    if not latest or job.info.knowledge_filter is not None:
        return claim
    return replace(claim, job=replace(job, info=replace(job.info, knowledge_filter=latest.where)))


def job_knowledge(worker: WorkerServices, job: StoredJob, released: threading.Event) -> list[KnowledgeStore]:
    """Every tool gets its documents from here, so the job's filter is applied here alone.

    Tools wait out an outage, so that the model never hears of it.
    """

    def visible(store: KnowledgeStore) -> KnowledgeStore:
        return store.restricted(where) if (where := job.info.knowledge_filter) else store

    collections = [retrying(visible(worker.stores.library.collection(name)), released) for name in job.info.knowledge]
    return [*collections, *map(visible, dict.fromkeys(worker.knowledge))]
