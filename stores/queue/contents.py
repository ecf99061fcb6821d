"""Turning a file's text or bytes into its event and its blobs."""

from __future__ import annotations

import hashlib
import io
from dataclasses import replace
from typing import NamedTuple

from ...records import FileWritten, InvalidInput
from ...records.bounds import MAX_FILE_BYTES
from ...records.codec import clean_text
from ...records.knowledge import slices
from ..knowledge.readers import media, read_bytes

_WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # the first mark begins with the third


class Contents(NamedTuple):
    """A file that is ready to store: its event, and the blobs that the event names."""

    written: FileWritten
    blobs: dict[str, bytes]


def from_text(path: str, text: str) -> Contents:
    """Encodes in slices, since one call on a large text would hold the GIL."""
    buffer = io.BytesIO()  # grows in place and hands over its bytes, where a join would need a second copy
    for piece in slices(text):
        buffer.write(clean_text(piece).encode())
        check_file_size(path, max(len(text), buffer.tell()))
    data = buffer.getvalue()
    written = FileWritten(path=path, blob=blob_name(data), size=len(data), media_type=media.text_media_type(path))
    return Contents(written, {written.blob: data})


def from_bytes(path: str, data: bytes, name: str | None = None, *, encoding: str | None = None) -> Contents:
    """Reads the file's text, so it blocks. `name` helps to choose the reader, where it is not the path."""
    check_file_size(path, len(data))
    kind = media.media_type(name or path, data)
    try:
        text = from_text(path, read_bytes(name or path, data, encoding=encoding))
        if encoding and kind == media.UNKNOWN:  # text that detection took for binary
            kind = media.text_media_type(name or path)
        return with_original(text, data, media_type=kind)
    except InvalidInput as error:
        why = "It is an image." if kind.startswith("image/") else str(error)
    description = f"[This file ({kind}, {len(data):,} bytes) has no text to read. {why}]"
    return with_original(from_text(path, description), data, media_type=kind, has_text=False)


def with_original(text: Contents, data: bytes, *, media_type: str, has_text: bool = True) -> Contents:
    """The file whose bytes are `data` and whose text is `text`. Where the two are the same, there is one blob."""
    written = replace(text.written, media_type=media_type, has_text=has_text)
    if data == text.blobs[written.blob]:
        return Contents(written, text.blobs)
    written = replace(written, original=blob_name(data), original_size=len(data))
    return Contents(written, text.blobs | {written.original: data})


def unicode_encoding(data: bytes) -> str | None:
    """The encoding, if the data is valid UTF-8 or has a byte order mark. Decoding with it keeps the mark."""
    encoding = next((wide for wide in _WIDE_ENCODINGS if data.startswith("\ufeff".encode(wide))), "utf-8")
    try:
        return None if "\0" in data.decode(encoding)[:4] else encoding  # UTF-16 without a mark can be valid UTF-8
    except UnicodeDecodeError:
        return None


def check_file_size(path: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InvalidInput(f"{path!r} is over the limit of {MAX_FILE_BYTES:,} bytes for a file. Split it.")


def blob_name(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def blob_sizes(written: FileWritten) -> dict[str, int]:
    """The file's one or two blobs, by name."""
    return {written.blob: written.size} | ({written.original: written.original_size} if written.original else {})
