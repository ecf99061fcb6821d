"""Submitting a job's replay, and comparing the two."""

from __future__ import annotations

import asyncio
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from ..context.workspace.files import Files
from ..records import (
    AirwingError,
    CallDecided,
    CallRewritten,
    Conflict,
    Event,
    FileWritten,
    InvalidInput,
    KnowledgeFiltered,
    NotFound,
    Usage,
)
from ..records.bounds import DEFAULT_NOTE_IMPORTANCE
from ..records.codec import digest
from ..records.metadata import intersect
from ..records.queries import metadata_term
from ..records.replays import ComparedJob, Comparison
from ..records.transitions import JobInput, JobSpec, ReplaySpec, StoredJob, Submission
from ..stores.backend import Backend
from ..stores.bundle import Stores
from ..stores.protocols.notes import NoteEntry, check_note
from ..stores.protocols.refusals import refusal
from ..stores.protocols.sessions import read_all
from ..stores.queue.contents import blob_sizes
from ..stores.queue.recordings import Original, Recording, as_blobs, call_key, read_record
from ..stores.queue.repeats import REFUSALS
from ..stores.queue.submission import current_trace, new_job_id
from ..stores.tenants.stores import require_own_store
from .recorder import JobLog, calls_in, child_usage, compared, read_tree, recorded_calls, recorded_messages
from .session import AsyncSession

MAX_RECORDING_BYTES = 1 << 30
MAX_COPIED_NOTES = 1_000


async def submit_replay(backend: Backend, job: StoredJob, agent: str | None, group: str | None, key: str | None) -> str:
    """Fork the job's session, store the recording there, and queue the replay. Returns its id."""
    info, stores = job.info, backend.stores
    require_own_store(backend.fleet.stores.sessions, "Replays")  # another would let a 0.1 worker run the tools
    _check_replayable(job)
    tree, given = await read_tree(stores.sessions, job), await stores.sessions.input(info.id)
    if not tree[0].started:
        raise Conflict(f"Job {info.id} never started, so there is nothing to replay. Retry it, or submit it again.")
    if not given or not (session := await stores.sessions.session(info.session)) or session.scope != job.scope:
        raise refusal("no_job", info.id)
    log = await read_all(stores.sessions, job.scope)
    before, since = log[: job.first - 1], log[job.first - 1 :]
    notes = await _notes_before(stores, job, before, [since, *(child.events for child in tree[1:] if info.notebook)])

    fork, submitted = AsyncSession(backend, new_job_id()), False
    try:
        await AsyncSession(backend, info.session).fork(str(len(before)), fork.id)
        async with stores.reserve(fork.id) as scope:
            await asyncio.to_thread(_store_recording, stores, scope, tree, given)
            await asyncio.to_thread(_replace_notes, stores, scope, notes)
            submission = replace(
                _submission(job, fork.id, scope, given, before),
                agent=agent or info.agent,
                group=group,
                default_retention=backend.settings.retention_seconds,
                idempotency_key=key and f"replay {digest(f'{info.id} {key}')}",
                fingerprint=digest(json.dumps([agent or info.agent, group])),
            )
            submitted = True
            replay_id = await backend.queue.submit(submission)
    except BaseException as error:
        if not submitted or isinstance(error, REFUSALS):  # else the job may yet be stored
            await _discard(fork)
        raise
    if replay_id != fork.id:  # the key had made a replay already
        await _discard(fork)
    return replay_id


def _check_replayable(job: StoredJob) -> None:
    info = job.info
    if info.parent:
        raise Conflict(f"Job {info.id} is a child. Replay its parent, {info.parent}.")
    if info.origin_kind == "replay":
        raise Conflict(f"Job {info.id} is a replay. Replay its original, {info.origin}, again.")
    if not info.status.ended:
        raise Conflict(f"Only a job that has ended can be replayed. Job {info.id}'s status: {info.status}.")


async def _discard(fork: AsyncSession) -> None:
    with suppress(AirwingError):  # then it goes with its retention
        await fork.delete()


def _submission(job: StoredJob, replay_id: str, scope: str, given: JobInput, before: Sequence[Event]) -> Submission:
    info = job.info
    where = info.knowledge_filter or {}
    if latest := next((event for event in reversed(before) if isinstance(event, KnowledgeFiltered)), None):
        where = intersect(where, latest.where)  # as the original's worker did
    spec = JobSpec(
        title=info.title,
        limits=info.limits,
        retry_of=job.spec.retry_of,
        trace=current_trace(),
        origin=info.id,
        origin_kind="replay",
        replay=ReplaySpec(scope=scope, metadata=info.metadata, shared_notes=bool(info.notebook)),
    )
    return Submission(
        id=replay_id,
        session=replay_id,
        scope=scope,
        input=replace(given, checked=False),
        spec=spec,
        mode=info.mode,
        knowledge=info.knowledge,
        knowledge_filter=where,
        priority="low",
    )


def _store_recording(stores: Stores, scope: str, tree: Sequence[JobLog], given: JobInput) -> None:
    """Store the recording and the files that it names. One file is in memory at a time."""
    own = Files(stores.blobs, tree[0].job.scope)
    calls = [(log.job.scope, call) for log in tree for call in recorded_calls(log)]
    recording = Recording(
        calls=tuple(call for _, call in calls),
        messages=tuple(recorded_messages(tree[0], own.text)),
        prompt_path=(started := tree[0].started) and started.path,
    )
    records = as_blobs(recording, Original(prompt=given.prompt, job=compared(tree), child_usage=child_usage(tree)))
    files: list[tuple[str, FileWritten]] = [(tree[0].job.scope, file) for file in given.files]
    files += ((source, file) for source, call in calls for file in (*call.files, call.whole) if file)
    copies = {blob: (source, file.path, size) for source, file in files for blob, size in blob_sizes(file).items()}
    total = sum(size for _, _, size in copies.values()) + sum(map(len, records.values()))
    if total > MAX_RECORDING_BYTES:
        limit = f"A replay can copy up to {MAX_RECORDING_BYTES:,}"
        raise InvalidInput(f"Job {tree[0].job.info.id} has {total:,} bytes of files and results. {limit}.")
    stores.require_room(total, 0)
    for blob, (source, path, _) in copies.items():
        if (data := stores.blobs.get(source, blob)) is None:
            raise NotFound(f"The blob store has lost the content of {path!r}, which the replay needs.")
        stores.blobs.put(scope, blob, data)
    for name, data in records.items():
        stores.blobs.put(scope, name, data)


async def _notes_before(
    stores: Stores, job: StoredJob, before: Sequence[Event], since: Iterable[Sequence[Event]]
) -> list[NoteEntry]:
    """The job's notebook as it is now, less what its session has saved there since the job began."""
    if name := job.info.notebook:
        now = await asyncio.to_thread(lambda: stores.notebook(name).recall())
    else:
        now = await stores.session_notes(job.scope)
    earlier, later = _saved_notes(before), {key for events in since for key in _saved_notes(events)}
    notes = (earlier.get(note.key) if note.key in later else note for note in now)
    return [note for note in notes if note][:MAX_COPIED_NOTES]


def _saved_notes(events: Sequence[Event]) -> dict[str, NoteEntry]:
    """From the arguments that `save_note` ran with, as a person or a hook may have changed them."""
    notes: dict[str, NoteEntry] = {}
    changed = {event.call_id: event.arguments for event in events if isinstance(event, CallDecided | CallRewritten)}
    for call, result in calls_in(events):
        if call.name == "save_note" and result and not result.is_error:
            given = changed.get(call.id) or call.arguments
            with suppress(KeyError, TypeError, ValueError, OverflowError):  # an application's own tool of that name
                importance = int(float(given.get("importance") or DEFAULT_NOTE_IMPORTANCE))  # a model may write "5"
                note = check_note(str(given["key"]), str(given["content"]), importance, 0)
                notes[note.key] = note
    return notes


def _replace_notes(stores: Stores, scope: str, notes: Sequence[NoteEntry]) -> None:
    stores.drop_notebook(None, scope)
    notebook = stores.notebook(None, scope)
    for note in reversed(notes):
        notebook.save(note.key, note.content, note.importance, note.turn)


async def compare(stores: Stores, job: StoredJob) -> Comparison:
    if not job.spec.replay or job.info.parent:
        raise Conflict(f"Job {job.info.id} is not the replay of a job, so it has no comparison.")
    new = compared(await read_tree(stores.sessions, job))
    original = await asyncio.to_thread(read_record, stores.blobs, job.scope, Original)
    old = original.job
    return Comparison(
        prompt=original.prompt,
        metadata=job.spec.replay.metadata,
        original=old,
        replay=new,
        same_outcome=(old.status, old.reason) == (new.status, new.reason),
        same_output=metadata_term("", old.output) == metadata_term("", new.output),
        same_calls=_own_calls(old) == _own_calls(new),
        reused_usage=_reused_usage(original, new),
    )


def _reused_usage(original: Original, replay: ComparedJob) -> Usage:
    recorded = Counter(call_key(call.name, call.arguments) for call in replay.calls if call.handling == "recorded")
    return sum(
        (usage for key, each in original.child_usage.items() for usage in each[: recorded[key]]), Usage(cost=0.0)
    )


def _own_calls(job: ComparedJob) -> Counter[str]:
    return Counter(call_key(call.name, call.arguments) for call in job.calls if call.job_id == job.id)
