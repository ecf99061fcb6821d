"""The timers group."""

from __future__ import annotations

from ..define.outcomes import Sleep
from .base import BuiltinTool


class SleepTool(BuiltinTool):
    """Parks the job for a while."""

    name = "sleep"

    async def execute(self, seconds: float) -> Sleep:
        """Wait, at no cost, for up to months. Other calls in the same reply do not wait for it."""
        return Sleep(seconds)
