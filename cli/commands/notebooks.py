"""`airwing notebooks`: the notes that sessions share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..connection import connect
from ..output.terminal import note, say, write_json
from .options import Json, Key, Text, text_of

if TYPE_CHECKING:
    from ...stores.protocols.notes import NoteEntry

Name = Annotated[str, Argument(metavar="NOTEBOOK")]
DEFAULT_IMPORTANCE = 3
"""A copy of `bounds.DEFAULT_NOTE_IMPORTANCE`, since importing `records` would double the time of `--help`."""


def list_notes(notes: Sequence["NoteEntry"], as_json: bool) -> None:
    if as_json:
        return write_json(notes)
    for entry in notes:
        say((entry.key, "bold cyan"), (f"  importance {entry.importance}", "dim"))
        say("  " + entry.content.strip().replace("\n", "\n  "))
    return None if notes else note(("No notes.", "dim"))


def recall(
    name: Name,
    query: Annotated[str | None, Argument(metavar="[QUERY]", help="Only the notes that match.")] = None,
    as_json: Json = False,
) -> None:
    """Print notes, most important first."""
    with connect() as client:
        list_notes(client.notebook(name).recall(query), as_json)


def save(
    name: Name,
    key: Key,
    content: Text,
    importance: Annotated[int, Option(metavar="N", min=1, max=5, help="5 is the most important.")] = DEFAULT_IMPORTANCE,
) -> None:
    """Save a note, or replace the one under this key."""
    content = text_of(content, "note")
    with connect(create=True) as client:
        client.notebook(name).save(key, content, importance)
    note("Saved.")


def delete(name: Name, key: Key) -> None:
    """Delete a note."""
    from ...records import NotFound

    with connect() as client:
        if not client.notebook(name).delete(key):
            raise NotFound(f"Notebook {name!r} has no note {key!r}.")
    note("Deleted.")
