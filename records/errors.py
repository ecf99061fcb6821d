"""The errors that Airwing raises on purpose. Each message names the cause and, where there is one, the fix."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal


class AirwingError(Exception):
    """The root of Airwing's errors."""


class ConfigError(AirwingError, ValueError):
    """A setting, an agent or a tool is defined wrongly."""


class InvalidInput(AirwingError, ValueError):
    """An argument is malformed, or past a stated limit. Nothing was written."""


class NotFound(AirwingError, LookupError):
    """There is no such job, session, call, file or document."""


class Conflict(AirwingError):
    """The request contradicts what is already stored. Nothing was written."""


class SessionBusy(Conflict):
    """The session has an unfinished job."""


class Forbidden(AirwingError):
    """The tenant may not do this. Nothing was written."""


class QueueFull(AirwingError):
    """The tenant has `max_queued` jobs in the queue. Nothing was written, and a later submit may succeed."""


class StoreUnavailable(AirwingError, ConnectionError):
    """The store cannot be reached, or takes no writes now. A write that raised this may still have landed."""


class UnsupportedVersion(AirwingError):
    """The data was written by a newer Airwing."""


class LeaseLost(AirwingError):
    """This worker no longer holds the job: it was cancelled, deleted or taken over."""


class ToolError(AirwingError):
    """Raised by a tool to tell the model what went wrong. The model sees the text as it is."""


class StoreFull(StoreUnavailable):
    """The store refused a write for lack of memory. That write did not land."""


class NoRoom(StoreFull, ToolError):
    """A large write does not fit in the store. It may never fit, so it is not retried like an outage."""


class Archived(ConfigError):
    """What was asked for is in the archive. A store that has the database catches this, and looks there."""

    marker = ""
    """What Redis knows of it: for a session, the revision of its copy."""


ModelFault = Literal["transient", "rate_limited", "overflow", "auth", "not_found", "quota", "rejected"]


class ModelError(AirwingError):
    """A model call that gave no usable reply.

    `kind` decides what the loop does: "transient" and "rate_limited" are retried (after `retry_after`
    seconds, if given), "overflow" shrinks the context (to `window` tokens, if given), and the rest fail the job.
    """

    def __init__(
        self,
        message: str,
        kind: ModelFault = "transient",
        *,
        retry_after: float | None = None,
        window: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind: ModelFault = kind
        self.retry_after = retry_after
        self.window = window
        self.detail = ""
        """The provider's own message, where it sent one."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no known `what`, with the near match or else the choices."""
    choices = sorted(known)
    if near := get_close_matches(name, choices, n=1):
        return f"Unknown {what} {name!r}. Did you mean {near[0]!r}?"
    return f"Unknown {what} {name!r}. Known: {', '.join(choices[:30]) or 'none'}."
