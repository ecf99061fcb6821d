"""Reading a chat history or an export from a file."""

import json
import re
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any, cast

MAX_FILE_BYTES = 1 << 30
_NOT_SPACE = re.compile(r"\S")
_DECODER = json.JSONDecoder()


def read_values(path: Path, encoding: str | None) -> list[Any]:
    """The file's JSON values: one, or several as in JSON Lines. "-" is standard input."""
    from ...records import InvalidInput
    from ...stores.knowledge.readers.decoding import check_encoding, decode, decode_data
    from ...stores.knowledge.readers.extract import Unreadable

    check_encoding(encoding)
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InvalidInput(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes.")
    try:
        text = decode(data, encoding) if encoding else decode_data(data)
        values, end = list[Any](), 0
        while start := _NOT_SPACE.search(text, end):
            value, end = _DECODER.raw_decode(text, start.start())
            values.append(value)
    except Unreadable as error:
        raise InvalidInput(f"{path} {error}") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not JSON or JSON Lines: {error}.") from None
    return values


def messages_in(values: list[Any]) -> list[Any]:
    """The messages of a list, of an object's `messages` or `data`, or of JSON Lines with a message on each."""
    from ...records import InvalidInput

    if len(values) > 1 and all(isinstance(value, list) or _has(value, "messages") for value in values):
        raise InvalidInput(f"The file has {len(values):,} conversations, and a session is one. Give one of its lines.")
    if len(values) != 1:
        return values
    if _has(values[0], "events"):
        raise InvalidInput("The file is an export. Use `airwing sessions import`.")
    found = next((values[0][key] for key in ("messages", "data") if _has(values[0], key)), values[0])
    return cast("list[Any]", found) if isinstance(found, list) else [found]


def _has(value: object, key: str) -> bool:
    return isinstance(value, dict) and key in value
