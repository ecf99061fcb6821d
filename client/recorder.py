"""Reading from a job's log, and its descendants', what a replay and a comparison need."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..context.log.fold import marks_effect
from ..context.workspace.files import unstamped
from ..records import (
    CallDecided,
    CallFinished,
    CallStarted,
    CallWaiting,
    Event,
    FileWritten,
    ImagesEnabled,
    JobEnded,
    JobStarted,
    MessageAdded,
    ModelReplied,
    StateChanged,
    ToolCall,
    UnknownEvent,
    UnsupportedVersion,
    Usage,
)
from ..records.context_events import Checkpointed, Rewound
from ..records.replays import RESULT_CHARS, ComparedCall, ComparedJob
from ..records.transitions import StoredJob
from ..stores.protocols.refusals import refusal
from ..stores.protocols.sessions import SessionStore, read_all
from ..stores.queue.recordings import RecordedCall, RecordedMessage, call_key


@dataclass(frozen=True)
class JobLog:
    """A job and its own events."""

    job: StoredJob
    events: list[Event]

    @property
    def started(self) -> JobStarted | None:
        return next((event for event in self.events if isinstance(event, JobStarted)), None)


async def read_tree(store: SessionStore, job: StoredJob) -> list[JobLog]:
    """The job's log, and then its descendants', in the order in which they were delegated to."""
    events = await read_all(store, job.scope, job.first - 1, job.last or None) if job.first else []
    if job.last and len(events) <= job.last - job.first:
        raise refusal("no_job", job.info.id)
    if newer := next((event for event in events if isinstance(event, UnknownEvent)), None):
        raise UnsupportedVersion(f"A newer Airwing wrote a {newer.tag!r:.80} event of job {job.info.id}. Upgrade here.")
    tree = [JobLog(job, events)]
    for child_id in dict.fromkeys(e.child_id for e in events if isinstance(e, CallWaiting) and e.child_id):
        if child := await store.job(child_id):
            tree += await read_tree(store, child)
    return tree


def calls_in(events: Iterable[Event]) -> list[tuple[ToolCall, CallFinished | None]]:
    """Each call in order, with its result if it has one."""
    calls, results = list[ToolCall](), dict[str, CallFinished]()
    for event in events:
        if isinstance(event, ModelReplied):
            calls += event.calls
        elif isinstance(event, CallFinished):
            results[event.call_id] = event
    return [(call, results.get(call.id)) for call in calls]


def compared(tree: Sequence[JobLog]) -> ComparedJob:
    info, started, last = tree[0].job.info, tree[0].started, tree[0].events[-1:]
    calls = (
        ComparedCall(
            job_id=log.job.info.id,
            id=call.id,
            name=call.name,
            arguments=call.arguments,
            outcome=result and result.outcome,
            result=result and result.content[:RESULT_CHARS],
            handling=(result.replayed or "run") if result and info.origin_kind == "replay" else None,
        )
        for log in tree
        for call, result in calls_in(log.events)
    )
    return ComparedJob(
        id=info.id,
        agent=info.agent,
        model=started and started.model,
        status=info.status,
        reason=info.reason,
        error=info.error,
        output=next((event.output for event in last if isinstance(event, JobEnded) and info.status.ended), None),
        calls=tuple(calls),
        steps=info.steps,
        usage=info.usage,
    )


def child_usage(tree: Sequence[JobLog]) -> dict[str, list[Usage]]:
    """What each sub-agent spent, by the key of the call that started it."""
    spent, found = {log.job.info.id: log.job.info.usage for log in tree}, dict[str, list[Usage]]()
    for log in tree:
        children = {event.call_id: event.child_id for event in log.events if isinstance(event, CallWaiting)}
        for call, _ in calls_in(log.events):
            if usage := spent.get(children.get(call.id) or ""):
                found.setdefault(call_key(call.name, call.arguments), []).append(usage)
    return found


def recorded_calls(log: JobLog) -> Iterator[RecordedCall]:
    """A tool's changes are committed together with its call's result or wait, and so stand just before that."""
    logged, changes = dict[str, list[Event]](), list[Event]()
    for event in log.events:
        match event:
            case FileWritten() | StateChanged() | MessageAdded(source="tool"):
                changes.append(event)
            case Checkpointed() | Rewound() | ImagesEnabled():
                pass
            case CallStarted() | CallFinished() | CallWaiting() | CallDecided():
                logged.setdefault(event.call_id, []).extend((*changes, event))
                changes = []
            case _:
                changes = []
    for call, result in calls_in(log.events):
        if result:
            yield _recorded(call, result, logged[call.id], by_child=bool(log.job.info.parent))


def _recorded(call: ToolCall, result: CallFinished, logged: list[Event], *, by_child: bool) -> RecordedCall:
    files = [unstamped(event) for event in logged if isinstance(event, FileWritten)]
    whole = files.pop() if files and files[-1].path == result.path else None
    decisions: list[CallDecided] = [unstamped(event) for event in logged if isinstance(event, CallDecided)]
    sleeps: list[Any] = [e.arguments["seconds"] for e in logged if isinstance(e, CallWaiting) and e.kind == "sleep"]
    return RecordedCall(
        key=call_key(call.name, call.arguments),
        result=replace(unstamped(result), path=None, seconds=0, interrupted=False),
        whole=whole,
        files=tuple(files),
        state=tuple(unstamped(event) for event in logged if isinstance(event, StateChanged)),
        messages=tuple(unstamped(event) for event in logged if isinstance(event, MessageAdded)),
        decision=decisions[-1] if decisions else None,
        slept=sleeps[-1] if sleeps else None,
        by_child=by_child,
        had_effect=any(map(marks_effect, logged)),
    )


def recorded_messages(log: JobLog, read: Callable[[FileWritten], str]) -> Iterator[RecordedMessage]:
    steps, files = -1, dict[str | None, FileWritten]()
    for event in log.events:
        if isinstance(event, JobStarted | ModelReplied):
            steps += 1
        elif isinstance(event, FileWritten):
            files[event.path] = event
        elif isinstance(event, MessageAdded) and event.source == "user":
            yield RecordedMessage(steps, read(files[event.path]) if event.path in files else event.content, event.path)
