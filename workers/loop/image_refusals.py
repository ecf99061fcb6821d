"""Getting a reply from a provider that refuses one of the request's images, which would otherwise end the session."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable

from ...records import ImagesMasked, ModelError
from .model_attempt import Answer

_ABOUT_IMAGES = re.compile(r"(?<![a-z])(?:images?|multi-?modal|pixels)(?![a-z-])", re.IGNORECASE)


def mentions_images(error: ModelError) -> bool:
    """Local servers report an image that they cannot decode as their own failure, and OpenRouter as "not found"."""
    said = error.detail or str(error)
    return error.kind in ("rejected", "transient", "not_found") and bool(_ABOUT_IMAGES.search(said))


async def send_without_images(
    error: ModelError, masks: Iterable[ImagesMasked], send: Callable[[ImagesMasked], Awaitable[Answer]]
) -> tuple[Answer, ImagesMasked]:
    """The first reply to the request under one of the masks. If none helps, `error` was not about an image."""
    for mask in masks:
        try:
            return await send(mask), mask
        except ModelError as again:
            if again.kind != error.kind:
                raise
    raise error
