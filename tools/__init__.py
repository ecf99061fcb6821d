"""Tools: how to write one, and the built-in groups."""

from ..records import ToolError
from .builtin.files import get_file_tools
from .builtin.knowledge import get_knowledge_tools
from .builtin.memory import JITContextAwareTool
from .builtin.planning import get_planning_tools
from .define.contexts import ExecutionAwareToolContext, HistoryAwareToolContext, ToolContext
from .define.outcomes import Callback, File, Sleep, ToolResult
from .define.tool import ContextAwareTool, FunctionTool, Tool, tool
from .groups import get_context_tools, register_tool_group
from .sandbox.protocol import Sandbox, SandboxCommand, SandboxResult

__all__ = [
    "Callback",
    "ContextAwareTool",
    "ExecutionAwareToolContext",
    "File",
    "FunctionTool",
    "HistoryAwareToolContext",
    "JITContextAwareTool",
    "Sandbox",
    "SandboxCommand",
    "SandboxResult",
    "Sleep",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolResult",
    "get_context_tools",
    "get_file_tools",
    "get_knowledge_tools",
    "get_planning_tools",
    "register_tool_group",
    "tool",
]
