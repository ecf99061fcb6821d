"""The rewind group. It uses nothing but the public API of `Context`, as a tool of your own would."""

from __future__ import annotations

from typing import Literal

from ...records import ToolError
from .base import BuiltinTool

MAX_MESSAGE_CHARS = 100_000


class DMail(BuiltinTool):
    """Sets a checkpoint, or rewinds the context to one with a message."""

    name = "dmail"

    async def execute(
        self, action: Literal["checkpoint", "send"], checkpoint_id: int | None = None, message: str | None = None
    ) -> str:
        """Free context: checkpoint before a detour, then send to replace all since checkpoint_id (0 is the start) \
with your message of what you learned. Notes, todos and files stay."""
        if action == "checkpoint":
            return f"Checkpoint {self.context.checkpoint()} is set."
        if checkpoint_id is None or not message or message.isspace():
            raise ToolError("send needs a checkpoint_id (0 is the start), and a message with all you must remember.")
        if len(message) > MAX_MESSAGE_CHARS:
            raise ToolError(f"The message is over {MAX_MESSAGE_CHARS} characters. Shorten it.")
        self.context.rewind(checkpoint_id, message)
        return f"Going back to checkpoint {checkpoint_id} when this step ends."
