"""A run's stream: the events of its jobs, as AG-UI events."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from typing import Any

from ag_ui.core import (
    PROTOCOL_VERSION,
    ActivitySnapshotEvent,
    BaseEvent,
    RunAgentInput,
    RunErrorEvent,
    RunFinishedCancelledOutcome,
    RunFinishedEvent,
    RunFinishedInterruptOutcome,
    RunFinishedSuccessOutcome,
    RunStartedEvent,
    StateDeltaEvent,
    StateSnapshotEvent,
)
from fastapi.sse import format_sse_event

from ....client import AsyncJob
from ....context.log.state import patch
from ....records import (
    CallFinished,
    CallProgress,
    Event,
    JobEnded,
    JobStatus,
    ModelReplied,
    ReplyRestarted,
    StateChanged,
    TextDelta,
)
from ...callers import Caller
from ...disclosure import shown_record
from ...errors import ApiError
from ...following import POLL_SECONDS, Delta, NeedsPerson, until_person_needed
from .interrupts import call_id_of, interrupt_of
from .transcript import Transcript, encode

NO_WORKER_SECONDS = 30.0
HIDDEN_RESULT = "Not shown."
NO_RESULT = "The job ended before this call had a result."


def _frame(event: BaseEvent) -> bytes:
    return format_sse_event(data_str=encode(event))


def error_frame(error: ApiError) -> bytes:
    return _frame(RunErrorEvent(code=error.code, message=error.message))


STOPPING = error_frame(ApiError(503, "server_stopping", "The server is stopping. The job goes on: run again."))


async def run_frames(caller: Caller, run: RunAgentInput, job_ids: Sequence[str]) -> AsyncGenerator[bytes]:
    """The run ends as its last job does, or as soon as one of them needs a person."""
    ids: dict[str, Any] = {"thread_id": run.thread_id, "run_id": run.run_id}
    yield _frame(RunStartedEvent(**ids, protocol_version=PROTOCOL_VERSION, metadata={"jobIds": list(job_ids)}))
    transcript, todos = Transcript(run.messages), _Todos(caller, run)
    ending: BaseEvent = RunFinishedEvent(**ids, outcome=RunFinishedSuccessOutcome())
    for job_id in job_ids:
        job = _JobMessages(job_id, transcript)
        await _wait_for_worker(handle := caller.client.job(job_id))
        async with aclosing(until_person_needed(handle)) as events:
            async for event in events:
                if isinstance(event, NeedsPerson):
                    interrupts = [interrupt_of(call, job_id) for call in event.calls]
                    yield _frame(RunFinishedEvent(**ids, outcome=RunFinishedInterruptOutcome(interrupts=interrupts)))
                    return
                for each in job.translate(event):
                    yield _frame(each)
                if isinstance(event, StateChanged) and (change := await todos.after(event)) and not job.checked:
                    yield _frame(change)
                if isinstance(event, JobEnded):
                    ending = _ending(caller, event, ids)
    yield _frame(ending)


async def _wait_for_worker(job: AsyncJob) -> None:
    """Raises if no worker that can take the job comes in time. Without this, the chat would stay silent for ever."""
    deadline = time.monotonic() + NO_WORKER_SECONDS
    while (info := await job.info()).reason == "no_worker":
        if time.monotonic() >= deadline:
            raise ApiError(
                503,
                "no_worker",
                f"No worker serves the agent {info.agent!r} in the mode {info.mode!r}. Job {info.id} stays queued: "
                "start such a worker and run again, or cancel the job.",
            )
        await asyncio.sleep(POLL_SECONDS)


def _ending(caller: Caller, end: JobEnded, ids: dict[str, Any]) -> BaseEvent:
    if end.status is JobStatus.CANCELLED:
        return RunFinishedEvent(**ids, outcome=RunFinishedCancelledOutcome())
    shown = shown_record(caller, end.to_dict())
    if end.status is JobStatus.FAILED:
        return RunErrorEvent(code=end.reason, message=shown["error"] or "The job failed.")
    metadata = {"citations": shown["citations"]} if end.citations else None
    return RunFinishedEvent(**ids, outcome=RunFinishedSuccessOutcome(), result=end.output, metadata=metadata)


class _JobMessages:
    """Turns one job's events into messages. A reply's id is its position in the log, so every run gives it the same."""

    def __init__(self, job_id: str, transcript: Transcript) -> None:
        self._job_id, self._transcript = job_id, transcript
        self._draft = ""
        self._open_calls: list[str] = []
        self.checked = False
        """`on_output` hooks check this job's answer. They see no arguments, results or todos, so none are sent."""

    def translate(self, event: Event) -> Iterator[BaseEvent]:
        transcript = self._transcript
        # A delta has the id of the event before its reply.
        is_delta = isinstance(event, Delta)
        message_id = f"{self._job_id}:{int(event.id) + is_delta}"
        if not is_delta:
            self._draft = ""
            if not isinstance(event, ModelReplied):  # an earlier run may have left a draft that came to nothing
                yield from transcript.retract(message_id)
        match event:
            case TextDelta():
                self._draft += event.text
                yield from transcript.write(message_id, self._draft, whole=False)
            case ReplyRestarted():
                self._draft = ""
                yield from transcript.retract(message_id)
            case ModelReplied():
                self.checked = bool(event.output_check)
                yield from transcript.write(message_id, event.content, whole=True)
                self._open_calls = [call_id_of(self._job_id, call.id) for call in event.calls]
                for call_id, call in zip(self._open_calls, event.calls, strict=True):
                    yield from transcript.call(message_id, call_id, call.name, {} if self.checked else call.arguments)
            case CallProgress():
                call_id = call_id_of(self._job_id, event.call_id)
                content = {"toolCallId": call_id, "text": event.text}
                yield ActivitySnapshotEvent(message_id=f"{call_id}:progress", activity_type="progress", content=content)
            case CallFinished() if (call_id := call_id_of(self._job_id, event.call_id)) in self._open_calls:
                self._open_calls.remove(call_id)
                yield from transcript.result(call_id, HIDDEN_RESULT if self.checked else event.content, event.outcome)
            case JobEnded():
                for call_id in self._open_calls:  # or the front end would take them for calls that it must run
                    yield from transcript.result(call_id, NO_RESULT, "unknown")
            case _:
                pass


class _Todos:
    """Keeps `todos` in the front end's state up to date. The rest of a session's state is private to its tools."""

    def __init__(self, caller: Caller, run: RunAgentInput) -> None:
        self._session = caller.client.session(run.thread_id)
        self._can_patch = isinstance(run.state, dict)
        self._state: dict[str, Any] = {}
        self._position: str | None = None

    async def after(self, change: StateChanged) -> BaseEvent | None:
        """Reads the session's log up to this event, from where the last call stopped."""
        if not any(edit.path[0] == "todos" for edit in change.edits):
            return None
        if (unread := int(change.id) - int(self._position or 0)) <= 0:
            return None
        for event in await self._session.events(self._position, unread):
            if isinstance(event, StateChanged):
                patch(self._state, (edit for edit in event.edits if edit.path[0] == "todos"))
        self._position, todos = change.id, self._state.get("todos", [])
        if not self._can_patch:
            return StateSnapshotEvent(snapshot={"todos": todos})
        return StateDeltaEvent.model_validate({"delta": [{"op": "add", "path": "/todos", "value": todos}]})
