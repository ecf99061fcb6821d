"""Checking the arguments of `submit`, and turning them into a `Submission`."""

from __future__ import annotations

import asyncio
import os
import re
import secrets
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, cast, get_args

from ...config.modes import SLUG
from ...records import InvalidInput, Limits, bounds
from ...records.errors import unknown
from ...records.jobs import IfBusy, Priority
from ...records.metadata import Where, check_where
from ...records.paths import check_path
from ...records.queries import check_instant
from ...records.transitions import JobInput, JobSpec, Submission
from ...records.usage import check_limits
from ..knowledge.readers.decoding import check_encoding
from .contents import Contents, from_bytes, from_text
from .fingerprint import fingerprint
from .job_queue import JobQueue

if TYPE_CHECKING:
    from ...config.settings import Settings

TITLE_CHARS = 120
_NO_LIMITS = Limits()


class JobOptions(TypedDict, total=False):
    """The keywords that `submit` and `Agent.run` share. None is the same as leaving one out."""

    mode: str | None
    session: str | None
    knowledge_filter: Where | None
    notebook: str | None
    files: Mapping[str, str | bytes | Path] | None
    encoding: str | None
    metadata: Mapping[str, Any] | None
    limits: Limits | None
    idempotency_key: str | None
    group: str | None
    delay: float | None
    start_at: datetime | str | None
    retention: float | None
    priority: Priority | None
    if_busy: IfBusy | None


class SubmitOptions(JobOptions, total=False):
    """The keywords of `submit`."""

    agent: str | None
    knowledge: str | Sequence[str] | None
    forked_from: str | None


def new_job_id() -> str:
    return secrets.token_hex(10)


def title_of(prompt: str) -> str:
    return " ".join(prompt[: 4 * TITLE_CHARS].split())[:TITLE_CHARS]


async def enqueue(queue: JobQueue, settings: Settings, job_id: str, prompt: str, options: SubmitOptions) -> str:
    """Check the arguments, read the files and queue the job. Returns its id, or the earlier job's for a repeat."""
    return await queue.submit(*await prepare(settings, job_id, prompt, options))


async def prepare(
    settings: Settings, job_id: str, prompt: str, options: SubmitOptions
) -> tuple[Submission, list[Contents]]:
    """Check the arguments and read the files."""
    submission = _submission(settings, job_id, prompt, options)
    check_encoding(encoding := options.get("encoding"))
    contents: list[Contents] = []
    if (files := options.get("files")) is not None:
        contents = await asyncio.to_thread(_read_files, files, encoding)
        submission = replace(submission, input=replace(submission.input, files=tuple(c.written for c in contents)))
    if submission.idempotency_key:
        submission = replace(submission, fingerprint=fingerprint(submission, encoding))
    if submission.start_at:  # last, since the files take time to read, and the delay differs on a repeat
        submission = replace(submission, delay=_delay_until(submission.start_at))
    return submission, contents


def _delay_until(start_at: datetime) -> float:
    if (seconds := (start_at - datetime.now(UTC)).total_seconds()) > bounds.MAX_SECONDS:
        raise InvalidInput(f"start_at ({start_at.isoformat()}) is more than ten years ahead.")
    return max(0, seconds)


def _submission(settings: Settings, job_id: str, prompt: str, options: SubmitOptions) -> Submission:
    for keyword in options.keys() - SubmitOptions.__annotations__.keys():
        raise InvalidInput(unknown("argument", keyword, SubmitOptions.__annotations__))
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}

    def name(option: str) -> str | None:
        return bounds.check_name(option, given[option]) if option in given else None

    prompt = bounds.check_text("prompt", prompt)
    limits, metadata = check_limits(given.get("limits", _NO_LIMITS)), given.get("metadata", {})
    if not isinstance(metadata, Mapping):
        raise InvalidInput(f"The metadata must be a dict, not {type(metadata).__name__}.")
    metadata = bounds.check_json("metadata", dict(cast("Mapping[str, Any]", metadata)), bounds.MAX_METADATA_BYTES)
    if (mode := name("mode")) and not re.fullmatch(SLUG, mode):
        raise InvalidInput(f"{mode!r} is not a mode's name, which is up to 64 letters, digits, '_', '.' and '-'.")
    where = check_where(given["knowledge_filter"], "knowledge_filter") if "knowledge_filter" in given else None
    spec = JobSpec(title=title_of(prompt), metadata=metadata, limits=limits, trace=current_trace())
    if origin := name("forked_from"):
        spec = replace(spec, origin=origin, origin_kind="fork")
    if "delay" in given and "start_at" in given:
        raise InvalidInput("Give delay or start_at, not both.")
    return Submission(
        id=job_id,
        session=name("session") or job_id,
        input=JobInput(prompt=prompt),
        spec=spec,
        agent=name("agent"),
        mode=mode and mode.lower(),
        knowledge=check_collections(given["knowledge"]) if "knowledge" in given else None,
        knowledge_filter=where,
        notebook=name("notebook"),
        retention=bounds.check_seconds("retention", given["retention"]) if "retention" in given else None,
        default_mode=settings.default_mode,
        default_retention=settings.retention_seconds,
        priority=_choice("priority", given.get("priority", "normal"), Priority),
        delay=bounds.check_seconds("delay", given.get("delay", 0)),
        start_at=check_instant("start_at", given["start_at"]) if "start_at" in given else None,
        if_busy=_choice("if_busy", given.get("if_busy", "queue"), IfBusy),
        group=name("group"),
        idempotency_key=name("idempotency_key"),
        key_in_session="session" in given,
    )


def _choice(what: str, value: Any, choices: Any) -> Any:
    if value not in get_args(choices):
        raise InvalidInput(unknown(what, str(value)[:60], get_args(choices)))
    return value


def check_collections(knowledge: object) -> tuple[str, ...]:
    names = cast("Sequence[object]", knowledge) if isinstance(knowledge, list | tuple) else [knowledge]
    if len(names) > bounds.MAX_COLLECTIONS_PER_JOB:
        raise InvalidInput(f"A job can name up to {bounds.MAX_COLLECTIONS_PER_JOB} collections, not {len(names)}.")
    return tuple(dict.fromkeys(bounds.check_name("collection's name", name) for name in names))


def _read_files(files: object, encoding: str | None) -> list[Contents]:
    if not isinstance(files, Mapping):
        raise InvalidInput("files must be a dict from each file's name to its text, bytes or Path.")
    sources = cast("Mapping[str, object]", files)
    if len(sources) > bounds.MAX_FILES_PER_JOB:
        raise InvalidInput(f"A job can bring up to {bounds.MAX_FILES_PER_JOB:,} files, not {len(sources):,}.")
    read: dict[str, Contents] = {}
    room = bounds.MAX_FILE_BYTES_PER_JOB
    for name, source in sources.items():
        if (path := check_path(name)) in read:
            raise InvalidInput(f"Two of the files have the path {path!r}. Rename one.")
        read[path] = _contents_of(path, source, encoding)
        if (room := room - sum(map(len, read[path].blobs.values()))) < 0:
            limit = f"{bounds.MAX_FILE_BYTES_PER_JOB:,} bytes in all, with the text that is read from them"
            raise InvalidInput(f"The files are over the limit of {limit}.")
    return list(read.values())


def _contents_of(name: str, source: object, encoding: str | None) -> Contents:
    if isinstance(source, Contents):  # a schedule's file, which was read when the schedule was set
        return source
    if isinstance(source, str):
        return from_text(name, source)
    if isinstance(source, bytes | bytearray | memoryview):
        return from_bytes(name, bytes(cast("bytes", source)), encoding=encoding)
    if not isinstance(source, os.PathLike):
        raise InvalidInput(f"The file {name!r} must be text, bytes or a Path, not {type(source).__name__}.")
    path = Path(cast("os.PathLike[str]", source))
    try:
        with path.open("rb") as file:
            data = file.read(bounds.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    return from_bytes(name, data, path.name if path.suffix else name, encoding=encoding)


def current_trace() -> dict[str, str]:
    """The caller's W3C trace context, if the application uses OpenTelemetry."""
    carrier: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(carrier)
    return carrier
