"""The versions of a session's files, with their contents in a blob store."""

from __future__ import annotations

import codecs
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice
from typing import Any, TypeVar, cast

from ...records import Event, FileWritten, InvalidInput, NotFound, ToolError
from ...records.bounds import MAX_FILE_BYTES
from ...records.errors import NoRoom
from ...records.events import UNSTAMPED
from ...records.jobs import Record
from ...stores.outages import unwrapped
from ...stores.protocols.blobs import BlobStore, RoomCheck, assume_room, reads_many
from ...stores.queue.contents import Contents, blob_sizes, from_bytes, from_text
from ..log.earlier_files import EarlierFiles, is_offloaded, stored_size

E = TypeVar("E", bound=Event)

MAX_VERSIONS = 100_000
MAX_WORKSPACE_BYTES = 2 << 30
CACHED_CHARS = 8 << 20
"""How much text stays in memory, beside the file that was read last."""
_SLICE_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class FileInfo(Record):
    """One version of a file. Versions count from 1, and `size` is that of the file's own bytes, not of its text."""

    path: str
    version: int
    size: int
    media_type: str = "text/plain"
    has_text: bool = True
    """False for an image, a scan or a file that no reader can read."""


def info_of(written: FileWritten, version: int) -> FileInfo:
    size = written.original_size if written.original else written.size
    return FileInfo(written.path, version, size, written.media_type or "text/plain", written.has_text)


def summary_of(info: FileInfo) -> str:
    """A file's size for a model, with its type if there is no text to read."""
    return f"{info.size} bytes" if info.has_text else f"{info.size} bytes of {info.media_type}, no text"


def can_be_shown(written: FileWritten) -> bool:
    """Whether it is an image, or a PDF that has no text."""
    return not written.has_text and written.media_type.startswith(("image/", "application/pdf"))


class WriteRefused(InvalidInput, ToolError):
    """The workspace or the blob store has no room for a file. A tool that lets it pass tells the model why."""


class Files:
    """The versions of each path and their contents. Its lock is never held over I/O, so the event loop may take it."""

    def __init__(self, blobs: BlobStore, scope: str, require_room: RoomCheck = assume_room) -> None:
        self._blobs, self._scope, self._require_room = blobs, scope, require_room
        self._lock = threading.Lock()
        self._earlier = EarlierFiles()
        self._versions: dict[str, list[FileWritten]] = {}
        """Those that follow the earlier ones."""
        self._count = self._bytes = 0  # of the versions, and of the reserved writes
        self._reserved: Counter[tuple[str, str, str]] = Counter()
        self._untaken: list[FileWritten] = []
        self._untaken_bytes = 0
        self._in_flight: Counter[tuple[str, str, str]] = Counter()
        self._cache: dict[str, str] = {}
        self._cached_chars = 0

    def start_from(self, earlier: EarlierFiles) -> None:
        """Take a snapshot's files, before any other."""
        self._earlier, self._count, self._bytes = earlier, earlier.saved.versions, earlier.saved.size

    def store(self, path: str, content: str | bytes) -> FileWritten:
        """Put text, or bytes and their text, in the blob store. It is a version once the event is added or applied."""
        self._check_room(min(len(content), MAX_FILE_BYTES))  # before the work of encoding or reading it
        return self.put(from_text(path, content) if isinstance(content, str) else from_bytes(path, content))

    def put(self, contents: Contents) -> FileWritten:
        written = contents.written
        self.reserve(written)
        try:
            if self._untaken_bytes or written.original:  # a call's many small blobs are one large write
                self._require_room(stored_size(written), self._untaken_bytes)
            for name, data in contents.blobs.items():
                self._blobs.put(self._scope, name, data)
        except BaseException as error:
            with self._lock:
                self._reserved -= Counter([_key(written)])
                self._count, self._bytes = self._count - 1, self._bytes - stored_size(written)
            if isinstance(error, NoRoom):
                raise WriteRefused(str(error)) from error
            raise
        return written

    def reserve(self, written: FileWritten) -> None:
        """Count a write toward the limits before it is a version, so that concurrent writes cannot pass them."""
        with self._lock:
            self._check_room(stored_size(written))
            self._reserved[_key(written)] += 1
            self._count, self._bytes = self._count + 1, self._bytes + stored_size(written)

    def _check_room(self, size: int) -> None:
        if self._count >= MAX_VERSIONS or self._bytes + size > MAX_WORKSPACE_BYTES:
            raise WriteRefused(
                f"The workspace is full: it holds up to {MAX_VERSIONS:,} versions of files and "
                f"{MAX_WORKSPACE_BYTES:,} bytes in all. Go on in a new session."
            )

    def add(self, written: FileWritten) -> FileInfo:
        """A tool's write, which can be read at once and is logged with the tool's result."""
        earlier = self._earlier.count(written.path)
        with self._lock:
            self._untaken.append(written)
            self._untaken_bytes += stored_size(written)
            return info_of(written, earlier + self._append(written))

    def add_taken(self, written: FileWritten) -> int:
        """A write that is about to be logged, and its version. It goes before the writes of a tool that still runs."""
        earlier = self._earlier.count(written.path)
        with self._lock:
            self._in_flight[_key(written)] += 1
            version = self._append(written) - sum(other.path == written.path for other in self._untaken)
            versions = self._versions[written.path]
            versions.insert(version - 1, versions.pop())
            return earlier + version

    def take(self) -> list[FileWritten]:
        with self._lock:
            taken, self._untaken, self._untaken_bytes = self._untaken, [], 0
            self._in_flight.update(map(_key, taken))
            return taken

    def undo(self) -> None:
        """Forget the writes that have not been taken."""
        with self._lock:
            for written in self._untaken:
                if versions := [kept for kept in self._versions.pop(written.path) if kept is not written]:
                    self._versions[written.path] = versions
                self._count, self._bytes = self._count - 1, self._bytes - stored_size(written)
            self._untaken, self._untaken_bytes = [], 0

    def apply(self, written: FileWritten) -> None:
        """A write from the log, which is new unless it was taken from here."""
        with self._lock:
            if _key(written) in self._in_flight:
                self._in_flight -= Counter([_key(written)])
            else:
                self._append(written)

    def _append(self, written: FileWritten) -> int:
        (versions := self._versions.setdefault(written.path, [])).append(written)
        if _key(written) in self._reserved:
            self._reserved -= Counter([_key(written)])
        else:
            self._count, self._bytes = self._count + 1, self._bytes + stored_size(written)
        return len(versions)

    def latest(self, *, offloaded: bool = True) -> dict[str, tuple[int, FileWritten]]:
        """Each path's last version and its number, in the order in which the paths were made.

        Without the offloaded texts, it never has to read the log.
        """
        latest = self._earlier.latest(offloaded=offloaded)
        with self._lock:
            for path, versions in self._versions.items():
                if offloaded or not is_offloaded(path):
                    latest[path] = latest.get(path, (0,))[0] + len(versions), versions[-1]
        return latest

    def has(self, path: str) -> bool:
        return path in self._versions or self._earlier.count(path) > 0

    def find(self, path: str, version: int | None) -> FileWritten:
        with self._lock:
            versions = self._versions.get(path, [])
        if versions and version is None:
            return versions[-1]
        earlier = self._earlier.count(path)
        if not (count := earlier + len(versions)):
            paths = list(islice(reversed(self.latest()), 2_000))
            name = path.rpartition("/")[2].casefold()
            near = [known for known in paths if known.rpartition("/")[2].casefold() == name]
            if near := near[:3] or get_close_matches(path, paths):
                raise NotFound(f"There is no file {path!r}. Did you mean {' or '.join(map(repr, near))}?")
            known = f"The latest files are {', '.join(map(repr, paths[:10]))}." if paths else "The workspace is empty."
            raise NotFound(f"There is no file {path!r}. {known}")
        version = count if version is None else version
        if type(version) is not int or not 1 <= version <= count:
            raise NotFound(f"{path!r} has no version {version!r:.40}. Its versions are 1 to {count}.")
        return versions[version - earlier - 1] if version > earlier else self._earlier.get(path, version)

    def version_of(self, written: FileWritten) -> int:
        """The number of what `find` gave as a path's last version."""
        earlier = self._earlier.count(written.path)
        with self._lock:
            versions = self._versions.get(written.path, ())
            return earlier + next((number for number, kept in enumerate(versions, 1) if kept is written), 0)

    def text(self, written: FileWritten) -> str:
        if (text := self._cache.get(written.blob)) is None:
            text = _decode(self._get(written, written.blob))
        with self._lock:
            self._cached_chars -= len(self._cache.pop(written.blob, ""))
            while self._cached_chars > CACHED_CHARS:
                self._cached_chars -= len(self._cache.pop(next(iter(self._cache))))
            self._cache[written.blob] = text
            self._cached_chars += len(text)
        return text

    def data(self, written: FileWritten) -> bytes:
        """The file's own bytes. Blocks, and is not cached. Raises NotFound."""
        return self._get(written, written.original or written.blob)

    def data_of_many(self, files: Sequence[FileWritten]) -> list[bytes | None]:
        """As `data`, in few round trips where the store can. None for a file that is no longer stored."""
        blobs = [(f.original, f.original_size) if f.original else (f.blob, f.size) for f in files]
        if reads_many(unwrapped(self._blobs)):
            return cast("Any", self._blobs)._get_many(self._scope, blobs)
        return [self._blobs.get(self._scope, name) for name, _ in blobs]

    def contents(self, written: FileWritten) -> Contents:
        """The file as it is stored, for a copy in another session."""
        return Contents(unstamped(written), {name: self._get(written, name) for name in blob_sizes(written)})

    def _get(self, written: FileWritten, blob: str) -> bytes:
        if (data := self._blobs.get(self._scope, blob)) is None:
            raise NotFound(f"The contents of {written.path!r} are no longer in the blob store.")
        return data


def unstamped(event: E) -> E:
    """A copy that can be logged anew."""
    return replace(event, id="", job_id="", time=UNSTAMPED)


def _key(written: FileWritten) -> tuple[str, str, str]:
    return written.path, written.blob, written.original


def _decode(data: bytes) -> str:
    pieces = (data[start : start + _SLICE_BYTES] for start in range(0, len(data), _SLICE_BYTES))
    text = ""
    for piece in codecs.iterdecode(pieces, "utf-8", "replace"):
        text += piece  # CPython grows it in place, where a join would copy it all in one go
    return text
