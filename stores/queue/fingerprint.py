"""The hash that shows whether a submit with a known idempotency key has the same arguments."""

from __future__ import annotations

import hashlib
import json

from ...records.transitions import Submission


def fingerprint(job: Submission, encoding: str | None = None) -> str:
    """A hash of the arguments. It is stored with the job, so what goes into it is part of the stored format."""
    limits = job.spec.limits
    given = limits.max_steps, limits.max_tokens, limits.max_cost, limits.max_seconds, job.delay, job.retention
    numbers = [None if number is None else float(number) for number in given]
    files = sorted((file.path, file.original or file.blob) for file in job.input.files)  # their bytes
    names = [job.agent, job.mode, job.knowledge, job.notebook, job.group, job.priority, job.if_busy]
    later = {
        "knowledge_filter": job.knowledge_filter,
        "encoding": encoding,
        "origin": job.spec.origin,
        "start_at": job.start_at and job.start_at.isoformat(),
    }
    added = [{name: value} for name, value in later.items() if value is not None]
    text = json.dumps([job.input.prompt, files, job.spec.metadata, names, numbers, *added], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
