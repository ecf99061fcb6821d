"""Bytes to text. chardet detects the encoding, and a caller who knows better names it."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import TYPE_CHECKING

from ....records.errors import InvalidInput
from .extract import Unreadable

if TYPE_CHECKING:
    from chardet import DetectionDict


def detect(data: bytes) -> DetectionDict:
    """The encoding, which is None for binary data, and the media type."""
    import chardet  # here, so that a program that reads no file starts sooner

    data = data.replace(b"\x1b[", b"  ")  # chardet would count a log's colour codes as signs of binary data
    return chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True, max_bytes=len(data) or 1
    )


def decode(data: bytes, encoding: str | None = None) -> str:
    """The text, with lines that end in "\\n". Raises Unreadable for what is not text, or not in the given encoding."""
    if encoding is not None:
        try:
            return fix_newlines(data.decode(encoding))
        except UnicodeError as error:
            raise Unreadable(f"is not text in the encoding {encoding!r} ({error}). Give another.") from None
    if (detected := detect(data)["encoding"]) is None:
        raise Unreadable("is binary, and not in a format that can be read as text. If it is text, give its encoding.")
    return fix_newlines(data.decode(detected, "replace"))


def check_encoding(encoding: object) -> None:
    """Raise InvalidInput unless this is None or the name of a text encoding."""
    if encoding is None:
        return
    if isinstance(encoding, str):
        with suppress(LookupError, ValueError):
            "a".encode(encoding)
            return
    raise InvalidInput(f"There is no encoding {encoding!r:.60}. Give one such as 'utf-8', 'cp1252' or 'shift_jis'.")


def decode_data(data: bytes) -> str:
    """Like `decode`, but drop the code fence around data that was copied from a chat. Lines keep their numbers."""
    text = decode(data)
    if (opening := re.match(r"```\w*(?=\n)", text)) and text.rstrip().endswith("\n```"):
        return text[opening.end() :].rstrip().removesuffix("```")
    return text


def fix_newlines(text: str) -> str:
    """End all lines in a line feed, and drop form feeds, which would be taken for page breaks."""
    for old, new in (("\r\r\n", "\n"), ("\r\n", "\n"), ("\r", "\n"), ("\f", " "), ("\0", " "), ("\n\ufeff", "\n")):
        text = text.replace(old, new)
    return text.lstrip("\ufeff").removesuffix("\x1a")
