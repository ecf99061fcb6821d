"""Responses that wait: server-sent events, and long polls. Both end soon after the server begins to stop."""

from __future__ import annotations

import asyncio
import json
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event

from ..records import Event
from .callers import Caller
from .disclosure import shown_record
from .errors import ApiError, to_api_error

ERROR_FRAME = "airwing.error_frame"
"""Where a route whose stream has another format puts its own `error_frame`, in the ASGI scope, for the gate."""
KEEPALIVE_SECONDS = 15.0
_STOP_CHECK_SECONDS = 1.0

T = TypeVar("T")


async def _wait_for_task(task: asyncio.Future[Any], seconds: float, stopping: threading.Event) -> bool:
    """Wait for the task without cancelling it. False once the time is up or the server is stopping."""
    deadline = time.monotonic() + seconds
    while not task.done() and not stopping.is_set() and (left := deadline - time.monotonic()) > 0:
        await asyncio.wait([task], timeout=min(left, _STOP_CHECK_SECONDS))
    return task.done()


async def run_for(work: Awaitable[T], seconds: float, stopping: threading.Event) -> asyncio.Future[T] | None:
    """Returns the finished task. If the time is up or the server is stopping, cancels it and returns None."""
    task = asyncio.ensure_future(work)
    try:
        return task if await _wait_for_task(task, seconds, stopping) else None
    finally:
        task.cancel()


def stream(events: AsyncIterator[Event], stopping: threading.Event, caller: Caller) -> StreamingResponse:
    """A job's events, in Airwing's own format."""
    return stream_frames(_event_frames(events, caller), stopping, caller, error_frame)


def error_frame(error: ApiError) -> bytes:
    return format_sse_event(event="stream_error", data_str=error.json())


async def _event_frames(events: AsyncIterator[Event], caller: Caller) -> AsyncGenerator[bytes]:
    yield format_sse_event(comment="open", retry=1_000)
    async for event in events:
        # ASCII only, since some readers split lines at U+2028 and the like.
        yield format_sse_event(
            event=event.type, id=event.id, data_str=json.dumps(shown_record(caller, event.to_dict()))
        )


def stream_frames(
    frames: AsyncIterator[bytes],
    stopping: threading.Event,
    caller: Caller,
    on_error: Callable[[ApiError], bytes],
    on_stop: bytes = b"",
) -> StreamingResponse:
    """Server-sent events with keep-alives. The last frame is `on_error`'s after a fault, or `on_stop` at a shutdown."""

    async def body() -> AsyncGenerator[bytes]:
        while not stopping.is_set():
            next_frame = asyncio.ensure_future(anext(frames, None))
            try:
                while not await _wait_for_task(next_frame, KEEPALIVE_SECONDS, stopping) and not stopping.is_set():
                    yield format_sse_event(comment="alive")
                if not next_frame.done():
                    break
                frame = next_frame.result()
            except Exception as error:
                yield on_error(to_api_error(error, caller))
                return
            finally:
                next_frame.cancel()
            if frame is None:
                return
            yield frame
        yield on_stop

    headers = {"X-Accel-Buffering": "no"}  # or nginx holds events back
    return StreamingResponse(body(), headers=headers, media_type="text/event-stream")
