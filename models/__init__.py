"""Models: the Protocol that the agent loop calls, and the providers that meet it."""

from ..records.errors import ModelError
from ..records.messages import (
    AssistantMessage,
    Attachment,
    ImageData,
    ModelReply,
    ModelRequest,
    Opaque,
    RunItem,
    ToolCall,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from ..records.usage import Usage
from .protocol import Model
from .resolve import resolve_model

__all__ = [
    "AssistantMessage",
    "Attachment",
    "ImageData",
    "Model",
    "ModelError",
    "ModelReply",
    "ModelRequest",
    "Opaque",
    "RunItem",
    "ToolCall",
    "ToolMessage",
    "ToolSpec",
    "Usage",
    "UserMessage",
    "resolve_model",
]
