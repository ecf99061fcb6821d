"""Named notebooks: the notes that sessions share."""

from __future__ import annotations

from fastapi import APIRouter

from ...records import bounds
from ...stores.protocols.notes import NoteEntry
from ..callers import needs
from ..names import Name
from .common import AppClient, Body, Cursor, Limit, Page, page_in_order

router = APIRouter(prefix="/notebooks/{notebook}/notes", tags=["Notebooks"])


class NewNote(Body):
    """A note to save."""

    content: str
    importance: int = bounds.DEFAULT_NOTE_IMPORTANCE
    """From 1 to 5, the most important."""


@router.get("", openapi_extra=needs("read"))
async def list_notes(
    client: AppClient, notebook: Name, query: str | None = None, limit: Limit = 100, cursor: Cursor = None
) -> Page[NoteEntry]:
    """The notes that hold each word of the query, or all, most important first."""
    return page_in_order(await client.notebook(notebook).recall(query), limit, cursor)


@router.put("/{key}", openapi_extra=needs("manage"))
async def put_note(client: AppClient, notebook: Name, key: Name, body: NewNote) -> NoteEntry:
    return await client.notebook(notebook).save(key, body.content, body.importance)


@router.delete("/{key}", status_code=204, openapi_extra=needs("manage"))
async def delete_note(client: AppClient, notebook: Name, key: Name) -> None:
    await client.notebook(notebook).delete(key)
