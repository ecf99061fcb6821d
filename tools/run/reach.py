"""How far a tool's effects reach, which decides whether a replay may run it."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

from typing import Literal

from ..builtin.base import BuiltinTool
from ..builtin.code import RunCommand
from ..builtin.knowledge import GetKnowledge, GrepKnowledge, SearchKnowledge
from ..builtin.waiting import AskUser, DelegateTask
from ..define.tool import Tool

Reach = Literal["session", "reads", "anywhere"]
"""A tool works on its own session alone; or it also reads what is outside; or it may change that."""


def reach_of(tool: Tool) -> Reach:
    # An application's subclass of a built-in tool may do anything.
    if not tool._builtin or type(tool).__module__.partition(".")[0] != BuiltinTool.__module__.partition(".")[0]:
        return "reads" if tool.read_only is True else "anywhere"
    if isinstance(tool, AskUser) or tool._uses_own_store:
        return "anywhere"
    if isinstance(tool, RunCommand):
        return "session" if tool.is_offline else "anywhere"
    return "reads" if isinstance(tool, GetKnowledge | GrepKnowledge | SearchKnowledge | DelegateTask) else "session"
