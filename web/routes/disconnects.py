"""Stopping a long read when its caller has gone. The server itself lets a handler run to its end."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from fastapi import Request

from ..errors import ApiError

T = TypeVar("T")


async def while_connected(request: Request, read: Awaitable[T]) -> T:
    """Await `read`, and cancel it if the caller disconnects. It discards the request's body."""
    reading, leaving = asyncio.ensure_future(read), asyncio.ensure_future(_disconnect(request))
    try:
        await asyncio.wait([reading, leaving], return_when=asyncio.FIRST_COMPLETED)
        if reading.done():
            return reading.result()
        leaving.result()
        raise ApiError(400, "invalid_input", "The connection was closed before the answer was ready.")
    finally:
        reading.cancel()
        leaving.cancel()


async def _disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
