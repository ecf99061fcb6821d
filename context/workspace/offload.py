"""Moving a text that is too large for the view into the workspace, with a preview in its place."""

from __future__ import annotations

import logging
import re
import secrets
from typing import NamedTuple

from ...records import CallFinished, Event, FileWritten, InvalidInput, JobStarted
from ...records.errors import NoRoom
from ..tokens import as_json, clip_to_tokens, text_tokens
from .files import Files

logger = logging.getLogger("airwing.worker")


class Offloaded(NamedTuple):
    """A text's preview, and the event that names its file if it was stored."""

    preview: str
    written: FileWritten | None
    no_room: bool
    """Whether the blob store refused it."""


def offload_path(event: Event) -> str:
    """The path of the file for an event's text."""
    if isinstance(event, CallFinished):
        name, call = (re.sub(r"[^\w-]", "_", part[:64], flags=re.ASCII) for part in (event.name, event.call_id))
        return f"outputs/{name}-{call}.txt"
    return f"inputs/{'prompt' if isinstance(event, JobStarted) else 'message'}-{secrets.token_hex(4)}.txt"


def offload(text: str, path: str, files: Files, tokens: int, readable: bool, *, is_result: bool) -> Offloaded:
    """Store `text`, and make a preview of at most `tokens`. Blocks.

    The text is stored even where the model cannot read it back, since a person can.
    """
    note, written, no_room = f"This was cut to its start and end. The whole has {len(text):,} characters.", None, False
    try:
        written = files.store(path, text)
    except InvalidInput as error:  # past the limits of the workspace or the store, which must not fail the job
        if no_room := isinstance(error.__cause__, NoRoom):
            logger.warning("Only a preview of %s is kept. %s", path, error)
            lost = "The tool ran, but its result" if is_result else "The whole of this text"
            note = f"{lost} could not be stored. {error} {note}"
    if written and readable:
        note += f" Read it with read_file(path={as_json(written.path)})."
    heading = f"[{note}]\n"  # first, so that it survives a later cut
    return Offloaded(heading + clip_to_tokens(text, tokens - text_tokens(heading) - 1, "\n[...]\n"), written, no_room)
