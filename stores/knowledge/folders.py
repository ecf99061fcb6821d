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

from ..documents import DocumentStore

# Raise it with any change to the schema, the chunks or the words.
INDEX_VERSION = 1
# When a replica that no process of its own store looks after is removed.
ABANDONED_SECONDS = 30 * 86_400

Stamps = dict[str, list[int]]

_held: set[int] = set()


def _let_go() -> None:
    """A forked child shares its parent's locks, and would keep them after the parent's death."""
    while _held:
        os.close(_held.pop())


os.register_at_fork(after_in_child=_let_go)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.index = path / "index"
        self.owner = path / "owner"

    @classmethod
    def of(cls, root: Path, collection_id: str) -> Folder:
        return cls(root / f"{collection_id}-v{INDEX_VERSION}")

    @contextmanager
    def locked(self, *, wait: bool = True) -> Generator[None]:
        """Keep out all other threads and processes. Without `wait`, raise BlockingIOError if one is in."""
        while True:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.mkdir(mode=0o700, exist_ok=True)
            try:
                lock = os.open(self.path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
            except FileNotFoundError:
                continue
            _held.add(lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                if os.fstat(lock).st_nlink:  # else the folder was removed while we waited
                    yield
                    return
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)
                _held.discard(lock)
                os.close(lock)

    def prepare(self, owner: str) -> None:
        self.owner.write_text(owner, "utf-8")
        self.index.mkdir(exist_ok=True)
        # Ours is the lock that counts. tantivy's own may live on in a child that was forked during a write.
        for name in (".tantivy-writer.lock", ".tantivy-meta.lock"):
            (self.index / name).unlink(missing_ok=True)

    def stamps(self) -> Stamps:
        """The size and time of each file of the index."""
        try:
            with os.scandir(self.index) as entries:
                files = [(entry.name, entry.stat()) for entry in entries if not entry.name.startswith(".")]
        except OSError:
            return {}
        return {name: [stat.st_size, stat.st_mtime_ns] for name, stat in files}

    def check(self) -> Stamps:
        """Raise ValueError if a file that is new or was touched fails its checksum, which tantivy never reads."""
        stamps, record = self.stamps(), self.path / "checked"
        try:
            checked: Stamps = dict(json.loads(record.read_bytes()))
        except (OSError, ValueError, TypeError):
            checked = {}
        if stamps and stamps != checked:
            for segment in json.loads((self.index / "meta.json").read_bytes())["segments"]:
                # A killed writer's half-written files belong to no segment, or to no commit's deletions.
                stem, deletes = segment["segment_id"].replace("-", ""), segment["deletes"]
                kinds = ["idx", "term", "pos", "store", "fast", "fieldnorm"]
                for name in (
                    f"{stem}.{kind}" for kind in ([*kinds, f"{deletes['opstamp']}.del"] if deletes else kinds)
                ):
                    if name not in stamps or stamps[name] != checked.get(name):
                        _check_file(self.index / name)
            record.write_text(json.dumps(stamps))
        return stamps

    def clear(self) -> None:
        shutil.rmtree(self.index, ignore_errors=True)

    def remove(self) -> None:
        """Remove the folder, unless it is in use just now."""
        with suppress(OSError):
            if self.path.exists():
                with self.locked(wait=False):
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
    folders = [Folder(path) for path in root.glob("*-v*")]
    live = set(documents.collections().values()) if folders else set[str]()
    for folder in folders:
        collection_id = folder.path.name.rpartition("-v")[0]
        with suppress(OSError):
            if collection_id in live and folder.path == Folder.of(root, collection_id).path:
                os.utime(folder.path)
                continue
            deleted = collection_id not in live and folder.owner.exists()
            deleted = deleted and folder.owner.read_text("utf-8", "replace") == documents.location
            if deleted or time.time() - folder.path.stat().st_mtime > ABANDONED_SECONDS:
                folder.remove()
