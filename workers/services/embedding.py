"""Embeds the documents that lack vectors: after a collection's model has changed, or the embedder was down."""

from __future__ import annotations

import asyncio
import threading

from ...stores.knowledge.library import Library
from .sweeper import every

POLL_SECONDS = 1


async def embed_in_background(library: Library) -> None:
    stop = threading.Event()
    try:
        await every(POLL_SECONDS, lambda: asyncio.to_thread(library.embed_pending, stop))
    finally:
        stop.set()  # the thread cannot be cancelled
