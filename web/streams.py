"""Responses that wait: server-sent events, and long polls. Both end soon after the server begins to stop."""

from __future__ import annotations

import asyncio
import json
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event

from ..records import Event
from .callers import Caller
from .disclosure import shown_record
from .errors import ApiError, to_api_error

KEEPALIVE_SECONDS = 15.0
_STOP_CHECK_SECONDS = 1.0


async def wait_for_task(task: asyncio.Future[Any], seconds: float, stopping: threading.Event) -> bool:
    """Wait for the task without cancelling it. False once the time is up or the server is stopping."""
    deadline = time.monotonic() + seconds
    while not task.done() and not stopping.is_set() and (left := deadline - time.monotonic()) > 0:
        await asyncio.wait([task], timeout=min(left, _STOP_CHECK_SECONDS))
    return task.done()


def stream(events: AsyncIterator[Event], stopping: threading.Event, caller: Caller) -> StreamingResponse:
    headers = {"X-Accel-Buffering": "no"}  # or nginx holds events back
    return StreamingResponse(_frames(events, stopping, caller), headers=headers, media_type="text/event-stream")


def error_frame(error: ApiError) -> bytes:
    return format_sse_event(event="stream_error", data_str=error.json())


async def _frames(events: AsyncIterator[Event], stopping: threading.Event, caller: Caller) -> AsyncGenerator[bytes]:
    yield format_sse_event(comment="open", retry=1_000)
    while not stopping.is_set():
        next_event = asyncio.ensure_future(anext(events, None))
        try:
            while not await wait_for_task(next_event, KEEPALIVE_SECONDS, stopping):
                if stopping.is_set():
                    return
                yield format_sse_event(comment="alive")
            event = next_event.result()
        except Exception as error:
            yield error_frame(to_api_error(error, caller))
            return
        finally:
            next_event.cancel()
        if event is None:
            return
        # ASCII only, since some readers split lines at U+2028 and the like.
        yield format_sse_event(
            event=event.type, id=event.id, data_str=json.dumps(shown_record(caller, event.to_dict()))
        )
