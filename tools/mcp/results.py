"""Turns the result of an MCP call into text that a model can read, and files."""

from __future__ import annotations

import json
import mimetypes
import re
from base64 import b64decode
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, cast
from urllib.parse import unquote

from mcp import Client, types
from pydantic import ValidationError

from ..define.outcomes import File, ToolResult, UnnamedFile

_TEXT_SUBTYPES = ("json", "x-ndjson", "xml", "yaml", "x-yaml", "toml", "javascript", "sql")
_SUFFIXES = {"image/webp": ".webp", "audio/wav": ".wav"}  # which `mimetypes` lacks on some machines
_FILE_NAME = re.compile(r"\w[\w. -]*\.[A-Za-z0-9]{1,8}$")
_NAME_CHARS = 200
_SCRUBBED_BLOCKS = 32
"""Structured content may repeat a block's base64. Each block costs one pass over it."""


async def call_tool(
    client: Client, name: str, arguments: dict[str, Any], report: Callable[[str], None]
) -> types.CallToolResult:
    """The SDK's `call_tool`, but it accepts structured content with no `content` beside it, which some servers send."""

    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        share = f"{progress:g} of {total:g}" if total else f"{progress:g}"
        report(f"{message} ({share})" if message and total else message or share)

    try:
        return await client.call_tool(name, arguments, progress_callback=on_progress)
    except ValidationError as error:
        for problem in error.errors():
            if problem["type"] == "missing" and "structuredContent" in problem["input"]:
                return types.CallToolResult.model_validate({"content": [], **problem["input"]})
        raise


def result_of(result: types.CallToolResult) -> ToolResult:
    files: list[File] = []
    parts = [part for block in result.content if (part := _text_of(block, files))]
    data = result.structured_content
    if data is not None and not ((parts or files) and _content_repeats(data, result.content)):
        text = json.dumps(data, ensure_ascii=False)
        for encoded in filter(None, map(_base64_of, result.content[:_SCRUBBED_BLOCKS])):
            text = text.replace(json.dumps(encoded), '"<in the content>"')
        parts.append(text)
    if result.is_error and not parts:
        parts.append("The tool failed, and gave no reason.")
    return ToolResult("\n".join(parts), is_error=result.is_error, files=files)


def _content_repeats(data: Any, content: Sequence[types.ContentBlock]) -> bool:
    """Whether the content already says all that is in `data`. The protocol asks servers for that, and not all do it."""
    held = [block.resource if isinstance(block, types.EmbeddedResource) else block for block in content]
    texts = [item.text for item in held if isinstance(item, types.TextContent | types.TextResourceContents)]
    if data == {} or any(_text_equals(text, data) for text in texts):
        return True
    # The Python SDK wraps what is not an object as {"result": ...}, and gives each item of a list a text of its own.
    fields = cast("dict[str, Any]", data) if isinstance(data, dict) else {}
    wrapped = cast("Any", data)
    if len(fields) == 1:
        # Other servers choose their own key. Beside a bare value, one such as "deleted" says something.
        [(key, only)] = fields.items()
        wrapped = cast("Any", only if key in ("result", "content") or isinstance(only, list | dict) else data)
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_unset=True) for block in content]
    if wrapped == blocks or any(_text_equals(text, wrapped) for text in texts):
        return True
    items = cast("list[Any]", wrapped) if isinstance(wrapped, list) else []
    return 0 < len(items) == len(texts) and all(map(_text_equals, texts, items))


def _text_equals(text: str, value: Any) -> bool:
    """Whether the text is this value, or its JSON in any layout. An object may follow a caption."""
    with suppress(ValueError, RecursionError):
        read = json.JSONDecoder().raw_decode(text, text.index("{"))[0] if isinstance(value, dict) else json.loads(text)
        if json.dumps(read, sort_keys=True) == json.dumps(value, sort_keys=True):  # as text, since True == 1
            return True
    return text == value


def _text_of(block: types.ContentBlock, files: list[File]) -> str:
    """The block's text. Binary content is added to `files` instead."""
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _keep(block.data, _suffix(block.mime_type), files)
        case types.ResourceLink():
            size = None if block.size is None else f"{block.size:,} bytes"
            details = "; ".join(filter(None, (block.title, block.description, block.mime_type, size)))
            return f"[A link to {block.name}: {block.uri}{f' ({details})' if details else ''}]"
        case types.EmbeddedResource():
            held = block.resource
            text = held.text if isinstance(held, types.TextResourceContents) else _blob(held, files)
            return f"[{held.uri}]\n{text}" if text else f"[{held.uri}]"


def _blob(resource: types.BlobResourceContents, files: list[File]) -> str:
    """Some servers send every file in base64, text files too."""
    kind, _, subtype = _bare(resource.mime_type).partition("/")
    if kind == "text" or subtype.rpartition("+")[2] in _TEXT_SUBTYPES:
        with suppress(ValueError):
            return b64decode(resource.blob).decode()
    named = _FILE_NAME.search(unquote(str(resource.uri).partition("?")[0][-_NAME_CHARS:]).rpartition("/")[2])
    return _keep(resource.blob, f"-{named[0]}" if named else _suffix(resource.mime_type), files)


def _keep(base64: str, ending: str, files: list[File]) -> str:
    """Add the file, whose name will have this ending. Returns a note if that cannot be done."""
    if base64.startswith("data:"):  # against the protocol, but common
        base64 = base64.partition(",")[2]
    try:
        files.append(UnnamedFile(ending, b64decode("".join(base64.split()).rstrip("=") + "==", altchars=b"-_")))
    except ValueError:
        return "[The server sent binary content that is not valid base64.]"
    return ""


def _suffix(media_type: str | None) -> str:
    return _SUFFIXES.get(_bare(media_type)) or mimetypes.guess_extension(_bare(media_type)) or ".bin"


def _bare(media_type: str | None) -> str:
    return (media_type or "").partition(";")[0].strip().lower()


def _base64_of(block: types.ContentBlock) -> str:
    held = block.resource if isinstance(block, types.EmbeddedResource) else block
    if isinstance(held, types.BlobResourceContents):
        return held.blob
    return held.data if isinstance(held, types.ImageContent | types.AudioContent) else ""
