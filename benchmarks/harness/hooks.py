"""The hooks of `overhead.py`. Each counts its calls in a file in the worker's folder, which costs no system call."""

from __future__ import annotations

import mmap
import threading
from pathlib import Path

from airwing.workers import Blocked, Hook, Redact

_FILE = "hook-calls"


def hook_calls(worker_folder: Path) -> int:
    path = worker_folder / _FILE
    return memoryview(path.read_bytes()).cast("Q")[0] if path.exists() else 0


class _Counter:
    """A number in a memory-mapped file."""

    def __init__(self) -> None:
        with Path(_FILE).open("a+b") as file:
            file.truncate(8)
            self._cell, self._lock = memoryview(mmap.mmap(file.fileno(), 8)).cast("Q"), threading.Lock()

    def add(self) -> None:
        with self._lock:  # a sync hook runs on threads
            self._cell[0] += 1


class RedactCards(Redact):
    """The hook that Airwing ships. It is sync, and reads the prompt and each result."""

    def __init__(self) -> None:
        super().__init__({"card": r"\b\d{4}(?:[ -]?\d{4}){3}\b"})
        self._calls = _Counter()

    def on_input(self, ctx, text, source):
        self._calls.add()
        return super().on_input(ctx, text, source)


class AllowTools(Hook):
    """An async hook that checks each tool call."""

    def __init__(self) -> None:
        self._calls = _Counter()

    async def around_call(self, ctx, call, proceed):
        self._calls.add()
        if call.name != "lookup":
            raise Blocked("Only lookup is allowed.")
        return await proceed(call)
