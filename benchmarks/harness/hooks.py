"""The hooks of `overhead.py`. Each counts its calls in a file in the worker's folder, which costs no system call."""

from __future__ import annotations

import mmap
import re
import threading
from pathlib import Path

from airwing.workers import Blocked, Hook, Redact

_FILE = "hook-calls"
_CARD = r"\b\d{4}(?:[ -]?\d{4}){3}\b"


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


class _CountedPattern:
    def __init__(self, pattern: str) -> None:
        self._pattern, self._calls = re.compile(pattern), _Counter()

    def sub(self, replacement: str, text: str) -> str:
        self._calls.add()
        return self._pattern.sub(replacement, text)


class RedactCards(Redact):
    """The hook that Airwing ships. It reads the prompt and each result."""

    def __init__(self) -> None:
        self._patterns = [(_CountedPattern(_CARD), "[card]")]


class OwnRedaction(Hook):
    """The same work in a sync hook of the application's, which runs on a thread."""

    def __init__(self) -> None:
        self._pattern = _CountedPattern(_CARD)

    def on_input(self, ctx, text, source):
        return self._pattern.sub("[card]", text)


class AllowTools(Hook):
    """An async hook that checks each tool call."""

    def __init__(self) -> None:
        self._calls = _Counter()

    async def around_call(self, ctx, call, proceed):
        self._calls.add()
        if call.name != "lookup":
            raise Blocked("Only lookup is allowed.")
        return await proceed(call)
