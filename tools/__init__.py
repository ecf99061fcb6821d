"""Tools: how to write one, and the built-in groups."""

from ..records import ToolError
from .base import ContextAwareTool, FunctionTool, Tool, tool
from .contexts import ExecutionAwareToolContext, HistoryAwareToolContext, ToolContext
from .files import get_file_tools
from .groups import get_context_tools, register_tool_group
from .knowledge import get_knowledge_tools
from .memory import JITContextAwareTool
from .outcomes import ToolResult
from .planning import get_planning_tools

__all__ = [
    "ContextAwareTool",
    "ExecutionAwareToolContext",
    "FunctionTool",
    "HistoryAwareToolContext",
    "JITContextAwareTool",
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
