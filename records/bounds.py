"""The stated limits on what clients send, and the checks that refuse anything past them."""

from __future__ import annotations

import json
import unicodedata
from typing import Any, TypeGuard, cast

from .codec import clean_text
from .errors import InvalidInput

MAX_NAME_CHARS = 256
MAX_TEXT_BYTES = 8 << 20
MAX_FILE_BYTES = 128 << 20
MAX_FILES_PER_JOB = 1_000
MAX_FILE_BYTES_PER_JOB = 512 << 20
MAX_UNCHECKED_BYTES = 256 << 10  # a larger write must leave Redis room for the other jobs
MAX_METADATA_BYTES = 64 << 10
MAX_JSON_DEPTH = 64
MAX_COLLECTIONS_PER_JOB = 64
MAX_CALLS_PER_STEP = 128
MAX_CHILD_DEPTH = 2
"""A job's children may delegate too. Its grandchildren cannot."""
MAX_SUBAGENTS = 64
MAX_DESCRIPTION_BYTES = 2 << 10
MAX_JOBS_PER_SESSION = 10_000
MAX_MESSAGE_KEYS = 1_000
MAX_UNREAD_MESSAGES = 1_000
MAX_PAGE = 1_000
MAX_SECONDS = 10 * 365 * 86_400
DEFAULT_NOTE_IMPORTANCE = 3
SLOT_WAIT_SECONDS = 2
"""What a job may wait in its slot for turns and back-offs, in all, from one claim."""
BRIEF_WAIT_SECONDS = 0.1
"""A wait up to this is always spent in the slot, since parking would take longer."""
RESERVED_REPLY_TOKENS = 4_096
"""The reply that a call reserves in a shared budget, where the agent sets no `max_tokens`."""


def check_name(what: str, name: object, limit: int = MAX_NAME_CHARS) -> str:
    """A name is any text without control characters."""
    if not isinstance(name, str) or not name.strip():
        raise InvalidInput(f"The {what} must be a non-empty string, not {name!r:.60}.")
    if len(name) > limit:
        raise InvalidInput(f"The {what} is {len(name):,} characters long; the limit is {limit:,}.")
    if not name.isprintable() and any(unicodedata.category(char) in ("Cc", "Cs") for char in name):
        raise InvalidInput(f"The {what} {name!r} holds a control character.")
    return name


def check_text(what: str, text: object, limit: int = MAX_TEXT_BYTES, *, empty: bool = False) -> str:
    if not isinstance(text, str):
        raise InvalidInput(f"The {what} must be a string, not {type(text).__name__}.")
    if not empty and (not text or text.isspace()):
        raise InvalidInput(f"The {what} is empty. Give it some text.")
    if len(text) > limit or len((text := clean_text(text)).encode()) > limit:
        raise InvalidInput(f"The {what} is over the limit of {limit:,} bytes.")
    return text


def check_seconds(what: str, seconds: object) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds <= MAX_SECONDS:
        raise InvalidInput(f"{what} must be a number of seconds from 0 to {MAX_SECONDS:,}, not {seconds!r:.60}.")
    return seconds


def is_count(text: object) -> TypeGuard[str]:
    """Event ids and cursors are small whole numbers, as text."""
    return isinstance(text, str) and text.isascii() and text.isdigit() and len(text) < 16


_strict_json = json.JSONEncoder(allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode


def check_json(what: str, value: object, limit: int) -> Any:
    """Return a copy of `value` as plain JSON data."""
    if too_deep(value):
        raise InvalidInput(f"The {what} is nested more than {MAX_JSON_DEPTH} levels deep.")
    try:
        text = _strict_json(value)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"The {what} must be JSON data: {error}.") from None
    return json.loads(check_text(what, text, limit))


def too_deep(value: object, room: int = MAX_JSON_DEPTH) -> bool:
    if isinstance(value, dict):
        value = list(cast("dict[object, object]", value).values())
    if not isinstance(value, list | tuple):
        return False
    return room == 0 or any(too_deep(item, room - 1) for item in cast("list[object]", value))
