"""What a replay keeps of its original. It is stored with the replay's files, so the original may be deleted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar

from ...records import CallDecided, CallFinished, FileWritten, MessageAdded, NotFound, StateChanged
from ...records.codec import digest, dump, load
from ...records.queries import metadata_term
from ...records.replays import ComparedJob
from ...records.usage import Usage
from ..protocols.blobs import BlobStore


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordedCall:
    """A call that had a result, and all that was logged with that."""

    key: str
    """See `call_key`."""
    result: CallFinished
    whole: FileWritten | None = None
    """The result's whole text, where that was offloaded."""
    files: tuple[FileWritten, ...] = ()
    state: tuple[StateChanged, ...] = ()
    messages: tuple[MessageAdded, ...] = ()
    decision: CallDecided | None = None
    slept: float | None = None
    by_child: bool = False
    had_effect: bool = False
    """A rewind lists it among the calls whose effects stand."""


@dataclass(frozen=True, slots=True)
class RecordedMessage:
    """A steering message, and the steps that the job had taken when it read it. -1 is before its prompt."""

    steps: int
    text: str
    path: str | None = None
    """Its file, where it was offloaded."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Recording:
    """What workers need of the original: the calls of the job and of its descendants, and the job's messages."""

    calls: tuple[RecordedCall, ...]
    messages: tuple[RecordedMessage, ...]
    prompt_path: str | None = None
    """The prompt's file, where that was offloaded."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Original:
    """What a comparison needs of the original."""

    prompt: str
    job: ComparedJob
    child_usage: dict[str, list[Usage]]
    """What each sub-agent spent, by the `call_key` of the call that started it."""


R = TypeVar("R", Recording, Original)

_BLOBS: dict[type, str] = {Recording: "replay-recording", Original: "replay-original"}


def call_key(name: str, arguments: dict[str, Any]) -> str:
    """The same for two calls of one tool whose arguments are equal as JSON."""
    return digest(metadata_term(name, arguments))


def as_blobs(*records: Recording | Original) -> dict[str, bytes]:
    return {_BLOBS[type(record)]: dump(record) for record in records}


def read_record(blobs: BlobStore, scope: str, kind: type[R]) -> R:
    """Blocks."""
    if (data := blobs.get(scope, _BLOBS[kind])) is None:
        raise NotFound("The blob store has lost what this replay recorded of its original. Replay that again.")
    return load(kind, data)
