"""Renders workspace files as the images that are sent to models, and keeps the bytes in memory.

The copies are not stored. Rendering is deterministic, so a worker that takes a job over makes the same bytes.
"""

from __future__ import annotations

import asyncio
import threading
from base64 import b64encode
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

from ...records import Attachment, FileWritten, ImageData, NotFound
from ...stores.knowledge.readers.extract import Unreadable
from ...stores.knowledge.readers.isolation import call
from ...stores.loop_thread import PerProcess
from ..workspace.files import Files

CACHE_BYTES = 64 << 20
"""For the images that no running job holds, so that a job that was parked need not render its own again."""
THREADS = 2
"""Each holds one original in memory. They are apart from the loop's threads, which other jobs need meanwhile."""

T = TypeVar("T")
_Key = tuple[str, str, int, int, int]


class _Cache:
    """A process's most recently used images."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._images: dict[_Key, ImageData] = {}
        self._bytes = 0

    def get(self, key: _Key) -> ImageData | None:
        with self._lock:
            if image := self._images.pop(key, None):
                self._images[key] = image
            return image

    def put(self, key: _Key, image: ImageData) -> ImageData:
        with self._lock:
            if key not in self._images:
                self._images[key] = image
                self._bytes += len(image.base64)
            while self._bytes > CACHE_BYTES:
                self._bytes -= len(self._images.pop(next(iter(self._images))).base64)
        return image


_threads = PerProcess(lambda: ThreadPoolExecutor(THREADS, "airwing-images"))
_cache = PerProcess(_Cache)


class Renderer:
    """One job's images. `loaded` has the bytes of those in its view."""

    def __init__(self, files: Files, scope: str) -> None:
        self._files, self._scope = files, scope
        self.loaded: dict[Attachment, ImageData] = {}

    async def render(self, wanted: Attachment, file: FileWritten, count: int, pixels: int) -> list[Attachment]:
        """Up to `count` pages from the wanted one, each of at most `pixels`. Raises Unreadable."""

        def work() -> list[Attachment]:
            first = 1 if wanted.page is None else wanted.page
            pages, pictures = self._call("images.render", file, first, count, pixels)
            rendered: list[Attachment] = []
            for page, (media_type, data, width, height) in enumerate(pictures, first):
                whole = Attachment(wanted.path, wanted.version, None, pages, width, height, len(data))
                rendered.append(replace(whole, page=page) if pages > 1 else whole)
                self._keep(rendered[-1], file, media_type, data)
            return rendered

        return await _in_thread(work)

    async def load(self, images: Sequence[Attachment]) -> dict[Attachment, str]:
        """Make `loaded` hold these images and no others. Returns the reason for each that can no longer be made."""
        loaded: dict[Attachment, ImageData] = {}
        lost: dict[Attachment, str] = {}
        for image in dict.fromkeys(images):
            try:
                loaded[image] = self.loaded.get(image) or await self._fetch(image)
            except Unreadable as error:
                lost[image] = f"{image.path} {error}"
        self.loaded = loaded
        return lost

    async def _fetch(self, image: Attachment) -> ImageData:
        file = await asyncio.to_thread(self._files.find, image.path, image.version)  # an old version is in the log

        def work() -> ImageData:
            media_type, data, *_ = self._call("images.render_again", file, image.page or 1, image.width, image.height)
            return self._keep(image, file, media_type, data)

        return _cache.get().get(self._key(image, file)) or await _in_thread(work)

    def _call(self, function: str, file: FileWritten, *arguments: int) -> Any:
        try:
            return call(function, self._files.data(file), *arguments)
        except NotFound:
            raise Unreadable("is no longer in the blob store.") from None

    def _keep(self, image: Attachment, file: FileWritten, media_type: str, data: bytes) -> ImageData:
        return _cache.get().put(self._key(image, file), ImageData(media_type, b64encode(data).decode()))

    def _key(self, image: Attachment, file: FileWritten) -> _Key:
        return self._scope, file.original or file.blob, image.page or 1, image.width, image.height


async def _in_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads.get(), work)
