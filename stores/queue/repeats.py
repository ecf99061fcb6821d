"""Finding the job of a repeated submit with files, without storing anything.

Version 0.1 hashed each file's extracted text, and kept no bytes. The readers have changed, so that hash cannot always
be computed again. The stored job's own hash then stands in for it, unless the file is clearly a different one.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ...records import Conflict, FileWritten, Forbidden, InvalidInput, NotFound, QueueFull
from ...records.errors import LeaseLost, StoreFull
from ...records.transitions import Submission
from ..bundle import Stores
from ..protocols.refusals import earlier_job_of
from .contents import Contents, blob_name, unicode_encoding
from .fingerprint import fingerprint

REFUSALS = (Conflict, Forbidden, InvalidInput, NotFound, LeaseLost, QueueFull, StoreFull)
"""After any other error, a request may still be on its way to the store."""

_WEB_PAGES = ("text/html", "application/xhtml+xml")
# A multi-byte character may end in a letter, so the rest of a word goes with its first byte past ASCII.
_DEPENDS_ON_ENCODING = re.compile(rb"[\x80-\xff][\x40-\xff]*|[\x00-\x20]+")


async def repeated_job(stores: Stores, submission: Submission, contents: Sequence[Contents]) -> str | None:
    """The job that this key made with these arguments, in any release."""
    sessions = stores.sessions
    probe = replace(submission, scope="none")  # the scope is no session's, so the store cannot make a new job
    try:
        return (await sessions.submit(probe))[0]
    except REFUSALS as error:
        job_id = earlier_job_of(error) if isinstance(error, Conflict) else None
    job, given = (await sessions.job(job_id), await sessions.input(job_id)) if job_id else (None, None)
    stored = {file.path: file for file in given.files} if given else {}
    if any(file.media_type for file in stored.values()):
        return None  # a later release stored the key, and hashed the bytes
    read = partial(stores.blobs.get, job.scope if job else "")
    files = await asyncio.to_thread(lambda: [_as_in_0_1(c, stored.get(c.written.path), read) for c in contents])
    as_in_0_1 = replace(submission, input=replace(submission.input, files=tuple(files)))
    with suppress(*REFUSALS):
        return (await sessions.submit(replace(probe, fingerprint=fingerprint(as_in_0_1))))[0]
    return None


def _as_in_0_1(file: Contents, stored: FileWritten | None, read: Callable[[str], bytes | None]) -> FileWritten:
    from ..knowledge.readers.decoding import fix_newlines

    written = replace(file.written, original="")
    if not file.written.original:
        return written
    data = file.blobs[file.written.original]
    if _was_parsed(written, data):
        return stored or written
    if encoding := unicode_encoding(data):
        return replace(written, blob=blob_name(fix_newlines(data.decode(encoding)).encode()))
    return stored if stored and _may_decode_to(written, data, read(stored.blob)) else written


def _was_parsed(written: FileWritten, data: bytes) -> bool:
    """Whether 0.1 gave the file to a parser: a PDF, a web page, or a file of Word or Excel."""
    if data.startswith(b"PK\x03\x04"):
        return b"word/document" in data or b"xl/workbook" in data
    return data.startswith(b"%PDF-") or written.media_type in ("application/pdf", *_WEB_PAGES)


def _may_decode_to(written: FileWritten, data: bytes, text: bytes | None) -> bool:
    """Whether some encoding could give this text. Those that 0.1 guessed at agree on ASCII, but for UTF-16."""
    if b"\0" in data:
        return written.media_type.startswith("text/")
    return text is not None and _DEPENDS_ON_ENCODING.sub(b"", data) == _DEPENDS_ON_ENCODING.sub(b"", text)
