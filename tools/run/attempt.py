"""Runs an application's code under a time limit. Whatever it raises or however it hangs, the job goes on."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from .default_executor import use_job_threads
from .threads import JobThreads, ReservedThread

Around = Callable[[], AbstractContextManager[Any]]

# The loop holds tasks weakly, and one that ignores a cancel has no other owner.
_running: set[asyncio.Task[Any]] = set()


class _Part:
    """One part of an attempt: what it gave, and the wait for its end or its timeout.

    `with part` records an error as it propagates, so that an `around_tool` that swallows it cannot hide it.
    """

    def __init__(self, seconds: float | None) -> None:
        self.value: Any = None
        self.error: BaseException | None = None
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._seconds = seconds
        self._timer: asyncio.TimerHandle | None = None

    def start_timer(self) -> None:
        if self._seconds is not None and not self.ended.done():
            self._timer = self.ended.get_loop().call_later(self._seconds, self.end)

    def end(self, _task: object = None) -> None:
        if self._timer:
            self._timer.cancel()
        if not self.ended.done():
            self.ended.set_result(None)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.error = error


@dataclass(slots=True)
class Attempt:
    """One run of an application's code, in parts that share `timeout`. It ends in a value, an error or a timeout."""

    label: str
    """Names the code in the worker's health report, if it hangs."""
    threads: JobThreads | None
    """None for a built-in tool, which is async and uses the store threads."""
    timeout: float | None
    value: Any = None
    error: BaseException | None = None
    timed_out: bool = False
    seconds: float = 0.0

    @property
    def failed(self) -> bool:
        return self.timed_out or self.error is not None

    async def on_thread(
        self, work: Callable[[], Any], around: Around = nullcontext, reserved: ReservedThread | None = None
    ) -> None:
        """Raises NoThread. The wait for a thread does not count toward the timeout."""
        thread = reserved or (self.threads and await self.threads.reserve(self.label))
        loop, part = asyncio.get_running_loop(), _Part(self._seconds_left)

        def run() -> None:
            if self.timeout is not None:
                loop.call_soon_threadsafe(part.start_timer)
            try:
                with around(), part:
                    part.value = work()
            except KeyboardInterrupt:
                raise  # this may be the user's main thread, and Ctrl-C is for them
            except BaseException as error:
                part.error = error

        try:
            await self._watch(partial(thread.run if thread else asyncio.to_thread, run), part)
        finally:
            if thread:
                thread.release()

    async def on_loop(self, work: Callable[[], Awaitable[Any]], around: Around = nullcontext) -> None:
        part = _Part(self._seconds_left)

        async def run() -> None:
            part.start_timer()
            use_job_threads(self.threads, self.label)
            with around(), part:
                part.value = await work()

        await self._watch(run, part)

    @property
    def _seconds_left(self) -> float | None:
        return self.timeout and self.timeout - self.seconds

    async def _watch(self, run: Callable[[], Awaitable[object]], part: _Part) -> None:
        async def guarded() -> None:
            try:
                await run()
            except BaseException as error:  # sys.exit() and a stray CancelledError too; a real cancel leaves it unread
                part.error = error

        # In a task of its own, the code can neither cancel the job nor hold it up by ignoring a cancel.
        task, began = asyncio.create_task(guarded()), time.monotonic()
        _running.add(task)
        task.add_done_callback(_running.discard)
        task.add_done_callback(part.end)
        try:
            await part.ended
        finally:
            part.end()
            task.cancel()
        if task.done():
            self.value, self.error = part.value, part.error
            self.seconds += time.monotonic() - began
        else:
            self.value, self.timed_out, self.seconds = None, True, self.timeout or 0.0


def is_awaitable(value: object) -> bool:
    """By its type alone: `isinstance` would evaluate a lazy proxy."""
    return issubclass(type(value), Awaitable)
