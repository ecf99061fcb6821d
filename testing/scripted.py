"""A model for tests, which returns scripted replies."""

from __future__ import annotations

import inspect
import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import cast

from ..config.modes import DEFAULT_WINDOW
from ..records.errors import ConfigError, ModelError
from ..records.messages import DEFAULT_MAX_IMAGES, ModelReply, ModelRequest, ToolCall

Reply = str | ToolCall | Sequence[ToolCall] | ModelReply | Exception
Replier = Callable[[ModelRequest], Reply | Awaitable[Reply]]


class ScriptedModel:
    """A model that returns `replies` in order, or calls one function for every reply. `requests` records its input.

    A reply is text, a `ToolCall`, a list of those, a whole `ModelReply`, an exception to raise, or a function
    (sync or async) from the request to one of these.
    """

    name = "scripted"

    def __init__(
        self,
        replies: Iterable[Reply | Replier] | Replier,
        *,
        context_window: int = DEFAULT_WINDOW,
        max_images: int = DEFAULT_MAX_IMAGES,
    ) -> None:
        if isinstance(replies, str | ToolCall | ModelReply):
            raise ConfigError("ScriptedModel takes a list of replies, or a function. Put a single reply in a list.")
        self.context_window = context_window
        self.max_images = max_images
        self.requests: list[ModelRequest] = []
        self._replier = replies if callable(replies) else None
        self._script = deque(() if callable(replies) else replies)

    async def reply(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelReply:
        self.requests.append(replace(request, messages=tuple(request.messages)))
        if self._replier is None and not self._script:
            raise ModelError(f"ScriptedModel has no reply for request {len(self.requests)}. Add one.", "rejected")
        scripted = self._replier or self._script.popleft()
        given = scripted(request) if callable(scripted) else scripted
        reply = _as_reply(await given if inspect.isawaitable(given) else given)
        for word in re.findall(r"\S+\s*|\s+", reply.content):
            on_text(word)
        return reply


def _as_reply(given: object) -> ModelReply:
    if isinstance(given, Exception):
        raise given
    if isinstance(given, ModelReply):
        return given
    if isinstance(given, str):
        return ModelReply(content=given)
    items = cast("Sequence[object]", given) if isinstance(given, list | tuple) else [given]
    calls = tuple(item for item in items if isinstance(item, ToolCall))
    if len(calls) < len(items):
        raise ModelError(f"ScriptedModel cannot reply with {given!r:.80}. Give text or ToolCalls.", "rejected")
    return ModelReply(calls=calls)
