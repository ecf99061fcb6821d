"""A session's log, todos, notes and files."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from ...client.session import read_original
from ...context import FileInfo
from ...stores.protocols.notes import NoteEntry
from ..callers import needs
from ..disclosure import shown_record
from ..names import Name
from .common import AppCaller, AppClient, Body, Cursor, Limit, Page, page_by_name, page_in_order
from .downloads import attachment

router = APIRouter(prefix="/sessions/{session}", tags=["Sessions"])

Version = Annotated[int | None, Query(ge=1, description="By default, the latest.")]


@dataclass(frozen=True)
class FileText:
    """The text of a file in the workspace."""

    path: str
    text: str


@dataclass(frozen=True)
class Session:
    """The id of a session."""

    id: str


class Fork(Body):
    """The options of a fork."""

    at: str | None = None
    """The id of the last event to keep. By default, the latest."""
    name: str | None = None
    """By default, a new id."""
    idempotency_key: str | None = None
    """Makes the request safe to repeat: the same body gives the same fork, where a taken name is otherwise a 409."""


class History(Body):
    """A chat history."""

    messages: list[dict[str, Any]]
    """In OpenAI's Chat Completions format."""


class Export(Body, extra="allow"):
    """What `GET /export` gave, with all its other fields."""

    format: int
    events: list[dict[str, Any]]


@router.get("/events", openapi_extra=needs("read"))
async def list_session_events(
    client: AppClient, caller: AppCaller, session: Name, limit: Limit = 100, cursor: Cursor = None
) -> Page[dict[str, Any]]:
    """The log so far, of all the session's jobs. Any event's `id` works as a cursor."""
    events = await client.session(session).events(cursor, limit + 1)
    shown = [shown_record(caller, event.to_dict()) for event in events[:limit]]
    return Page(shown, events[limit - 1].id if len(events) > limit else None)


@router.get("/todos", openapi_extra=needs("read"))
async def list_todos(
    client: AppClient, session: Name, limit: Limit = 100, cursor: Cursor = None
) -> Page[dict[str, Any]]:
    """The session's todos. Each has `item` and `done`."""
    return page_in_order(await client.session(session).todos(), limit, cursor)


@router.get("/notes", openapi_extra=needs("read"))
async def list_session_notes(
    client: AppClient, session: Name, limit: Limit = 100, cursor: Cursor = None
) -> Page[NoteEntry]:
    """The notes of the notebook that the session uses, most important first."""
    return page_in_order(await client.session(session).notes(), limit, cursor)


@router.get("/files", openapi_extra=needs("read"))
async def list_files(client: AppClient, session: Name, limit: Limit = 100, cursor: Cursor = None) -> Page[FileInfo]:
    """The latest version of each file in the workspace."""
    return page_by_name(await client.session(session).files(), limit, cursor, lambda file: file.path)


@router.get("/files/{path}", openapi_extra=needs("read"))
async def read_file(client: AppClient, session: Name, path: Name, version: Version = None) -> FileText:
    """The text of a file of the workspace, which is never a file on the server."""
    return FileText(path, await client.session(session).read_file(path, version))


@router.get(
    "/files/{path}/content",
    response_class=Response,
    responses={200: {"description": "The file.", "content": {"*/*": {}}}},
    openapi_extra=needs("read"),
)
async def download_file(client: AppClient, session: Name, path: Name, version: Version = None) -> Response:
    """A file's own bytes, as an attachment."""
    file, data = await read_original(client.session(session), path, version)
    return attachment(file.path, data, file.media_type)


@router.post("/fork", status_code=201, openapi_extra=needs("read", "submit"))
async def fork_session(client: AppClient, session: Name, body: Fork | None = None) -> Session:
    """Make a session from the start of this one's log. Submit a job to it to go on from there."""
    body = body or Fork()
    fork = await client.session(session).fork(body.at, body.name, idempotency_key=body.idempotency_key)
    return Session(fork.id)


@router.get("/export", openapi_extra=needs("read"))
async def export_session(client: AppClient, caller: AppCaller, session: Name) -> dict[str, Any]:
    """Everything that the session holds: jobs, events, unread messages, state, notes and files."""
    export = await client.session(session).export()
    return export | {part: [shown_record(caller, each) for each in export[part]] for part in ("jobs", "events")}


@router.post("/load", status_code=201, openapi_extra=needs("submit"))
async def load_session(client: AppClient, session: Name, body: History) -> Session:
    """Start a new session from a chat history. No job starts, and no call runs."""
    await client.session(session).load(body.messages)
    return Session(session)


@router.post("/import", status_code=201, openapi_extra=needs("submit"))
async def import_session(client: AppClient, session: Name, body: Export) -> Session:
    """Restore an export, which is the body, as a new session of this name. No job starts, and no call runs."""
    return Session((await client.import_session(dict(body), session)).id)


@router.delete("", status_code=204, openapi_extra=needs("manage"))
async def delete_session(client: AppClient, session: Name) -> None:
    """Delete the session with its jobs, their children, its files and its own notes."""
    await client.session(session).delete()
