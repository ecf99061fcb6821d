"""Copying the files that a child wrote into its parent's workspace."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ...context.log.earlier_files import is_offloaded, stored_size
from ...context.workspace.files import Files
from ...records import (
    CallFinished,
    Event,
    FileWritten,
    InvalidInput,
    JobStarted,
    MessageAdded,
    NotFound,
    UnknownEvent,
    UnsupportedVersion,
)
from ...records.bounds import MAX_FILE_BYTES_PER_JOB, MAX_FILES_PER_JOB
from ...records.context_events import Rewound
from ...records.errors import NoRoom
from ...records.transitions import StoredJob
from ...stores.bundle import Stores
from ...stores.outages import retry_on_outage
from ...stores.protocols.refusals import refusal
from ...stores.protocols.sessions import READ_PAGE, SessionStore
from .result_files import StoredFiles

NAMED_PATHS = 10
"""How many paths a line about files that did not come back names."""


@dataclass
class ChildFiles(StoredFiles):
    """A child's files, stored in its parent's session."""

    given: dict[str, FileWritten] = field(default_factory=dict[str, FileWritten])
    """The copies that the child started with, by path."""

    def add_to(self, result: CallFinished, files: Files) -> CallFinished:
        """Also warn of each file that replaces a version which the child never saw, such as a sibling's."""
        latest = files.latest(offloaded=any(is_offloaded(each.path) for each in self.written))
        warnings: list[str] = []
        for written in self.written:
            version, current = latest.get(written.path, (0, written))
            if not _same(current, written) and not _same(current, self.given.get(written.path)):
                warnings.append(
                    f"[This sub-agent had not seen version {version} of {written.path}, so version {version + 1} "
                    "lacks what that one added. Both are kept. If you need both, read each version and merge them.]"
                )
        result = super().add_to(result, files)
        return replace(result, content="\n".join([result.content, *warnings]))


@dataclass
class ChildWrites:
    """What a child's log says of its files."""

    given: dict[str, FileWritten]
    changed: list[FileWritten]
    """The last version of each file that it wrote."""


async def read_writes(store: SessionStore, child: StoredJob) -> ChildWrites:
    """Leaves out offloaded texts, and copies that are as the child got them. Raises NotFound."""
    given, latest, started, last_path = dict[str, FileWritten](), dict[str, FileWritten](), False, ""
    async for event in _events(store, child):
        match event:
            case FileWritten():
                (latest if started else given)[last_path := event.path] = event
            case JobStarted():
                started = True
            case CallFinished(path=str(path)) | MessageAdded(path=str(path)):
                latest.pop(path, None)
            case Rewound() if last_path.startswith("inputs/message-") and is_offloaded(last_path):
                latest.pop(last_path, None)  # this event does not name its file
            case UnknownEvent() if event.tag.startswith(FileWritten.type):
                raise UnsupportedVersion(
                    f"A newer Airwing wrote the files of job {child.info.id}. Upgrade the workers."
                )
            case _:
                pass
    return ChildWrites(given, [file for path, file in latest.items() if not _same(file, given.get(path))])


async def _events(store: SessionStore, job: StoredJob) -> AsyncGenerator[Event]:
    """An ended job's events. Only one page is in memory at a time."""
    position = max(job.first - 1, 0)
    while count := min(READ_PAGE, job.last - position):
        if not (page := await retry_on_outage(partial(store.read, job.scope, position, count))):
            raise refusal("no_job", job.info.id)
        position += len(page)
        for event in page:
            yield event


async def copy_back(stores: Stores, scope: str, writes: ChildWrites, target: Files) -> ChildFiles:
    """Store the blobs of the child's `scope` in `target`. A file that is refused does not keep the others out."""
    source, saved = Files(stores.blobs, scope), ChildFiles(given=writes.given)
    refused: dict[str, list[FileWritten]] = {}  # by reason
    copied = 0

    def copy(file: FileWritten, size: int) -> FileWritten:
        stores.require_room(size, copied)  # many small blobs are one large write
        return target.put(source.contents(file))

    async def copy_within_limits(file: FileWritten, size: int) -> FileWritten:
        if len(saved.written) >= MAX_FILES_PER_JOB or copied + size > MAX_FILE_BYTES_PER_JOB:
            limit = f"{MAX_FILES_PER_JOB:,} files and {MAX_FILE_BYTES_PER_JOB:,} bytes"
            raise InvalidInput(f"A sub-agent can return up to {limit}.")
        return await retry_on_outage(lambda: asyncio.to_thread(copy, file, size))

    for file in writes.changed:  # one at a time, so that only one file's bytes are in memory
        size = stored_size(file)
        try:
            saved.written.append(await copy_within_limits(file, size))
            copied += size
        except NotFound:
            refused.setdefault("The contents are no longer stored.", []).append(file)
        except (InvalidInput, NoRoom) as error:
            no_room = isinstance(error, NoRoom) or isinstance(error.__cause__, NoRoom)  # its text varies by file
            refused.setdefault("The file store has no room for them." if no_room else str(error), []).append(file)
    saved.refusals = [not_saved(files, why) for why, files in refused.items()]
    return saved


def not_saved(files: Sequence[FileWritten], why: str) -> str:
    """Tells the model of files that stayed in the child's workspace."""
    more = f" and {len(files) - NAMED_PATHS:,} more" if len(files) > NAMED_PATHS else ""
    paths = ", ".join(file.path for file in files[:NAMED_PATHS])
    return f"[The sub-agent wrote files that were not saved in your workspace: {paths}{more}. {why}]"


def _same(file: FileWritten, other: FileWritten | None) -> bool:
    return other is not None and (file.blob, file.original) == (other.blob, other.original)
