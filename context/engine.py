"""The context as the agent loop uses it."""

from __future__ import annotations

import asyncio
import re
import secrets
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from ..config.modes import MIN_WINDOW_TOKENS, ContextConfig
from ..records import (
    AssistantMessage,
    CallFinished,
    Event,
    JobStarted,
    MessageAdded,
    ModelReplied,
    ModelReply,
    ModelRequest,
    RunItem,
    ToolError,
    ToolSpec,
    Usage,
)
from ..records.context_events import FileWritten, Rewound, WindowCorrected
from ..stores.knowledge.store import KnowledgeStore
from ..stores.protocols.blobs import BlobStore, RoomCheck, assume_room
from .context import Context, attach
from .deferred import DeferredTools
from .indexes import Indexes
from .log.changes import ChangeBuffer
from .log.fold import Fold
from .tokens import MESSAGE_TOKENS, item_tokens, text_tokens, tools_tokens, within
from .window.budget import MIN_RESULT_TOKENS, Budget
from .window.policy import Shrinker
from .window.summary import Summariser
from .workspace.files import Files
from .workspace.offload import offload
from .workspace.workspace import workspace_over

__all__ = ["Engine", "Summariser"]

PROMPT_SHARE = 0.6
"""A prompt or a message stays whole up to this share of the room for messages."""
PREVIEW_TOKENS = 500
SHRINK_AFTER_OVERFLOW = 0.6
_INLINE_CHARS = 1 << 16
_TEXT_FIELDS: dict[type[Event], str] = {JobStarted: "prompt", MessageAdded: "content", Rewound: "message"}


class Engine:
    """A job's context for the loop. Methods return events, which the loop commits and then hands to `apply`."""

    def __init__(
        self,
        task_id: str,
        config: ContextConfig,
        *,
        blobs: BlobStore,
        scope: str,
        knowledge: Sequence[KnowledgeStore] = (),
        window_tokens: int,
        require_room: RoomCheck = assume_room,
        indexes: Indexes | None = None,
    ) -> None:
        indexes = indexes or Indexes()
        self._fold = Fold()
        self._files = Files(blobs, scope, require_room)
        self._offloading = asyncio.Lock()  # an offload holds an encoded copy of its text, so one runs at a time
        self._budget = Budget(self._fold, config.working_tokens, window_tokens)
        self._fallback_budget = self._budget
        self._changes = ChangeBuffer(self._fold, standalone=False)
        self.context = Context(task_id, config, workspace=workspace_over(self._files, indexes), knowledge=knowledge)
        attach(self.context, self._fold, self._budget, self._changes, indexes)
        self._always_listed: tuple[ToolSpec, ...] = ()
        self._tools = self._always_listed
        self._deferred: DeferredTools | None = None
        self._as_written: tuple[tuple[RunItem, ...], tuple[RunItem, ...]] = ((), ())

    def offer(self, tools: Sequence[ToolSpec], reply_tokens: int | None = None, own: Collection[str] = ()) -> None:
        """Name the bound tools, the agent's cap on a reply, and the tools that are not built in."""
        self._tools = self._always_listed = tuple(tools)
        self._budget.offer(self._tools, reply_tokens, own)

    def defer(self, deferred: DeferredTools) -> None:
        """Name the tools that requests list only once they are found. Call it before the log is applied."""
        self._deferred = deferred

    def with_real_names(self, reply: ModelReplied) -> ModelReplied:
        """The reply as it should be logged and run: a call through `call_tool` becomes one of the tool itself."""
        return replace(reply, calls=tuple(map(self._deferred.unwrap, reply.calls))) if self._deferred else reply

    @property
    def schema_tokens(self) -> int:
        """The estimate for the tools that every request lists."""
        return self._budget.tools_tokens

    @property
    def reads_files(self) -> bool:
        """Whether the model has the built-in `read_file`."""
        return "read_file" in self._budget.readers

    def apply(self, event: Event) -> None:
        view = self._fold.view
        self._changes.apply(event)
        if isinstance(event, FileWritten):
            self._files.apply(event)
        if self._deferred:
            self._deferred.apply(event, self._fold.state)
            if self._fold.view is not view:  # a mask, a summary or a rewind, which may have removed a found schema
                found, tokens = self._deferred.latest(self._budget.found_allowance)
                self._tools = (*self._always_listed, *found)
                self._budget.list_found(tokens)
                self._fallback_budget.list_found(tokens)

    async def admit(self, event: Event) -> list[Event]:
        """The event as it should be logged: unchanged, or with a preview of its text, after the file of it."""
        budget, readable = self._budget, self.reads_files
        match event:
            case CallFinished():
                field, cap, preview = "content", budget.result_cap, min(PREVIEW_TOKENS, budget.result_cap)
            case JobStarted() | MessageAdded() | Rewound():
                field = _TEXT_FIELDS[type(event)]
                room = budget.room_for(event) if isinstance(event, JobStarted) else budget.room
                cap = max(int(room * PROMPT_SHARE), MIN_RESULT_TOKENS)
                preview = max(cap // 3, MIN_RESULT_TOKENS)
            case _:
                return [event]
        text: str = getattr(event, field)
        if within(text, cap) if len(text) <= _INLINE_CHARS else await asyncio.to_thread(within, text, cap):
            return [event]
        path, preview = _path_for(event), preview if readable else cap
        async with self._offloading:
            text, written, no_room = await asyncio.to_thread(
                offload, text, path, self._files, preview, readable, is_result=isinstance(event, CallFinished)
            )
        if no_room and isinstance(event, CallFinished) and event.outcome == "ok":
            event = replace(event, outcome="error")
        changes = {field: text, "path": path} if written and not isinstance(event, Rewound) else {field: text}
        return [*filter(None, [written]), replace(event, **changes)]

    def take_changes(self) -> list[Event]:
        """What tools have changed since the last take, to admit. Raises ToolError, and undoes it, if it is unfit."""
        try:
            changes = self._changes.take()
        except ToolError:
            self._files.undo()
            raise
        return [*self._files.take(), *changes]

    async def fit(self, summarise: Summariser) -> list[Event]:
        """Between steps: the masks and the summary that make the view fit. Raises ModelError if nothing can."""
        await self._fold.view.count_in_steps()
        if self._budget.fits(self._fold.view):
            return []
        return await self._plan(self._budget, summarise)

    async def _plan(self, budget: Budget, summarise: Summariser) -> list[Event]:
        if self._deferred:  # the edits will add the found tools to the list, so they must leave room for them
            budget = copy(budget)
            budget.list_found(self._deferred.latest(self._budget.found_allowance)[1])
        return await Shrinker(self._fold, budget).plan(summarise)

    def overflowed(self, window_tokens: int | None) -> list[Event]:
        """The provider refused the request as too long. Once these events are applied, `fit` shrinks it."""
        return [self._correction(self._budget, window_tokens)]

    async def fit_fallback(self, window_tokens: int | None, summarise: Summariser) -> list[Event]:
        """The fallback model refused the request as too long: the edits that make it fit. As `fit`, it may raise.

        The fallback's window is not logged, since it must not hold for the main model.
        """
        budget = self._fallback_budget.narrowed(self._correction(self._fallback_budget, window_tokens))
        edits = await self._plan(budget, summarise)
        self._fallback_budget = budget
        return edits

    def _correction(self, budget: Budget, window_tokens: int | None) -> WindowCorrected:
        view, window = self._fold.view, budget.window
        if window_tokens and MIN_WINDOW_TOKENS <= window_tokens < window:
            window = window_tokens
            if budget.used(view) > window:
                return WindowCorrected(window_tokens=window)
        if budget is not self._budget and not budget.fits(view):  # it has outgrown what was learnt before
            return WindowCorrected(window_tokens=window)
        ceiling = budget.fixed + int(min(view.tokens(), budget.room) * SHRINK_AFTER_OVERFLOW)
        return WindowCorrected(window_tokens=window, ceiling=max(ceiling, 1))

    def request(self, settings: Mapping[str, Any], *, fallback: bool = False) -> ModelRequest:
        budget = self._fallback_budget if fallback else self._budget
        return ModelRequest(
            instructions=self._fold.system_prompt,
            messages=self._messages(),
            tools=self._tools,
            settings=settings,
            reply_tokens=budget.reply_room(budget.fixed + self._fold.view.tokens()),
        )

    def _messages(self) -> tuple[RunItem, ...]:
        messages = self._fold.messages
        if not self._deferred:
            return messages
        if self._as_written[0] is not messages:
            self._as_written = (messages, self._deferred.as_written(messages))
        return self._as_written[1]

    def estimate(self, request: ModelRequest, reply: ModelReply | None = None) -> Usage:
        """Token counts for a request and its reply, where the provider gave none or has not been asked yet."""
        if request.messages is self._messages() and request.tools is self._tools:
            tokens = self.context.tokens
        else:
            tokens = MESSAGE_TOKENS + text_tokens(request.instructions) + tools_tokens(request.tools)
            tokens = int(self._budget.scale * (tokens + sum(map(item_tokens, request.messages))))
        output = item_tokens(AssistantMessage(reply.content, reply.calls, reply.opaque)) if reply else 0
        return Usage(input_tokens=tokens, output_tokens=output)


def _path_for(event: Event) -> str:
    if isinstance(event, CallFinished):
        name, call = (re.sub(r"[^\w-]", "_", part[:64], flags=re.ASCII) for part in (event.name, event.call_id))
        return f"outputs/{name}-{call}.txt"
    return f"inputs/{'prompt' if isinstance(event, JobStarted) else 'message'}-{secrets.token_hex(4)}.txt"
