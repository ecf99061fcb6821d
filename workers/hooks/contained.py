"""Running an application's `around_model` and `around_call`, so that whatever they do, they fail closed."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from ...records import (
    AssistantMessage,
    CallFinished,
    InvalidInput,
    ModelError,
    ModelReply,
    ModelRequest,
    ToolCall,
    ToolMessage,
    UserMessage,
    bounds,
)
from ...records.codec import clean_text, is_storable
from ...tools.define.outcomes import Wait
from ...tools.run.call_results import read_output
from ...tools.run.result_buffer import HeldResults, ResultBuffer
from ...tools.run.returned_files import ReturnedFiles
from . import failures
from .chain import Hook, HookContext, RunCall, SendRequest
from .failures import HookStop

MAX_PROCEEDS = 16


class Contained(Hook):
    """One of the application's hooks, with a time limit and with checks on what it passes on and returns."""

    def __init__(self, hook: Hook) -> None:
        self._hook = hook

    async def around_model(self, ctx: HookContext, request: ModelRequest, proceed: SendRequest, /) -> ModelReply:
        async def send(changed: object) -> ModelReply:
            if not _is_request(changed):
                raise run.misused("must give `proceed` a ModelRequest that has text and messages")
            return await proceed(changed)  # pyright: ignore[reportArgumentType]

        run = _Run(self._hook, "around_model", send)
        if not isinstance(reply := await run.start(ctx, request), ModelReply):
            raise run.misused(f"must return a ModelReply, not {type(reply).__name__}")
        if reply is not run.last and not is_storable(reply):
            raise run.misused("returned a ModelReply with a field of the wrong type or value")
        return reply

    async def around_call(self, ctx: HookContext, call: ToolCall, proceed: RunCall, /) -> Any:
        async def run_tool(changed: object) -> Any:
            if not isinstance(changed, ToolCall) or (changed.id, changed.name) != (call.id, call.name):
                raise run.misused("must give `proceed` the call, and may change only its arguments")
            try:
                arguments = bounds.check_json("arguments", dict(changed.arguments), bounds.MAX_TEXT_BYTES)
            except (InvalidInput, TypeError, ValueError):
                raise run.misused("must give `proceed` arguments that are a dict of JSON data") from None
            run.entered, run.returned = True, False
            return await proceed(replace(call, arguments=arguments))

        run = _Run(self._hook, "around_call", run_tool)
        try:
            return _outcome(run, call, await run.start(ctx, call))
        except HookStop as stop:
            return _refusal(run, call, stop)


class _Run:
    """One run of a hook's method. What `proceed` raises for the loop gets there, even if the hook catches it."""

    def __init__(self, hook: Hook, method: str, proceed: Callable[[Any], Awaitable[Any]]) -> None:
        self._hook, self._method, self._proceed = hook, method, proceed
        self._timeout = asyncio.timeout(failures.HOOK_SECONDS)
        self._interruption: Exception | None = None
        self._proceeding = self._calls = 0
        self.last: Any = None
        """What `proceed` last gave."""
        self.entered = self.returned = False
        """Whether the call was passed on, and whether it came back."""

    def misused(self, what: str) -> HookStop:
        return failures.misused(self._hook, self._method, what)

    async def start(self, ctx: HookContext, given: object) -> Any:
        try:
            async with self._timeout:
                value = await getattr(self._hook, self._method)(ctx, given, self._timed_proceed)
        except (Exception, asyncio.CancelledError, SystemExit) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if self._interruption or (isinstance(error, ModelError) and self._method == "around_model"):
                raise self._interruption or error from None
            if self._timeout.expired():
                raise failures.timed_out(self._hook, self._method) from None
            raise failures.raised(self._hook, self._method, error) from None
        if self._interruption:
            raise self._interruption
        return value

    async def _timed_proceed(self, given: object) -> Any:
        self._calls += 1
        if self._calls > MAX_PROCEEDS:
            self._interruption = self.misused(f"called `proceed` more than {MAX_PROCEEDS} times")
            raise self._interruption
        self._proceeding += 1
        self._timeout.reschedule(None)  # raises if the hook has returned, so nothing starts behind the loop's back
        try:
            value = await self._proceed(given)
        except ModelError:  # a hook may handle this one
            raise
        except Exception as error:
            self._interruption = error
            raise
        finally:
            self._proceeding -= 1
            if not self._proceeding:
                with suppress(RuntimeError):
                    self._timeout.reschedule(asyncio.get_running_loop().time() + failures.HOOK_SECONDS)
        self.returned, self.last = True, value
        return value


def _is_request(request: Any) -> bool:
    if not isinstance(request, ModelRequest):
        return False
    given: Any = request
    kinds = UserMessage | AssistantMessage | ToolMessage
    return (
        isinstance(given.instructions, str)
        and isinstance(given.messages, list | tuple)
        and bool(request.messages)
        and all(isinstance(item, kinds) and isinstance(item.content, str) for item in given.messages)  # pyright: ignore
    )


def _outcome(run: _Run, call: ToolCall, value: Any) -> CallFinished | Wait:
    if value is None:
        raise run.misused("returned nothing. Write `return await proceed(call)`")
    if value is run.last:
        return value
    if isinstance(value, CallFinished):
        if type(value.content) is not str or not is_storable(replace(value, content="")):
            raise run.misused("returned a CallFinished with a field of the wrong type or value")
        return replace(value, call_id=call.id, name=call.name, content=clean_text(value.content))
    buffer, returned = ResultBuffer(HeldResults()), ReturnedFiles(call)
    try:
        outcome = read_output(call, buffer, returned, value)
    except Exception as error:
        raise run.misused(f"returned an iterator that raised {type(error).__name__}") from None
    finally:
        buffer.close()
    if returned.files:
        raise run.misused("returned a file, which only a tool can")
    return outcome


def _refusal(run: _Run, call: ToolCall, stop: HookStop) -> CallFinished:
    outcome: Literal["denied", "unknown"] = "unknown" if run.entered and not run.returned else "denied"
    if not run.entered:
        what = "This call was blocked, and did not run."
    elif run.returned:
        what = "This call ran, but its result is withheld."
    else:
        what = "This call was cut off, so it may or may not have taken effect."
    why = f"The reason: {stop.error}" if stop.blocked else "A check on it failed."
    trace = None if stop.blocked else stop.error
    return CallFinished(call_id=call.id, name=call.name, content=f"{what} {why}", outcome=outcome, traceback=trace)
