"""Which tools an agent has in a mode, and which of their schemas are in every request."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..builtin.code import RunCommand
from ..builtin.memory import JITContextAwareTool
from ..builtin.skill_folders import Skill
from ..builtin.skills import LoadSkill
from ..builtin.tool_search import CallTool, SearchTools
from ..catalog import ToolLike, as_tools, compile_tool, expand
from ..define.dialects import unique_name
from ..define.tool import Tool
from ..groups import group_tools
from ..sandbox.service import SandboxService


class ToolSet:
    """The agent's own tools, and then each group's in order. Of two with one name, the first is used.

    The tools for skills and deferred tools come last. One whose name is taken gets another: `search_tools_2`.
    """

    def __init__(
        self,
        tools: Iterable[ToolLike],
        groups: Sequence[str],
        skills: Sequence[Skill] = (),
        sandbox: SandboxService | None = None,
    ) -> None:
        own = as_tools(tools)
        self.groups = {group.lower(): group_tools(group) for group in groups}
        # The agent's own memory group replaces the mode's entirely, so that what it leaves out stays out.
        if memory := [tool for tool in own if isinstance(tool, JITContextAwareTool)]:
            self.groups["memory"] = expand(memory)
        code = RunCommand(sandbox, skills) if sandbox else None
        if code:
            self.groups["code"] = [code]
        self.tools = {tool.name: tool for tool in expand(own)}
        for members in self.groups.values():
            for tool in members:
                self.tools.setdefault(tool.name, tool)
        self.compiled = {name: compile_tool(tool) for name, tool in self.tools.items()}
        # `is True`, since an application's subclass may have had an attribute of this name for another purpose.
        self.deferred = {name: self.compiled[name].spec for name, tool in self.tools.items() if tool.deferred is True}

        self._described: list[RunCommand | LoadSkill | SearchTools] = []
        if code and self.tools[code.name] is code:
            self._described.append(code)
        self.search = self.proxy = ""
        """The names of `search_tools` and `call_tool`, if there are deferred tools."""
        if skills:
            self._described.append(load := LoadSkill(unique_name("load_skill", self.tools), skills))
            self._add(load)
        if self.deferred:
            self._add_search()
        self.specs = tuple(compiled.spec for name, compiled in self.compiled.items() if name not in self.deferred)
        """What every request lists."""

    def _add_search(self) -> None:
        self.search, self.proxy = unique_name("search_tools", self.tools), unique_name("call_tool", self.tools)
        names = set(self.tools)
        search = SearchTools(self.search, self.proxy, list(self.deferred.values()), names - self.deferred.keys())
        self._described.append(search)
        self._add(search)
        self._add(CallTool(self.proxy, self.search, names))

    def _add(self, tool: Tool) -> None:
        self.tools[tool.name], self.compiled[tool.name] = tool, compile_tool(tool)

    def instructions(self) -> list[str]:
        """What the model is told of its sandbox, its skills and its deferred tools."""
        return [tool.instructions() for tool in self._described]
