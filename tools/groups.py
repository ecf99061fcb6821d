"""The named groups of tools that a mode can bind."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from copy import copy
from functools import cache
from typing import cast

from ..records import ConfigError
from ..records.errors import unknown
from .builtin.code import RunCommand
from .builtin.files import EditFile, ListFiles, WriteFile, get_file_tools
from .builtin.knowledge import get_knowledge_tools
from .builtin.memory import JITContextAwareTool
from .builtin.planning import get_planning_tools
from .builtin.rewind import DMail
from .builtin.timers import SleepTool
from .builtin.waiting import AskUser, DelegateTask
from .catalog import ToolLike, check_tools, expand
from .define.tool import ContextAwareTool, Tool

Factory = Callable[[], Iterable[ToolLike]]

_BUILT_IN: dict[str, Factory] = {
    "planning": get_planning_tools,
    "knowledge": get_knowledge_tools,
    "files": get_file_tools,
    "memory": lambda: [JITContextAwareTool()],
    "workspace": lambda: [WriteFile(), EditFile(), ListFiles()],
    "code": lambda: [RunCommand()],
    "rewind": lambda: [DMail()],
    "delegation": lambda: [DelegateTask()],
    "human": lambda: [AskUser()],
    "timers": lambda: [SleepTool()],
}
RESERVED_GROUPS = ("planning", "knowledge", "files", "memory", "workspace", "rewind", "delegation", "human")
"""The groups of 0.1. An application's group or MCP server may take a later one's name, and replaces it."""
_registered: dict[str, tuple[Factory, bool]] = {}


def get_context_tools() -> list[ContextAwareTool]:
    """New instances of the planning, knowledge and file tools."""
    return [*get_planning_tools(), *get_knowledge_tools(), *get_file_tools()]


def register_tool_group(name: str, factory: Factory, *, deferred: bool = False) -> None:
    """Let modes bind the tools that `factory` returns. Registering a name again replaces it.

    The factory is called on the event loop each time a worker starts or resumes a job, so it must be quick.
    With `deferred`, all of its tools are deferred.
    """
    if not isinstance(cast("object", name), str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}", name):
        raise ConfigError(f"A tool group's name is up to 64 letters, digits, '_', '.', ':' and '-', not {name!r:.80}.")
    if name.lower() in RESERVED_GROUPS:
        raise ConfigError(f"{name!r} is a built-in tool group. Choose another name.")
    if not callable(factory) or isinstance(factory, Tool):
        raise ConfigError(f"Tool group {name!r} needs a function that returns its tools, such as `lambda: [my_tool]`.")
    if not isinstance(cast("object", deferred), bool):
        raise ConfigError(f"Tool group {name!r}: `deferred` must be a bool.")
    _registered[name.lower()] = factory, deferred


def group_names() -> list[str]:
    return [*(_BUILT_IN | _registered)]


def registered_groups() -> list[str]:
    """The application's own groups."""
    return [*_registered]


def group_tools(name: str) -> list[Tool]:
    """The group's tools. Raises ConfigError for an unknown group, or for one with a bad tool."""
    name = name.lower()
    if name in _BUILT_IN and name not in _registered:
        return _built_in(name)
    if name not in _registered:
        raise ConfigError(unknown("tool group", name, group_names()))
    factory, deferred = _registered[name]
    try:
        tools = expand(check_tools(factory()))
    except ConfigError as error:
        raise ConfigError(f"Tool group {name!r}: {error}") from None
    return list(map(_deferred, tools)) if deferred else tools


def _deferred(tool: Tool) -> Tool:
    tool = copy(tool)  # an agent or another group may have the same object
    tool.deferred = True
    return tool


@cache
def _built_in(name: str) -> list[Tool]:
    return expand(check_tools(_BUILT_IN[name]()))
