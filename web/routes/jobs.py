"""Submitting, following and steering jobs."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import JSONResponse
from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ...records import JobInfo, JobResult
from ...records.log import position_of
from ...stores.queue.submission import SubmitOptions
from ..callers import Caller, needs
from ..disclosure import shown_job
from ..errors import ApiError
from ..names import Name
from ..streams import run_for, stream
from .common import AppCaller, AppClient, Cursor, Limit, Page, page_in_order
from .disconnects import while_connected
from .job_bodies import Answer, Approval, Denial, JobFilter, NewJob, NewMessage, Resolution, Retry
from .uploads import FORM_SCHEMA, FormRoute, read_form

MAX_WAIT_SECONDS = 300

router = APIRouter(tags=["Jobs"])


@dataclass(frozen=True)
class View:
    """What the model saw at one step."""

    step: int
    instructions: str
    messages: list[dict[str, Any]]


@dataclass(frozen=True)
class EarlierDenial:
    """The denial that came first. The model is told its reason."""

    by: str | None
    reason: str


@dataclass(frozen=True)
class UnreadMessage:
    """A steering message that no job has read yet."""

    text: str


@contextmanager
def callers_trace(request: Request) -> Generator[None]:
    """Continue the caller's trace. With an OpenTelemetry SDK, FastAPI has done so; without one, use the headers."""
    traced = trace.get_current_span().get_span_context().is_valid
    token = context.attach(
        context.get_current() if traced else TraceContextTextMapPropagator().extract(request.headers)
    )
    try:
        yield
    finally:
        context.detach(token)


def check_retention(caller: Caller, options: Mapping[str, object]) -> None:
    if options.get("session") and options.get("retention") is not None:  # a short one deletes the session
        caller.require("manage", "Setting the `retention` of a named session")


async def _submit(caller: Caller, request: Request, prompt: str, options: SubmitOptions) -> JobInfo:
    check_retention(caller, options)
    with callers_trace(request):
        job = await caller.client.submit(prompt, **options)
    return shown_job(caller, await job.info())


async def submit_form(caller: AppCaller, request: Request) -> JobInfo:
    body, files = await read_form(request)
    return await _submit(caller, request, body.prompt, body.options() | SubmitOptions(files=files or None))


router.add_api_route(
    "/jobs",
    submit_form,
    methods=["POST"],
    status_code=201,
    include_in_schema=False,
    openapi_extra=needs("submit"),
    route_class_override=FormRoute,
)


@router.post(
    "/jobs",
    status_code=201,
    openapi_extra=needs("submit") | {"requestBody": {"content": {"multipart/form-data": {"schema": FORM_SCHEMA}}}},
)
async def submit_job(caller: AppCaller, request: Request, body: NewJob) -> JobInfo:
    """Queue a job, given as JSON or as a multipart form with files. A `traceparent` header continues into it."""
    return await _submit(caller, request, body.prompt, body.options())


@router.get("/jobs", openapi_extra=needs("read"))
async def list_jobs(
    client: AppClient, caller: AppCaller, request: Request, filters: Annotated[JobFilter, Query()]
) -> Page[JobInfo]:
    """The jobs that match the filters, newest first."""
    # A search may read every job, and a search box abandons one at each pause in the typing.
    jobs = await while_connected(request, client.jobs(**filters.arguments()))
    return Page([shown_job(caller, job) for job in jobs], jobs.cursor)


@router.get("/jobs/{id}", openapi_extra=needs("read"))
async def get_job(client: AppClient, caller: AppCaller, id: Name) -> JobInfo:
    return shown_job(caller, await client.job(id).info())


@router.get("/jobs/{id}/result", openapi_extra=needs("read"))
async def get_result(
    client: AppClient,
    request: Request,
    id: Name,
    timeout: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the end.")] = 0,
) -> JobResult:
    """The answer. Without one, the error is `job_unfinished`, `job_failed` or `job_cancelled`."""
    job = client.job(id)
    if not (info := await job.info()).status.ended and timeout:
        if ended := await run_for(job.result(), timeout, request.app.state.stopping):
            return ended.result()
        info = await job.info()
    if not info.status.ended:
        why = f" ({info.reason})" if info.reason else ""
        raise ApiError(409, "job_unfinished", f"Job {id} is still {info.status}{why}. Ask again, with a `timeout`.")
    return await job.result()


@router.get(
    "/jobs/{id}/events",
    response_class=Response,
    responses={
        200: {"description": "Each event's `data` is JSON.", "content": {"text/event-stream": {}}},
        204: {"description": "The job has ended, and no event is left."},
    },
    openapi_extra=needs("read"),
)
async def stream_events(
    client: AppClient,
    caller: AppCaller,
    request: Request,
    id: Name,
    after: Annotated[str | None, Query(description="Start after the event with this id.")] = None,
    deltas: Annotated[bool, Query(description="Also send replies as they are written, and tools' progress.")] = False,
    follow: Annotated[bool, Query(description="With `false`, send only the events so far.")] = True,
    last_event_id: Annotated[str | None, Header(description="As `after`, and wins over it.")] = None,
) -> Response:
    """The job's events as server-sent events. The stream closes after `job_ended`."""
    job, after = client.job(id), last_event_id or after
    info = await job.info()
    if after is not None:
        position_of(after)  # validate now, before the stream has sent its status
        if info.status.ended:
            following = await anext(job.events(after, follow=False), None)
            if following is None or following.id == after:
                return Response(status_code=204)  # the one answer after which an EventSource does not reconnect
    return stream(job.events(after, deltas, follow), request.app.state.stopping, caller)


@router.get("/jobs/{id}/context", openapi_extra=needs("read"))
async def get_context(
    client: AppClient,
    id: Name,
    step: Annotated[int | None, Query(ge=1, description="Counted from 1. By default, the latest.")] = None,
) -> View:
    """What the model saw at a step. Each message has a `role`: `user`, `assistant` or `tool`."""
    return View(**(await client.job(id).context(step)).to_dict())


@router.get("/jobs/{id}/derived", openapi_extra=needs("read"))
async def list_derived(
    client: AppClient, caller: AppCaller, id: Name, limit: Limit = 100, cursor: Cursor = None
) -> Page[JobInfo]:
    """The jobs whose `origin` is this one, newest first: its retry, its replays and its forks."""
    jobs = await client.job(id).derived(limit=limit, cursor=cursor)
    return Page([shown_job(caller, job) for job in jobs], jobs.cursor)


@router.post("/jobs/{id}/cancel", openapi_extra=needs("submit"))
async def cancel_job(client: AppClient, caller: AppCaller, id: Name) -> JobInfo:
    """End the job and its children now. A job that has ended stays as it is."""
    job = client.job(id)
    await job.cancel()
    return shown_job(caller, await job.info())


@router.post("/jobs/{id}/retry", status_code=201, openapi_extra=needs("submit"))
async def retry_job(
    client: AppClient, caller: AppCaller, request: Request, id: Name, body: Retry | None = None
) -> JobInfo:
    """Make a new job that goes on from where this one failed or was cancelled."""
    body = body or Retry()
    with callers_trace(request):
        job = await client.job(id).retry(body.limits and body.limits.record(), idempotency_key=body.idempotency_key)
    return shown_job(caller, await job.info())


@router.post("/jobs/{id}/messages", status_code=204, openapi_extra=needs("submit"))
async def send_message(client: AppClient, id: Name, body: NewMessage) -> None:
    """Steer the job. The model reads the text before its next step."""
    await client.job(id).send(body.text, idempotency_key=body.idempotency_key)


@router.get("/jobs/{id}/messages", openapi_extra=needs("read"))
async def list_messages(client: AppClient, id: Name, limit: Limit = 100, cursor: Cursor = None) -> Page[UnreadMessage]:
    """The steering messages that no job has read yet, oldest first."""
    return page_in_order([UnreadMessage(text) for text in await client.job(id).messages()], limit, cursor)


@router.post("/jobs/{id}/calls/{call_id}/approve", status_code=204, openapi_extra=needs("decide"))
async def approve_call(
    client: AppClient, caller: AppCaller, id: Name, call_id: Name, body: Approval | None = None
) -> None:
    """Let a pending call run. A repeated decision does nothing, and a conflicting one is refused."""
    body = body or Approval()
    await client.job(id).approve(call_id, caller.decider(body.by), arguments=body.arguments)


@router.post(
    "/jobs/{id}/calls/{call_id}/deny",
    status_code=204,
    responses={200: {"description": "The call was denied already, with another reason.", "model": EarlierDenial}},
    openapi_extra=needs("decide"),
)
async def deny_call(
    client: AppClient, caller: AppCaller, id: Name, call_id: Name, body: Denial | None = None
) -> Response:
    """Refuse a pending call, or decline to answer a question."""
    body = body or Denial()
    if earlier := await client.job(id).deny(call_id, body.reason, caller.decider(body.by)):
        told = EarlierDenial(earlier.by, earlier.text) if "read" in caller.scopes else EarlierDenial(None, "")
        return JSONResponse(asdict(told))
    return Response(status_code=204)


@router.post("/jobs/{id}/calls/{call_id}/answer", status_code=204, openapi_extra=needs("decide"))
async def answer_call(client: AppClient, caller: AppCaller, id: Name, call_id: Name, body: Answer) -> None:
    """Answer a pending question."""
    await client.job(id).answer(call_id, body.text, caller.decider(body.by))


@router.post("/jobs/{id}/calls/{call_id}/resolve", status_code=204, openapi_extra=needs("decide"))
async def resolve_call(client: AppClient, id: Name, call_id: Name, body: Resolution) -> None:
    """Give the result of a call that waits for a callback. A repeat does nothing, and another result is refused."""
    await client.job(id).resolve(call_id, body.result, body.is_error)
