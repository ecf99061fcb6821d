"""The request bodies of the job routes."""

from __future__ import annotations

import json
from base64 import b64decode
from typing import Annotated, Any

from pydantic import Field

from ...records import InvalidInput, JobStatus, Limits, bounds
from ...records.jobs import IfBusy, Priority
from ...stores.queue.submission import SubmitOptions
from .common import Body, Fields


class NewLimits(Body):
    """The strictest of the mode's, the agent's and these wins."""

    max_steps: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    """In US dollars."""
    max_seconds: float | None = None
    """Time spent waiting does not count."""

    def record(self) -> Limits:
        return Limits(**self.model_dump())


class EncodedFile(Body):
    """A file's bytes, of any kind. They are kept as they are, and the agent reads the text that is in them."""

    base64: str

    def decode(self, name: str) -> bytes:
        try:
            return b64decode("".join(self.base64.split()), validate=True)
        except ValueError:
            raise InvalidInput(f"The content of {name!r:.100} is not base64.") from None


class JobFields(Body):
    """What a job and a schedule share."""

    prompt: Annotated[str, Field(examples=["What is our refund policy?"])]
    agent: str | None = None
    """By default the session's, or else `assistant`."""
    mode: str | None = None
    """`pilot`, `copilot`, `navigator`, or a mode of your own."""
    session: str | None = None
    """Jobs of one session run one at a time, and share a history, todos, notes and files."""
    knowledge: str | list[str] | None = None
    """The collections that the agent can search."""
    knowledge_filter: Fields | None = None
    """The job sees only documents whose metadata has, in each field, one of these values. By default, the session's."""
    notebook: str | None = None
    """Names notes that are shared across sessions."""
    files: dict[str, str | EncodedFile] | None = None
    """The content of each file for the workspace, by its name there."""
    encoding: str | None = None
    """The encoding of the text files that are sent as bytes, such as `cp1252`. By default it is detected."""
    metadata: dict[str, Any] | None = None
    limits: NewLimits | None = None
    group: str | None = None
    delay: float | None = None
    """Seconds before the job may start."""
    retention: float | None = None
    """Seconds that the session is kept once it is idle. 0 keeps it for good."""
    priority: Priority | None = None
    if_busy: IfBusy | None = None
    """What to do if the session has an unfinished job. By default, `queue`."""

    def options(self) -> SubmitOptions:
        files = {name: f if isinstance(f, str) else f.decode(name) for name, f in (self.files or {}).items()}
        names = SubmitOptions.__annotations__.keys() - {"files", "limits"}
        plain = {name: value for name, value in self if name in names}
        return SubmitOptions(**plain, files=files or None, limits=self.limits.record() if self.limits else None)


class NewJob(JobFields):
    """A job to submit."""

    idempotency_key: str | None = None
    """Sending the same key and arguments again gives the first job."""
    start_at: str | None = None
    """An ISO 8601 time with a zone, before which the job does not start. Give this or `delay`."""
    forked_from: str | None = None
    """For the first job of a fork: the id of the job that it was forked from. An unknown id is ignored."""


class JobFilter(Body, strict=False):  # a query is all text
    """The query of a job listing."""

    status: JobStatus | None = None
    agent: str | None = None
    mode: str | None = None
    session: str | None = None
    group: str | None = None
    tenant: str | None = None
    """For the operator, who otherwise gets the jobs of every tenant."""
    parent: str | None = None
    """Lists the children of the job with this id."""
    since: str | None = None
    """Only jobs created at this date or ISO 8601 time, or later. Without a zone, it is in UTC."""
    until: str | None = None
    """Only jobs created before this date or time."""
    text: str | None = None
    """A part of the title, in any case."""
    metadata: str | None = None
    """A JSON object. Each of its fields must equal the job's."""
    limit: Annotated[int, Field(ge=1, le=bounds.MAX_PAGE)] = 100
    """The most items on a page."""
    cursor: str | None = None
    """The `cursor` of the page before."""

    def arguments(self) -> dict[str, Any]:
        """As `client.jobs` takes them."""
        try:
            metadata = None if self.metadata is None else json.loads(self.metadata)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f'metadata is not JSON ({error}). Write an object, such as {{"user": 42}}.') from None
        return self.model_dump(mode="json") | {"metadata": metadata}


class Retry(Body):
    """The options of a retry."""

    limits: NewLimits | None = None
    """By default those that the job was submitted with."""
    idempotency_key: str | None = None
    """Sending the same key again gives the first retry, however that has ended."""


class NewMessage(Body):
    """A message for a job."""

    text: str
    idempotency_key: str | None = None
    """Sending the same key and text again does nothing."""


class Decision(Body):
    """What the decisions on a pending call share."""

    by: str | None = None
    """Who decided, for the log. It is not checked. With a tenant's key, the key's name is logged instead."""


class Approval(Decision):
    """The approval of a pending call."""

    arguments: dict[str, Any] | None = None
    """Replace all of the model's. The worker validates them as it did those."""


class Denial(Decision):
    """The denial of a pending call."""

    reason: str = ""
    """The model is told this."""


class Answer(Decision):
    """The answer to a pending question."""

    text: str


class Resolution(Body):
    """The result of a call that waits for a callback."""

    result: Any
    """Text, or any JSON data."""
    is_error: bool = False
