"""Makes a call's outcome from what its tool returned or raised. Secrets are masked in errors and tracebacks."""

from __future__ import annotations

import logging
import traceback
from typing import Any, Literal

from ...records import CallFinished, ToolCall, ToolError
from ...records.codec import clean_text
from ...records.secrets import redact
from ..define.outcomes import OutcomeUnknown, TextWithAttachments, ToolResult, Wait
from .outputs import IteratorFailed, Renderer, is_small
from .result_buffer import ResultBuffer
from .returned_files import OutputTooLarge, ReturnedFiles

MAX_ERROR_CHARS = 20_000

Outcome = CallFinished | Wait

_log = logging.getLogger("airwing.tools")


def read_output(call: ToolCall, buffer: ResultBuffer, returned: ReturnedFiles, value: Any) -> Outcome:
    """The outcome of a call that returned `value`. Raises what the tool's iterator raises, as the tool's own error."""
    if isinstance(value, Wait):
        return value
    result = value if isinstance(value, ToolResult) else ToolResult(value)
    try:
        return finished(call, _text_of(result, buffer, returned), "error" if result.is_error else "ok")
    except IteratorFailed as failed:
        raised = failed.error
    except OutputTooLarge as error:
        returned.files.clear()
        return finished(call, str(error), "error")
    except Exception as error:
        text = f"The tool ran, but its output ({type(result.output).__name__}) cannot be shown as text or JSON."
        return finished(call, text, "error", trace=traceback_of(error))
    raise raised


def _text_of(result: ToolResult, buffer: ResultBuffer, returned: ReturnedFiles) -> str:
    """Empty if the result is only files, since each of them gets a line when it is saved."""
    output = result.output
    for file in result.files:
        returned.add(file)
    if type(output) is str and output:
        return Renderer(buffer).render(output)
    if isinstance(output, TextWithAttachments):
        returned.attachments = output.attachments
    if (returned.files and (output is None or (type(output) is str and not output))) or returned.add(output):
        return ""
    with returned.collecting():
        return Renderer(buffer).render(output)


def is_quick_to_read(value: Any) -> bool:
    """Whether `read_output` may run on the event loop: it would be quick, and run none of the application's code."""
    output = value.output if type(value) is ToolResult else value
    return issubclass(type(value), Wait) or (type(output) is str and output.isascii()) or is_small(output, builtin=True)


def failure(call: ToolCall, error: BaseException, seconds: float = 0.0) -> CallFinished:
    """The result of a call that raised. The model sees only a ToolError's text: any other may hold secrets."""
    if isinstance(error, ToolError):
        outcome = "unknown" if isinstance(error, OutcomeUnknown) else "error"
        return finished(call, _redacted(str(error)) or "The tool failed.", outcome, seconds)
    _log.warning("Tool %r raised %s. The job's call_finished event has the traceback.", call.name, type(error).__name__)
    return finished(call, f"The tool failed with {type(error).__name__}.", "error", seconds, traceback_of(error))


def finished(
    call: ToolCall,
    text: str,
    outcome: Literal["ok", "error", "denied", "unknown"],
    seconds: float = 0,
    trace: str | None = None,
) -> CallFinished:
    return CallFinished(
        call_id=call.id, name=call.name, content=text, outcome=outcome, traceback=trace, seconds=round(seconds, 4)
    )


def traceback_of(error: BaseException) -> str:
    return _redacted("".join(traceback.format_exception(error)))


def _redacted(text: str) -> str:
    """The text with secrets masked, cut to the limit. Masking comes first, or a cut could leave half a secret."""
    if len(text) <= MAX_ERROR_CHARS:
        return clean_text(redact(text))
    half = MAX_ERROR_CHARS // 2
    return clean_text(f"{redact(text[: 2 * half])[:half]}\n[...]\n{redact(text[-2 * half :])[-half:]}")
