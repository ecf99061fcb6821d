"""A front end's messages as a job's prompt and files, and as a history to start a session from."""

from __future__ import annotations

import mimetypes
from collections.abc import Sequence
from typing import Any

from ag_ui.core import (
    AssistantMessage,
    AudioPart,
    ContentPart,
    Context,
    DataSource,
    DocumentPart,
    ImagePart,
    Message,
    TextPart,
    ToolMessage,
    UserMessage,
    VideoPart,
)

from ....records import InvalidInput, bounds
from ....records.codec import clean_text, digest
from ....records.paths import check_path
from ..job_bodies import EncodedFile

FilePart = ImagePart | AudioPart | VideoPart | DocumentPart


def key_of(message: UserMessage) -> str:
    """Tells a message that is sent again from a new one. An edited message is new. Stored in its job's metadata."""
    sources = [part.source.value for part in _parts_of(message) if not isinstance(part, TextPart)]
    return digest(clean_text("\n".join([message.id, _text_of(message.content), *sources])))


def _parts_of(message: UserMessage) -> Sequence[ContentPart]:
    return () if isinstance(message.content, str) else message.content


def prompt_and_files(messages: Sequence[UserMessage], context: Sequence[Context]) -> tuple[str, dict[str, bytes]]:
    files, texts = dict[str, bytes](), list[str]()
    for message in messages:
        texts.append(_text_of(message.content))
        key = key_of(message)
        for number, part in enumerate(_parts_of(message), 1):
            if isinstance(part, TextPart):
                continue
            unique = f"{part.type}-{key[:6]}-{number}"
            try:
                name, data = _file_of(part, unique)
            except InvalidInput as error:
                if message is messages[-1]:
                    raise InvalidInput(f"Part {number} of message {message.id!r:.60}: {error}") from None
                # A front end keeps a message that was refused, which must not block every later one.
                texts.append(f"[A file was attached here, and is not available: {part.type}]")
            else:
                files[f"{unique}/{name}" if name in files else name] = data
    prompt = "\n\n".join(text for text in texts if text.strip()) or (f"See {', '.join(files)}." if files else "")
    if prompt and context:
        prompt += "\n\nContext from the application:" + "".join(f"\n- {c.description}: {c.value}" for c in context)
    return bounds.check_text("prompt", prompt), files


def _file_of(part: FilePart, default_stem: str) -> tuple[str, bytes]:
    if not (source := _inline(part)):
        raise InvalidInput("It only refers to its file, and the server fetches nothing. Send the bytes, in base64.")
    name = _name_of(part) or default_stem + (mimetypes.guess_extension(source.mime_type) or "")
    return name, EncodedFile(base64=source.value).decode(name)


def _inline(part: FilePart) -> DataSource | None:
    """The part's content, unless it only refers to that."""
    if isinstance(source := part.source, DataSource):
        return source
    header, found, encoded = source.value.partition(";base64,")
    if found and header.startswith("data:"):
        return DataSource(value=encoded, mime_type=header.removeprefix("data:").partition(";")[0])
    return None


def _name_of(part: FilePart) -> str | None:
    match part.metadata:
        case {"filename": str(name)} if name:
            return check_path(name).rpartition("/")[2]
        case _:
            return None


def _text_of(content: str | Sequence[ContentPart]) -> str:
    if isinstance(content, str):
        return content
    return "\n\n".join(part.text for part in content if isinstance(part, TextPart))


def history_of(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """In OpenAI's chat format, or empty if nothing was said. Positions are kept, since an error names one."""
    history = [_in_chat_format(message) for message in messages]
    return history if any(each["content"] or each.get("tool_calls") for each in history) else []


def _in_chat_format(message: Message) -> dict[str, Any]:
    match message:
        case UserMessage(content=str(text)):
            return {"role": "user", "content": text.strip()}
        case UserMessage(content=list(parts)):
            return {"role": "user", "content": [_chat_part(part) for part in parts]}
        case AssistantMessage():
            calls = [call.model_dump(include={"id", "function"}) for call in message.tool_calls or ()]
            return {"role": "assistant", "content": (message.content or "").strip(), "tool_calls": calls}
        case ToolMessage():
            content = _text_of(message.content) or message.error
            return {"role": "tool", "tool_call_id": message.tool_call_id, "content": content}
        case _:  # loaded as nothing. That goes for system messages too: the instructions are the agent's
            return {"role": "system", "content": ""}


def _chat_part(part: ContentPart) -> dict[str, Any]:
    if isinstance(part, TextPart):
        return {"type": "text", "text": part.text}
    source = _inline(part)
    data = source and f"data:{source.mime_type};base64,{source.value}"
    return {"type": "file", "file": {"filename": _name_of(part), "file_data": data, "file_id": part.type}}
