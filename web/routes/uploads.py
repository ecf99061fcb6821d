"""A job that is submitted as a multipart form: its options as fields, and its files as they are."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.routing import Match
from starlette.types import Scope

from ...records import InvalidInput, bounds
from .job_bodies import NewJob

MAX_FIELDS = 100
_JSON_FIELDS = ("knowledge_filter", "metadata", "limits", "delay", "retention")

FORM_SCHEMA = {
    "type": "object",
    "description": "The fields of the JSON body. An object or a number is written as JSON, and `knowledge` may repeat.",
    "required": ["prompt"],
    "properties": {
        **{name: {"type": "string"} for name in NewJob.model_fields},
        "files": {
            "type": "array",
            "items": {"type": "string", "format": "binary"},
            "description": "A part's `filename` is the file's path in the workspace.",
        },
    },
}


class FormRoute(APIRoute):
    """A route that takes only multipart requests, and leaves the others to the next route of its path."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        kind = Headers(scope=scope).get("content-type", "") if scope["type"] == "http" else ""
        return super().matches(scope) if kind.lower().startswith("multipart/form-data") else (Match.NONE, {})


class _Parser(MultiPartParser):
    """Notes the closing boundary. Starlette takes a form that was cut short for a whole one, without its last file."""

    ended = False

    def on_end(self) -> None:
        self.ended = True


async def read_form(request: Request) -> tuple[NewJob, dict[str, bytes]]:
    parser = _Parser(
        request.headers,
        request.stream(),
        max_files=bounds.MAX_FILES_PER_JOB,
        max_fields=MAX_FIELDS,
        max_part_size=bounds.MAX_TEXT_BYTES,
    )
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise InvalidInput(f"The multipart form cannot be read: {str(error)[:200].rstrip('.')}.") from None
    fields: dict[str, Any] = {}
    files: dict[str, bytes] = {}
    try:
        if not parser.ended:
            raise InvalidInput("The multipart form cannot be read: it ends before its closing boundary.")
        for name, part in form.multi_items():
            if isinstance(part, UploadFile):
                await _add_file(name, part, files)
            else:
                _add_field(name, part, fields)
    finally:
        await form.close()
    try:
        return NewJob.model_validate(fields), files
    except ValidationError as error:
        raise RequestValidationError([{**each, "loc": ("body", *each["loc"])} for each in error.errors()]) from None


async def _add_file(name: str, part: UploadFile, files: dict[str, bytes]) -> None:
    if name != "files":
        raise InvalidInput(f"The part {name!r:.60} is a file. Name each file's part `files`.")
    if (path := part.filename or "") in files:
        raise InvalidInput(f"Two of the files have the path {path!r:.100}. Rename one.")
    if path or part.size:  # a browser sends an empty part where no file was chosen
        files[path] = await part.read()


def _add_field(name: str, text: str, fields: dict[str, Any]) -> None:
    if name == "files" and text:
        raise InvalidInput("A `files` part needs a filename. With curl, write -F files=@PATH.")
    if name == "knowledge" and text:
        fields.setdefault(name, []).append(text)
    elif name in fields:
        raise InvalidInput(f"The field {name!r:.60} is given twice.")
    elif name in _JSON_FIELDS and text:
        fields[name] = _json(name, text)
    elif text or name == "prompt":  # a form's blank field is one that was left out
        fields[name] = text


def _json(name: str, text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    raise InvalidInput(f"The field {name!r} must be JSON.")
