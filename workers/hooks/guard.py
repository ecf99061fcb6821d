"""`Guard`: the application's hooks for one job, as one link of the chains and as checks on its input and output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from ...records import CallFinished, InvalidInput, ModelReply, ModelRequest, ToolCall, bounds
from ...records.codec import clean_text, replaced
from ...records.messages import Messages
from ...tools.define.callables import is_async
from ...tools.run.attempt import Around, Attempt, is_awaitable
from ...tools.run.threads import THREAD_WAIT_SECONDS, JobThreads, NoThread
from . import failures
from .chain import Hook, HookContext, RunCall, SendRequest, call_chain, model_chain, overrides
from .contained import Contained
from .redact import is_quick

REMOVED = "[removed]"


class Guard(Hook):
    """The first hook is the outermost: it is the first to see an input, and the last to see the output.

    Every method raises `HookStop` if a hook blocks or fails.
    """

    def __init__(
        self, hooks: Sequence[Hook], for_output: Sequence[Hook], ctx: HookContext, threads: JobThreads, around: Around
    ) -> None:
        self.ctx, self._threads, self._around = ctx, threads, around
        self.input_hooks = [hook for hook in hooks if overrides(hook, "on_input")]
        self.output_hooks = [hook for hook in reversed(for_output) if overrides(hook, "on_output")]
        self.model_hooks = [Contained(hook) for hook in hooks if overrides(hook, "around_model")]
        self.call_hooks = [Contained(hook) for hook in hooks if overrides(hook, "around_call")]

    def context_for(self, call: ToolCall) -> HookContext:
        return replaced(self.ctx, call_id=call.id, tool=call.name)

    async def around_model(self, ctx: HookContext, request: ModelRequest, proceed: SendRequest, /) -> ModelReply:
        if self.model_hooks:
            request = replace(request, settings=deepcopy(dict(request.settings)))  # or a hook could change the agent's
            if isinstance(request.messages, Messages):  # a hook may change an old call's arguments in place
                request.messages.cache.clear()
        return await model_chain(self.model_hooks, ctx, proceed)(request)

    async def around_call(self, ctx: HookContext, call: ToolCall, proceed: RunCall, /) -> Any:
        own = replace(call, arguments=deepcopy(call.arguments)) if self.call_hooks else call
        outcome = await call_chain(self.call_hooks, ctx, proceed)(own)
        return await self.check_result(call, outcome) if isinstance(outcome, CallFinished) else outcome

    async def check_result(self, call: ToolCall, result: CallFinished) -> CallFinished:
        if not self.input_hooks:
            return result
        content = await self.check_input(result.content, "result", call)
        traceback = result.traceback and await self.check_input(result.traceback, "result", call)
        return replaced(result, content=content, traceback=traceback)

    async def check_input(
        self, text: str, source: str, call: ToolCall | None = None, on_change: Callable[[str], None] | None = None
    ) -> str:
        """`on_change` gets each hook's change at once, so it has it even if a later hook blocks. Raises NoThread."""
        for hook in self.input_hooks if text else ():
            if is_quick(hook, text):
                changed = hook.on_input(self.ctx, text, source)
            else:
                ctx = self.context_for(call) if call else self.ctx
                changed = await self._run(hook, "on_input", (ctx, text, source), must_wait=source == "result")
            if not isinstance(changed, str):
                raise failures.misused(hook, "on_input", f"must return the text, not {type(changed).__name__}")
            if source in ("prompt", "message") and not changed.strip():
                changed = REMOVED  # providers refuse an empty message
            if changed != text:
                text = clean_text(changed)
                if on_change:
                    on_change(text)
        return text

    async def check_output(self, output: Any, fits: Callable[[Any], Any]) -> Any:
        """`fits` is awaited with each changed output, and says whether it still has the agent's output type."""
        for hook in self.output_hooks:
            changed = await self._run(hook, "on_output", (self.ctx, deepcopy(output)), must_wait=True)
            try:
                changed = bounds.check_json("output", changed, bounds.MAX_TEXT_BYTES)
            except InvalidInput:
                raise failures.misused(hook, "on_output", "must return text or JSON data, of up to 8 MiB") from None
            if changed != output and not await fits(changed):
                raise failures.misused(hook, "on_output", "must return the output, with the type that the agent's has")
            output = changed
        return output

    async def _run(self, hook: Hook, method: str, arguments: tuple[Any, ...], *, must_wait: bool) -> Any:
        """`must_wait` is for what is in no store yet, and would be lost if the job parked to wait for a thread."""
        function = getattr(hook, method)
        attempt = Attempt(f"{type(hook).__name__}.{method}", self._threads, failures.HOOK_SECONDS)
        if is_async(function):
            await attempt.on_loop(partial(function, *arguments), self._around)
        else:
            for _ in range(max(int(failures.HOOK_SECONDS / THREAD_WAIT_SECONDS), 1)):
                try:
                    await attempt.on_thread(partial(function, *arguments), self._around)
                    break
                except NoThread:
                    if not must_wait:
                        raise
            else:
                raise failures.misused(hook, method, f"got no thread in {failures.HOOK_SECONDS:g} s")
            if not attempt.failed and is_awaitable(attempt.value):
                await attempt.on_loop(lambda: attempt.value, self._around)
        if attempt.error is not None:
            raise failures.raised(hook, method, attempt.error)
        if attempt.timed_out:
            raise failures.timed_out(hook, method)
        return attempt.value
