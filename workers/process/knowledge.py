"""The collections that a job's tools may read."""

from __future__ import annotations

import threading

from ...records.transitions import StoredJob
from ...stores.knowledge.store import KnowledgeStore
from ...stores.outages import retrying
from .worker_services import WorkerServices


def job_knowledge(worker: WorkerServices, job: StoredJob, released: threading.Event) -> list[KnowledgeStore]:
    """Tools wait out an outage, so that the model never hears of it."""
    collections = [retrying(worker.stores.library.collection(name), released) for name in job.info.knowledge]
    return [*collections, *worker.knowledge]
