"""A job's instructions: the agent's own, then its files and the schema of its output."""

from __future__ import annotations

from collections.abc import Iterable
from copy import deepcopy
from functools import partial
from typing import Any

from ...context import FileInfo
from ...context.workspace.files import info_of, summary_of
from ...records import ConfigError, FileWritten
from ...records.codec import clean_text
from ...tools.define.callables import is_async
from ...tools.run.attempt import Attempt, is_awaitable
from ...tools.run.threads import JobThreads
from ..definition import AgentDefinition, OutputType, around_of

LISTED_FILES = 30
INSTRUCTIONS_SECONDS = 300


async def agent_instructions(
    agent: AgentDefinition, metadata: dict[str, Any], threads: JobThreads, max_seconds: float | None
) -> str:
    """The agent's text, or what its function returns. Raises NoThread, or ConfigError if it fails or is too slow."""
    write = agent.instructions
    if isinstance(write, str):
        return clean_text(write)

    seconds = min(max_seconds or INSTRUCTIONS_SECONDS, INSTRUCTIONS_SECONDS)
    attempt = Attempt(f"the instructions of {agent.name}", threads, seconds)
    call: Any = partial(write, deepcopy(metadata))
    await (attempt.on_loop(call) if is_async(write) else attempt.on_thread(call, around_of(agent)))
    if not attempt.failed and is_awaitable(attempt.value):
        await attempt.on_loop(lambda: attempt.value)
    if attempt.failed:
        what = f"took more than {seconds:g} s" if attempt.timed_out else f"raised {attempt.error!r}"
        raise ConfigError(f"The instructions of agent {agent.name!r} {what}.") from attempt.error
    if not isinstance(text := attempt.value, str):
        raise ConfigError(f"The instructions of agent {agent.name!r} gave {type(text).__name__}, not text.")
    return clean_text(text)


def file_list(submitted: Iterable[FileWritten], earlier: Iterable[FileInfo]) -> str:
    """Lists the files that people submitted or the agent wrote. An offloaded text is named in its preview instead."""
    files = {file.path: info_of(file, 1) for file in submitted}
    for file in earlier:
        if not file.path.startswith("outputs/"):  # the results that made these files name them
            files.setdefault(file.path, file)
    lines = [f"- {path} ({summary_of(file)})" for path, file in list(files.items())[:LISTED_FILES]]
    if len(files) > LISTED_FILES:
        lines.append(f"and {len(files) - LISTED_FILES:,} more")
    return "\n".join(["These files are in your workspace, for read_file:", *lines]) if lines else ""


def output_rule(output: OutputType) -> str:
    return f"Your final reply must be JSON alone, with no other text, and fit this JSON Schema:\n{output.schema}"
