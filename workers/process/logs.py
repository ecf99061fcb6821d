"""Log lines that name their job, session and step, and hold no secret."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from ...records import Event, JobEnded, JobInfo, JobPaused, JobResumed, JobStarted, ModelFailed, ModelReplied
from ...records.secrets import redact
from ..loop.journal import Journal

logger = logging.getLogger("airwing.worker")

_job_fields: ContextVar[dict[str, str | int] | None] = ContextVar("airwing_job", default=None)


@contextmanager
def job_context(info: JobInfo, journal: Journal) -> Generator[None]:
    """Lines logged inside, also by tools, carry the job's fields. Its start, pauses and end are logged too."""
    fields: dict[str, str | int] = {"job": info.id, "session": info.session, "step": info.steps}
    if info.tenant:
        fields["tenant"] = info.tenant

    def note(event: Event) -> None:
        match event:
            case ModelReplied():
                fields["step"] = int(fields["step"]) + 1
            case JobStarted():
                logger.info("Started agent %s in mode %s.", event.agent, event.mode)
            case JobResumed():
                logger.info("Took the job over." if event.takeover else "Resumed.")
            case JobPaused():
                logger.info("Paused (%s).", event.reason)
            case ModelFailed():
                logger.warning("The model failed (%s). %s", event.kind, event.error)
            case JobEnded(reason=None):
                logger.info("Succeeded.")
            case JobEnded():
                logger.info("Failed (%s). %s", event.reason, event.error)
            case _:
                pass

    journal.listeners.append(note)
    token = _job_fields.set(fields)
    try:
        yield
    finally:
        _job_fields.reset(token)


class Formatter(logging.Formatter):
    """Formats a record as a line of text or JSON, with the job's fields."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message, fields = redact(record.getMessage()), _job_fields.get() or {}
        trace = redact(self.formatException(record.exc_info)) if record.exc_info else None
        if self._as_json:
            line = {"time": time, "level": record.levelname, "logger": record.name, "message": message, **fields}
            return json.dumps({**line, "traceback": trace} if trace else line)
        named = "".join(f" {name}={json.dumps(value, ensure_ascii=False)}" for name, value in fields.items())
        lines = [f"{time} {record.levelname} {message}{named}", *(trace or "").split("\n")]
        return "\n  ".join(_printable(line) for line in lines if line)


class _Redacting(logging.Formatter):
    """Masks the secrets in another formatter's output."""

    def __init__(self, inner: logging.Formatter) -> None:
        super().__init__()
        self._inner = inner

    def format(self, record: logging.LogRecord) -> str:
        return redact(self._inner.format(record))


def hide_secrets(logger: logging.Logger, **_: object) -> None:
    """Under plain `celery worker` the logs keep Celery's own format."""
    for handler in logger.handlers:
        handler.setFormatter(_Redacting(handler.formatter or logging.Formatter()))


def _printable(text: str) -> str:
    """A provider's or a user's text cannot forge a line, or drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def configure(log_format: str, level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Formatter(as_json=log_format == "json"))
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    for chatty in ("celery", "kombu", "httpx", "httpx2"):
        logging.getLogger(chatty).setLevel(max(logging.WARNING, logging.getLogger().level))
