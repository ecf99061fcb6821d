"""Checking a schedule's arguments, and submitting the job of a tick."""

from __future__ import annotations

import asyncio
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, cast

from ...records import Conflict, Forbidden, InvalidInput, Limits, QueueFull, bounds, log
from ...records.schedules import MAX_FILE_BYTES, MAX_PROMPT_BYTES
from ...records.transitions import Submission, Tick
from ..redis.schedules import Definition, DueSchedule, ScheduleRecords, StoredFile
from .contents import Contents, from_text, with_original
from .cron import Cron
from .job_queue import JobQueue
from .submission import SubmitOptions, new_job_id, prepare

if TYPE_CHECKING:
    from ...config.settings import Settings

_OF_ONE_JOB = ("idempotency_key", "start_at", "forked_from")
_OWN_METADATA = ("schedule", "tick")


async def define(settings: Settings, name: str, prompt: str, cron: Cron, options: SubmitOptions) -> Definition:
    """Check the arguments as `submit` would, and turn them into data."""
    given = {option: value for option, value in options.items() if value is not None}
    for option in given.keys() & _OF_ONE_JOB:
        raise InvalidInput(f"A schedule takes no {option}, which is for one job. Each tick gets a job of its own.")
    prompt = bounds.check_text("schedule's prompt", prompt, MAX_PROMPT_BYTES)
    job, contents = await prepare(settings, new_job_id(), prompt, options)
    for field in job.spec.metadata.keys() & _OWN_METADATA:
        raise InvalidInput(f"A schedule sets the metadata's field {field!r} itself. Give yours another name.")
    bounds.check_json("metadata", _metadata(job.spec.metadata, name, 0), bounds.MAX_METADATA_BYTES)
    if sum(len(blob) for file in contents for blob in file.blobs.values()) > MAX_FILE_BYTES:
        limit = f"{MAX_FILE_BYTES:,} bytes in all, with the text that is read from them"
        raise InvalidInput(f"A schedule's files are over the limit of {limit}. Put them in a collection instead.")
    as_data = _options_as_data(job)
    return Definition(
        prompt=prompt,
        cron=cron.expression,
        timezone=cron.timezone,
        options={option: as_data.get(option, value) for option, value in given.items()},
        default_mode=job.default_mode,
        default_retention=job.default_retention,
        files={file.written.path: _encode(file) for file in contents},
    )


def _options_as_data(job: Submission) -> dict[str, Any]:
    """The options that are not JSON data as they were given."""
    return {
        "files": [file.path for file in job.input.files],
        "knowledge": list(job.knowledge or ()),
        "knowledge_filter": job.knowledge_filter,
        "limits": {name: value for name, value in asdict(job.spec.limits).items() if value is not None},
        "metadata": job.spec.metadata,
    }


def _encode(file: Contents) -> StoredFile:
    """Keeps the text that was read, so that no tick parses a document, and a worker needs no reader for it."""
    written, blobs = file
    if file == from_text(written.path, text := blobs[written.blob].decode()):
        return text
    stored = {"base64": b64encode(blobs[written.original or written.blob]).decode(), "media_type": written.media_type}
    return stored | ({"text": text, "has_text": written.has_text} if written.original else {})


def _decode(path: str, stored: StoredFile) -> Contents:
    if isinstance(stored, str):
        return from_text(path, stored)
    data = b64decode(stored["base64"])
    text = from_text(path, stored["text"] if "text" in stored else data.decode())
    media_type = stored.get("media_type", text.written.media_type)
    return with_original(text, data, media_type=media_type, has_text=stored.get("has_text", True))


def _metadata(given: Mapping[str, Any], name: str, millis: int) -> dict[str, Any]:
    return {**given, "schedule": name, "tick": log.moment(millis).strftime("%Y-%m-%dT%H:%M:%SZ")}


def options_of(definition: Definition) -> dict[str, Any]:
    """The options as `prepare` takes them. It hashes the files, so it blocks."""
    files = {path: _decode(path, stored) for path, stored in definition.files.items()}
    limits = definition.options.get("limits")
    return definition.options | {"files": files or None, "limits": Limits(**limits) if limits else None}


async def submit_tick(records: ScheduleRecords, queue: JobQueue, settings: Settings, due: DueSchedule) -> None:
    """Submit the job of a schedule's next tick, or record why it was refused. Safe to race: one caller's counts."""
    definition = due.definition
    cron = Cron(definition.cron, definition.timezone)
    at, following, missed = await asyncio.to_thread(cron.catch_up, due.at, due.now)
    tick = Tick(schedule=due.stored_name, revision=due.revision, at=at, following=following, missed=missed)
    options = await asyncio.to_thread(options_of, definition)
    options["metadata"] = _metadata(options.get("metadata", {}), due.name, at)
    try:
        job, contents = await prepare(settings, new_job_id(), definition.prompt, cast("SubmitOptions", options))
        defaults = definition.default_mode, definition.default_retention
        await queue.submit(replace(job, tick=tick, default_mode=defaults[0], default_retention=defaults[1]), contents)
    except (Conflict, Forbidden, InvalidInput, QueueFull) as error:
        await records.skip(tick, str(error))  # which does nothing if the conflict was that another worker came first
