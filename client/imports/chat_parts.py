"""The content of a Chat Completions message: its text, and the files in its parts."""

from __future__ import annotations

import asyncio
import mimetypes
from base64 import b64decode
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any, cast
from urllib.parse import unquote_to_bytes

from ...context.images.attach import FULL_TOKENS, Attached, Attacher, is_visual
from ...context.images.renderer import Renderer
from ...context.workspace.files import Files
from ...records import Attachment, FileWritten, InvalidInput, bounds
from ...records.errors import unknown
from ...records.messages import DEFAULT_MAX_IMAGES
from ...records.paths import check_path
from ...stores.memory.blobs import InMemoryBlobStore
from ...stores.queue.contents import from_bytes
from .storing import located

_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_FILE_TYPES = ("image_url", "file", "input_audio")
_THINKING_TYPES = ("thinking", "redacted_thinking", "reasoning")
_CALL_TYPES = ("tool_call", "function_call", "custom_tool_call", "tool_use")
_URL_CHARS = 500
MAX_ITEMS = 100_000


def fields_of(what: str, value: object) -> Mapping[str, Any]:
    """A dict as it is, or the fields of an SDK's object."""
    if callable(model_dump := getattr(value, "model_dump", None)):
        value = model_dump()
    if not isinstance(value, Mapping):
        raise InvalidInput(f"The {what} must be an object with named fields, not {value!r:.60}.")
    return cast("Mapping[str, Any]", value)


def unrolled(value: object) -> object:
    """An iterator's items as a list. Pydantic turns a message's lists into iterators, by the SDK's types."""
    if not isinstance(value, Iterator):
        return value
    try:
        items = list(islice(cast("Iterator[object]", value), MAX_ITEMS + 1))
    except ValueError as error:  # it checks an item only now
        raise InvalidInput(f"An item is invalid: {error!s:.300}") from None
    if len(items) > MAX_ITEMS:
        raise InvalidInput(f"The message has over {MAX_ITEMS:,} parts or calls.")
    return items


def items_of(what: str, value: object) -> list[Any]:
    if not isinstance(value, list | tuple | None):
        raise InvalidInput(f"The {what} must be a list, not {value!r:.60}.")
    return list(cast("list[Any]", value or ()))


def are_parts(content: object) -> bool:
    """Whether it is a list of parts, and not some other data."""

    def is_part(value: object) -> bool:
        if not isinstance(value, Mapping):
            return hasattr(value, "model_dump")
        kind = str((part := cast("Mapping[str, Any]", value)).get("type"))
        return (kind in _TEXT_KEYS or kind in _FILE_TYPES) and _TEXT_KEYS.get(kind, kind) in part

    items = cast("list[object]", content) if isinstance(content, list) else []
    return bool(items) and all(map(is_part, items))


class PartReader:
    """Reads one history's contents, and collects their files' blobs. It never fetches a URL."""

    def __init__(self) -> None:
        self.blobs: dict[str, bytes] = {}
        self._files = self._bytes = 0

    async def read(self, content: object, call_ids: Collection[str]) -> tuple[str, list[FileWritten]]:
        """`call_ids` are those of the message's `tool_calls`. LangChain repeats them as parts, which are left out."""
        if content is None or isinstance(content, str):
            return bounds.check_text("content", content or "", empty=True), []
        texts, files = list[str](), list[FileWritten]()
        for index, part in enumerate(items_of("content, if it is not text,", content)):
            with located(f"content[{index}]"):
                found = part if isinstance(part, str) else await self._part(fields_of("part", part), call_ids)
            if isinstance(found, FileWritten):
                files.append(found)
                found = "" if is_visual(found) else f"[Attached file: {found.path}]"
            texts.append(found)
        return bounds.check_text("content", "\n".join(filter(None, texts)), empty=True), files

    async def show(self, files: list[FileWritten]) -> Attached:
        """The attachments for a message's images, and a note on those that cannot be shown."""
        if not (wanted := [(Attachment(file.path, 1), file) for file in files if is_visual(file)]):
            return Attached((), "")
        blobs = InMemoryBlobStore()
        for _, file in wanted:
            blobs.put("", blob := file.original or file.blob, self.blobs[blob])
        tokens = FULL_TOKENS * DEFAULT_MAX_IMAGES
        return await Attacher(Renderer(Files(blobs, ""), ""), tokens, DEFAULT_MAX_IMAGES, False).attach(wanted)

    async def _part(self, part: Mapping[str, Any], call_ids: Collection[str]) -> str | FileWritten:
        kind = str(part.get("type") or "text")
        if kind in _TEXT_KEYS:
            if (key := _TEXT_KEYS[kind]) not in part:
                raise InvalidInput(f"The part has no {key!r}.")
            return "" if part[key] is None else bounds.check_text(f"part's {key}", part[key], empty=True)
        if kind in _THINKING_TYPES or (kind in _CALL_TYPES and str(part.get("call_id") or part.get("id")) in call_ids):
            return ""
        if kind not in _FILE_TYPES:
            raise InvalidInput(unknown("type of part", kind[:60], ("text", "refusal", *_FILE_TYPES)))
        given = part.get(kind)
        fields = {"url": given} if kind == "image_url" and isinstance(given, str) else fields_of(kind, given)
        data = fields.get({"image_url": "url", "file": "file_data", "input_audio": "data"}[kind])
        if kind == "file" and not data:
            name = str(fields.get("filename") or fields.get("file_id"))
            return f"[A file was attached here, and is not available: {name[:_URL_CHARS]}]"
        if not isinstance(data, str):
            raise InvalidInput(f"The {kind} part has no data or URL.")
        if kind == "image_url" and data[:5].lower() != "data:":
            return f"[An image was shown here, and is not available: {data[:_URL_CHARS]}]"
        media_type, decoded = _decode(data)
        suffix = f".{fields['format']}" if fields.get("format") else mimetypes.guess_extension(media_type) or ""
        name = fields.get("filename") or {"image_url": "image", "file": "file", "input_audio": "audio"}[kind] + suffix
        return await self._file(check_path(name).rpartition("/")[2], decoded)

    async def _file(self, name: str, data: bytes) -> FileWritten:
        self._files += 1
        contents = await asyncio.to_thread(from_bytes, check_path(f"history/{self._files}-{name}"), data)
        self._bytes += sum(map(len, contents.blobs.values()))
        if self._files > bounds.MAX_FILES_PER_JOB or self._bytes > bounds.MAX_FILE_BYTES_PER_JOB:
            limit = f"{bounds.MAX_FILES_PER_JOB:,} files and {bounds.MAX_FILE_BYTES_PER_JOB:,} bytes"
            raise InvalidInput(f"The history's files are over the limit of {limit}.")
        self.blobs |= contents.blobs
        return contents.written


def _decode(data: str) -> tuple[str, bytes]:
    """The media type and the bytes of a data URL, or of bare base64."""
    header, payload = data[5:].partition(",")[::2] if data[:5].lower() == "data:" else (";base64", data)
    media_type, *options = header.lower().split(";")
    raw = unquote_to_bytes(payload.encode(errors="replace"))
    try:
        if "base64" in options:
            raw = b"".join(raw.split()).rstrip(b"=")
            raw = b64decode(raw + b"=" * (-len(raw) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise InvalidInput("The data is not valid base64. It may have been cut short.") from None
    return media_type, raw
