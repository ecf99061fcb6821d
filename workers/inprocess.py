"""`Agent.run`: the same loop, on a worker that lives for one job."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import replace
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar, cast

from ..config.settings import Settings, load_settings
from ..models import Model
from ..records import JobResult, NotFound
from ..stores.bundle import MemoryStores
from ..stores.knowledge.store import KnowledgeStore
from ..stores.loop_thread import LoopThread, PerProcess
from ..stores.queue.broker import LocalBroker
from ..stores.queue.job_queue import JobQueue
from ..stores.queue.results import load_job, read_success, result_of, wait_for_end
from ..stores.queue.submission import JobOptions, SubmitOptions, enqueue, new_job_id
from ..tools.run.schema_size import warn_once
from .definition import AgentDefinition, groups_of, with_subagents
from .process.local import local_worker
from .registry import AgentRegistry

logger = logging.getLogger("airwing.worker")

T = TypeVar("T")
P = ParamSpec("P")

INTERACTIVE_RETRY_SECONDS = 20
"""How long an unreachable model is retried while a person waits for the answer. A worker retries for longer."""

_THREAD = LoopThread("airwing-run")
# Shared by all runs, so that a named session or notebook goes on from one to the next.
_shared = PerProcess(lambda: (MemoryStores(), LocalBroker()))


class RunOptions(JobOptions, total=False):
    """The keywords of `Agent.run`."""

    model: str | Model | None
    knowledge: str | KnowledgeStore | Sequence[str | KnowledgeStore] | None


def with_short_retries(settings: Settings) -> Settings:
    if "model_retry_seconds" in settings.model_fields_set:
        return settings
    return settings.model_copy(update={"model_retry_seconds": INTERACTIVE_RETRY_SECONDS})


async def run(agent: AgentDefinition, prompt: str, options: RunOptions, executor: Executor | None = None) -> JobResult:
    given: dict[str, Any] = {**options, "agent": agent.name}
    model = given.pop("model", None)
    agents = {name: replace(each, model=model) if model else each for name, each in with_subagents([agent]).items()}
    knowledge = _knowledge(given.pop("knowledge", None))
    settings, (stores, broker), job_id = with_short_retries(load_settings()), _shared.get(), new_job_id()
    registry = AgentRegistry(settings, agents, settings.all_modes())
    latest = await stores.sessions.jobs({"session": session}, None, 1) if (session := given.get("session")) else ()
    config = settings.mode_config(given.get("mode") or next((job.mode for job in latest), None))
    for each in agents.values():
        if sandbox := registry.sandbox_for(groups_of(each, config, settings.mcp, child=each.name != agent.name)):
            await sandbox.check()
        registry.model(each, config)
        registry.skills(each, config)
    if warning := replace(registry, modes={config.mode: config}).delegation_warning(agent):
        warn_once(warning)
    registry.hooks(config)

    queue, store = JobQueue(stores, broker), stores.sessions
    async with local_worker(stores, broker, registry, job_id=job_id, executor=executor, knowledge=knowledge):
        queued_id = await enqueue(queue, settings, job_id, prompt, cast("SubmitOptions", given))
        try:
            job = await wait_for_end(store, queued_id, lambda: load_job(store, queued_id))
            return result_of(job, await read_success(store, job))
        finally:
            if queued_id == job_id:  # and not an earlier job with the same idempotency key
                with suppress(NotFound):
                    await queue.cancel(job_id)
                if not given.get("session") and not given.get("idempotency_key"):
                    await stores.delete_session(job_id)


def _knowledge(given: object) -> list[KnowledgeStore]:
    items = cast("Sequence[object]", given) if isinstance(given, list | tuple) else [given] if given is not None else []
    if names := [item for item in items if not isinstance(item, KnowledgeStore)]:
        logger.warning("Agent.run has no Redis, so the collections %s are empty. Pass a KnowledgeStore instead.", names)
    return [item for item in items if isinstance(item, KnowledgeStore)]


def run_blocking(agent: AgentDefinition, prompt: str, options: RunOptions) -> JobResult:
    """The loop runs on a background thread, so this works inside a running one too, as in a notebook."""
    _THREAD.refuse_own_thread()
    caller = _CallerThread()
    job = _THREAD.start(run(agent, prompt, options, caller))
    try:
        caller.serve(until=job)
        return job.result()
    finally:
        job.cancel()


class _CallerThread(Executor):
    """Runs sync tools on the thread that called `Agent.run`, with its transaction and its thread-local state."""

    def __init__(self) -> None:
        self._work: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        self._work.put((future := Future[T](), lambda: fn(*args, **kwargs)))
        return future

    def serve(self, until: Future[Any]) -> None:
        until.add_done_callback(lambda _: self._work.put(None))
        for future, work in iter(self._work.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)
