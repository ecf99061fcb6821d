"""The one shape of every error, and the status that each kind gets."""

from __future__ import annotations

import json
import logging
import traceback
from collections.abc import Mapping

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from .. import records
from ..records.secrets import redact
from .callers import Caller
from .disclosure import shown_job

logger = logging.getLogger("airwing.web")

MAX_MESSAGE_CHARS = 2_000

# The first match wins, so a subclass comes before its base.
_KINDS: tuple[tuple[type[Exception], int, str], ...] = (
    (records.InvalidInput, 400, "invalid_input"),
    (records.Forbidden, 403, "forbidden"),
    (records.QueueFull, 429, "queue_full"),
    (records.NotFound, 404, "not_found"),
    (records.SessionBusy, 409, "session_busy"),
    (records.Conflict, 409, "conflict"),
    (records.JobFailed, 409, "job_failed"),
    (records.JobCancelled, 409, "job_cancelled"),
    (records.UnsupportedVersion, 409, "unsupported_version"),
    (records.StoreUnavailable, 503, "store_unavailable"),
    (records.ConfigError, 500, "config_error"),
)
# The messages of these name addresses, paths and settings, so only the operator gets them.
_WITHOUT_DETAILS = {
    "store_unavailable": "The store cannot be reached, or takes no writes now. A write may still have landed.",
    "unsupported_version": "This server is too old to read that data. Tell the operator.",
    "config_error": "The server is not set up for this request. The operator's log has the cause.",
}
_FRAMEWORK_ERRORS = {
    400: ("invalid_input", "The body cannot be read. Send a JSON object in UTF-8, nested no more than 64 deep."),
    404: ("not_found", "There is no such route. /docs lists them; a '/' inside a name is written %2F."),
    405: ("method_not_allowed", "This route does not take that method. /docs lists those that it takes."),
}


class Problem(BaseModel):
    """What went wrong."""

    code: str = Field(description="For programs, such as `not_found`. An open set.")
    message: str = Field(description="For people: the cause and, where there is one, the fix.")


class Error(BaseModel):
    """The body of every error response."""

    error: Problem


class ApiError(HTTPException):
    """An error as the caller gets it. FastAPI lets only an HTTPException pass while it reads a body."""

    def __init__(self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        retry = {"Retry-After": "1"} if status in (429, 503) else {}
        super().__init__(status, message, {**retry, **(headers or {})})
        self.code = code

    @property
    def message(self) -> str:
        return redact(self.detail[: 2 * MAX_MESSAGE_CHARS])[:MAX_MESSAGE_CHARS]

    def json(self) -> str:
        return json.dumps({"error": {"code": self.code, "message": self.message}})

    def response(self) -> Response:
        return Response(self.json(), self.status_code, self.headers, "application/json")


def unauthorized(message: str) -> ApiError:
    return ApiError(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})


def to_api_error(error: Exception, caller: Caller | None) -> ApiError:
    """`caller` is None if the request failed before it was known who makes it."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, RequestValidationError):
        return ApiError(400, "invalid_input", _explain(error))
    if isinstance(error, HTTPException):
        code, message = _FRAMEWORK_ERRORS.get(error.status_code, ("invalid_input", error.detail))
        return ApiError(error.status_code, code, message, error.headers)
    for kind, status, code in _KINDS:
        if isinstance(error, kind):
            return ApiError(status, code, _message(error, code, caller))
    logger.error("A request failed.\n%s", redact("".join(traceback.format_exception(error))))
    return ApiError(500, "internal_error", "The server met a fault of its own. Its log has the traceback.")


def _message(error: Exception, code: str, caller: Caller | None) -> str:
    if caller and not caller.key:
        return str(error)
    if code == "config_error":
        logger.error("A request failed. %s", redact(str(error)))
    if caller and isinstance(error, records.JobFailed | records.JobCancelled):
        return str(type(error)(shown_job(caller, error.info)))
    if caller and code == "conflict" and "read" not in caller.scopes:  # it may quote an earlier answer
        return "The request contradicts what is stored. A key with the scope 'read' is told how."
    return _WITHOUT_DETAILS.get(code) or str(error)


def _explain(error: RequestValidationError) -> str:
    """Names the fields, and never echoes their values."""
    sentences: list[str] = []
    for problem in error.errors()[:5]:
        place, *path = problem["loc"]
        if problem["type"] == "json_invalid" or (place == "body" and not path):
            return "The body must be a JSON object, sent with Content-Type: application/json."
        text = "there is no such field" if problem["type"] == "extra_forbidden" else problem["msg"]
        sentences.append(f"{'.'.join(map(str, path)):.100}: {text.removeprefix('Value error, ').rstrip('.')}.")
    return " ".join(sentences)
