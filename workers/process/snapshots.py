"""A snapshot's stored form: what a claim needs of a log's first events, as compressed JSON."""

from __future__ import annotations

import hashlib
import zlib
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

from ...context.engine import SavedEngine
from ...records import Event, KnowledgeFiltered
from ...records.codec import dump, load
from ...records.log import LOGGED
from ..loop.state import JobState

SNAPSHOT_VERSION = 2
"""Raise it when a snapshot's fields change, or what the fold makes of an event, or the estimate of tokens."""
MAX_JSON_BYTES = 16 << 20
MAX_STORED_BYTES = 2 << 20


@dataclass
class Snapshot:
    """Where a session stood after one event."""

    anchor: str
    """A hash of that event. A log that was restored from a backup and has grown again has another in its place."""
    engine: SavedEngine
    filtered: KnowledgeFiltered | None
    """The latest one."""
    job_id: str
    job: JobState
    """With `job_id`, the job that was running."""

    @property
    def position(self) -> int:
        return self.engine.fold.position


def anchor_of(event: Event) -> str:
    """Covers the event's position, job and time too."""
    return hashlib.sha256(event.type.encode() + dump(event)).hexdigest()


def pack(json: bytes) -> bytes | None:
    """The stored form of a dumped `Snapshot`, unless it is too large. Blocks."""
    if len(json) > MAX_JSON_BYTES:
        return None
    data = _header() + zlib.compress(json, 1)
    return data if len(data) <= MAX_STORED_BYTES else None


def unpack(data: bytes) -> Snapshot | None:
    """None for another version's. Raises if it is corrupt, which zlib's checksum shows."""
    return load(Snapshot, zlib.decompress(data[len(_header()) :])) if data.startswith(_header()) else None


@cache
def _header() -> bytes:
    """It names the known events, so that a newer worker's snapshot cannot hide one that this worker would misread."""
    tags = " ".join(sorted(f"{kind.type}/{kind.version}" for kind in LOGGED))
    return f"{SNAPSHOT_VERSION} {version('airwing')} {hashlib.sha256(tags.encode()).hexdigest()[:16]}\n".encode()
