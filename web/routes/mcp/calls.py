"""Running the MCP server's tools: starting a job, waiting for it with progress, and reporting how it stands."""

from __future__ import annotations

import json
import threading
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar

from mcp import MCPError, types
from pydantic import ValidationError

from ....client import AsyncJob
from ....records import (
    CallProgress,
    InvalidInput,
    JobCancelled,
    JobFailed,
    JobInfo,
    JobStatus,
    ModelReplied,
    PendingCall,
    StoreUnavailable,
)
from ....records.errors import unknown
from ....stores.queue.submission import SubmitOptions
from ...callers import Caller
from ...disclosure import shown_job
from ...following import awaited_calls, until_person_needed
from ...streams import run_for
from ..common import Body
from .tools import CANCEL_JOB, GET_JOB, JobReport, JobToCancel, JobToGet, NewTask, agents_by_tool

B = TypeVar("B", bound=Body)
Progress = Callable[[float, None, str], Awaitable[None]]


@dataclass(frozen=True)
class ToolCalls:
    """Runs one caller's tool calls. A call that is dropped or cancelled stops only its wait, and never its job."""

    caller: Caller
    options: SubmitOptions
    stopping: threading.Event

    async def call(self, name: str, arguments: dict[str, Any], progress: Progress) -> types.CallToolResult:
        client = self.caller.client
        if name == GET_JOB:
            wanted = _parse(JobToGet, arguments)
            return await self._collect(client.job(wanted.job_id), wanted.wait_seconds, progress)
        self.caller.require("submit", "This tool")
        if name == CANCEL_JOB:
            await (job := client.job(_parse(JobToCancel, arguments).job_id)).cancel()
            return _result(await self._report(job), is_error=False)
        agents, mode = await agents_by_tool(self.caller, self.options.get("mode"))
        if name not in agents:
            problem = unknown("tool", name[:100], [*agents, GET_JOB, CANCEL_JOB])
            rule = f"An agent is a tool only while a worker can run it in the mode {mode!r:.70}. ?mode= sets that."
            raise MCPError(types.INVALID_PARAMS, f"{problem} {rule}")
        task = _parse(NewTask, arguments)
        own = SubmitOptions(agent=agents[name].name, session=task.session, idempotency_key=task.idempotency_key)
        job = await client.submit(task.prompt, **self.options | own)
        try:
            return await self._collect(job, task.wait_seconds, progress)
        except StoreUnavailable:
            text = f"Job {job.id} is stored, but the store cannot be reached now. Call {GET_JOB} later."
            return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)

    async def _collect(self, job: AsyncJob, seconds: float, progress: Progress) -> types.CallToolResult:
        info = await job.info()
        should_wait = seconds and not info.status.ended and not awaited_calls(info)
        if should_wait and (followed := await run_for(_report_progress(job, info, progress), seconds, self.stopping)):
            followed.result()  # raises if following the job failed
        report = await self._report(job)
        return _result(report, is_error=report.status in (JobStatus.FAILED, JobStatus.CANCELLED))

    async def _report(self, job: AsyncJob) -> JobReport:
        info = shown_job(self.caller, await job.info())
        report = JobReport(
            job_id=info.id, session=info.session, status=info.status, reason=info.reason, message=_message(info)
        )
        report.pending = [call.to_dict() for call in awaited_calls(info)]
        if info.status is JobStatus.SUCCEEDED:
            result = await job.result()
            report.output, report.citations = result.output, [citation.to_dict() for citation in result.citations]
        return report


def _parse(shape: type[B], arguments: dict[str, Any]) -> B:
    try:
        return shape.model_validate(arguments)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc'])):.100}: {each['msg']}." for each in error.errors()[:5])
        raise InvalidInput(f"The arguments are wrong. {' '.join(problems)}") from None


async def _report_progress(job: AsyncJob, info: JobInfo, progress: Progress) -> None:
    """Returns once the job has ended or needs a person. Of a model's replies, only the tools' names are told."""
    ticks, step = count(1), 0
    await progress(next(ticks), None, f"Job {info.id} is {info.status}.")  # the id, in case this call is dropped
    async with aclosing(until_person_needed(job)) as events:
        async for event in events:
            step += isinstance(event, ModelReplied)
            if step < info.steps:
                continue
            if isinstance(event, ModelReplied) and event.calls:
                names = ", ".join(dict.fromkeys(call.name for call in event.calls))
                await progress(next(ticks), None, f"Step {step}: {names}")
            elif isinstance(event, CallProgress):
                await progress(next(ticks), None, event.text)


def _message(info: JobInfo) -> str:
    if info.status is JobStatus.SUCCEEDED:
        return f"Job {info.id} succeeded. To follow up, pass the session {info.session!r}."
    if info.status.ended:
        return str((JobFailed if info.status is JobStatus.FAILED else JobCancelled)(info))
    if calls := awaited_calls(info):
        return (
            f"Job {info.id} waits for a person to {' and to '.join(map(_wanted, calls))}. You cannot do that with "
            f"these tools: tell the user, who can in Airwing's inbox. After that, call {GET_JOB} with this job_id."
        )
    why = f" ({info.reason})" if info.reason else ""
    return f"Job {info.id} is still {info.status}{why}. Call {GET_JOB} with this job_id to wait for its answer."


def _wanted(call: PendingCall) -> str:
    return f"answer {call.arguments['question']!r}" if call.kind == "question" else f"approve a call to {call.name}"


def _result(report: JobReport, *, is_error: bool) -> types.CallToolResult:
    """The answer and the message are both text and structured content, since a client may show its model either."""
    texts = [report.message]
    if report.status is JobStatus.SUCCEEDED:
        output = report.output
        texts.insert(0, output if isinstance(output, str) else json.dumps(output, ensure_ascii=False))
    content: list[types.ContentBlock] = [types.TextContent(text=text) for text in texts]
    return types.CallToolResult(content=content, structured_content=report.model_dump(mode="json"), is_error=is_error)
