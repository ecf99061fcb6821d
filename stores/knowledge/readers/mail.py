"""What the readers of email share: the layout of a message, and the reading of its attachments."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from itertools import chain

from .extract import Extract, Unreadable, as_prose, join, one_line, refusing_failures
from .formats import read_document

MAX_DEPTH = 5
ENCRYPTED_MAIL = "is encrypted. Save a decrypted copy from your mail program."

# As in browsers, these names stand for the larger code pages that senders really use.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}
_depth = ContextVar("depth", default=0)


def message(headers: dict[str, str], parts: Iterable[str]) -> Extract:
    """The headers that have a value, and then the body and the attachments."""
    head = "\n".join(f"{name}: {one_line(value)}" for name, value in headers.items() if value.strip())
    return Extract(join(filter(None, chain([head], parts)), "\n\n"), headers.get("Subject"))


def declared_text(data: bytes, charset: str | None, errors: str = "strict") -> str | None:
    """The text, if it is in the charset that the message names. ASCII is a default, and says nothing of other bytes."""
    if charset:
        with suppress(LookupError, ValueError):
            name = codecs.lookup(charset).name
            return data.decode(_SUPERSETS.get(name, name), "strict" if name == "ascii" else errors)
    return None


def plain_body(text: str) -> str:
    return "\n".join(as_prose(line.rstrip()) for line in text.splitlines()).strip("\n")


def attached_file(name: str, data: bytes) -> str:
    return attachment(name, lambda: read_document(name, data))


def attachment(name: str, read: Callable[[], Extract]) -> str:
    """An attachment's text under a heading, or a note that says why there is none."""
    name = one_line(name)[:200]
    token = _depth.set(_depth.get() + 1)
    try:
        if _depth.get() > MAX_DEPTH:
            raise Unreadable(f"is nested more than {MAX_DEPTH} attachments deep.")
        with refusing_failures():
            return f"# Attachment: {name}\n\n{read().text.strip()}"
    except Unreadable as error:
        reason = str(error).partition(". ")[0].removesuffix(".")  # without the advice, which is for a file's owner
        return f"[The attachment {name} {reason}.]"
    finally:
        _depth.reset(token)
