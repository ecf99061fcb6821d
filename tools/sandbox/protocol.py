"""The `Sandbox` Protocol, and the records that go in and come out of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

SKILLS_FOLDER = "/skills"

Cap = Literal["time", "memory", "processes", "disk"]


@dataclass(frozen=True, slots=True, kw_only=True)
class SandboxCommand:
    """One shell command, with its files and its caps. Paths are relative, use "/", and never clash with each other."""

    script: str
    files: Mapping[str, bytes] = field(default_factory=dict[str, bytes], repr=False)
    """What the command's working folder holds."""
    skill_files: Mapping[str, bytes] = field(default_factory=dict[str, bytes], repr=False)
    """What `/skills` holds. Changes to these never come back."""
    idempotency_key: str = ""
    """The same when an interrupted command is run again, and different for any other."""
    seconds: float = 120
    memory_bytes: int = 2 << 30
    """For all of its processes together."""
    processes: int = 128
    """At one time, threads included."""
    disk_bytes: int = 512 << 20
    """What it may write, beyond the files that it was given."""
    output_bytes: int = 256 << 10


@dataclass(frozen=True, slots=True, kw_only=True)
class SandboxResult:
    """What a command printed, how it ended, and what it changed in its working folder."""

    exit_code: int
    output: bytes = b""
    """Standard output and standard error, in order. Past `output_bytes`, it is the first and the last half of that."""
    omitted_bytes: int = 0
    """How much was cut from the middle of `output`."""
    stopped_by: Cap | None = None
    """The cap at which the command was stopped."""
    files: Mapping[str, bytes] = field(default_factory=dict[str, bytes], repr=False)
    """The regular files that are new, or whose bytes have changed."""
    deleted: Sequence[str] = ()
    """The given files that are gone."""
    skipped: Mapping[str, str] = field(default_factory=dict[str, str])
    """What is there but not in `files`, such as a link: each path, and the reason in a few words for the model."""


class Sandbox(Protocol):
    """Runs a model's shell commands away from the worker. `airwing.testing.SandboxSuite` tests one."""

    @property
    def description(self) -> str:
        """What the model is told, in a few sentences: which programs there are, and whether there is a network."""
        ...

    async def run(self, command: SandboxCommand) -> SandboxResult:
        """Run the script in a new folder that holds `command.files`, with nothing to read on standard input.

        Nothing lasts from one run to the next, and runs may overlap. Every process that the command started has ended
        when this returns or is cancelled. A command that fails or meets a cap is a result. Raise only if the sandbox
        itself fails. Never block the event loop.
        """
        ...
