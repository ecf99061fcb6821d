"""A worker's sandbox: loading the one that the settings name, checking it, and sharing it between jobs."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from typing import cast

from ...config.imports import import_object
from ...config.settings import Settings
from ...records import ConfigError
from ...records.bounds import SLOT_WAIT_SECONDS
from ...records.secrets import redact
from .protocol import Sandbox, SandboxCommand, SandboxResult

GRACE_SECONDS = 120
"""What a sandbox may take beyond the command's own time, to start and to move the files."""
_CHECK_SECONDS = 30


class SandboxBusy(Exception):
    """The worker runs as many commands as it may. The job gives up its slot, and tries again."""


class SandboxService:
    """The sandbox of one worker. Nothing is loaded until it is checked or used."""

    def __init__(self, settings: Settings) -> None:
        self._name, self._concurrency = settings.sandbox, settings.sandbox_concurrency
        self.is_built_in = self._name == "bubblewrap"
        self.caps = SandboxCommand(
            script="",
            seconds=settings.sandbox_max_seconds,
            memory_bytes=settings.sandbox_memory_mb << 20,
            processes=settings.sandbox_processes,
            disk_bytes=settings.sandbox_disk_mb << 20,
            output_bytes=settings.sandbox_output_kb << 10,
        )
        """A command with the largest caps that the settings allow."""
        self._turns = asyncio.Semaphore(self._concurrency)
        self._waiting = 0
        self._checked = False

    @cached_property
    def sandbox(self) -> Sandbox:
        return self._make()

    def _make(self) -> Sandbox:
        if self.is_built_in:
            from .bubblewrap.sandbox import Bubblewrap

            return Bubblewrap()
        made: object = import_object(self._name, "AIRWING_SANDBOX")()
        if not callable(getattr(made, "run", None)) or not isinstance(getattr(made, "description", None), str):
            raise ConfigError(f"AIRWING_SANDBOX={self._name} must give an object with `run` and a `description`.")
        return cast("Sandbox", made)

    def check_at_start(self) -> None:
        """Run a command, or raise ConfigError. Blocks, and works under a running loop too.

        It uses a sandbox of its own, since one that holds connections would not survive a fork or a change of loop.
        """
        if not self._checked:
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, self._check(self._make)).result()

    async def check(self) -> None:
        """As `check_at_start`, for a worker that did not know at its start that it would need a sandbox."""
        if not self._checked:
            await self._check(lambda: self.sandbox)

    async def _check(self, get: Callable[[], Sandbox]) -> None:
        command = replace(self.caps, script="cat given > copy", files={"given": b"check"}, seconds=_CHECK_SECONDS)
        try:
            result = await _run(get(), command)
            if result.files.get("copy") != b"check":
                ended = f"was stopped at its cap on {result.stopped_by}" if result.stopped_by else "wrote no file"
                raise ConfigError(f"`{command.script}` {ended}. Its output was {result.output[:300]!r}.")
        except Exception as error:
            cause = error if isinstance(error, ConfigError) else f"{type(error).__name__}: {error}"
            raise ConfigError(
                redact(f"The tool group `code` needs a sandbox, and {self._name} cannot run a command. {cause}")
            ) from error
        self._checked = True

    @asynccontextmanager
    async def turn(self) -> AsyncGenerator[None]:
        """Hold one of the worker's turns. Only a few jobs wait for one, and briefly, since each holds a slot."""
        if self._turns.locked() and self._waiting >= self._concurrency:
            raise SandboxBusy
        self._waiting += 1
        try:
            async with asyncio.timeout(SLOT_WAIT_SECONDS):
                await self._turns.acquire()
        except TimeoutError:
            raise SandboxBusy from None
        finally:
            self._waiting -= 1
        try:
            yield
        finally:
            self._turns.release()

    async def run(self, command: SandboxCommand) -> SandboxResult:
        return await _run(self.sandbox, command)


async def _run(sandbox: Sandbox, command: SandboxCommand) -> SandboxResult:
    limit = asyncio.timeout(seconds := command.seconds + GRACE_SECONDS)
    try:
        async with limit:
            result = await sandbox.run(command)
    except TimeoutError as error:
        raise TimeoutError(f"It gave no result in {seconds:g} seconds." if limit.expired() else error) from error
    if not isinstance(cast("object", result), SandboxResult):
        raise TypeError(f"Its `run` must return a SandboxResult, not {type(result).__name__}.")
    return result
