"""The replicas' folders on this host: their locks, their health and their removal.

`<data folder>/knowledge/<collection id>-v<INDEX_VERSION>/` holds `lock`, `owner`, `checked` and tantivy's `index/`.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import struct
import time
import zlib
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...protocols.documents import DocumentStore

# Increase it with any change to the schema, the chunking or the terms.
INDEX_VERSION = 3
# A replica is removed after this long if no process that uses its store has run `prune`.
ABANDONED_SECONDS = 30 * 86_400

_SEGMENT_EXTENSIONS = ("idx", "term", "pos", "store", "fast", "fieldnorm")

Stamps = dict[str, list[int]]

_held_locks: set[int] = set()


def _close_inherited_locks() -> None:
    """A forked child shares its parent's locks, and would keep them after the parent's death."""
    while _held_locks:
        os.close(_held_locks.pop())


os.register_at_fork(after_in_child=_close_inherited_locks)


class IndexFolder:
    """The folder of one collection's replica, which all processes of the host share."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.index = path / "index"
        self.owner = path / "owner"

    @classmethod
    def of(cls, root: Path, collection_id: str) -> IndexFolder:
        return cls(root / f"{collection_id}-v{INDEX_VERSION}")

    @contextmanager
    def locked(self, *, wait: bool = True) -> Generator[None]:
        """Lock out all other threads and processes. Without `wait`, raise BlockingIOError if it is locked."""
        while True:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.mkdir(mode=0o700, exist_ok=True)
            try:
                lock = os.open(self.path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
            except FileNotFoundError:
                continue
            _held_locks.add(lock)
            holder = os.getpid()
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                if os.fstat(lock).st_nlink:  # else the folder was removed while we waited
                    yield
                    return
            finally:
                if holder == os.getpid():
                    fcntl.flock(lock, fcntl.LOCK_UN)
                    _held_locks.discard(lock)
                    os.close(lock)

    def prepare(self, owner: str) -> None:
        self.owner.write_text(owner, "utf-8")
        self.index.mkdir(exist_ok=True)
        # Our lock is enough. tantivy's own may still be held by a child that was forked during a write.
        for name in (".tantivy-writer.lock", ".tantivy-meta.lock"):
            (self.index / name).unlink(missing_ok=True)

    def stamps(self) -> Stamps:
        """The size and time of each file of the last commit. A killed writer's half-written ones are left out."""
        if not (meta := self.index / "meta.json").exists():
            return {}
        names: list[str] = []
        for segment in json.loads(meta.read_bytes())["segments"]:
            deletes = [f"{segment['deletes']['opstamp']}.del"] if segment["deletes"] else []
            names += (f"{segment['segment_id'].replace('-', '')}.{kind}" for kind in (*_SEGMENT_EXTENSIONS, *deletes))
        return {name: self._stamp(name) for name in names}

    def _stamp(self, name: str) -> list[int]:
        try:
            stat = os.stat(f"{self.index}/{name}")  # noqa: PTH116 (a search makes a hundred of these calls)
        except OSError:
            return []
        return [stat.st_size, stat.st_mtime_ns]

    def untouched(self, stamps: Stamps) -> bool:
        """Whether none of these files was written to. A deleted file stays readable while it is open."""
        return all(self._stamp(name) in (stamp, []) for name, stamp in stamps.items())

    def merging(self) -> bool:
        """Whether a segment is being written that the last commit does not have."""
        return not {path.name for path in self.index.glob("*.store")} <= self.stamps().keys()

    def check(self) -> None:
        """Raise if a file that is new or was touched fails its checksum, which tantivy never reads."""
        stamps, record = self.stamps(), self.path / "checked"
        try:
            checked: Stamps = dict(json.loads(record.read_bytes()))
        except (OSError, ValueError, TypeError):
            checked = {}
        if stamps != checked:
            for name, stamp in stamps.items():
                if stamp != checked.get(name):
                    _check_file(self.index / name)
            record.write_text(json.dumps(stamps))

    def clear(self) -> None:
        shutil.rmtree(self.index, ignore_errors=True)

    def remove(self, *, wait: bool = False) -> None:
        """Remove the folder. Without `wait`, leave one that is in use just now to the next `prune`."""
        with suppress(OSError):
            if self.path.exists():
                with self.locked(wait=wait):
                    self.clear()
                    shutil.rmtree(self.path)


def _check_file(path: Path) -> None:
    """A tantivy file ends in JSON that holds the CRC-32 of all before it, the JSON's length, and four magic bytes."""
    with path.open("rb") as file:
        end = file.seek(-8, os.SEEK_END)
        (length,) = struct.unpack("<I", file.read(4))
        left = file.seek(end - length)
        expected, crc = json.loads(file.read(min(length, 1_000)))["crc"], 0
        file.seek(0)
        while data := file.read(min(left, 1 << 20)):
            crc, left = zlib.crc32(data, crc), left - len(data)
    if crc != expected:
        raise ValueError(f"{path.name} fails its checksum")


def prune(root: Path, documents: DocumentStore) -> None:
    # Folders are listed first, so that a collection that is made meanwhile is not taken for a deleted one.
    folders = [IndexFolder(path) for path in root.glob("[0-9a-f]" * 32 + "-v[0-9]*")]
    live = set(documents.collections().values()) if folders else set[str]()
    for folder in folders:
        collection_id = folder.path.name.rpartition("-v")[0]
        with suppress(OSError):
            if collection_id in live and folder.path == IndexFolder.of(root, collection_id).path:
                os.utime(folder.path)
                continue
            deleted = collection_id not in live and folder.owner.exists()
            deleted = deleted and folder.owner.read_text("utf-8", "replace") == documents.location
            if deleted or time.time() - folder.path.stat().st_mtime > ABANDONED_SECONDS:
                folder.remove()
