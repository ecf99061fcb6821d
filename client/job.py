"""A handle on one job."""

from __future__ import annotations

import asyncio
import hashlib
import json
import secrets
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..context.log.past_view import view_at
from ..records import (
    CallDecided,
    Conflict,
    Event,
    InvalidInput,
    JobEnded,
    JobInfo,
    JobQuery,
    JobResult,
    JobStarted,
    JobStatus,
    Limits,
    MessageAdded,
    ModelReplied,
    NotFound,
    Page,
    View,
    bounds,
)
from ..records.codec import digest
from ..records.log import position_of
from ..records.replays import Comparison
from ..records.transitions import StoredJob, Submission
from ..records.usage import check_limits
from ..stores.backend import Backend
from ..stores.outages import CLIENT_SECONDS, retry_on_outage
from ..stores.protocols.filters import filter_keeper_of
from ..stores.protocols.listings import lister_of
from ..stores.protocols.refusals import refusal
from ..stores.protocols.sessions import read_all
from ..stores.protocols.unread import require_unread_keeper
from ..stores.queue.results import load_job, read_success, result_of, wait_for_end, with_origin
from ..stores.queue.submission import current_trace
from . import calls
from .blocking import THREAD, Blocking, blocking, iterate
from .descendants import describe_pending, with_children_pending
from .following import Follower
from .listings import check_limit, list_jobs
from .replay import compare, submit_replay

_STOPPED = (JobStatus.FAILED, JobStatus.CANCELLED)
_RETRY_CURSOR = "retry"
"""In `derived`, the cursor of a last page that has only a retry which no listing finds."""


class AsyncJob:
    """A handle on a job, from `AsyncClient.submit` or `AsyncClient.job`."""

    def __init__(self, backend: Backend, job_id: str, *, seen: bool = False) -> None:
        self.id = bounds.check_name("job's id", job_id)
        self._backend = backend
        self._store = backend.stores.sessions
        self._seen = seen

    def __repr__(self) -> str:
        return f"AsyncJob({self.id!r})"

    async def _load(self) -> StoredJob:
        job = await load_job(self._store, self.id)
        # The operator's handle on a tenant's job goes on as that tenant, within which its session is named.
        self._backend = self._backend.within(job.info.tenant, create=False)
        self._store, self._seen = self._backend.stores.sessions, True
        return job

    async def _load_to_wait(self) -> StoredJob:
        """Retries through an outage only if the store has been reached before: a wrong address must fail at once."""
        return await (retry_on_outage(self._load, CLIENT_SECONDS) if self._seen else self._load())

    async def info(self) -> JobInfo:
        job = await self._load()
        info = await with_children_pending(self._store, job)
        return (await mark_unserved(self._backend, [info]))[0]

    async def result(self, timeout: float | None = None, output_type: Any = None) -> JobResult:
        """Wait for the answer, through any pause for a person. Raises JobFailed, JobCancelled or TimeoutError.

        With `output_type`, the output is an instance of that type rather than JSON data.
        """
        timeout = None if timeout is None else bounds.check_seconds("timeout", timeout)
        job = await self._ended(timeout)
        end = await read_success(self._store, job)
        result = result_of(job, end)
        return result if output_type is None else replace(result, output=_typed(end, output_type))

    async def _ended(self, timeout: float | None) -> StoredJob:
        try:
            async with asyncio.timeout(timeout):
                return await wait_for_end(self._store, self.id, self._load_to_wait)
        except TimeoutError:
            info = await self.info()
        if info.status.ended:
            return await self._load()
        pending = describe_pending(info)
        raise TimeoutError(
            f"Job {self.id} is still {info.status}{f' ({info.reason})' if info.reason else ''} after {timeout:g} s."
            + (f" It waits for a person on {pending}." if pending else "")
        )

    async def events(
        self, after: str | None = None, deltas: bool = False, follow: bool = True
    ) -> AsyncGenerator[Event]:
        """The job's events after the one with id `after`, to its end; or only those so far, without `follow`.

        With `deltas`, also the text of each reply as it is written, and the progress of running tools.
        """
        position = -1 if after is None else position_of(after)
        job = await self._load_to_wait()
        follower = Follower(self._store, job, self._load, position)
        async for event in follower.events(deltas=deltas, follow=follow):
            yield event

    async def context(self, step: int | None = None) -> View:
        """What the model saw at a step, counted from 1. By default, at the latest."""
        job = await self._load()
        events = await read_all(self._store, job.scope, until=job.last or None) if job.first else []
        replies = [event for event in events if isinstance(event, ModelReplied) and event.job_id == self.id]
        step = len(replies) if step is None else step
        if not 1 <= step <= len(replies):
            raise NotFound(f"Job {self.id} has no step {step or 1}: it has taken {len(replies)}.")
        instructions, messages = await asyncio.to_thread(view_at, events, replies[step - 1].id)
        return View(step=step, instructions=instructions, messages=tuple(messages))

    async def derived(self, *, limit: int = 100, cursor: str | None = None) -> Page[JobInfo]:
        """A page of the jobs whose `origin` is this one, newest first: its retry, its replays and its forks."""
        job = await self._load()
        since = None if lister_of(self._store) else job.info.created_at  # or every older job would be read too
        if cursor == _RETRY_CURSOR:
            check_limit("jobs", limit)
            page = Page[JobInfo]()
        else:
            page = await list_jobs(self._store, JobQuery(origin=self.id, since=since), limit, cursor)
        retry = await self._store.job(_retry_id(job)) if job.info.status in _STOPPED and not page.cursor else None
        # No listing finds a retry that 0.1 made, or one in a store that was written for 0.1.
        if retry and not (retry.spec.origin and retry.info.origin) and with_origin(retry).info.origin == self.id:
            page = Page([*page, with_origin(retry).info]) if len(page) < limit else Page(page, _RETRY_CURSOR)
        return Page(await mark_unserved(self._backend, page), page.cursor)

    async def cancel(self) -> bool:
        """End the job and its children now. False if it had ended already."""
        return await self._backend.queue.cancel(self.id)

    async def retry(self, limits: Limits | None = None, *, idempotency_key: str | None = None) -> AsyncJob:
        """A new job that goes on from where this one failed or was cancelled, with a budget of its own.

        Safe to repeat: it gives the earlier retry, or goes on from that one if it has been stopped too. With the same
        `idempotency_key` it gives the retry which that key made, however that has ended.
        """
        key = _key_digest(idempotency_key)
        job, limits = await self._load(), None if limits is None else check_limits(limits)
        if job.info.status not in _STOPPED:
            raise Conflict(f"Only a failed or cancelled job can be retried. Job {self.id}'s status: {job.info.status}.")
        if job.info.origin_kind == "replay":
            raise Conflict(f"Job {self.id} is a replay, which cannot be retried. Replay its original again.")
        if job.info.parent:
            raise Conflict(f"Job {self.id} is a child. Retry its parent, {job.info.parent}.")
        while (earlier := await self._store.job(_retry_id(job))) and earlier.info.status in _STOPPED:
            if key and earlier.spec.retry_key == key:
                break
            job = earlier
        if not earlier:
            await self._backend.queue.submit(await self._retry_submission(job, limits, key))
        elif limits not in (None, earlier.info.limits):
            if key and earlier.spec.retry_key == key:
                raise refusal("key_reused", earlier.info.id)
            raise Conflict(f"Job {self.id} was retried as {earlier.info.id}, with other limits. Cancel that first.")
        return AsyncJob(self._backend, _retry_id(job), seen=True)

    async def _retry_submission(self, job: StoredJob, limits: Limits | None, key: str | None) -> Submission:
        info = job.info
        if not (given := await self._store.input(info.id)):
            raise refusal("no_job", info.id)
        # The retry takes the session's filter. Neither a wider one nor the old one brought back would be safe.
        keeper = filter_keeper_of(self._store) if info.knowledge_filter else None
        if keeper and json.dumps(await keeper.knowledge_filter(info.session)) != json.dumps(info.knowledge_filter):
            raise Conflict(f"The knowledge_filter of the session has changed since job {info.id}. Submit a new job.")
        own = await read_all(self._store, job.scope, job.first - 1, job.last) if job.first and not info.steps else []
        started = info.steps or any(isinstance(event, JobStarted) for event in own)  # then its files are in the log
        retry_of = info.id if started else job.spec.retry_of or info.id
        spec = replace(job.spec, origin=info.id, origin_kind="retry", retry_of=retry_of, retry_key=key)
        return Submission(
            id=_retry_id(job),
            session=info.session,
            scope=job.scope,
            input=replace(given, files=()) if started else given,
            spec=replace(spec, limits=limits or info.limits, trace=current_trace()),
            agent=info.agent,
            mode=info.mode,
            knowledge=info.knowledge,
            notebook=info.notebook,
            priority=info.priority,
            group=info.group,
        )

    async def replay(
        self, agent: str | None = None, *, group: str | None = None, idempotency_key: str | None = None
    ) -> AsyncJob:
        """A new job that does this one again in a fork, with today's definition of its agent, or of `agent`.

        A call that this job made gets its recorded result. Any other runs only if it can have no side effect.
        """
        names = {"agent": agent, "group": group, "idempotency_key": idempotency_key}
        checked = [None if name is None else bounds.check_name(what, name) for what, name in names.items()]
        job = await self._load()
        return AsyncJob(self._backend, await submit_replay(self._backend, job, *checked), seen=True)

    async def comparison(self) -> Comparison:
        """This replay as it stands now, beside its original. Raises Conflict for a job that is no replay."""
        job = await self._load()
        return await compare(self._backend.stores, job)

    async def send(self, text: str, *, idempotency_key: str | None = None) -> None:
        """Steer the job. The model reads the text before its next step, and before the job can succeed.

        If the job fails or is cancelled first, its retry or its session's next job reads the text. A repeat with the
        same `idempotency_key` does nothing, even after the job's end.
        """
        text, key = bounds.check_text("message", text), _key_digest(idempotency_key)
        nonce = f"{key}:{digest(text)}" if key else secrets.token_hex(8)
        await self._store.send(self.id, MessageAdded(content=text), nonce)

    async def messages(self) -> list[str]:
        """The texts from `send` that no job has read yet, oldest first."""
        job = await self._load()
        keeper = require_unread_keeper(self._store)
        inbox = await keeper.unread(self.id) if job.info.unread else []
        return [event.content for event in inbox if isinstance(event, MessageAdded)]

    async def approve(self, call_id: str, by: str | None = None, *, arguments: Mapping[str, Any] | None = None) -> None:
        """Let a call run. `arguments` replace all of the model's, and the worker validates them as it did those."""
        edited = None if arguments is None else calls.check_arguments(arguments)
        await self._decide(CallDecided(call_id=call_id, verdict="approved", by=by, arguments=edited))

    async def deny(self, call_id: str, reason: str = "", by: str | None = None) -> CallDecided | None:
        """Refuse a call, or decline to answer a question. The model is told the reason.

        If the call was denied already with another reason, the model is told that one, and that decision is returned.
        """
        reason = bounds.check_text("reason", reason, empty=True)
        return await self._decide(CallDecided(call_id=call_id, verdict="denied", text=reason, by=by))

    async def answer(self, call_id: str, text: str, by: str | None = None) -> None:
        text = bounds.check_text("answer", text)
        await self._decide(CallDecided(call_id=call_id, verdict="answered", text=text, by=by))

    async def _decide(self, decision: CallDecided) -> CallDecided | None:
        bounds.check_name("call's id", decision.call_id)
        if decision.by is not None:
            bounds.check_name("name in `by`", decision.by)
        job = await self._load()
        return await calls.decide(self._backend, job, decision)

    async def resolve(self, call_id: str, result: Any, is_error: bool = False) -> None:
        """Give the result of a call whose tool returns a `Callback`: text, or JSON data. The tool may still be running.

        Safe to repeat. Raises Conflict if the call has another result, or the job has ended without one.
        """
        await calls.resolve(self._backend, self.id, bounds.check_name("call's id", call_id), result, is_error)


class Job(Blocking[AsyncJob]):
    """The sync twin of `AsyncJob`."""

    info = blocking(AsyncJob.info)
    result = blocking(AsyncJob.result)
    context = blocking(AsyncJob.context)
    derived = blocking(AsyncJob.derived)
    comparison = blocking(AsyncJob.comparison)
    cancel = blocking(AsyncJob.cancel)
    send = blocking(AsyncJob.send)
    messages = blocking(AsyncJob.messages)
    approve = blocking(AsyncJob.approve)
    deny = blocking(AsyncJob.deny)
    answer = blocking(AsyncJob.answer)
    resolve = blocking(AsyncJob.resolve)

    @property
    def id(self) -> str:
        return self._inner.id

    def events(self, after: str | None = None, deltas: bool = False, follow: bool = True) -> Generator[Event]:
        return iterate(self._inner.events(after, deltas, follow))

    def retry(self, limits: Limits | None = None, *, idempotency_key: str | None = None) -> Job:
        return Job(THREAD.wait(self._inner.retry(limits, idempotency_key=idempotency_key)))

    def replay(self, agent: str | None = None, *, group: str | None = None, idempotency_key: str | None = None) -> Job:
        return Job(THREAD.wait(self._inner.replay(agent, group=group, idempotency_key=idempotency_key)))


def _key_digest(idempotency_key: str | None) -> str | None:
    return None if idempotency_key is None else digest(bounds.check_name("idempotency_key", idempotency_key))


def _retry_id(job: StoredJob) -> str:
    """Derived from the job's id, so that repeated requests make one retry. Part of the stored format."""
    return hashlib.sha256(f"retry {job.info.id}".encode()).hexdigest()[:20]


def is_ready(job: JobInfo) -> bool:
    """Whether the job waits for a worker and for nothing else."""
    return job.status is JobStatus.QUEUED and job.reason not in ("delayed", "session_busy", "group_full", "tenant_full")


async def mark_unserved(backend: Backend, jobs: Iterable[JobInfo]) -> list[JobInfo]:
    """Give the reason `no_worker` to each job that is ready and that no live worker can take."""

    def served(job: JobInfo) -> bool:
        return any(job.mode in w.modes and job.agent in w.agents and not w.draining for w in workers)

    jobs = list(jobs)
    workers = await backend.fleet.stores.sessions.workers() if any(map(is_ready, jobs)) else []
    return [replace(job, reason="no_worker") if is_ready(job) and not served(job) else job for job in jobs]


def _typed(end: JobEnded, output_type: Any) -> Any:
    """The value that the worker validated. Its stored form may not validate to it again, so the raw JSON goes first.

    The stored form is better where only it gives that value, as with a random default.
    """
    from pydantic import TypeAdapter, ValidationError

    adapter, values, errors = TypeAdapter[Any](output_type), list[Any](), list[ValidationError]()
    for text in filter(None, (end.raw_output, json.dumps(end.output))):
        try:
            values.append(value := adapter.validate_json(text))
        except ValidationError as error:
            errors.append(error)
            continue
        if adapter.dump_python(value, mode="json", by_alias=True, round_trip=True) == end.output:
            return value
    if not values:
        raise InvalidInput(f"The job's output does not fit output_type. Is that the agent's own? {errors[0]}")
    return values[0]
