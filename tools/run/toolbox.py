"""The tools of one job: what the model is offered, and the way from its call to an `Invocation`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from copy import copy
from functools import partial
from typing import Any

from ...context import Context
from ...context.context import load_past
from ...records import CallFinished, ToolCall, ToolError
from ...records.errors import unknown
from ..builtin.skill_folders import Skill
from ..builtin.tool_search import describe
from ..catalog import ToolLike
from ..define.contexts import JobScope, make_context
from ..define.tool import ContextAwareTool, Tool
from ..sandbox.service import SandboxService
from .attempt import Around
from .call_results import failure
from .invocation import CallResources, Invocation, arguments_json
from .threads import JobThreads
from .toolset import ToolSet


class Toolbox:
    """A job's tools, bound to its context. A deferred one runs like any other, whether or not a search has found it."""

    def __init__(
        self,
        context: Context,
        job: JobScope,
        *,
        tools: Iterable[ToolLike],
        groups: Sequence[str],
        skills: Sequence[Skill] = (),
        sandbox: SandboxService | None = None,
        around_tool: Around | None = None,
        threads: JobThreads,
    ) -> None:
        self._context, self._job, self.threads = context, job, threads
        self._resources = CallResources(around_tool or nullcontext, threads, partial(load_past, context))
        self.toolset = ToolSet(tools, groups, skills, sandbox)
        self._tools, self.specs = self.toolset.tools, self.toolset.specs
        self._gated = {name.lower() for name in context.config.needs_approval}
        for group, members in self.toolset.groups.items():
            if group in self._gated:
                self._gated.update(tool.name.lower() for tool in members)
        self._bound: dict[str, Tool] = {}
        self.own_names = {name for name, tool in self._tools.items() if not tool._builtin}  # pyright: ignore[reportPrivateUsage]
        """The tools that are not built in. One that has a built-in tool's name is not taken for it."""
        if "write_file" in self._gated:  # or these would be a way around the approval
            self._gated |= {"edit_file", "run_command"} - self.own_names

    def prepare(self, call: ToolCall) -> Invocation | CallFinished:
        """The call, ready to run; or its result, if it names no tool or its arguments are invalid."""
        try:
            if call.name not in self._tools:
                hint = f" Find tools with {self.toolset.search}." if self.toolset.search else ""
                raise ToolError(unknown("tool", call.name[:80], self._tools) + hint)
            if call.error:
                raise ToolError(
                    f"The tool did not run: {call.error.rstrip('.')}. Call it again with one JSON object of arguments."
                )
            values = self._read_arguments(call)
            return Invocation(
                self._bind(call.name),
                call,
                values,
                resources=self._resources,
                make_context=partial(make_context, context=self._context, job=self._job, call_id=call.id),
                gated=call.name.lower() in self._gated,
            )
        except BaseException as error:  # validators and bind() are the user's code too, and may call sys.exit()
            return failure(call, error)

    def _read_arguments(self, call: ToolCall) -> dict[str, Any]:
        try:
            return self.toolset.compiled[call.name].arguments.read(arguments_json(call))
        except ToolError as error:
            if spec := self.toolset.deferred.get(call.name):  # the model may have seen no schema, or an older one
                raise ToolError(f"{error}\n\n{describe(spec)}") from None
            raise

    def _bind(self, name: str) -> Tool:
        tool = self._tools[name]
        if not isinstance(tool, ContextAwareTool):
            return tool
        if name not in self._bound:
            mine = copy(tool)
            mine.bind(self._context)
            self._bound[name] = mine
        return self._bound[name]
