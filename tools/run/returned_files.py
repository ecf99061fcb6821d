"""Finds the files in what a tool returned, at any depth, so that their bytes never enter the context."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Generator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from ...records import Attachment, ToolCall
from ...records.bounds import MAX_FILE_BYTES, MAX_FILE_BYTES_PER_JOB, MAX_FILES_PER_JOB
from ..define.outcomes import File, UnnamedFile

MAX_INLINE_BYTES = 1_024
"""Binary data up to this size, such as a hash or a key in a row, is shown in base64 unless it is a known format."""

_SUFFIXES = {
    b"\x89PNG\r\n": ".png",
    b"\xff\xd8\xff": ".jpg",
    b"GIF87a": ".gif",
    b"GIF89a": ".gif",
    b"%PDF-": ".pdf",
    b"PK\x03\x04": ".zip",
}
_OFFICE_SUFFIXES = {"xl/workbook.xml": ".xlsx", "word/document.xml": ".docx", "ppt/presentation.xml": ".pptx"}
_PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")

# Not an argument, since pydantic's serialiser calls back into the conversion.
_current: ContextVar[ReturnedFiles | None] = ContextVar("returned_files", default=None)


class OutputTooLarge(Exception):
    """A tool's output is over a limit. The message is for the model."""

    def __init__(self, limit: int, unit: str) -> None:
        self.limit = f"the limit of {limit:,} {unit}"
        super().__init__(f"The tool ran, but its output is over {self.limit} and was dropped.")


class ReturnedFiles:
    """The files of one call's output, to save with its result, and the stored files that the result shows."""

    def __init__(self, call: ToolCall) -> None:
        self.files: list[File] = []
        self.attachments: tuple[Attachment, ...] = ()
        self._call = call
        self._bytes = 0
        self._seen: dict[int, tuple[object, File]] = {}  # holds each value, so that its id is not used again

    @contextmanager
    def collecting(self) -> Generator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def add(self, value: object) -> File | None:
        """Keep the value if it is a file. Raises OutputTooLarge."""
        if seen := self._seen.get(id(value)):
            return seen[1]
        if not (file := _as_file(value)):
            return None
        if len(self.files) >= MAX_FILES_PER_JOB:
            raise OutputTooLarge(MAX_FILES_PER_JOB, "files")
        if self._bytes + len(file.data) > MAX_FILE_BYTES_PER_JOB:
            raise OutputTooLarge(MAX_FILE_BYTES_PER_JOB, "bytes of files")
        self._bytes += len(file.data)
        if isinstance(file, UnnamedFile):
            stem = re.sub(r"[^\w-]", "_", f"{self._call.name[:64]}-{self._call.id[:64]}", flags=re.ASCII)
            file = File(f"outputs/{stem}-{len(self.files) + 1}{file.path}", file.data)
        self.files.append(file)
        self._seen[id(value)] = value, file
        return file


def reference_to(value: object) -> str | None:
    """If the value is a file, keep it for the call whose output is being read, and return what stands in for it."""
    try:
        file = (returned := _current.get()) and returned.add(value)
    except OutputTooLarge as error:
        if not isinstance(value, bytes | bytearray | memoryview):
            raise
        return f"<binary data, not saved: over {error.limit}>"  # a table's other columns are still of use
    return f"<file {file.path:.200}>" if file else None


def _as_file(value: Any) -> File | None:
    if isinstance(value, File):
        return value
    if isinstance(value, io.BytesIO):
        value = value.getvalue()
    elif isinstance(value, io.BufferedIOBase | io.RawIOBase):
        return _open_file(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return _binary_file(bytes(value))  # pyright: ignore[reportUnknownArgumentType]
    kinds = {(kind.__module__, kind.__name__) for kind in type(value).__mro__}
    if ("PIL.Image", "Image") in kinds:
        (value if value.mode in _PNG_MODES else value.convert("RGBA")).save(png := io.BytesIO(), format="PNG")
    elif ("matplotlib.figure", "Figure") in kinds:
        value.savefig(png := io.BytesIO(), format="png")
    else:
        return None
    return UnnamedFile(".png", png.getvalue())


def _open_file(stream: io.BufferedIOBase | io.RawIOBase) -> File | None:
    """Binary data is one file. Text is left to be read line by line, as any iterator is."""
    if stream.closed or not (stream.readable() and stream.seekable()):
        return None
    start = stream.tell()
    data = stream.read(MAX_FILE_BYTES + 1) or b""  # one byte more, so that a file over the limit is refused
    stream.seek(start)
    return _binary_file(data)


def _zip_suffix(data: bytes) -> str:
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError), zipfile.ZipFile(io.BytesIO(data)) as archive:
        return next((_OFFICE_SUFFIXES[name] for name in archive.namelist() if name in _OFFICE_SUFFIXES), ".zip")
    return ".zip"


def _binary_file(data: bytes) -> File | None:
    if suffix := next((suffix for start, suffix in _SUFFIXES.items() if data.startswith(start)), None):
        return UnnamedFile(_zip_suffix(data) if suffix == ".zip" else suffix, data)
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return UnnamedFile(".webp", data)
    if len(data) <= MAX_INLINE_BYTES or data.isascii():
        return None
    with suppress(UnicodeDecodeError):
        data.decode()
        return None
    return UnnamedFile(".bin", data)
