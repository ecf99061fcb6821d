"""Passing a final answer through the `on_output` hooks, before its reply is logged."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from ...records import JobEnded, JobStatus, ModelReplied
from ..hooks.failures import HookStop
from ..hooks.guard import Guard
from .final_reply import Correction
from .journal import Journal


@dataclass
class OutputCheck:
    """The log gets the answer as the hooks leave it, so no follower, later job or export sees what they removed."""

    guard: Guard
    validate: Callable[[ModelReplied], Awaitable[JobEnded | Correction]]
    typed: bool
    journal: Journal

    async def before_logging(self, reply: ModelReplied) -> ModelReplied:
        """Raises HookStop."""
        if not self.guard.output_hooks:
            return reply
        try:
            verdict = None if reply.calls else await self.validate(reply)
            if not isinstance(verdict, JobEnded) or verdict.status is not JobStatus.SUCCEEDED:
                return replace(reply, output_check="skipped")
            output = await self.guard.check_output(verdict.output, self._fits)
        except HookStop:
            self.journal.end_with(replace(reply, content="", opaque=None, output_check="changed"))
            self.journal.spend(reply.usage)
            raise
        except BaseException:
            self.journal.spend(reply.usage)
            raise
        # The hooks saw only a typed reply's data, and not any text around it or any field that validation dropped.
        if (content := self._text_of(output)) == reply.content and not self.typed:
            return replace(reply, output_check="passed")
        return replace(reply, content=content, opaque=None, output_check="changed")

    async def verdict(self, reply: ModelReplied) -> JobEnded | Correction:
        """What a logged reply without calls means for the job. Raises HookStop."""
        if reply.output_check == "changed":
            return JobEnded(
                status=JobStatus.SUCCEEDED, output=json.loads(reply.content) if self.typed else reply.content
            )
        if reply.stop == "refusal" and self.guard.output_hooks:
            reply = replace(reply, content="")  # the job's error would quote it
        verdict = await self.validate(reply)
        unchecked = self.guard.output_hooks and reply.output_check != "passed"  # logged before a deploy added them
        if unchecked and isinstance(verdict, JobEnded) and verdict.status is JobStatus.SUCCEEDED:
            return replace(verdict, output=await self.guard.check_output(verdict.output, self._fits), raw_output=None)
        return verdict

    def _text_of(self, output: Any) -> str:
        return json.dumps(output, ensure_ascii=False) if self.typed else output

    async def _fits(self, output: Any) -> bool:
        if not self.typed:
            return isinstance(output, str)
        verdict = await self.validate(ModelReplied(content=self._text_of(output)))
        return isinstance(verdict, JobEnded) and verdict.status is JobStatus.SUCCEEDED
