"""The code group: `run_command`, a shell in a sandbox whose only state is the workspace."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ...context.workspace.files import info_of
from ...context.workspace.workspace import files_of
from ...records import InvalidInput, ToolError
from ...records.codec import clean_text
from ...records.paths import check_path
from ...records.secrets import redact
from ..define.contexts import ToolContext
from ..define.outcomes import File, ToolResult
from ..sandbox.protocol import SKILLS_FOLDER, SandboxCommand, SandboxResult
from ..sandbox.service import SandboxService
from ..sandbox.transfer import Omissions, choose_given, choose_saved, listed
from .base import BuiltinTool
from .skill_folders import Skill

DEFAULT_SECONDS = 120
MAX_COMMAND_BYTES = 100_000
MAX_SKILL_FILES = 2_000
MAX_SKILL_BYTES = 32 << 20

_KILLED = 137

_log = logging.getLogger("airwing.tools")


class RunCommand(BuiltinTool):
    """Runs a shell command on a copy of the workspace. Its changes commit with its result, so it is safe to rerun."""

    name = "run_command"

    def __init__(self, service: SandboxService | None = None, skills: Sequence[Skill] = ()) -> None:
        """The group's own instance has no service. A job's `ToolSet` makes one that has."""
        self._service, self._skills = service, skills

    @property
    def is_offline(self) -> bool:
        """Whether its sandbox is known to reach nothing. An application's own may have a network."""
        return not self._service or self._service.is_built_in

    async def execute(self, ctx: ToolContext, command: str, timeout: float | None = None) -> ToolResult:
        """Run a shell command in a sandbox, in a folder that holds the workspace's files.
        Files that it creates or changes there are saved, and you are shown the images. timeout is in seconds.
        """
        if not (service := self._service):
            raise ToolError("run_command has no sandbox. It runs only in a job whose mode binds the group `code`.")
        _check_arguments(command, timeout)
        seconds = min(timeout or DEFAULT_SECONDS, service.caps.seconds)
        given = replace(service.caps, script=command, seconds=seconds, idempotency_key=ctx.idempotency_key)
        absent = Omissions("Not in the sandbox")
        async with service.turn():  # before the files are fetched, so that the turns bound the worker's memory too
            given = await asyncio.to_thread(self._with_files, given, absent)
            try:
                result = await service.run(given)
            except Exception as error:
                _log.error("The sandbox failed. %s: %s", type(error).__name__, redact(str(error)))
                raise ToolError(
                    "The sandbox failed, so the command's output is lost and no file was changed. Try once more. "
                    "If it fails again, say that code cannot be run now."
                ) from None
        return await asyncio.to_thread(self._report, given, result, absent, service.caps.seconds)

    def _with_files(self, command: SandboxCommand, absent: Omissions) -> SandboxCommand:
        files = files_of(self.context.workspace)
        latest = {path: written for path, (_, written) in files.latest().items()}
        sizes = {path: info_of(written, 0).size for path, written in latest.items()}
        paths, given = choose_given(sizes, command.disk_bytes, absent), dict[str, bytes]()
        for path, data in zip(paths, files.data_of_many([latest[path] for path in paths]), strict=True):
            if data is None:
                absent.add(path, "its contents are no longer stored")
            else:
                given[path] = data
        return replace(command, files=given, skill_files=self._skill_files(absent))

    def _skill_files(self, absent: Omissions) -> dict[str, bytes]:
        """Copies, since a skill's folder may also hold what `load_skill` hides, such as `.env`."""
        found, room = dict[str, bytes](), MAX_SKILL_BYTES
        for skill in self._skills:
            for path in skill.files():
                name = f"{skill.name}/{path}"
                if room <= 0 or len(found) == MAX_SKILL_FILES:
                    limit = f"skills' files are limited to {MAX_SKILL_FILES:,} and {MAX_SKILL_BYTES >> 20} MB"
                    absent.add(f"{SKILLS_FOLDER}/{skill.name}", limit)
                    break
                with suppress(InvalidInput):
                    found[check_path(name)] = data = skill.read_bytes(path)
                    room -= len(data)
                    continue
                absent.add(f"{SKILLS_FOLDER}/{name}", "it is too large, or cannot be read")
        sizes = {path: len(data) for path, data in found.items()}
        return {path: found[path] for path in choose_given(sizes, sum(sizes.values()), absent)}

    def _report(self, given: SandboxCommand, result: SandboxResult, absent: Omissions, longest: float) -> ToolResult:
        """The status comes first and the notes last, so that a preview of a long output has both."""
        unsaved = Omissions("Not saved")
        changed = dict[str, bytes]() if result.stopped_by == "disk" else result.files
        saved = choose_saved(changed, files_of(self.context.workspace).latest().keys(), unsaved)
        for path, reason in result.skipped.items():
            unsaved.add(path, reason)
        lines = [_status(given, result, longest), _output(given, result), *absent.lines(), *unsaved.lines()]
        if result.deleted:
            names = listed(result.deleted)
            lines.append(f"[Not deleted (the workspace keeps every file, so the next command has it again): {names}]")
        if result.stopped_by and saved:
            lines.append("[The files that it had written are saved, and may be incomplete.]")
        failed = bool(result.exit_code or result.stopped_by)
        return ToolResult(clean_text("\n".join(lines)), failed, [File(path, data) for path, data in saved.items()])

    def instructions(self) -> str:
        assert self._service
        caps = self._service.caps
        skills = f" A skill's files are in {SKILLS_FOLDER}/NAME, read-only." if self._skills else ""
        return (
            f"Each {self.name} call starts a new shell in a new sandbox. Only the regular files in its working folder "
            "last: variables, background processes, empty folders and /tmp do not, so use /tmp for scratch files. "
            f"{self._service.sandbox.description}{skills} A command may use {_size(caps.memory_bytes)} of memory, "
            f"{caps.processes} processes and threads, {_size(caps.disk_bytes)} of disk, and "
            f"{min(DEFAULT_SECONDS, caps.seconds):g} seconds, or up to {caps.seconds:g} with timeout."
        )


def _check_arguments(command: str, timeout: float | None) -> None:
    if not command.strip() or "\0" in command:
        raise ToolError("command must be a shell command, such as `ls -l`, with no NUL character.")
    if len(command.encode()) > MAX_COMMAND_BYTES:
        raise ToolError(f"command is over the limit of {MAX_COMMAND_BYTES:,} bytes. Put the code in files, in parts.")
    if timeout is not None and not timeout > 0:
        raise ToolError(f"timeout must be more than 0 seconds, not {timeout:g}.")


def _status(given: SandboxCommand, result: SandboxResult, longest: float) -> str:
    match result.stopped_by:
        case None:
            return f"Exit status {result.exit_code}."
        case "time":
            more = f"Give a timeout of up to {longest:g}" if given.seconds < longest else "That is the most allowed"
            return f"Stopped at the time limit of {given.seconds:g} seconds. {more}; or do the work in parts."
        case "memory":
            return f"Stopped at the memory limit of {_size(given.memory_bytes)}. Work on less data at a time."
        case "processes":
            # A command that is refused a process may exit by itself, and then a sandbox can only infer the cause.
            inferred = f"Exit status {result.exit_code}. It seems to have met"
            ending = "Stopped at" if result.exit_code == _KILLED else inferred
            return f"{ending} the limit of {given.processes} processes and threads. Run fewer at a time."
        case "disk":
            return (
                f"Stopped at the disk limit of {_size(given.disk_bytes)}, which counts /tmp too, or for making too "
                "many files. None of its changes were saved. Write less."
            )


def _output(given: SandboxCommand, result: SandboxResult) -> str:
    output, half = result.output, given.output_bytes // 2
    omitted = result.omitted_bytes + max(len(output) - given.output_bytes, 0)
    if omitted:
        note = (
            f"\n[{omitted:,} bytes are left out here, since the output limit is {_size(given.output_bytes)}. "
            "To keep it all, send it to a file.]\n"
        )
        output = output[:half] + note.encode() + output[half:][half - given.output_bytes :]
    return output.decode(errors="replace").replace("\0", "\ufffd").removesuffix("\n") or "[No output.]"


def _size(size: int) -> str:
    return f"{size >> 20:,} MB" if size >= 1 << 20 and not size % (1 << 20) else f"{size >> 10:,} KB"
