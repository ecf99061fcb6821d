"""The outcomes of a tool call other than plain data."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from ...records import Attachment, InvalidInput, ToolError
from ...records.bounds import check_seconds


class OutcomeUnknown(ToolError):
    """The call was sent, and its result was lost."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause} The call's outcome is unknown: it may have taken effect. Check before you call it again."
        )


class File:
    """A file that a tool returns, alone or anywhere in its output. It is saved in the workspace, at `path`."""

    # Not a dataclass, which pydantic would serialise with its bytes.
    __slots__ = ("data", "path")

    def __init__(self, path: str | os.PathLike[str], data: bytes | bytearray | memoryview | str) -> None:
        if not isinstance(cast("object", data), bytes | bytearray | memoryview | str):
            raise TypeError(
                f"A File's data must be bytes or text, not {type(data).__name__}. "
                "Pass path.read_bytes() or buffer.getvalue(), for example."
            )
        self.path: str = os.fspath(path)
        self.data: bytes | str = data if isinstance(data, str) else bytes(data)

    def __repr__(self) -> str:
        return f"File({self.path!r}, <{len(self.data):,} {'characters' if isinstance(self.data, str) else 'bytes'}>)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and (self.path, self.data) == (other.path, other.data)

    def __hash__(self) -> int:
        return hash((self.path, self.data))


class UnnamedFile(File):
    """A file that is named after its call. `path` is only the end of the name, such as ".png"."""

    __slots__ = ()


class TextWithAttachments(str):
    """A result that also shows files which the workspace has already."""

    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True, slots=True)
class ToolResult:
    """A tool's result. `output` is text or JSON-able data. With `is_error`, the model is told that it failed."""

    output: Any = None
    is_error: bool = False
    files: Sequence[File] = ()
    """Files to save in the workspace. The model is told of each, and shown those that are images."""

    def __post_init__(self) -> None:
        files = cast("Sequence[object]", self.files)
        if not isinstance(files, list | tuple) or not all(isinstance(file, File) for file in files):
            raise TypeError("A ToolResult's files must be a list of File(path, data).")
        if type(self.output) in (Sleep, Callback):
            raise TypeError("Return a Sleep or a Callback by itself, not in a ToolResult.")


@dataclass(frozen=True, slots=True)
class Ask:
    """A request for input: the job waits, and a person's answer becomes the call's result."""

    question: str


@dataclass(frozen=True, slots=True)
class Delegate:
    """A request to wait for a child job in the same mode, which gets copies of these workspace files."""

    task: str
    files: tuple[str, ...] = ()
    agent: str | None = None
    """The name of a sub-agent. None is the job's own agent."""


@dataclass(frozen=True, slots=True)
class Sleep:
    """Return it from a tool to park the job for that long. It holds no slot, and its clock stops."""

    seconds: float

    def __post_init__(self) -> None:
        _check_duration("A Sleep's seconds", self.seconds)


@dataclass(frozen=True, slots=True)
class Callback:
    """Return it from a tool to park the job until `job.resolve` gives the call's result, or for `timeout` seconds."""

    timeout: float | None = None

    def __post_init__(self) -> None:
        if self.timeout is not None:
            _check_duration("A Callback's timeout", self.timeout)


Wait = Ask | Callback | Delegate | Sleep


def _check_duration(what: str, seconds: float) -> None:
    """A ToolError, since the number is often the model's."""
    try:
        check_seconds(what, seconds)
    except InvalidInput as error:
        raise ToolError(str(error)) from None
