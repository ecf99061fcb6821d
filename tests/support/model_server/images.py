"""The providers' rules for images: each protocol's form, and the limits that OpenAI and Anthropic document."""

import hashlib
import re
from base64 import b64decode
from functools import lru_cache
from io import BytesIO

from .neutral import HttpError, Picture, need

MEDIA_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
MAX_IMAGES = {"chat": 500, "responses": 500, "messages": 100}
MAX_BASE64_BYTES = {"chat": 20 << 20, "responses": 20 << 20, "messages": 5 << 20}
MAX_REQUEST_BYTES = 20_000_000
"""Bedrock's and Gemini's. Anthropic takes 32 MB, and OpenAI 50."""


def split(protocol, content):
    """The text and the images of a message's or a result's content."""
    if isinstance(content, str):
        return content, []
    texts, pictures = [], []
    for part in content:
        match protocol, part:
            case ("chat" | "messages", {"type": "text"}) | ("responses", {"type": "input_text"}):
                need(part["text"].strip(), "empty content in a text block")
                texts.append(part["text"])
            case ("chat", {"type": "image_url", "image_url": {"url": url}}) | (
                "responses",
                {"type": "input_image", "image_url": str(url), "detail": "auto" | "low" | "high"},
            ):
                need("cache_control" not in part, "cache_control is only allowed on text parts")
                need(head := re.match(r"data:([\w/]+);base64,", url), "Invalid image URL: expected a base64 data URL")
                pictures.append(_picture(protocol, head[1], url[head.end() :]))
            case "messages", {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}:
                pictures.append(_picture(protocol, kind, data))
            case _:
                need(False, f"unknown or malformed part of type {part.get('type')!r}")
    return "".join(texts), pictures


@lru_cache(maxsize=256)
def _picture(protocol, media_type, base64):
    from PIL import Image

    need(media_type in MEDIA_TYPES, f"media_type: Input should be one of {MEDIA_TYPES}")
    need(len(base64) <= MAX_BASE64_BYTES[protocol], "image exceeds the maximum size")
    try:
        image = Image.open(BytesIO(data := b64decode(base64, validate=True)))
        image.load()
    except (OSError, ValueError):
        raise HttpError(400, "Could not process image") from None
    need(Image.MIME[image.format] == media_type, f"Image does not match the provided media type {media_type}")
    need(not getattr(image, "is_animated", False), "You uploaded an unsupported image: it is animated")
    return Picture(media_type, *image.size, hashlib.sha256(data).hexdigest(), data)


def check_limits(request, size):
    if not (images := request.images):
        return
    if size > MAX_REQUEST_BYTES:
        raise HttpError(413, "Request exceeds the maximum allowed number of bytes.", "request_too_large")
    most, side = MAX_IMAGES[request.protocol], 2_000 if len(images) > 20 else 8_000
    need(len(images) <= most, f"too much media: 0 document pages + {len(images)} images > {most}")
    longest = max(max(image.width, image.height) for image in images)
    need(longest <= side, f"At least one of the image dimensions exceed max allowed size: {side} pixels")
