"""`airwing run`: starts the Redis and the worker that one job needs, runs the job, and stops them."""

from __future__ import annotations

import hashlib
import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ...config.dev import running_dev
from ...records import AirwingError, ConfigError, InvalidInput, NotFound
from ...records.errors import unknown
from ...records.transitions import DEFAULT_AGENT
from ..connection import acting_client, backend, read_settings
from ..devstack.stack import Feeder, own_worker, redis_for, writable_data_dir
from ..output.terminal import note

if TYPE_CHECKING:
    from ...client import Client, Job
    from ...stores.queue.submission import SubmitOptions


def run_job(
    prompt: str, options: SubmitOptions, paths: Sequence[str], model: str | None, *, verbose: bool, as_json: bool
) -> None:
    for path in paths:
        if not path or not os.path.exists(os.path.expanduser(path)):  # noqa: PTH110, PTH111  # pathlib's can raise
            raise NotFound(f"There is no file or folder {path!r} to ingest.")
    with ExitStack() as stack:
        settings = stack.enter_context(writable_data_dir(read_settings(model=model)))
        dev = None if settings.redis_url else running_dev(settings.data_dir)
        url, worker = dev or stack.enter_context(redis_for(settings)), None
        if not (dev or settings.redis_url or "session" in options):
            # No other worker can serve the job, so start one now: it loads while the client is imported.
            mode = settings.mode_config(options.get("mode")).mode
            worker = stack.enter_context(own_worker(settings, url, mode, verbose))

        from ...client import Client
        from ..output.following import follow, print_result

        operator = Client(url)
        client = acting_client(operator, options.get("session"), may_be_new=True)
        agent, mode = _agent_and_mode(client, options, settings.default_mode)
        if not any(agent in w.agents and mode in w.modes and not w.draining for w in operator.workers()):
            worker = worker or stack.enter_context(own_worker(settings, url, settings.mode_config(mode).mode, verbose))
        elif model:
            raise ConfigError("A live worker will take this job, on its own model. Leave --model out, or stop it.")
        if paths:
            _refuse_filter(client, options)
            ingested = _ingest(client, paths, options.get("encoding"))
            options = {**options, "knowledge": [ingested, *(options.get("knowledge") or ())]}
        if worker and agent not in (known := worker.ready(operator).agents):
            advice = "Workers load agents from the modules in AIRWING_AGENTS."
            raise ConfigError(f"{unknown('agent', agent, known)} {advice}")

        job = client.submit(prompt, **options)
        stack.callback(_cancel, job)
        follow(client, job, ask=True, on_poll=worker and Feeder(worker, url, settings.namespace))
        print_result(job, as_json)


def _agent_and_mode(client: Client, options: SubmitOptions, default_mode: str) -> tuple[str, str]:
    """What a job with these options would run as, given that it inherits from its session."""
    from ...client.blocking import THREAD

    agent, mode = DEFAULT_AGENT, default_mode
    if (name := options.get("session")) and (session := THREAD.wait(backend(client).stores.sessions.session(name))):
        for latest in client.jobs(session=name, limit=1):  # for a store that does not say what is inherited
            if latest.steps or not latest.status.ended:
                agent, mode = latest.agent, latest.mode
        agent, mode = session.agent or agent, session.mode or mode
    return options.get("agent") or agent, (options.get("mode") or mode).lower()


def _refuse_filter(client: Client, options: SubmitOptions) -> None:
    """The documents of --ingest have no metadata, so under a filter the job would see none of them."""
    where = options.get("knowledge_filter")
    if where is None and (session := options.get("session")):
        where = next((job.knowledge_filter for job in client.jobs(session=session, limit=1)), None)
    if where:
        raise InvalidInput(
            "The job's knowledge filter would hide all that --ingest reads, which has no metadata. "
            "Use `airwing ingest --metadata` and --knowledge, or pass the files with --file."
        )


def _ingest(client: Client, paths: Sequence[str], encoding: str | None) -> str:
    """Sync the paths into a collection of their own, and return its name. A later run writes only what changed."""
    from .knowledge import ingest_with_progress, print_report

    resolved = sorted({str(Path(path).expanduser().resolve()) for path in paths})
    digest = hashlib.sha256(os.fsencode("\0".join([socket.gethostname(), *resolved]))).hexdigest()
    collection = client.knowledge(f"run-{digest[:12]}")
    report = ingest_with_progress(collection, paths, prune=True, encoding=encoding)
    # Pruning keeps what a file held before it became unreadable or ignored.
    left_out = {*(skipped.path for skipped in report.skipped), *report.ignored}
    for key in collection.keys() if left_out else ():
        if key in left_out or not left_out.isdisjoint(map(str, Path(key).parents)):
            collection.remove(key)
    print_report(report, note)
    if not report.added + report.updated + report.unchanged:
        raise InvalidInput(f"Nothing in {', '.join(paths)} can be read. Give --ingest a folder that holds documents.")
    return collection.name


def _cancel(job: Job) -> None:
    with suppress(AirwingError):
        if job.cancel():
            note((f"Cancelled job {job.id}.", "yellow"))
