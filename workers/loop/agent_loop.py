"""The agent loop. What it does next follows from the log alone, so it runs the same after a crash as before."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, replace

from ...context.log.passages import Passages
from ...records import JobEnded, ModelReplied
from .citations import citations_in
from .limits import JobLimits
from .model_call import ModelCaller
from .outcomes import Outcome, Stop, failed
from .output_check import OutputCheck
from .state import JobState
from .tool_calls import CallDispatcher
from .window import Window

MAX_CORRECTIONS = 3


@dataclass
class AgentLoop:
    """Runs one claimed job. `process/setup.py` puts its parts together."""

    state: JobState
    limits: JobLimits
    window: Window
    model: ModelCaller
    calls: CallDispatcher
    output: OutputCheck
    passages: Passages

    async def run(self) -> Outcome:
        """Work until the job ends or has to wait."""
        try:
            async with self.limits.time_limit():
                while True:
                    await self.window.read_inbox()
                    if self.state.open_calls:  # after a wait or a takeover
                        await self.calls.dispatch()
                    elif self.state.final_reply:
                        await self._finish(self.state.final_reply)
                    else:
                        await self._step()
        except Stop as stop:
            return stop.outcome

    async def _step(self) -> None:
        """Check the limits, fit the window, call the model, and run the tools that it calls."""
        self.limits.check()
        for source, warning in self.limits.warnings():
            await self.window.notify(source, warning)
        await self.window.fit(self.model.summarise)
        if reply := await self.model.call():
            await self.calls.dispatch(await self.output.before_logging(reply))

    async def _finish(self, reply: ModelReplied) -> None:
        """End the job with its final reply, or ask the model to correct it."""
        verdict = await self.output.verdict(reply)
        if isinstance(verdict, JobEnded):
            if self.passages:
                verdict = replace(
                    verdict, citations=await asyncio.to_thread(citations_in, verdict.output, self.passages)
                )
            raise Stop(verdict)
        if self.state.recent_notices[verdict.reason] >= MAX_CORRECTIONS:
            error = f"{verdict.problem} The model was asked {MAX_CORRECTIONS} times to fix that."
            raise Stop(failed(verdict.reason, error))
        await self.window.notify(verdict.reason, f"{verdict.problem} {verdict.advice}")
