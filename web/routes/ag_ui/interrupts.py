"""Calls that wait for a person as the protocol's interrupts, and its `resume` entries as decisions."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from ag_ui.core import Interrupt, ResumeEntry
from pydantic import Field, ValidationError

from ....client import AsyncClient
from ....records import Conflict, InvalidInput, JobInfo, NotFound, PendingCall
from ...callers import Caller
from ..common import Body

MAX_RESUME_ENTRIES = 1_000


class Verdict(Body):
    """Approves or denies a call."""

    approved: bool
    edited_args: Annotated[dict[str, Any] | None, Field(alias="editedArgs")] = None
    """With an approval: the arguments to run with, in place of all of the model's."""
    reason: str = ""
    """With a denial: what the model is told."""


class Reply(Body):
    """Answers a question."""

    answer: str


def call_id_of(job_id: str, call_id: str) -> str:
    """The id of a tool call, and of its interrupt. A call's own id is unique only within its job's session."""
    return f"{job_id}:{call_id}"


def interrupt_of(call: PendingCall, root_id: str) -> Interrupt:
    is_question, full_id = call.kind == "question", call_id_of(call.job_id, call.id)
    return Interrupt(
        id=full_id,
        reason="input_required" if is_question else "tool_call",
        message=call.arguments["question"] if is_question else f"Allow the call to {call.name}?",
        tool_call_id=full_id if call.job_id == root_id else None,  # a sub-agent's calls are not in the chat
        response_schema=(Reply if is_question else Verdict).model_json_schema(),
        expires_at=call.expires_at.isoformat() if call.expires_at else None,
        metadata={"jobId": call.job_id, "toolName": call.name, "arguments": call.arguments},
    )


@dataclass(frozen=True)
class _Decision:
    """A `resume` entry that has been checked. Without a payload, the interrupt was cancelled."""

    job_id: str
    call_id: str
    payload: Verdict | Reply | None

    async def make(self, client: AsyncClient, by: str | None) -> None:
        job = client.job(self.job_id)
        match self.payload:
            case Reply(answer=answer):
                await job.answer(self.call_id, answer, by)
            case Verdict(approved=True, edited_args=arguments):
                await job.approve(self.call_id, by, arguments=arguments)
            case Verdict(reason=reason):
                await job.deny(self.call_id, reason, by)
            case None:
                with suppress(Conflict):  # it has been decided in the meantime
                    await job.deny(self.call_id, by=by)


async def resume(caller: Caller, entries: Sequence[ResumeEntry], thread_jobs: Collection[str]) -> set[str]:
    """Make the decisions. Returns the ids of the thread's jobs that they belong to.

    A client cannot go on until it has responded to each interrupt. So cancelling one that no longer waits always works.
    """
    if len(entries) > MAX_RESUME_ENTRIES:
        raise InvalidInput(f"A run can resume up to {MAX_RESUME_ENTRIES:,} interrupts, not {len(entries):,}.")
    decisions, roots = list[_Decision](), set[str]()
    for entry in entries:
        job_id, _, call_id = entry.interrupt_id.rpartition(":")
        payload = _payload_of(entry) if entry.status == "resolved" else None
        line = await _with_ancestors(caller.client, job_id)
        if line and line[-1].id in thread_jobs:
            roots.add(line[-1].id)
            if payload or any(call.id == call_id for call in line[0].pending):
                decisions.append(_Decision(job_id, call_id, payload))
        elif payload:
            raise NotFound(f"This thread has no interrupt {entry.interrupt_id!r:.100}. Cancel it to go on.")
    if decisions:
        caller.require("decide", "Responding to an interrupt")
    for decision in decisions:
        await decision.make(caller.client, caller.decider(None))
    return roots


def _payload_of(entry: ResumeEntry) -> Verdict | Reply:
    for shape in (Verdict, Reply):
        with suppress(ValidationError):
            return shape.model_validate(entry.payload)
    raise InvalidInput(
        f"The payload for interrupt {entry.interrupt_id!r:.100} fits no responseSchema. For a call, send "
        '{"approved": true or false}, with "editedArgs" or "reason" if you like. For a question, {"answer": "..."}.'
    )


async def _with_ancestors(client: AsyncClient, job_id: str | None) -> list[JobInfo]:
    """The job, its parent and so on. Empty if there is no such job."""
    line: list[JobInfo] = []
    try:
        while job_id:
            line.append(await client.job(job_id).info())
            job_id = line[-1].parent
    except NotFound:
        return []
    return line
