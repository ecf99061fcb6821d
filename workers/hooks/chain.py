"""`Hook`, and the chains that run hooks around a model call and a tool call."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...records import ModelReply, ModelRequest, ToolCall
from ...tools.define.contexts import ToolContext

SendRequest = Callable[[ModelRequest], Awaitable[ModelReply]]
RunCall = Callable[[ToolCall], Awaitable[Any]]
"""Gives a `CallFinished`, or what the call is to wait for, such as a `Sleep`."""


class Blocked(Exception):
    """Raise it in `around_call` to refuse the call, or in any other hook to fail the job. Its text says why."""


@dataclass(frozen=True, kw_only=True)
class HookContext(ToolContext):
    """The job that a hook runs for. `call_id` and `tool` are set for a call and for its result.

    Without a `call_id`, `progress` does nothing, and `idempotency_key` is the same throughout the job.
    """

    parent: str | None = None
    """The parent's id, in a sub-agent's job."""
    tool: str = ""
    model: str = ""
    """In `around_model`, the model that this attempt goes to."""
    summary: bool = False
    """In `around_model`, whether the request is for a summary of old messages."""


class Hook:
    """Checks or changes what goes into a job and what comes out. Subclass it, and write the methods that you need.

    One instance serves all of a worker's jobs at once. `on_input` and `on_output` may be sync or async.
    """

    def on_input(self, ctx: HookContext, text: str, source: str, /) -> str | Awaitable[str]:
        """Return the text to log and show the model. `source` is prompt, message, answer, result or progress."""
        return text

    async def around_model(self, ctx: HookContext, request: ModelRequest, proceed: SendRequest, /) -> ModelReply:
        """Runs for each attempt, summaries and fallbacks included. `proceed` runs the later hooks and the model."""
        return await proceed(request)

    async def around_call(self, ctx: HookContext, call: ToolCall, proceed: RunCall, /) -> Any:
        """Runs just before the tool, after any approval. Return what `proceed` gives, or what a tool might return."""
        return await proceed(call)

    def on_output(self, ctx: HookContext, output: Any, /) -> Any:
        """Return the job's final answer: text or, with an `output_type`, JSON data."""
        return output


def overrides(hook: Hook, method: str) -> bool:
    own = getattr(hook, method)
    return getattr(own, "__func__", own) is not getattr(Hook, method)


def model_chain(hooks: Sequence[Hook], ctx: HookContext, send: SendRequest) -> SendRequest:
    """`send` inside the hooks, the first one outermost."""
    for hook in reversed(hooks):
        send = partial(_link, hook.around_model, ctx, send)
    return send


def call_chain(hooks: Sequence[Hook], ctx: HookContext, run: RunCall) -> RunCall:
    """`run` inside the hooks, the first one outermost."""
    for hook in reversed(hooks):
        run = partial(_link, hook.around_call, ctx, run)
    return run


def _link(around: Callable[..., Awaitable[Any]], ctx: HookContext, proceed: object, given: object) -> Awaitable[Any]:
    return around(ctx, given, proceed)
