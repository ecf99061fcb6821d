"""The human and delegation groups. Each tool only says what to wait for; the agent loop does the waiting."""

from __future__ import annotations

from collections.abc import Mapping

from ...records import ToolError
from ...records.bounds import MAX_FILES_PER_JOB, check_text
from ...records.errors import unknown
from ...records.paths import check_path
from ..define.outcomes import Ask, Delegate
from .base import BuiltinTool, in_thread

MAX_QUESTION_BYTES = 64 << 10


class AskUser(BuiltinTool):
    """Pauses the job until a person answers."""

    name = "ask_user"

    @in_thread
    def execute(self, question: str) -> Ask:
        """Ask the user a question and wait for the answer. Only for what you cannot find out yourself."""
        return Ask(check_text("question", question, MAX_QUESTION_BYTES))


class DelegateTask(BuiltinTool):
    """Pauses the job until a child job has done a task."""

    name = "delegate"

    @in_thread
    def execute(self, task: str, files: list[str] | None = None) -> Delegate:
        """Get a task done by a fresh agent with your tools. It sees only the task and these workspace files. \
Calls made together run in parallel."""
        return self._request(task, files, None)

    def _request(self, task: str, files: list[str] | None, agent: str | None) -> Delegate:
        files = files or []
        if len(files) > MAX_FILES_PER_JOB:
            raise ToolError(f"A task can take up to {MAX_FILES_PER_JOB} files, not {len(files)}.")
        paths = tuple(dict.fromkeys(map(check_path, files)))
        known = {info.path for info in self.context.workspace.files()} if paths else set[str]()
        for path in paths:
            if path not in known:
                raise ToolError(unknown("workspace file", path, known))
        return Delegate(check_text("task", task), paths, agent)


class DelegateToNamed(DelegateTask):
    """`delegate` for an agent that has sub-agents. `choices` maps the name of each to its description."""

    def __init__(self, choices: Mapping[str, str]) -> None:
        # The list is in the argument's description, since some providers cap that of a tool at 1,024 characters.
        lines = [f"- {name}: {text}" if text else f"- {name}" for name, text in choices.items()]
        listed = "\n".join(["Who does the task. Leave it out for a fresh agent with your own tools.", *lines])
        plain = DelegateTask().parameters
        agent = {"type": "string", "enum": list(choices), "description": listed}
        self.parameters = {**plain, "properties": {**plain["properties"], "agent": agent}}

    @in_thread
    def execute(self, task: str, files: list[str] | None = None, agent: str | None = None) -> Delegate:
        """Get a task done by another agent. It sees only the task and these workspace files. You get its answer \
and the files that it wrote. Calls made together run in parallel."""
        return self._request(task, files, agent)
