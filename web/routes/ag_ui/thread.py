"""What a run does to its thread's session: it decides calls, submits the messages that are new, and picks its jobs."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from contextlib import aclosing, suppress

from ag_ui.core import AssistantMessage, Message, RunAgentInput, ToolMessage, UserMessage

from ....client import AsyncJob
from ....records import Conflict, InvalidInput, ModelReplied, bounds
from ....stores.queue.submission import SubmitOptions
from ...callers import Caller
from .interrupts import resume
from .messages import history_of, key_of, prompt_and_files

MESSAGE_FIELD = "ag_ui_message"
"""The field of a job's metadata that names the last message in its prompt."""
RECENT_JOBS = 100


async def start_run(caller: Caller, run: RunAgentInput, options: SubmitOptions) -> list[str]:
    """Returns the ids of the jobs to stream, oldest first: the last message's, and those whose end the run lacks."""
    client, session = caller.client, bounds.check_name("threadId", run.thread_id)
    if bounds.too_deep(run.model_dump()):
        raise InvalidInput(f"The run is nested more than {bounds.MAX_JSON_DEPTH} levels deep.")
    jobs = (await client.jobs(session=session, limit=RECENT_JOBS))[::-1]
    job_ids = [job.id for job in jobs]
    submitted = {key: job.id for job in jobs if isinstance(key := job.metadata.get(MESSAGE_FIELD), str)}
    asked = {
        position: submitted[key]
        for position, message in enumerate(run.messages)
        if isinstance(message, UserMessage) and (key := key_of(message)) in submitted
    }
    start = _start_of_new(run.messages, asked)
    new = [message for message in run.messages[start:] if isinstance(message, UserMessage)]
    prompt, files = prompt_and_files(new, run.context or ()) if new else ("", {})

    wanted = await resume(caller, run.resume or (), job_ids)
    wanted |= {job.id for job in jobs if not job.status.ended and job.reason != "delayed"}
    wanted |= await _missed_jobs(caller, run.messages, job_ids, asked)
    if not new:
        last = asked[max(asked)] if asked else None
        return [job_id for job_id in job_ids if job_id in wanted or job_id == last]

    if not jobs and (history := history_of(run.messages[:start])):
        with suppress(Conflict):  # the session exists: a fork, or an earlier try at this run
            await client.session(session).load(history)
    key = key_of(new[-1])
    own = SubmitOptions(session=session, files=files or None, metadata={MESSAGE_FIELD: key}, idempotency_key=key)
    job = await client.submit(prompt, **options | own)
    return [*(job_id for job_id in job_ids if job_id in wanted and job_id != job.id), job.id]


def _is_reply(message: Message) -> bool:
    """An empty assistant message is none: a front end may add one as a placeholder for the answer."""
    return isinstance(message, AssistantMessage) and bool(message.content or message.tool_calls)


def _start_of_new(messages: Sequence[Message], asked: Container[int]) -> int:
    """The position after the last reply, result or message that has a job."""
    old = (n for n, each in enumerate(messages) if n in asked or _is_reply(each) or isinstance(each, ToolMessage))
    return max(old, default=-1) + 1


async def _missed_jobs(
    caller: Caller, messages: Sequence[Message], job_ids: Sequence[str], asked: Mapping[int, str]
) -> set[str]:
    """The jobs that went on while the front end was disconnected. `asked` has each message's job, by position."""
    last = max((position for position, message in enumerate(messages) if _is_reply(message)), default=-1)
    missed = {job_id for position, job_id in asked.items() if position > last}
    job_id, _, event_id = messages[last].id.partition(":") if last >= 0 else ("", "", "")
    # A front end that gives replies ids of its own would show them twice, so they are taken to be whole.
    if job_id in job_ids and bounds.is_count(event_id):
        missed |= {*job_ids[job_ids.index(job_id) + 1 :]} & {*asked.values()}
        if not await _is_final_reply(caller.client.job(job_id), int(event_id), messages[last]):
            missed.add(job_id)
    return missed


async def _is_final_reply(job: AsyncJob, position: int, message: Message) -> bool:
    """Whether the message is the whole of the reply at that position, and the job has no later one."""
    found = False
    async with aclosing(job.events(str(max(position - 1, 0)), follow=False)) as events:
        async for event in events:
            if isinstance(event, ModelReplied):
                if event.calls or (int(event.id), event.content) != (position, message.content):
                    return False
                found = True
    return found
