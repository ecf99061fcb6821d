"""Chooses the images of one prompt or result and their size, and tells the model of those that are left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...records import Attachment, FileWritten
from ...records.messages import MAX_IMAGE_BYTES_PER_REQUEST, names_of
from ...stores.knowledge.readers.extract import Unreadable
from ..tokens import PIXELS_PER_TOKEN, as_json, image_tokens
from ..workspace.files import can_be_shown
from .renderer import Renderer

FULL_TOKENS = 1_600
"""An image's full size, about 1.2 million pixels. Most providers scale down anything larger."""
SHRUNK_TOKENS = 700
"""The size to which images shrink so that more of them fit, where the model cannot fetch the rest itself."""
MIN_TOKENS = 140
FIRST_PAGES = 8
"""How many pages of one file are shown unasked, where the model can ask for the others."""

_IMAGE_NAMES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".heic", ".heif")
_SVG = "image/svg+xml"

Wanted = tuple[Attachment, FileWritten]


def is_visual(file: FileWritten) -> bool:
    """Whether a model should see this file, or be told why it cannot."""
    return can_be_shown(file) or file.media_type == _SVG or file.path.lower().endswith(_IMAGE_NAMES)


class Attached(NamedTuple):
    """A message's images, and the lines that tell the model what is missing."""

    images: tuple[Attachment, ...]
    note: str


@dataclass
class Attacher:
    """Fills one message with images, in order, until its tokens or a request's limits are used up."""

    renderer: Renderer
    tokens: int
    max_images: int
    readable: bool
    """Whether the model has `read_file`."""
    _images: list[Attachment] = field(default_factory=list[Attachment])
    _lines: list[str] = field(default_factory=list[str])
    _left_out: list[Attachment] = field(default_factory=list[Attachment])
    _last_pages: dict[str, int] = field(default_factory=dict[str, int])
    _bytes: int = 0

    async def attach(self, wanted: Sequence[Wanted]) -> Attached:
        even_share = self.tokens // min(len(wanted), self.max_images)
        each = min(FULL_TOKENS if self.readable else max(even_share, SHRUNK_TOKENS), FULL_TOKENS, self.tokens)
        for number, (attachment, file) in enumerate(wanted):
            if file.media_type == _SVG:
                self._lines.append(f"[Not shown: {file.path} is an SVG drawing, which is kept as text.]")
            elif attachment.page and attachment.page > self._last_pages.get(file.path, attachment.page):
                continue  # a range of pages may run past the file's end, which the labels show
            elif self._left_out or len(self._images) == self.max_images or self.tokens < MIN_TOKENS:
                self._left_out.append(attachment)
            else:
                await self._add(attachment, file, each, files_left=len(wanted) - number)
        if self._left_out:
            names = names_of(self._left_out, len(self._left_out))
            way = "Use read_file to see one" if self.readable else "You cannot see them, so say so where it matters"
            self._lines.append(f"[There was no room to show these files. {way}: {names}]")
        return Attached(tuple(self._images), "\n".join(dict.fromkeys(self._lines)))

    async def _add(self, wanted: Attachment, file: FileWritten, tokens: int, files_left: int) -> None:
        """A file with many pages takes only its share, so that the files after it are seen too."""
        share = min(self.tokens // tokens, self.max_images - len(self._images)) // files_left
        count = 1 if wanted.page is not None else max(min(share, FIRST_PAGES) if self.readable else share, 1)
        overhead = image_tokens(Attachment(file.path, 0, 999, 999))
        try:
            pages = await self.renderer.render(wanted, file, count, max(tokens - overhead, 100) * PIXELS_PER_TOKEN)
        except Unreadable as error:
            self._lines.append(f"[Not shown: {file.path} {error}]")
            self._last_pages.setdefault(file.path, 0)
            return
        shown, self._last_pages[file.path] = 0, pages[0].pages
        for page in pages:
            if image_tokens(page) > self.tokens or self._bytes + page.size > MAX_IMAGE_BYTES_PER_REQUEST:
                break
            self._images.append(page)
            self.tokens, self._bytes, shown = self.tokens - image_tokens(page), self._bytes + page.size, shown + 1
        if not shown:
            self._left_out.append(wanted)
        elif wanted.page is None and shown < pages[0].pages:
            way = f"See more with read_file(path={as_json(file.path)}, page={shown + 1}, limit={shown})."
            way = way if self.readable else "You cannot see the rest, so say so where it matters."
            self._lines.append(f"[{file.path} has {pages[0].pages} pages, and only the first {shown} are shown. {way}]")
