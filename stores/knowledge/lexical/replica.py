"""Keeps one collection's local index up to date before each query, and rebuilds it when it is damaged."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from tantivy import Searcher

from ....records import AirwingError, StoreUnavailable
from ....records.metadata import Filter
from ...protocols.documents import DocumentStore, Head
from .folders import IndexFolder, Stamps
from .index import Index, Layout
from .view import View

if TYPE_CHECKING:
    from ..vectors.matrix import Matrix

T = TypeVar("T")

log = logging.getLogger("airwing.knowledge")

# How long a process may go on writing during its merges, before it unlocks for the host's other processes.
_RESUME_SECONDS = 5
_POLL_SECONDS = 0.02
# How long a process leaves a disk alone that could not hold the index, since each try may cost a whole build.
_DISK_RETRY_SECONDS = 300
_REBUILDING = "Rebuilding the index of collection %r, which is damaged: %s"


class _Snapshot(NamedTuple):
    """A searcher, with the feed position and the state of the files at which it was opened."""

    head: Head
    searcher: Searcher
    matrix: Matrix | None
    folder: IndexFolder | None
    stamps: Stamps

    def is_current(self, head: Head) -> bool:
        # The files are mapped into memory, where reading one that has been cut short would kill the process.
        intact = self.matrix is None or self.matrix.intact()
        return self.head == head and intact and (self.folder is None or self.folder.untouched(self.stamps))


@dataclass(frozen=True, slots=True)
class _LockedIndex:
    """An open index, and the lock on its folder."""

    index: Index
    folder: IndexFolder
    lock: ExitStack
    until: float


class Replica:
    """This process's access to one collection's index. Safe across threads. A forked child makes its own."""

    def __init__(self, documents: DocumentStore, name: str, root: Path | None, layout: Layout) -> None:
        self._documents, self._name, self._root, self._layout = documents, name, root, layout
        self._lock = threading.Lock()
        self._snapshot: _Snapshot | None = None
        self._in_memory: Index | None = None
        self._retry_disk_at = 0.0
        self._handoff: list[_LockedIndex] = []  # at most one, shared with the merge thread

    def query(self, where: Filter, run: Callable[[View], T]) -> T | None:
        """Call `run` with a view that has every write so far. None if there is no collection."""
        rebuild = False
        while True:
            if (head := self._documents.head(self._name)) is None:
                self.release()
                return None
            try:
                snapshot = self._snapshot_at(head, rebuild)
                return run(View(head, snapshot.searcher, snapshot.matrix, where))
            except BaseException as error:
                if not is_damage(error):
                    raise
                if rebuild:
                    raise StoreUnavailable(f"Cannot build the index of collection {self._name!r}: {error}") from error
                log.warning(_REBUILDING, self._name, error)
                rebuild = True

    def release(self, live_id: str | None = None) -> None:
        """Close the index and remove its files, unless it belongs to the collection `live_id`."""
        if (snapshot := self._snapshot) and snapshot.head.id != live_id:
            self._snapshot = self._in_memory = None
            if snapshot.folder:
                snapshot.folder.remove()

    def _snapshot_at(self, head: Head, rebuild: bool) -> _Snapshot:
        if not rebuild and (snapshot := self._snapshot) and snapshot.is_current(head):
            return snapshot
        with self._lock:
            if not rebuild and (snapshot := self._snapshot) and snapshot.is_current(head):
                return snapshot
            self.release(head.id)
            snapshot = self._snapshot = self._update(head, rebuild)
            return snapshot

    def _update(self, head: Head, rebuild: bool) -> _Snapshot:
        """Update the index on disk, or else rebuild it there, or else keep it in memory."""
        if self._root is None or time.monotonic() < self._retry_disk_at:
            return self._from_memory(head, rebuild)
        failure = ""
        for anew in (True,) if rebuild else (False, True):
            try:
                snapshot = self._on_disk(IndexFolder.of(self._root, head.id), head, anew)
            except BaseException as error:
                if not is_damage(error):
                    raise
                failure = failure or str(error)
            else:
                if failure:
                    log.warning(_REBUILDING, self._name, failure)
                self._in_memory = None
                return snapshot
        first = self._in_memory is None
        snapshot = self._from_memory(head, rebuild)  # if this fails too, the disk was not the cause
        self._retry_disk_at = time.monotonic() + _DISK_RETRY_SECONDS
        if first:
            log.warning(
                "Cannot write to %s (%s), so this process keeps the index of collection %r in memory. "
                "Free some space there, or set AIRWING_DATA_DIR to a folder that it can write to.",
                *(self._root, failure, self._name),
            )
        return snapshot

    def _on_disk(self, folder: IndexFolder, head: Head, rebuild: bool) -> _Snapshot:
        locked = self._resume(head, rebuild) or self._open(folder, head, rebuild)
        handoff = [locked]
        try:
            snapshot = self._catch_up(locked.index, head, locked.folder)
            self._handoff = handoff  # not after a failure, which may leave half a page in the writer
            return snapshot
        except BaseException as error:
            if rebuild and is_damage(error):
                folder.clear()  # half an index would keep the disk full
            raise
        finally:
            # A merge can take seconds and the answer does not need it, so a thread takes over the lock.
            threading.Thread(target=_unlock_after_merges, args=(locked, handoff), name="airwing-merge").start()

    def _resume(self, head: Head, rebuild: bool) -> _LockedIndex | None:
        """Take the locked index back from the merge thread, if that still has it."""
        snapshot = self._snapshot
        if rebuild or not snapshot or not snapshot.is_current(replace(head, cursor=snapshot.head.cursor)):
            return None
        return _take(self._handoff)

    def _open(self, folder: IndexFolder, head: Head, rebuild: bool) -> _LockedIndex:
        with ExitStack() as stack:
            stack.enter_context(folder.locked())
            if rebuild:
                folder.clear()
            folder.prepare(self._documents.location)
            folder.check()
            index = Index(folder.index, head, self._layout)
            return _LockedIndex(index, folder, stack.pop_all(), time.monotonic() + _RESUME_SECONDS)

    def _from_memory(self, head: Head, rebuild: bool) -> _Snapshot:
        index = self._in_memory
        if rebuild or index is None or not index.suits(head):
            index = self._in_memory = Index(None, head, self._layout)
        try:
            return self._catch_up(index, head, None)
        except BaseException:
            if head.embedding_model:  # its rows may be ahead of its last commit, or belong to a rebuild
                self._in_memory = None
            raise
        finally:
            index.close_writer()

    def _catch_up(self, index: Index, head: Head, folder: IndexFolder | None) -> _Snapshot:
        index.follow(self._documents, self._name, head)
        stamps = folder.stamps() if folder else {}
        return _Snapshot(replace(head, cursor=index.cursor or ""), index.searcher, index.matrix, folder, stamps)


def _take(handoff: list[_LockedIndex]) -> _LockedIndex | None:
    """Take the locked index. `pop` is atomic, so only one of the threads that try gets it."""
    with suppress(IndexError):
        return handoff.pop()
    return None


def _unlock_after_merges(locked: _LockedIndex, handoff: list[_LockedIndex]) -> None:
    """Unlock the folder when its merges are done, unless a search takes the locked index back first."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        while handoff and locked.index.may_be_merging and time.monotonic() < locked.until:
            time.sleep(_POLL_SECONDS)
            if not locked.folder.merging():
                break
    if _take(handoff):
        with locked.lock:
            try:
                locked.index.close_writer()
                locked.folder.check()
            except BaseException as error:
                if not is_damage(error):  # the next to open the index repairs any damage
                    raise


def is_damage(error: BaseException) -> bool:
    """tantivy raises ValueError, or a panic, which is not an Exception and whose class cannot be imported."""
    if isinstance(error, AirwingError | ConnectionError | TimeoutError):
        return False
    return isinstance(error, ValueError | OSError | LookupError | TypeError) or type(error).__name__ == "PanicException"
